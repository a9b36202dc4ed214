//! One set of questions to the API server, all about the same resource version.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use kube::api::ApiResource;
use portico_routing::{Kind, ObjectId, PORTICO_GROUP};
use portico_runtime::watch::{Collection, Version, list_params, parse_version};
use portico_runtime::{Runtime, apply};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::has_shared_versions;
use super::view::{Listing, Scope, View};
use crate::requests::{self, newest_resource};

const CONCURRENT_QUESTIONS: usize = 12;
const PAGE_SIZE: u32 = 250;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// After a failure, the changes that needed the answer wait this long before they join another round.
pub const RETRY: Duration = Duration::from_secs(1);
/// A request costs the API server about as much as listing this many objects.
const OBJECTS_PER_REQUEST: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    List(Scope),
    Definition(Kind),
    Namespace(String),
}

pub enum Answer {
    Listing(Listing),
    /// The UID of a CRD or namespace, unless it is gone or being deleted.
    Live(Option<String>),
    Failed,
}

pub type Reply = (u64, Question, Answer);

pub enum Progress {
    Confirmed,
    Pending,
    Failed,
}

pub struct Round {
    version: Version,
    pub began: Instant,
    pub last_answer: Instant,
    pub has_expired: bool,
    answers: HashMap<Question, Answer>,
    unanswered: usize,
    /// A watch that has once caught up with a listing has caught up for good, whatever it delivers later.
    confirmed: HashSet<Scope>,
    /// Dropping it ends the requests.
    _task: JoinSet<()>,
}

impl Round {
    pub fn start(
        runtime: &Runtime,
        view: &View,
        (number, version): (u64, Version),
        questions: HashSet<Question>,
        replies: mpsc::UnboundedSender<Reply>,
    ) -> Self {
        let ask = |question: Question| ask(runtime.clone(), view, question, version);
        let requests: Vec<_> = questions.into_iter().map(ask).collect();
        let unanswered = requests.len();
        let mut task = JoinSet::new();
        let mut answers = futures::stream::iter(requests).buffer_unordered(CONCURRENT_QUESTIONS).boxed();
        task.spawn(async move {
            while let Some((question, answer)) = answers.next().await {
                let _ = replies.send((number, question, answer));
            }
        });
        let now = Instant::now();
        Self {
            version,
            began: now,
            last_answer: now,
            has_expired: false,
            answers: HashMap::new(),
            unanswered,
            confirmed: HashSet::new(),
            _task: task,
        }
    }

    pub fn is_asking(&self) -> bool {
        self.unanswered > 0
    }

    pub fn take_answer(&mut self, question: Question, answer: Answer) {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.last_answer = Instant::now();
        self.answers.insert(question, answer);
    }

    pub fn answer(&self, question: &Question) -> Option<&Answer> {
        self.answers.get(question)
    }

    /// Whether the watch has delivered all that was written in `scope` up to this round's version.
    pub fn progress(&mut self, view: &View, scope: &Scope) -> Progress {
        let Some(kind_view) = view.of(scope.kind()).filter(|kind_view| kind_view.is_listed()) else {
            return Progress::Pending;
        };
        if self.confirmed.contains(scope) || needs_no_list(view, scope.kind(), self.version) {
            return Progress::Confirmed;
        }
        let namespace = scope.namespace().map(|namespace| Scope::Namespace(scope.kind(), namespace.to_owned()));
        let mut covering = [Some(scope.clone()), namespace, Some(Scope::Cluster(scope.kind()))].into_iter().flatten();
        match covering.find_map(|scope| self.answers.get(&Question::List(scope))) {
            Some(Answer::Listing(listing)) if kind_view.agrees_with(listing, scope) => {
                self.confirmed.insert(scope.clone());
                Progress::Confirmed
            }
            Some(Answer::Failed) => Progress::Failed,
            _ => Progress::Pending,
        }
    }
}

fn needs_no_list(view: &View, kind: Kind, version: Version) -> bool {
    match view.of(kind) {
        // Portico's own CRDs may be back, with objects, before their watches have noticed.
        Some(kind_view) if kind_view.resource.is_none() => kind.group() != PORTICO_GROUP,
        Some(kind_view) => has_shared_versions(kind) && kind_view.reached >= version,
        None => false,
    }
}

