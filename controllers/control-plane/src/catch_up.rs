//! Keeps a replica that has been out of touch from taking proxies back to an older configuration.

use std::collections::HashSet;
use std::time::Duration;

use portico_routing::Kind;
use portico_runtime::{Reach, Runtime};
use portico_xds::Hub;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::lag::Lag;

/// A kind that cannot be listed must not hold back changes of endpoints for ever.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct CatchUp {
    pub lag: Lag,
    hub: Hub,
    reach: watch::Receiver<Reach>,
    returns: u64,
    /// The kinds that have not been listed since contact came back, and until when to wait for them.
    unlisted: HashSet<Kind>,
    deadline: Instant,
    /// The kinds that have been listed at some time. One that never could be is not waited for.
    ever_listed: HashSet<Kind>,
}

impl CatchUp {
    pub fn new(runtime: &Runtime, hub: &Hub) -> Self {
        let contact = runtime.contact().clone();
        let reach = contact.subscribe();
        let lag = Lag::default();
        let shared = lag.clone();
        hub.confirm_with(move || {
            let (contact, lag) = (contact.clone(), shared.clone());
            Box::pin(async move { contact.confirm().await && !lag.exists() })
        });
        let returns = reach.borrow().returns;
        Self {
            lag,
            hub: hub.clone(),
            reach,
            returns,
            unlisted: HashSet::new(),
            deadline: Instant::now(),
            ever_listed: HashSet::new(),
        }
    }

    /// Resolves when [`refresh`](Self::refresh) has something to do. It can be cancelled without loss.
    pub async fn changed(&mut self) {
        tokio::select! {
            _ = self.reach.changed() => {}
            () = sleep_until(self.deadline), if !self.unlisted.is_empty() => {}
        }
    }

    /// Call it before taking updates.
    pub fn refresh(&mut self) {
        let Reach { reachable, returns } = *self.reach.borrow_and_update();
        if std::mem::replace(&mut self.returns, returns) != returns {
            (self.unlisted, self.deadline) = (self.ever_listed.clone(), Instant::now() + PATIENCE);
        }
        if !self.unlisted.is_empty() && self.deadline <= Instant::now() {
            tracing::warn!(kinds = ?self.unlisted, "going on with what was last known of these");
            self.unlisted.clear();
        }
        if !reachable || !self.unlisted.is_empty() {
            self.hub.set_outdated(true);
        }
    }

    /// Call it once the engine has taken what the list brought.
    pub fn listed(&mut self, kind: Kind) {
        self.unlisted.remove(&kind);
        self.ever_listed.insert(kind);
        self.lag.listed(kind);
    }

    /// While this is false, the engine mixes new objects with old ones.
    pub fn is_consistent(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// Call it once all that the engine holds is published.
    pub fn published(&self) {
        if *self.reach.borrow() == (Reach { reachable: true, returns: self.returns }) {
            self.hub.set_outdated(false);
        }
    }
}
