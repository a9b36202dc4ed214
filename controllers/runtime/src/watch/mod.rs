//! The one watch driver: it lists a kind, follows its changes, and starts over when it must.
//!
//! kube's watcher cannot list at a chosen resource version, and does not tell how far it has come. The control plane
//! needs both to keep changes in order.

mod collection;
mod raw;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
pub use collection::{Collection, Page, Version, list_params, parse_version};
use futures::StreamExt;
use kube::api::{ListParams, WatchEvent};
pub use raw::Raw;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::{Runtime, apply};

/// A watch that has been silent for longer has lost its connection, since the API server would have ended it.
const LONGEST_SILENCE: Duration = Duration::from_secs(collection::WATCH_SECONDS as u64 + 5);
/// After a CRD has changed, the API server ends its watches a second or so later. Until then they go by the old schema,
/// and leave out any field that is new. Such a field might restrict access.
const OLD_SCHEMA_LINGERS: Duration = Duration::from_secs(10);

/// Chooses what a [`Watch`] lists, and takes what it finds. Any of these futures may be dropped before a new list.
pub trait Handler: Send + 'static {
    /// The pauses between failures.
    const BACKOFF: ExponentialBuilder;

    /// Called before each list, which is made with these parameters. The watch that follows uses their selectors.
    /// A handler that had to wait for the kind to be served returns `None`, and is called again at once.
    fn begin_list(&mut self) -> impl Future<Output = anyhow::Result<Option<(Collection, ListParams)>>> + Send;

    /// Every object of the list has been [`Applied`](Event::Applied). An error discards the list.
    fn end_list(&mut self, version: Version) -> impl Future<Output = anyhow::Result<()>> + Send;

    fn take(&mut self, event: Event) -> impl Future<Output = ()> + Send;

    /// Reports the error. The watch tries again after a pause.
    fn failed(&mut self, error: &anyhow::Error) -> impl Future<Output = Failure> + Send;
}

pub enum Event {
    /// From a list, or from the watch that follows it.
    Applied(Raw),
    /// The object's version is that of its deletion.
    Deleted(Raw),
    /// Every change up to this version has been handed over.
    Reached(Version),
}

/// What a failed request says about the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The handler's objects may be out of date.
    Interrupted,
    /// The cluster does not serve the kind, so there is nothing to wait for.
    NotServed,
}

/// A handle on a running watch, which goes on without it.
#[derive(Clone)]
pub struct Watch(watch::Sender<()>);

impl Watch {
    pub fn spawn<H: Handler>(runtime: &Runtime, name: &str, handler: H) -> Self {
        let restart = watch::Sender::new(());
        let driver = Driver { handler, restart: restart.clone(), delays: H::BACKOFF.build(), relist: None };
        runtime.spawn(name, driver.run(runtime.clone(), runtime.shared.relists.subscribe()));
        Self(restart)
    }

    /// Has the watch list again. A list that is under way is finished first.
    pub fn restart(&self) {
        self.0.send_replace(());
    }
}

/// What follows a watch request that has ended without an error.
enum Next {
    Resume,
    List,
}

struct Driver<H> {
    handler: H,
    restart: watch::Sender<()>,
    delays: ExponentialBackoff,
    /// [`Runtime::relist`] waits until this is dropped.
    relist: Option<mpsc::Sender<()>>,
}

impl<H: Handler> Driver<H> {
    async fn run(mut self, runtime: Runtime, mut relists: broadcast::Receiver<mpsc::Sender<()>>) -> anyhow::Result<()> {
        loop {
            let returned = runtime.contact().returned();
            tokio::select! {
                () = self.follow_for_ever() => {}
                () = returned => {}
                request = relists.recv() => self.relist = request.ok(),
            }
            self.reset_backoff();
        }
    }

    async fn follow_for_ever(&mut self) {
        loop {
            if let Err(error) = self.list_and_follow().await {
                self.back_off(&error).await;
            }
        }
    }

    /// Returns when the kind has to be listed again.
    async fn list_and_follow(&mut self) -> anyhow::Result<()> {
        let mut restart = self.restart.subscribe();
        let Some((objects, params)) = self.handler.begin_list().await? else { return Ok(()) };
        let mut version = self.list(&objects, params.clone()).await?;
        loop {
            let result = tokio::select! {
                result = self.watch(&objects, &params, &mut version) => result,
                _ = restart.changed() => return Ok(()),
            };
            match result {
                Ok(Next::Resume) => {}
                Ok(Next::List) => return Ok(()),
                // The kind is no longer served at this path, or the API server does not have that version.
                Err(error) if matches!(apply::code(&error), Some(404 | 410 | 504)) => return Err(error.into()),
                Err(error) => self.back_off(&error.into()).await,
            }
        }
    }

    /// Returns the version to watch from.
    async fn list(&mut self, objects: &Collection, mut params: ListParams) -> anyhow::Result<String> {
        let version = loop {
            let mut page = objects.page(&params).await?;
            for raw in page.take_items() {
                self.handler.take(Event::Applied(raw)).await;
            }
            params.continue_token = page.continue_token();
            if params.continue_token.is_none() {
                break page.version().to_owned();
            }
        };
        self.handler.end_list(parse_version(&version)).await?;
        self.relist = None;
        self.reset_backoff();
        Ok(version)
    }

    /// Follows one request to its end, and leaves in `version` where the next resumes.
    async fn watch(&mut self, objects: &Collection, params: &ListParams, version: &mut String) -> kube::Result<Next> {
        let (began, mut last_applied) = (Instant::now(), None);
        let mut events = objects.watch(params, version).await?;
        while let Ok(Some(event)) = timeout(LONGEST_SILENCE, events.next()).await {
            match event? {
                WatchEvent::Added(raw) | WatchEvent::Modified(raw) => {
                    raw.version().clone_into(version);
                    self.handler.take(Event::Applied(raw)).await;
                    last_applied = Some(Instant::now());
                }
                WatchEvent::Deleted(raw) => {
                    raw.version().clone_into(version);
                    self.handler.take(Event::Deleted(raw)).await;
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            }
            self.handler.take(Event::Reached(parse_version(version))).await;
            self.reset_backoff();
        }
        let has_ended_early = began.elapsed() < Duration::from_secs(collection::WATCH_SECONDS.into());
        let may_lack_fields = objects.is_pruned && last_applied.is_some_and(|time| time.elapsed() < OLD_SCHEMA_LINGERS);
        Ok(if has_ended_early && may_lack_fields { Next::List } else { Next::Resume })
    }

    async fn back_off(&mut self, error: &anyhow::Error) {
        if self.handler.failed(error).await == Failure::NotServed {
            self.relist = None;
        }
        sleep(self.delays.next().unwrap_or(LONGEST_SILENCE)).await;
    }

    fn reset_backoff(&mut self) {
        self.delays = H::BACKOFF.build();
    }
}
