//! Keeps SecurityPolicies, TrafficPolicies and ClientPolicies compiled, and gives them their status.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::{BTreeSet, HashMap};

use portico_crds::{ConditionType, Reason};

use super::Engine;
use super::status::ANCESTOR_LIMIT;
use crate::api::{Object, ParentReference, Policy};
use crate::compile::backend::Backends;
use crate::compile::policy::precedence::{OverrideCause, PolicyEffect, PolicyResult};
use crate::compile::policy::{self, Compiled};
use crate::key::{Key, Kind, ObjectId};
use crate::status::{AncestorStatus, Condition, Problem};
use crate::store::Reader;

/// How many of the overridden features a message names.
const NAMED_OVERRIDES: usize = 8;

/// For each policy, how many Gateways and routes report each effect on each Gateway.
#[derive(Default)]
pub(super) struct PolicyResults(HashMap<ObjectId, BTreeMap<(Key, PolicyEffect), usize>>);

impl PolicyResults {
    /// Adds to `changed` the policies of which something new is known, or something no longer holds.
    pub fn replace(&mut self, old: &[PolicyResult], new: &[PolicyResult], changed: &mut BTreeSet<ObjectId>) {
        for PolicyResult { policy, gateway, effect } in new {
            let count = self.0.entry(policy.clone()).or_default().entry((gateway.clone(), effect.clone())).or_default();
            *count += 1;
            if *count == 1 {
                changed.insert(policy.clone());
            }
        }
        for PolicyResult { policy, gateway, effect } in old {
            let Some(counts) = self.0.get_mut(policy) else { continue };
            match counts.entry((gateway.clone(), effect.clone())) {
                Entry::Occupied(mut count) if *count.get() > 1 => *count.get_mut() -= 1,
                Entry::Occupied(last) => {
                    last.remove();
                    changed.insert(policy.clone());
                }
                Entry::Vacant(_) => {}
            }
            if counts.is_empty() {
                self.0.remove(policy);
            }
        }
    }

    pub fn gateways<'a>(&'a self, policy: &ObjectId) -> impl Iterator<Item = &'a Key> + use<'a> {
        self.0.get(policy).into_iter().flatten().map(|((gateway, _), _)| gateway)
    }

    pub fn policies(&self) -> impl Iterator<Item = &ObjectId> {
        self.0.keys()
    }
}

impl Engine {
    /// Lets policies run users' code in the proxies.
    pub fn enable_extensions(&mut self, enabled: bool) {
        self.extensions_enabled = enabled;
        self.stale.extend(self.store.ids().filter(|id| id.kind == Kind::TrafficPolicy).cloned());
    }

    pub fn extensions_enabled(&self) -> bool {
        self.extensions_enabled
    }

    pub(super) fn refresh_attached_policy(&mut self, id: ObjectId) {
        let reader = Reader::new(&self.store);
        let mut compiled = None;
        if let Some(Object::Policy(policy)) = self.store.get(&id) {
            let backends = Backends::new(&id, &reader, &self.policies);
            compiled =
                Some(policy::compile(policy, backends, self.extensions_enabled, self.credential_budgets.refusal(&id)));
        }
        self.record_reads(&id, reader.finish());
        for target in self.attached.replace(&id, compiled) {
            let gateway = match self.store.get(&target) {
                Some(Object::ListenerSet(set)) => set.gateway().map(|key| ObjectId::new(Kind::Gateway, key)),
                found => found.map(|_| target),
            };
            self.stale.extend(gateway);
        }
        self.changed_statuses.insert(id);
    }

    /// The policies on `target` may say that it does not exist.
    pub(super) fn target_changed(&mut self, target: &ObjectId) {
        self.changed_statuses.extend(self.attached.on(target).map(|policy| policy.id.clone()));
    }

    /// A BackendTLSPolicy's ancestors include the Gateways of the policies that call its target.
    pub(super) fn pass_on_status_changes(&mut self) {
        let policies = self.changed_statuses.iter().filter(|id| id.kind.is_attached_policy());
        let reads: Vec<_> = policies.filter_map(|id| self.reads.get(id)).flatten().cloned().collect();
        for dependency in &reads {
            self.note_read(dependency, false);
        }
    }

