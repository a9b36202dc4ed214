//! The changes that wait, and the objects as they are before and after them.

use std::collections::{BTreeMap, BTreeSet};

use portico_routing::api::Object;
use portico_routing::{Engine, Key, ObjectId};
use portico_runtime::watch::{Raw, Version};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::needs::Needs;
use super::prefetch::Prefetch;
use super::view::{Scope, View};

pub struct Change {
    /// `None` for a deletion.
    pub object: Option<Object>,
    pub summary: Summary,
    /// It was written no earlier than this, which is 0 where nothing is known.
    pub earliest: Version,
    /// It was written no later than this. `None` until a version is known that includes it.
    pub latest: Option<Version>,
    pub arrived: Instant,
    /// The UID of the CRD that the object belonged to.
    pub definition: Option<String>,
    pub stage: Stage,
    pub prefetch: Prefetch,
}

pub enum Stage {
    /// No version is known that includes it. One that is asked for after this time will do.
    Unversioned(Instant),
    Waiting,
    Checking(Check),
    /// Only a Secret or ConfigMap is still unread. The engine has a stand-in, and nothing waits for the rest.
    StandingIn,
}

pub struct Check {
    /// `None` if nothing has to be read.
    pub round: Option<u64>,
    pub version: Version,
    pub needs: Needs,
    pub began: Instant,
}

impl Change {
    pub fn check(&self) -> Option<&Check> {
        if let Stage::Checking(check) = &self.stage { Some(check) } else { None }
    }

    /// Whether no round can need the state that `earlier`, a change of the same object, has written. A route may have
    /// been safe at a round's version only because of a policy that was deleted a moment later.
    fn can_absorb(&self, earlier: &Self, versions_in_use: &BTreeSet<Version>) -> bool {
        let next_in_use = versions_in_use.range(earlier.earliest..).next();
        earlier.is_unplanned() && next_in_use.is_none_or(|version| self.latest.is_some_and(|latest| latest <= *version))
    }

    fn absorb(&mut self, earlier: &Self) {
        self.earliest = self.earliest.min(earlier.earliest);
        self.arrived = earlier.arrived;
        if let (Stage::Unversioned(since), Stage::Waiting) = (&earlier.stage, &self.stage) {
            self.stage = Stage::Unversioned(*since);
        }
    }

    pub fn is_unplanned(&self) -> bool {
        matches!(self.stage, Stage::Unversioned(_) | Stage::Waiting)
    }
}

/// For each object its changes, the oldest first. No list is empty.
pub type Held = BTreeMap<ObjectId, Vec<Change>>;

/// Keeps one object's list short while it is edited again and again. Returns whether any state was skipped.
pub fn merge_unplanned(changes: &mut Vec<Change>, versions_in_use: &BTreeSet<Version>) -> bool {
    let before = changes.len();
    changes.dedup_by(|later, earlier| {
        let can_merge = later.is_unplanned() && later.can_absorb(earlier, versions_in_use);
        if can_merge {
            later.absorb(earlier);
            std::mem::swap(later, earlier);
        }
        can_merge
    });
    changes.len() < before
}

/// What is taken from a manifest's text, so that it also covers fields that are added later.
#[derive(Default)]
pub struct Summary {
    /// The other namespaces that it names, but for those of its parents.
    pub foreign_namespaces: BTreeSet<String>,
    pub disables_features: bool,
}

impl Summary {
    pub fn of(raw: &Raw) -> Self {
        #[derive(Default, Deserialize)]
        struct Manifest {
            #[serde(default)]
            spec: Value,
        }
        let Manifest { spec } = serde_json::from_str(raw.text.get()).unwrap_or_default();
        let mut foreign_namespaces = BTreeSet::new();
        collect_namespaces(&spec, &mut foreign_namespaces);
        foreign_namespaces.remove(raw.metadata.namespace.as_deref().unwrap_or_default());
        let disables_features = spec["disable"].as_array().is_some_and(|features| !features.is_empty());
        Self { foreign_namespaces, disables_features }
    }
}

fn collect_namespaces(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_namespaces(item, found)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("parentRef" | "parentRefs", _) => {}
                    ("namespace", Value::String(namespace)) => {
                        found.insert(namespace.clone());
                    }
                    _ => collect_namespaces(field, found),
                }
            }
        }
        _ => {}
    }
}

/// The engine's objects together with those that wait.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub engine: &'a Engine,
    pub held: &'a Held,
    pub view: &'a View,
    pub controller_names: &'a [String],
}

impl<'a> Objects<'a> {
    /// The one in force, and each that may come to be.
    pub fn versions(self, id: &ObjectId) -> impl Iterator<Item = &'a Object> + use<'a> {
        let held = self.held.get(id).into_iter().flatten().filter_map(|change| change.object.as_ref());
        self.engine.get(id).into_iter().chain(held)
    }

    /// With those whose deletion still waits, which the view no longer has.
    pub fn ids(self, scope: &Scope) -> BTreeSet<ObjectId> {
        let from_first = self.held.range(ObjectId::new(scope.kind(), Key::new("", ""))..).map(|(id, _)| id);
        let of_kind = from_first.take_while(|id| id.kind == scope.kind());
        let held = of_kind.filter(|id| Scope::Object((*id).clone()).with_wider().any(|around| around == *scope));
        self.view.ids(scope).chain(held.cloned()).collect()
    }

    /// A route that is in force and also has a change comes twice.
    pub fn routes(self) -> impl Iterator<Item = &'a ObjectId> {
        self.engine.ids().chain(self.held.keys()).filter(|id| id.kind.is_route())
    }

    pub fn newest(self, id: &ObjectId) -> Option<&'a Object> {
        match self.held.get(id).and_then(|changes| changes.last()) {
            Some(change) => change.object.as_ref(),
            None => self.engine.get(id),
        }
    }
}
