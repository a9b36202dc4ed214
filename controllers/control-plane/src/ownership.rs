//! Which statuses are this revision's to write.
//!
//! Every revision serves every Gateway, since a Gateway's old and new Pods overlap while it moves. But only the one
//! that a Gateway's label names writes its status, and its entries in the status of routes and policies.

use std::collections::{BTreeSet, HashSet};
use std::mem::take;

use portico_common::names;
use portico_routing::api::{Labels, Object, ParentReference};
use portico_routing::{Engine, Key, ObjectId};
use portico_runtime::watch::Raw;
use serde::Deserialize;

pub struct Ownership {
    revision: String,
    own: HashSet<Key>,
    gained: HashSet<Key>,
    /// This replica knows too little of these.
    withheld: BTreeSet<Key>,
}

impl Ownership {
    pub fn new(revision: &str) -> Self {
        Self { revision: revision.to_owned(), own: HashSet::new(), gained: HashSet::new(), withheld: BTreeSet::new() }
    }

    pub fn observe_gateway(&mut self, key: &Key, raw: Option<&Raw>) {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            labels: Labels,
        }
        let head = raw.and_then(|raw| serde_json::from_str::<Head>(raw.text.get()).ok());
        if head.is_none_or(|head| head.metadata.labels.get(names::REVISION_LABEL) != Some(&self.revision)) {
            self.own.remove(key);
        } else if self.own.insert(key.clone()) {
            self.gained.insert(key.clone());
        }
    }

    pub fn withhold(&mut self, gateways: &BTreeSet<Key>) {
        if self.withheld != *gateways {
            self.gained.extend(self.withheld.difference(gateways).cloned());
            self.withheld.clone_from(gateways);
        }
    }

    /// The objects whose status may have become this revision's since the last call.
    pub fn take_gained(&mut self, engine: &Engine) -> Vec<ObjectId> {
        let gained = take(&mut self.gained);
        let names: HashSet<&str> = gained.iter().flat_map(|key| engine.members(key)).map(|id| id.key.name()).collect();
        if names.is_empty() {
            return Vec::new();
        }
        let is_concerned = |id: &&ObjectId| match engine.get(id) {
            Some(Object::Route(_, route)) => {
                route.spec.use_default_gateways.is_some()
                    || route.spec.parent_refs.iter().any(|parent| names.contains(parent.name.as_str()))
            }
            _ if id.kind.is_parent() => names.contains(id.key.name()),
            _ => true,
        };
        engine.ids().filter(|id| id.kind.has_status()).filter(is_concerned).cloned().collect()
    }

    /// Whether `id` is a Gateway, or a ListenerSet of one, that is served but not labelled for this revision.
    pub fn is_elsewhere(&self, engine: &Engine, id: &ObjectId) -> bool {
        engine.gateway_of(id).is_some_and(|gateway| !self.own.contains(gateway) || self.withheld.contains(gateway))
    }

    /// The same for the `parentRef` or `ancestorRef` of an entry in the status of `holder`.
    pub fn leads_elsewhere(&self, engine: &Engine, holder: &ObjectId, reference: &ParentReference) -> bool {
        let target = reference.target();
        let parent = target.known_kind().map(|kind| ObjectId::new(kind, target.key(holder.key.namespace())));
        parent.is_some_and(|parent| self.is_elsewhere(engine, &parent))
    }
}
