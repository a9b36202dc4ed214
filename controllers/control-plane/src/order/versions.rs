//! A resource version for each of some objects, which can be looked up by scope.

use std::collections::{BTreeMap, HashMap};

use portico_routing::{Key, Kind, ObjectId};
use portico_runtime::watch::Version;

use super::view::Scope;

#[derive(Default)]
pub struct Versions(HashMap<Kind, BTreeMap<Key, Version>>);

impl Versions {
    pub fn insert(&mut self, id: &ObjectId, version: Version) {
        self.0.entry(id.kind).or_default().insert(id.key.clone(), version);
    }

    pub fn within<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = Version> + 'a {
        self.0.get(&scope.kind()).into_iter().flat_map(|keys| scope.select(keys)).map(|(_, version)| *version)
    }

    pub fn forget_up_to(&mut self, last: Version) {
        for keys in self.0.values_mut() {
            keys.retain(|_, version| *version > last);
        }
    }
}
