//! Puts the questions of [`Order`](crate::order::Order) to the API server, in the background.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use kube::api::ApiResource;
use portico_runtime::watch::{Collection, Version, list_params, parse_version};
use portico_runtime::{Runtime, apply, lock};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::catch_up::SharedFreshness;
use crate::order::{Answer, Listing, Question, Reply, Request, Scope, has_shared_versions};
use crate::requests::{self, newest_resource};
use crate::watch::Restarts;

const CONCURRENT_QUESTIONS: usize = 12;
const PAGE_SIZE: u32 = 250;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// A failure is reported this much later, which paces the next attempt.
const RETRY: Duration = Duration::from_secs(1);

pub struct Inquirer {
    runtime: Runtime,
    freshness: SharedFreshness,
    restarts: Restarts,
    /// Dropping a round's task ends its requests.
    rounds: HashMap<u64, JoinSet<()>>,
    sender: mpsc::UnboundedSender<Reply>,
    replies: mpsc::UnboundedReceiver<Reply>,
}

impl Inquirer {
    pub fn new(runtime: &Runtime, freshness: SharedFreshness, restarts: Restarts) -> Self {
        let (sender, replies) = mpsc::unbounded_channel();
        Self { runtime: runtime.clone(), freshness, restarts, rounds: HashMap::new(), sender, replies }
    }

    pub fn send(&mut self, request: Request) {
        let (runtime, sender) = (self.runtime.clone(), self.sender.clone());
        match request {
            Request::Ask { round, version, questions } => {
                let answers = futures::stream::iter(questions)
                    .map(move |(question, served)| ask(runtime.clone(), question, served, version));
                let mut answers = answers.buffer_unordered(CONCURRENT_QUESTIONS).boxed();
                self.rounds.entry(round).or_default().spawn(async move {
                    while let Some((question, answer)) = answers.next().await {
                        let _ = sender.send(Reply::Answer { round, question, answer });
                    }
                });
            }
            Request::Cancel { round } => {
                self.rounds.remove(&round);
            }
            Request::CurrentVersion => {
                tokio::spawn(async move {
                    let _ = sender.send(Reply::CurrentVersion(current_version(&runtime).await));
                });
            }
            Request::ListAnew(kind) => {
                tracing::warn!(%kind, "the watch is behind, and changes wait for it; listing anew");
                self.restarts.restart(kind);
            }
        }
    }

    /// Waits for at least one reply. It can be cancelled without loss.
    pub async fn replies(&mut self) -> Vec<Reply> {
        let mut replies = Vec::new();
        self.replies.recv_many(&mut replies, usize::MAX).await;
        for reply in &replies {
            if let Reply::Answer { question, answer: Answer::Failed, .. } = reply {
                lock(&self.freshness).interrupted(question.kind(), Instant::now());
            }
        }
        replies
    }
}

async fn current_version(runtime: &Runtime) -> Option<Version> {
    let current = in_time(requests::current_version(runtime.client())).await;
    if let Err(error) = &current {
        tracing::warn!(%error, "cannot learn the current resource version; trying again");
        sleep(RETRY).await;
    }
    current.ok()
}

async fn ask(
    runtime: Runtime,
    question: Question,
    served: Option<ApiResource>,
    version: Version,
) -> (Question, Answer) {
    let (client, kind) = (runtime.client(), question.kind());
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

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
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
