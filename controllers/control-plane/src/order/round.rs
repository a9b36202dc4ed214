//! One set of questions to the API server, all about the same resource version.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use portico_routing::{Kind, ObjectId, PORTICO_GROUP};
use portico_runtime::watch::Version;
use tokio::time::Instant;

use super::has_shared_versions;
use super::question::{Answer, Question};
use super::view::{Scope, View};

/// A request costs the API server about as much as listing this many objects.
const OBJECTS_PER_REQUEST: usize = 4;

pub enum Progress {
    Confirmed,
    Pending,
    Failed,
}

pub struct Round {
    pub version: Version,
    pub began: Instant,
    pub last_answer: Instant,
    /// The kind whose watch has stayed behind for too long, until that has been acted on.
    pub given_up_for: Option<Kind>,
    answers: HashMap<Question, Answer>,
    unanswered: usize,
    /// A watch that has once caught up with a listing has caught up for good, whatever it delivers later.
    confirmed: HashSet<Scope>,
}

impl Round {
    pub fn new(version: Version, questions: usize, now: Instant) -> Self {
        Self {
            version,
            began: now,
            last_answer: now,
            given_up_for: None,
            answers: HashMap::new(),
            unanswered: questions,
            confirmed: HashSet::new(),
        }
    }

    pub fn is_asking(&self) -> bool {
        self.unanswered > 0
    }

    pub fn take_answer(&mut self, question: Question, answer: Answer, now: Instant) {
        self.unanswered = self.unanswered.saturating_sub(1);
        self.last_answer = now;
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
        match scope.clone().with_wider().find_map(|scope| self.answers.get(&Question::List(scope))) {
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
