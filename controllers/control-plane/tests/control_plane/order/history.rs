//! Every write so far, as the API server's store has it.

use std::collections::BTreeMap;

use portico_control_plane::order::{Listing, Scope};
use portico_routing::api::Object;
use portico_routing::{Key, Kind, ObjectId};
use portico_runtime::watch::{Raw, Version};
use tokio::time::Instant;

use super::scene::{self, Objects, Spec};

pub struct Write {
    pub version: Version,
    pub time: Instant,
    pub id: ObjectId,
    /// `None` for a deletion.
    pub stored: Option<Stored>,
}

pub struct Stored {
    pub spec: Spec,
    pub raw: Raw,
    pub object: Object,
}

#[derive(Default)]
pub struct History {
    pub writes: Vec<Write>,
    pub objects: Objects,
}

impl History {
    pub fn version(&self) -> Version {
        self.writes.len() as Version
    }

    /// Leaves out an edit that changes nothing, or that would open a route.
    pub fn write(&mut self, id: ObjectId, spec: Option<Spec>, time: Instant) {
        let mut after = self.objects.clone();
        set(&mut after, &id, spec.clone());
        if after == self.objects || scene::open_route(&after).is_some() {
            return;
        }
        self.objects = after;
        let version = self.version() + 1;
        let stored = spec.map(|spec| {
            let text = scene::manifest(&id, &spec, version).to_string();
            let object = Object::read_stored(id.kind, &text).unwrap();
            Stored { spec, raw: serde_json::from_str(&text).unwrap(), object }
        });
        self.writes.push(Write { version, time, id, stored });
    }

    /// Goes back to a backup. Later writes get the same versions again.
    pub fn restore(&mut self, version: Version) {
        self.writes.retain(|write| write.version <= version);
        self.objects.clear();
        for write in &self.writes {
            set(&mut self.objects, &write.id, write.stored.as_ref().map(|stored| stored.spec.clone()));
        }
    }

    /// The last write of each object that existed at `version`.
    pub fn list(&self, kind: Kind, version: Version) -> BTreeMap<Key, &Write> {
        let writes = self.writes.iter().filter(|write| write.id.kind == kind && write.version <= version);
        let mut last: BTreeMap<_, _> = writes.map(|write| (write.id.key.clone(), write)).collect();
        last.retain(|_, write| write.stored.is_some());
        last
    }

    pub fn listing(&self, scope: &Scope, version: Version) -> Listing {
        let all = self.list(scope.kind(), version);
        Listing { version, objects: scope.select(&all).map(|(key, write)| (key.clone(), write.version)).collect() }
    }

    pub fn spec_of(&self, object: &Object) -> Spec {
        let mut stored = self.writes.iter().rev().filter_map(|write| write.stored.as_ref());
        stored.find(|stored| stored.object == *object).unwrap().spec.clone()
    }
}

pub fn set(objects: &mut Objects, id: &ObjectId, spec: Option<Spec>) {
    match spec {
        Some(spec) => objects.insert(id.clone(), spec),
        None => objects.remove(id),
    };
}
