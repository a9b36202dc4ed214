//! Keeps a replica that has been out of touch from taking proxies back to an older configuration.

use std::sync::{Arc, Mutex};

use portico_routing::Kind;
use portico_runtime::{Freshness, Reach, Runtime, lock};
use portico_xds::Hub;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// The xDS server reads it too, when a proxy connects.
pub type SharedFreshness = Arc<Mutex<Freshness<Kind>>>;

/// Feeds [`Freshness`], and tells the xDS server what follows from it.
pub struct CatchUp {
    freshness: SharedFreshness,
    hub: Hub,
    reach: watch::Receiver<Reach>,
}

impl CatchUp {
    pub fn new(runtime: &Runtime, hub: &Hub) -> Self {
        let contact = runtime.contact().clone();
        let reach = contact.subscribe();
        let freshness = Arc::new(Mutex::new(Freshness::new(*reach.borrow())));
        let shared = freshness.clone();
        hub.confirm_with(move || {
            let (contact, freshness) = (contact.clone(), shared.clone());
            Box::pin(async move { contact.confirm().await && !lock(&freshness).is_lagging(Instant::now()) })
        });
        Self { freshness, hub: hub.clone(), reach }
    }

    pub fn freshness(&self) -> SharedFreshness {
        self.freshness.clone()
    }

    /// Resolves when [`refresh`](Self::refresh) has something to do. It can be cancelled without loss.
    pub async fn changed(&mut self) {
        let deadline = lock(&self.freshness).deadline();
        tokio::select! {
            _ = self.reach.changed() => {}
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
        }
    }

    /// Call it before taking updates.
    pub fn refresh(&mut self) {
        let reach = *self.reach.borrow_and_update();
        let now = Instant::now();
        lock(&self.freshness).observe_contact(reach, now);
        let overdue = lock(&self.freshness).give_up_overdue(now);
        if !overdue.is_empty() {
            tracing::warn!(kinds = ?overdue, "going on with what was last known of these");
        }
        if !self.is_current(reach) {
            self.hub.set_outdated(true);
        }
    }

    pub fn interrupted(&self, kind: Kind) {
        lock(&self.freshness).interrupted(kind, Instant::now());
    }

    pub fn listing(&self, kind: Kind) {
        lock(&self.freshness).listing(kind, Instant::now());
    }

    /// Call it once the engine has taken what the list brought.
    pub fn listed(&self, kind: Kind) {
        lock(&self.freshness).listed(kind);
    }

    /// While this is false, the engine mixes new objects with old ones.
    pub fn is_consistent(&self) -> bool {
        lock(&self.freshness).is_consistent()
    }

    /// Call it once all that the engine holds is published.
    pub fn published(&self) {
        let reach = *self.reach.borrow();
        if self.is_current(reach) {
            self.hub.set_outdated(false);
        }
    }

    fn is_current(&self, reach: Reach) -> bool {
        lock(&self.freshness).is_current(reach)
    }
}
