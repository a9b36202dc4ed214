//! Compares a desired status with the stored one, and works out what to write.

use portico_crds::{Condition, ConditionType};
use portico_routing::api::ParentReference;
use portico_runtime::conditions;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Entry, ListenerStatus, ListenersStatus, StoredEntry, StoredStatus};

/// The conditions of Gateways and ListenerSets that are the control plane's.
const OWN_CONDITIONS: [ConditionType; 4] = [
    ConditionType::Accepted,
    ConditionType::Programmed,
    ConditionType::ResolvedRefs,
    ConditionType::InsecureFrontendValidationMode,
];
/// The API's limits on the lengths of the lists.
pub const PARENT_LIMIT: usize = 32;
pub const ANCESTOR_LIMIT: usize = portico_crds::policy::ANCESTORS.max as usize;

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum MergedEntry {
    /// Another controller's or revision's.
    Kept(Box<RawValue>),
    Own(Entry),
}

/// The status of a Gateway or ListenerSet to apply, unless it is stored already.
pub fn listeners(mut desired: ListenersStatus, stored: &StoredStatus) -> Option<ListenersStatus> {
    stamp(&mut desired.conditions, &stored.conditions);
    for listener in &mut desired.listeners {
        let previous = stored.listeners.iter().find(|other| other.name == listener.name);
        stamp(&mut listener.conditions, previous.map_or(&[], |previous| &previous.conditions));
    }
    let is_own = |condition: &&Condition| OWN_CONDITIONS.iter().any(|own| condition.type_ == own.as_str());
    let own_conditions: Vec<&Condition> = stored.conditions.iter().filter(is_own).collect();
    let is_stored = same_items(&desired.conditions, &own_conditions, |desired, stored| desired == *stored)
        && same_items(&desired.listeners, &stored.listeners, is_same_listener)
        && desired.attached_listener_sets.is_none_or(|count| Some(count) == stored.attached_listener_sets);
    if is_stored { None } else { Some(desired) }
}

/// The whole list of parents or ancestors to store, unless it is stored already. `is_own` is given an entry's
/// controller name and reference; the other entries stay as they are, and go first.
pub fn entries(
    mut desired: Vec<Entry>,
    stored: &[StoredEntry],
    limit: usize,
    is_own: impl Fn(&str, Option<&ParentReference>) -> bool,
) -> Option<Vec<MergedEntry>> {
    let (own, others): (Vec<&StoredEntry>, Vec<&StoredEntry>) =
        stored.iter().partition(|entry| is_own(&entry.controller_name, entry.reference.as_ref()));
    desired.retain(|entry| is_own(&entry.controller_name, Some(entry.reference())));
    desired.truncate(limit.saturating_sub(others.len()));
    for entry in &mut desired {
        let previous = own.iter().find(|other| other.reference.as_ref() == Some(entry.reference()));
        stamp(&mut entry.conditions, previous.map_or(&[], |previous| &previous.conditions));
    }
    if same_items(&desired, &own, |desired, stored| is_same_entry(desired, stored)) {
        return None;
    }
    let kept = others.into_iter().map(|entry| MergedEntry::Kept(entry.text.clone()));
    Some(kept.chain(desired.into_iter().map(MergedEntry::Own)).collect())
}

/// Gives the desired conditions their transition times.
fn stamp(desired: &mut [Condition], stored: &[Condition]) {
    for condition in desired {
        *condition = conditions::stamp(stored, condition.clone(), condition.observed_generation);
    }
}

fn is_same_listener(desired: &ListenerStatus, stored: &ListenerStatus) -> bool {
    desired.name == stored.name
        && desired.attached_routes == stored.attached_routes
        && desired.supported_kinds == stored.supported_kinds
        && same_items(&desired.conditions, &stored.conditions, Condition::eq)
}

fn is_same_entry(desired: &Entry, stored: &StoredEntry) -> bool {
    Some(desired.reference()) == stored.reference.as_ref()
        && desired.controller_name == stored.controller_name
        && desired.conditions == stored.conditions
}

/// The API server may reorder a list that it merges.
fn same_items<A, B>(left: &[A], right: &[B], is_same: impl Fn(&A, &B) -> bool) -> bool {
    left.len() == right.len() && left.iter().all(|item| right.iter().any(|other| is_same(item, other)))
}
