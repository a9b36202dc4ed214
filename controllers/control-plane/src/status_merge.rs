//! Compares a wanted status with the stored one, and works out what to write.

use portico_crds::Condition;
use portico_runtime::conditions;
use serde::Deserialize;
use serde_json::{Value, json};

/// The conditions of Gateways and ListenerSets that are the control plane's.
const OWN_CONDITIONS: [&str; 4] = ["Accepted", "Programmed", "ResolvedRefs", "InsecureFrontendValidationMode"];

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn conditions_of(holder: &Value) -> Vec<Condition> {
    Vec::deserialize(&holder["conditions"]).unwrap_or_default()
}

/// Gives the conditions of `wanted` their transition times.
fn stamp(wanted: &mut Value, stored: Option<&Value>) {
    let stored = stored.map(conditions_of).unwrap_or_default();
    let stamp = |condition: Condition| {
        let generation = condition.observed_generation;
        conditions::stamp(&stored, condition, generation)
    };
    wanted["conditions"] = json!(conditions_of(wanted).into_iter().map(stamp).collect::<Vec<_>>());
}

/// The status of a Gateway or ListenerSet to apply, unless it is stored already.
pub fn listeners(mut wanted: Value, stored: &Value) -> Option<Value> {
    stamp(&mut wanted, Some(stored));
    for listener in wanted["listeners"].as_array_mut()? {
        let twin = items(&stored["listeners"]).iter().find(|other| other["name"] == listener["name"]);
        stamp(listener, twin);
    }
    let is_own = |condition: &&Value| OWN_CONDITIONS.iter().any(|own| condition["type"] == *own);
    let own_stored: Vec<_> = items(&stored["conditions"]).iter().filter(is_own).cloned().collect();
    let same_listener = |left: &Value, right: &Value| {
        ["name", "attachedRoutes"].iter().all(|field| left[field] == right[field])
            && items(&left["supportedKinds"]) == items(&right["supportedKinds"])
            && same_items(items(&left["conditions"]), items(&right["conditions"]), Value::eq)
    };
    let is_stored = same_items(items(&wanted["conditions"]), &own_stored, Value::eq)
        && same_items(items(&wanted["listeners"]), items(&stored["listeners"]), same_listener)
        && wanted.get("attachedListenerSets").is_none_or(|count| *count == stored["attachedListenerSets"]);
    (!is_stored).then_some(wanted)
}

/// A list in which each controller has entries of its own.
pub struct SharedList {
    pub field: &'static str,
    reference: &'static str,
    limit: usize,
}

pub const PARENTS: SharedList = SharedList { field: "parents", reference: "parentRef", limit: 32 };
pub const ANCESTORS: SharedList = SharedList { field: "ancestors", reference: "ancestorRef", limit: 16 };

impl SharedList {
    /// The whole list to store, with other controllers' and revisions' entries as they are, unless it is stored already.
    pub fn merge(
        &self,
        mut wanted: Value,
        stored: &Value,
        controller_names: &[String],
        elsewhere: impl Fn(&Value) -> bool,
    ) -> Option<Value> {
        let is_own = |entry: &Value| {
            controller_names.iter().any(|name| entry["controllerName"] == *name) && !elsewhere(&entry[self.reference])
        };
        let (own, mut list): (Vec<_>, Vec<_>) = items(&stored[self.field]).iter().cloned().partition(is_own);
        let wanted = wanted[self.field].as_array_mut()?;
        wanted.retain(is_own);
        wanted.truncate(self.limit.saturating_sub(list.len()));
        for entry in wanted.iter_mut() {
            stamp(entry, own.iter().find(|other| other[self.reference] == entry[self.reference]));
        }
        if same_items(wanted, &own, Value::eq) {
            return None;
        }
        list.append(wanted);
        Some(list.into())
    }
}

/// The API server may reorder a list that it merges.
fn same_items(left: &[Value], right: &[Value], same: impl Fn(&Value, &Value) -> bool) -> bool {
    left.len() == right.len() && left.iter().all(|item| right.iter().any(|other| same(item, other)))
}

/// Whether `stored` holds a condition with this reason and message, at any depth.
pub fn reports(stored: &Value, reason: &str, message: &str) -> bool {
    match stored {
        Value::Array(items) => items.iter().any(|item| reports(item, reason, message)),
        Value::Object(fields) => {
            (stored["reason"] == reason && stored["message"] == message)
                || fields.values().any(|field| reports(field, reason, message))
        }
        _ => false,
    }
}
