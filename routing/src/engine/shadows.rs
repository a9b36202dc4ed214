//! Finds the rules that no request can reach. It may miss some, but names none that a request can.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Engine, tables};
use crate::key::ObjectId;
use crate::model::{Entry, PathMatch, Policies};
use crate::trace::Shadowed;

type RuleId = (ObjectId, u16);

impl Engine {
    pub fn shadowed_rules(&self) -> Vec<Shadowed> {
        let (mut reachable, mut hidden) = (HashSet::new(), BTreeMap::<RuleId, String>::new());
        for (gateway, state) in &self.gateways {
            for key @ (port, pattern) in state.placements.keys(..) {
                let Some((_, owner)) = state.compiled.owner(*port, pattern) else { continue };
                for (_, route, _) in state.placements.get(key).filter(|(listener, ..)| *listener != owner.listener) {
                    let cause =
                        format!("listener {} of Gateway {gateway} takes all requests for {pattern}", owner.listener);
                    let rules = self.routes.get(route).into_iter().flat_map(|route| &route.compiled.rules);
                    for rule in rules {
                        hidden.entry((route.clone(), rule.index)).or_insert_with(|| cause.clone());
                    }
                }
                if let Some(table) = tables::table(gateway, state, &self.routes, *port, pattern) {
                    sort_out(&table.entries, &mut reachable, &mut hidden);
                }
            }
        }
        let hidden = hidden.into_iter().filter(|(rule, _)| !reachable.contains(rule));
        hidden.map(|((route, rule), cause)| Shadowed { route, rule, cause }).collect()
    }
}

/// Entries are ordered by their path, so only one with the same path, or with a pattern for all paths, can hide another.
fn sort_out(entries: &[Entry], reachable: &mut HashSet<RuleId>, hidden: &mut BTreeMap<RuleId, String>) {
    let mut by_path: HashMap<Option<&PathMatch>, Vec<&Entry>> = HashMap::new();
    for entry in entries {
        let path = Some(&entry.condition().path).filter(|path| !takes_every_path(path));
        let mut earlier = [path, None].into_iter().filter_map(|path| by_path.get(&path)).flatten();
        let id = (entry.rule.route.clone(), entry.rule.index);
        match earlier.find(|earlier| covers(earlier, entry)) {
            Some(Entry { rule, .. }) => {
                hidden.insert(
                    id,
                    format!("rule {} of {} comes first and matches the same requests", rule.index, rule.route),
                );
            }
            None => {
                reachable.insert(id);
                by_path.entry(path).or_default().push(entry);
            }
        }
    }
}

fn takes_every_path(path: &PathMatch) -> bool {
    match path {
        PathMatch::Prefix(prefix) => prefix.is_empty(),
        PathMatch::Regex(pattern) => matches!(pattern.trim_matches(['^', '$']), ".*" | ".+" | "/.*" | "/(.*)" | "(.*)"),
        PathMatch::Exact(_) => false,
    }
}

fn covers(earlier: &Entry, later: &Entry) -> bool {
    let (broad, narrow) = (earlier.condition(), later.condition());
    let ignores_case = |entry: &Entry| entry.rule.policies().is_some_and(Policies::ignores_path_case);
    (takes_every_path(&broad.path) || ignores_case(earlier) || !ignores_case(later))
        && (broad.method.is_none() || broad.method == narrow.method)
        && broad.headers.iter().all(|header| narrow.headers.contains(header))
        && broad.query.iter().all(|parameter| narrow.query.contains(parameter))
}
