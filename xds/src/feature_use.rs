//! Which HTTP filters a Gateway's routes use, kept up without visiting the tables that an edit leaves alone.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use portico_routing::model::TableId;

use crate::resources::http::features::FeatureSet;

#[derive(Default)]
pub struct FeatureUse {
    /// Only those that use any.
    tables: BTreeMap<TableId, FeatureSet>,
    table_counts: BTreeMap<FeatureSet, usize>,
}

impl FeatureUse {
    pub fn set(&mut self, table: &TableId, features: FeatureSet) {
        if let Some(Entry::Occupied(mut count)) = self.tables.remove(table).map(|old| self.table_counts.entry(old)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        if !features.is_empty() {
            self.tables.insert(table.clone(), features);
            *self.table_counts.entry(features).or_default() += 1;
        }
    }

    pub fn all(&self) -> FeatureSet {
        self.table_counts.keys().copied().fold(FeatureSet::default(), FeatureSet::union)
    }
}
