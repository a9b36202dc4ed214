//! Bounds the rules that the table of a wildcard, reserved or held hostname repeats from broader hostnames.
//!
//! The copies grow with one namespace's broad routes times another's wildcard hostnames, so neither namespace's budget
//! can be charged without letting the other use it up. What is too large to repeat fails in that table alone.

use std::collections::HashMap;
use std::mem::take;

use super::limits::HOSTNAME_READS;
use crate::compile::{closed, weight};
use crate::hostname::Hostname;
use crate::listeners::Port;
use crate::model::Entry;

/// What one table repeats of one namespace's routes.
const TABLE_BYTES: u64 = 8 << 20;
/// What all the tables of one namespace's wildcard hostnames repeat of one namespace's routes.
const NAMESPACE_BYTES: u64 = 128 << 20;

/// The wildcard hostnames of each namespace on a Gateway, each with the number of its routes.
#[derive(Default)]
pub(super) struct Wildcards(HashMap<Box<str>, HashMap<(Port, Hostname), usize>>);

impl Wildcards {
    /// Says whether the namespace's allowance has changed.
    pub fn count(&mut self, namespace: &str, table: &(Port, Hostname), is_added: bool) -> bool {
        let before = self.allowance(namespace);
        let mut tables = self.0.remove(namespace).unwrap_or_default();
        let routes = tables.remove(table).unwrap_or_default();
        let routes = if is_added { routes + 1 } else { routes.saturating_sub(1) };
        if routes > 0 {
            tables.insert(table.clone(), routes);
        }
        if !tables.is_empty() {
            self.0.insert(namespace.into(), tables);
        }
        self.allowance(namespace) != before
    }

    pub fn allowance(&self, namespace: &str) -> u64 {
        allowance(self.0.get(namespace).map_or(0, HashMap::len))
    }
}

/// For each of a namespace's `tables`. It changes only when their number doubles or halves.
pub(super) fn allowance(tables: usize) -> u64 {
    TABLE_BYTES.min(NAMESPACE_BYTES / (tables as u64).next_power_of_two())
}

/// Replaces the entries of each namespace that takes more than `allowance`, or whose patterns are too slow together,
/// by one that fails their requests.
pub(super) fn bound(inherited: &[Entry], allowance: u64) -> Vec<Entry> {
    let mut by_namespace: HashMap<&str, (u64, u64, Vec<_>)> = HashMap::new();
    for entry in inherited.iter().filter(|entry| entry.match_index == 0) {
        let (bytes, reads, rules) = by_namespace.entry(entry.rule.route.key.namespace()).or_default();
        let weight = weight::of_rule(&entry.rule);
        *bytes += weight.bytes;
        *reads += weight.reads;
        rules.push(entry.rule.clone());
    }
    let mut bounded = Vec::new();
    for entry in inherited {
        match by_namespace.get_mut(entry.rule.route.key.namespace()) {
            Some((bytes, reads, rules)) if *bytes > allowance || *reads > HOSTNAME_READS => {
                bounded.extend(closed::common_start(&take(rules)).map(|rule| Entry { rule, match_index: 0 }));
            }
            _ => bounded.push(entry.clone()),
        }
    }
    bounded
}
