//! Holds only those Secrets and ConfigMaps that something refers to.
//!
//! Their watches carry names and versions alone. An object is read when it is first referred to, and when its version
//! changes after that. Nothing here waits for a read: its result arrives as an event.

use std::collections::{HashMap, HashSet};

use kube::Client;
use portico_routing::api::Object;
use portico_routing::{Engine, ObjectId};
use serde_json::json;
use tokio::time::Instant;

use super::fetcher::{Fetched, Fetcher};

const NOT_READ_YET: &str = "it has not been read from the API server yet";

pub struct Credentials {
    fetcher: Fetcher,
    tracked: HashMap<ObjectId, Tracked>,
    /// What changes that have yet to reach the engine refer to.
    wanted: HashSet<ObjectId>,
    no_longer_wanted: Vec<ObjectId>,
}

#[derive(Default)]
struct Tracked {
    /// When the last successful read began.
    read_at: Option<Instant>,
    /// `None` for an object that does not exist.
    version: Option<String>,
    /// The watch has said so, and the deletion has had its turn.
    is_deleted: bool,
    /// The last read found nothing.
    is_missing: bool,
}

impl Credentials {
    pub fn new(client: Client) -> Self {
        let fetcher = Fetcher::new(client);
        Self { fetcher, tracked: HashMap::new(), wanted: HashSet::new(), no_longer_wanted: Vec::new() }
    }

    /// The object's deletion has had its turn. It is read once more, since the watch may be behind what the engine has.
    pub fn delete(&mut self, id: &ObjectId, engine: &mut Engine) {
        if let Some(tracked) = self.tracked.get_mut(id)
            && tracked.is_missing
        {
            tracked.version = None;
            engine.remove(id);
        }
        self.observe(id, None);
    }

    /// The watch saw this version, or with `None` the object's deletion.
    pub fn observe(&mut self, id: &ObjectId, version: Option<&str>) {
        let Some(tracked) = self.tracked.get_mut(id) else { return };
        tracked.is_deleted = version.is_none();
        if tracked.read_at.is_none() || tracked.version.as_deref() != version {
            self.fetcher.request(id, Instant::now());
        }
    }

    /// Whether the engine has what a read found. If not, the read is started.
    pub fn ensure_read(&mut self, id: &ObjectId) -> bool {
        if !self.tracked.contains_key(id) {
            self.fetcher.request(id, Instant::now());
        }
        self.tracked.entry(id.clone()).or_default().read_at.is_some()
    }

    /// The same for a read that began no earlier than `time`.
    pub fn ensure_read_since(&mut self, id: &ObjectId, time: Instant) -> bool {
        let is_fresh = self.tracked.entry(id.clone()).or_default().read_at >= Some(time);
        if !is_fresh {
            self.fetcher.request(id, time);
        }
        is_fresh
    }

    /// Keeps these, although nothing in the engine may refer to them yet.
    pub fn set_wanted(&mut self, wanted: HashSet<ObjectId>) {
        self.no_longer_wanted.extend(self.wanted.difference(&wanted).cloned());
        self.wanted = wanted;
    }

    /// Whether any read is waiting, under way, or to be tried again.
    pub fn is_reading(&self) -> bool {
        self.fetcher.is_busy()
    }

    pub fn has_unread(&self) -> bool {
        self.tracked.values().any(|tracked| tracked.read_at.is_none())
    }

    /// Resolves when [`take_results`](Self::take_results) has something to do. It can be cancelled without loss.
    pub async fn progress(&mut self) {
        self.fetcher.progress().await;
    }

    /// Gives the engine what has been read, and says whether there was anything.
    pub fn take_results(&mut self, engine: &mut Engine) -> bool {
        let results = self.fetcher.take_results();
        let has_results = !results.is_empty();
        for Fetched { id, began, found } in results {
            let Some(tracked) = self.tracked.get_mut(&id) else { continue };
            tracked.read_at = Some(began);
            tracked.is_missing = found.is_none();
            match found {
                Some((version, object)) => {
                    tracked.version = Some(version);
                    engine.apply(object);
                }
                // The watch will bring the deletion, which takes its turn after the edits that came before it.
                None if tracked.version.is_some() && !tracked.is_deleted => {}
                None => {
                    tracked.version = None;
                    engine.remove(&id);
                }
            }
        }
        has_results
    }

    /// Settles the engine, starts reading what it has come to refer to, and forgets what nothing needs.
    pub fn settle(&mut self, engine: &mut Engine) {
        loop {
            engine.settle();
            let mut changed = engine.take_reference_changes();
            changed.extend(self.no_longer_wanted.drain(..));
            if changed.is_empty() {
                return;
            }
            for id in changed {
                if engine.is_referenced(&id) {
                    if !self.ensure_read(&id)
                        && let Some(placeholder) = placeholder(&id)
                    {
                        engine.apply(placeholder);
                    }
                } else if !self.wanted.contains(&id) {
                    self.tracked.remove(&id);
                    self.fetcher.cancel(&id);
                    engine.remove(&id);
                }
            }
        }
    }
}

/// Unusable like a missing object, but no status claims that it does not exist.
fn placeholder(id: &ObjectId) -> Option<Object> {
    let manifest = json!({"metadata": {"namespace": id.key.namespace(), "name": id.key.name()}});
    let Object::Credentials(kind, mut empty) = Object::read(id.kind, manifest).ok()? else { return None };
    empty.key_pair = Err(NOT_READ_YET.into());
    empty.ca_bundle = Err(NOT_READ_YET.into());
    empty.entries = Err(NOT_READ_YET.into());
    Some(Object::Credentials(kind, empty))
}
