//! The contents of a zone, indexed by name.

use std::collections::BTreeMap;

use crate::{Change, Name, RecordSet, RecordType};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing(BTreeMap<Name, Vec<RecordSet>>);

impl Listing {
    pub fn at(&self, name: &Name) -> &[RecordSet] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, name: &Name, record_type: &RecordType) -> Option<&RecordSet> {
        self.at(name).iter().find(|set| set.record_type == *record_type)
    }

    pub fn sets(&self) -> impl Iterator<Item = &RecordSet> {
        self.0.values().flatten()
    }

    /// Stores `set` in place of any with its name and type.
    pub fn insert(&mut self, set: RecordSet) {
        let sets = self.0.entry(set.name.clone()).or_insert_with(|| Vec::with_capacity(1));
        sets.retain(|other| other.record_type != set.record_type);
        sets.push(set);
        sets.sort_by(|left, right| left.record_type.cmp(&right.record_type));
    }

    pub fn remove(&mut self, name: &Name, record_type: &RecordType) {
        if let Some(sets) = self.0.get_mut(name) {
            sets.retain(|set| set.record_type != *record_type);
            if sets.is_empty() {
                self.0.remove(name);
            }
        }
    }

    /// Whether the condition of `change` holds.
    pub fn admits(&self, change: &Change) -> bool {
        let RecordSet { name, record_type, .. } = change.subject();
        match change.before() {
            Some(old) => self.get(name, record_type).is_some_and(|stored| stored.data == old.data),
            None => !self.at(name).iter().any(|set| set.record_type.excludes(record_type)),
        }
    }

    /// Records that `change` was made.
    pub fn record(&mut self, change: &Change) {
        match change {
            Change::Create(new) | Change::Replace { new, .. } => self.insert(new.clone()),
            Change::Delete(old) => self.remove(&old.name, &old.record_type),
            Change::Expect(_) => {}
        }
    }
}

impl FromIterator<RecordSet> for Listing {
    fn from_iter<I: IntoIterator<Item = RecordSet>>(sets: I) -> Self {
        let mut listing = Self::default();
        sets.into_iter().for_each(|set| listing.insert(set));
        listing
    }
}
