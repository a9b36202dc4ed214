//! Clusters that no route uses any more.
//!
//! A request keeps the route that it began with, and looks up the route's cluster only once the filters have let it pass,
//! and again for each retry. So a cluster stays for a while after its last route.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::server::subscription::Name;

/// This many are kept, or as many as the Gateway has had in use at once, since one edit can replace all of those.
const LEAST_ROOM: usize = 500;

pub(super) struct Retired {
    grace: Duration,
    room: usize,
    expiries: BTreeMap<Name, Instant>,
    oldest_first: BTreeSet<(Instant, Name)>,
    name_bytes: usize,
}

impl Retired {
    pub fn new(grace: Duration) -> Self {
        Self { grace, room: LEAST_ROOM, expiries: BTreeMap::new(), oldest_first: BTreeSet::new(), name_bytes: 0 }
    }

    pub fn make_room_for(&mut self, clusters: usize) {
        self.room = self.room.max(clusters);
    }

    pub fn name_bytes(&self) -> usize {
        self.name_bytes
    }

    pub fn insert(&mut self, name: Name, now: Instant) {
        self.remove(&name);
        self.name_bytes += name.len();
        self.expiries.insert(name.clone(), now + self.grace);
        self.oldest_first.insert((now + self.grace, name));
    }

    pub fn remove(&mut self, name: &Name) {
        if let Some(expiry) = self.expiries.remove(name) {
            self.oldest_first.remove(&(expiry, name.clone()));
            self.name_bytes -= name.len();
        }
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.oldest_first.first().map(|(expiry, _)| *expiry)
    }

    /// Those whose time is up, and the oldest of any that there is no room for.
    pub fn take_expired(&mut self, now: Instant) -> Vec<Name> {
        let mut expired = Vec::new();
        while let Some((expiry, name)) = self.oldest_first.first().cloned()
            && (expiry <= now || self.expiries.len() > self.room)
        {
            self.remove(&name);
            expired.push(name);
        }
        expired
    }
}