    pub(super) fn attached_status(&self, id: &ObjectId, policy: &Policy) -> Vec<AncestorStatus> {
        let Some(compiled) = self.attached.get(id) else { return Vec::new() };
        let mut by_gateway: BTreeMap<&Key, Vec<&PolicyEffect>> = BTreeMap::new();
        for (gateway, effect) in self.policy_results.0.get(id).into_iter().flat_map(BTreeMap::keys) {
            by_gateway.entry(gateway).or_default().push(effect);
        }
        let generation = policy.metadata.generation();
        let reached = by_gateway.into_iter().filter_map(|(gateway, effects)| {
            Some(AncestorStatus {
                ancestor_ref: ParentReference::to_gateway(gateway),
                controller_name: self.controller_of_gateway(gateway)?.to_string(),
                conditions: conditions(compiled, &effects, generation),
            })
        });
        let targets: BTreeSet<_> = compiled.targets.iter().map(|(target, _)| target).collect();
        let missing = targets.into_iter().filter(|target| self.store.get(target).is_none()).filter_map(|target| {
            let effect = PolicyEffect::TargetNotFound(format!("{target} does not exist"));
            Some(AncestorStatus {
                ancestor_ref: ParentReference {
                    kind: target.kind.name().into(),
                    ..ParentReference::to_gateway(&target.key)
                },
                controller_name: self.controller_names.first()?.to_string(),
                conditions: conditions(compiled, &[&effect], generation),
            })
        });
        reached.chain(missing).take(ANCESTOR_LIMIT).collect()
    }

    pub(super) fn controller_of_gateway(&self, gateway: &Key) -> Option<&std::sync::Arc<str>> {
        self.parents.get(&ObjectId::new(Kind::Gateway, gateway.clone())).map(|parent| &parent.controller)
    }
}

fn conditions(policy: &Compiled, effects: &[&PolicyEffect], generation: i64) -> Vec<Condition> {
    let (mut missing_targets, mut overrides, mut first_cause) = (Vec::new(), Vec::new(), None);
    for effect in effects {
        match effect {
            PolicyEffect::TargetNotFound(message) => {
                missing_targets.push(Problem::new(Reason::TargetNotFound, message).at("spec.targetRefs"))
            }
            PolicyEffect::Overridden(cause, error) => {
                first_cause = first_cause.or(Some(*cause));
                overrides.push(Problem { reason: reason(*cause), error: error.clone() });
            }
            PolicyEffect::Attached | PolicyEffect::InForce | PolicyEffect::ClientAddressHidden => {}
        }
    }
    let overridden = Problem::join(overrides.iter().take(NAMED_OVERRIDES));
    let ineffective = match first_cause {
        _ if effects.contains(&&PolicyEffect::InForce) => None,
        Some(OverrideCause::Locked | OverrideCause::Older) => {
            overridden.clone().map(|overridden| overridden.with_reason(Reason::Conflicted))
        }
        Some(OverrideCause::NotApplicable) => overridden.clone(),
        Some(OverrideCause::MoreSpecific) | None => None,
    };
    let refused = policy.invalid.clone().or_else(|| Problem::join(&missing_targets)).or(ineffective);
    let mut conditions = vec![
        Condition::accepted(refused.as_ref(), "The policy is attached", generation),
        Condition::resolved_refs(policy.unresolved.as_ref(), generation),
    ];
    if refused.is_none()
        && let Some(overridden) = overridden
    {
        conditions.push(Condition::reporting(ConditionType::Overridden, true, &overridden, generation));
    }
    conditions.extend(
        policy.ignored.as_ref().map(|it| Condition::reporting(ConditionType::PartiallyInvalid, true, it, generation)),
    );
    if effects.contains(&&PolicyEffect::ClientAddressHidden) {
        let message = "the Gateway's Service replaces each client's address with a Node's, so the filter \
            admits everyone or nobody; set service.externalTrafficPolicy: Local or loadBalancer.proxyProtocol in its \
            GatewayParameters, or forwardedFor in a ClientPolicy";
        let warning = Problem::new(Reason::ExternalTrafficPolicyCluster, message).at("spec.ipFilter");
        conditions.push(Condition::reporting(ConditionType::ClientAddressHidden, true, &warning, generation));
    }
    conditions
}

fn reason(cause: OverrideCause) -> Reason {
    match cause {
        OverrideCause::Locked => Reason::LockedPolicy,
        OverrideCause::Older => Reason::OlderPolicy,
        OverrideCause::NotApplicable => Reason::NotApplicable,
        OverrideCause::MoreSpecific => Reason::MoreSpecificPolicy,
    }
}
