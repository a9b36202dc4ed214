//! The status of EnvoyPatchPolicies. They are applied after translation, so the engine is told how they fared.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Engine;
use crate::api::{EnvoyPatchPolicy, Object, ParentReference};
use crate::key::{Key, Kind, ObjectId};
use crate::status::{AncestorStatus, Condition, Problem};

/// By Gateway, then by policy: why it is left out, if it is.
pub(super) type PatchResults = HashMap<Key, BTreeMap<Key, Option<Problem>>>;

impl Engine {
    /// Replaces what is known of the policies on `gateway`.
    pub fn set_patch_outcomes(&mut self, gateway: &Key, results: BTreeMap<Key, Option<Problem>>) {
        let previous = self.patch_results.remove(gateway).unwrap_or_default();
        let policies = previous.keys().chain(results.keys());
        self.changed_statuses.extend(policies.map(|key| ObjectId::new(Kind::EnvoyPatchPolicy, key.clone())));
        if !results.is_empty() {
            self.patch_results.insert(gateway.clone(), results);
        }
    }

    pub(super) fn patch_status(&self, policy: &EnvoyPatchPolicy) -> Vec<AncestorStatus> {
        let entry = |key: Key| {
            let problem = self.patch_results.get(&key)?.get(&policy.metadata.key())?;
            let Object::Gateway(gateway) = self.store.get(&ObjectId::new(Kind::Gateway, key.clone()))? else {
                return None;
            };
            let class = ObjectId::new(Kind::GatewayClass, Key::global(&gateway.spec.gateway_class_name));
            let generation = policy.metadata.generation();
            Some(AncestorStatus {
                ancestor_ref: ParentReference::to_gateway(&key),
                controller_name: self.controller_of(self.store.get(&class))?.to_string(),
                conditions: vec![Condition::accepted(problem.as_ref(), "The patches are in force", generation)],
            })
        };
        BTreeSet::from_iter(policy.gateways()).into_iter().filter_map(entry).collect()
    }
}
