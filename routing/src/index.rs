//! An ordered map from keys to sets.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::RangeBounds;

pub(crate) struct Index<K, V>(BTreeMap<K, Values<V>>);

/// Most keys have one value, and a tree node for each would cost more than the objects do.
enum Values<V> {
    One(V),
    Many(BTreeSet<V>),
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V: Ord + Clone> Index<K, V> {
    /// Returns whether the key is new.
    pub fn insert(&mut self, key: K, value: V) -> bool {
        match self.0.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(Values::One(value));
                return true;
            }
            Entry::Occupied(mut entry) => match entry.get_mut() {
                Values::One(first) if *first == value => {}
                Values::One(first) => *entry.get_mut() = Values::Many([first.clone(), value].into()),
                Values::Many(values) => {
                    values.insert(value);
                }
            },
        }
        false
    }

    /// Returns whether the key lost its last value.
    pub fn remove(&mut self, key: &K, value: &V) -> bool {
        let emptied = match self.0.get_mut(key) {
            None => false,
            Some(Values::One(only)) => only == value,
            Some(Values::Many(values)) => values.remove(value) && values.is_empty(),
        };
        if emptied {
            self.0.remove(key);
        }
        emptied
    }

    pub fn contains(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a V> + use<'a, K, V> {
        let (one, many) = match self.0.get(key) {
            None => (None, None),
            Some(Values::One(value)) => (Some(value), None),
            Some(Values::Many(values)) => (None, Some(values)),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub fn keys(&self, range: impl RangeBounds<K>) -> impl Iterator<Item = &K> {
        self.0.range(range).map(|(key, _)| key)
    }
}