/// What tells whether a guard was deleted by itself, or along with its CRD or namespace.
pub fn questions_about_deletion(id: &ObjectId) -> impl Iterator<Item = Question> + use<> {
    let namespace = id.kind.is_policy().then(|| Question::Namespace(id.key.namespace().to_owned()));
    [Question::Definition(id.kind)].into_iter().chain(namespace)
}

/// The lists that cover `scopes` most cheaply.
pub fn lists_for(view: &View, scopes: BTreeSet<&Scope>, version: Version) -> Vec<Scope> {
    let mut by_kind: BTreeMap<Kind, BTreeMap<Option<&str>, Vec<&Scope>>> = BTreeMap::new();
    for scope in scopes.into_iter().filter(|scope| !needs_no_list(view, scope.kind(), version)) {
        by_kind.entry(scope.kind()).or_default().entry(scope.namespace()).or_default().push(scope);
    }
    let is_cheaper =
        |wide: &Scope, requests: usize| requests > 1 && view.ids(wide).nth(OBJECTS_PER_REQUEST * requests).is_none();
    let mut lists = Vec::new();
    for (kind, by_namespace) in by_kind {
        let mut of_kind = Vec::new();
        for (namespace, scopes) in by_namespace {
            match namespace.map(|namespace| Scope::Namespace(kind, namespace.to_owned())) {
                Some(wide) if scopes.contains(&&wide) || is_cheaper(&wide, scopes.len()) => of_kind.push(wide),
                _ => of_kind.extend(scopes.into_iter().cloned()),
            }
        }
        let cluster = Scope::Cluster(kind);
        if of_kind.contains(&cluster) || is_cheaper(&cluster, of_kind.len()) {
            lists.push(cluster);
        } else {
            lists.append(&mut of_kind);
        }
    }
    lists
}

fn ask(runtime: Runtime, view: &View, question: Question, version: Version) -> BoxFuture<'static, (Question, Answer)> {
    let kind = question.kind();
    let served = view.of(kind).and_then(|kind_view| kind_view.resource.clone());
    async move {
        let client = runtime.client();
        let result = match &question {
            Question::List(scope) => list(client, served, scope, version).await.map(Answer::Listing),
            Question::Definition(_) => in_time(requests::live_definition(client, kind)).await.map(Answer::Live),
            Question::Namespace(name) => {
                let namespaces = Collection::metadata(client, &newest_resource(kind), None);
                in_time(namespaces.live_uid(name)).await.map(Answer::Live)
            }
        };
        match result {
            Ok(answer) => (question, answer),
            Err(error) => {
                tracing::warn!(%kind, %error, "cannot confirm that the watch is current; changes that depend on it wait");
                runtime.count_watch_error(kind.name());
                sleep(RETRY).await;
                (question, Answer::Failed)
            }
        }
    }
    .boxed()
}

impl Question {
    pub fn kind(&self) -> Kind {
        match self {
            Self::List(scope) => scope.kind(),
            Self::Definition(kind) => *kind,
            Self::Namespace(_) => Kind::Namespace,
        }
    }
}

pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    Ok(timeout(REQUEST_TIMEOUT, request).await??)
}

async fn list(
    client: kube::Client,
    served: Option<ApiResource>,
    scope: &Scope,
    version: Version,
) -> anyhow::Result<Listing> {
    let kind = scope.kind();
    let resource = served.clone().unwrap_or_else(|| newest_resource(kind));
    let objects = Collection::metadata(client, &resource, scope.namespace());
    let mut params = list_params(PAGE_SIZE, has_shared_versions(kind).then_some(version));
    if let Scope::Object(id) = scope {
        params = params.fields(&format!("metadata.name={}", id.key.name()));
    }
    let mut listing = Listing::default();
    loop {
        let mut page = match timeout(REQUEST_TIMEOUT, objects.page(&params)).await? {
            Err(error) if served.is_none() && apply::code(&error) == Some(404) => return Ok(listing),
            result => result?,
        };
        listing.version = parse_version(page.version());
        listing.objects.extend(page.take_items().iter().map(|raw| (raw.id(kind).key, parse_version(raw.version()))));
        params.continue_token = page.continue_token();
        if params.continue_token.is_none() {
            return Ok(listing);
        }
    }
}
