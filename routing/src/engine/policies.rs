//! Keeps SecurityPolicies, TrafficPolicies and ClientPolicies compiled, and gives them their status.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::{BTreeSet, HashMap};

use portico_crds::{ConditionType, Reason};

use super::Engine;
use super::status::ANCESTOR_LIMIT;
use crate::api::{Object, ParentReference, Policy};
use crate::compile::backend::Backends;
use crate::compile::policy::precedence::{Cause, Outcome, Standing};
use crate::compile::policy::{self, Compiled};
use crate::key::{Key, Kind, ObjectId};
use crate::status::{AncestorStatus, Condition, Problem};
use crate::store::Reader;

/// How many of the features that give way a message names.
const NAMED_LOSSES: usize = 8;

/// For each policy, how many Gateways and routes report each outcome on each Gateway.
#[derive(Default)]
pub(super) struct Standings(HashMap<ObjectId, BTreeMap<(Key, Outcome), usize>>);

impl Standings {
    /// Adds to `changed` the policies of which something new is known, or something no longer holds.
    pub fn replace(&mut self, old: &[Standing], new: &[Standing], changed: &mut BTreeSet<ObjectId>) {
        for Standing { policy, gateway, outcome } in new {
            let count =
                self.0.entry(policy.clone()).or_default().entry((gateway.clone(), outcome.clone())).or_default();
            *count += 1;
            changed.extend((*count == 1).then(|| policy.clone()));
        }
        for Standing { policy, gateway, outcome } in old {
            let Some(counts) = self.0.get_mut(policy) else { continue };
            match counts.entry((gateway.clone(), outcome.clone())) {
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
        reads.iter().for_each(|dependency| self.note_read(dependency, false));
    }

    pub(super) fn attached_status(&self, id: &ObjectId, policy: &Policy) -> Vec<AncestorStatus> {
        let Some(compiled) = self.attached.get(id) else { return Vec::new() };
        let mut by_gateway: BTreeMap<&Key, Vec<&Outcome>> = BTreeMap::new();
        for (gateway, outcome) in self.standings.0.get(id).into_iter().flat_map(BTreeMap::keys) {
            by_gateway.entry(gateway).or_default().push(outcome);
        }
        let generation = policy.metadata.generation();
        let reached = by_gateway.into_iter().filter_map(|(gateway, outcomes)| {
            Some(AncestorStatus {
                ancestor_ref: ParentReference::to_gateway(gateway),
                controller_name: self.controller_of_gateway(gateway)?.to_string(),
                conditions: conditions(compiled, &outcomes, generation),
            })
        });
        let targets: BTreeSet<_> = compiled.targets.iter().map(|(target, _)| target).collect();
        let missing = targets.into_iter().filter(|target| self.store.get(target).is_none()).filter_map(|target| {
            let outcome = Outcome::Misses(format!("{target} does not exist"));
            Some(AncestorStatus {
                ancestor_ref: ParentReference {
                    kind: target.kind.name().into(),
                    ..ParentReference::to_gateway(&target.key)
                },
                controller_name: self.controller_names.first()?.to_string(),
                conditions: conditions(compiled, &[&outcome], generation),
            })
        });
        reached.chain(missing).take(ANCESTOR_LIMIT).collect()
    }

    pub(super) fn controller_of_gateway(&self, gateway: &Key) -> Option<&std::sync::Arc<str>> {
        self.parents.get(&ObjectId::new(Kind::Gateway, gateway.clone())).map(|parent| &parent.controller)
    }
}

fn conditions(policy: &Compiled, outcomes: &[&Outcome], generation: i64) -> Vec<Condition> {
    let (mut misses, mut losses, mut worst) = (Vec::new(), Vec::new(), None);
    for outcome in outcomes {
        match outcome {
            Outcome::Misses(message) => {
                misses.push(Problem::new(Reason::TargetNotFound, message).at("spec.targetRefs"))
            }
            Outcome::Yields(cause, message) => {
                worst = worst.or(Some(*cause));
                losses.push(Problem::new(reason(*cause), message));
            }
            Outcome::Reaches | Outcome::Decides | Outcome::SeesNoClients => {}
        }
    }
    let loss = Problem::join(losses.iter().take(NAMED_LOSSES));
    let futile = match worst.filter(|_| !outcomes.contains(&&Outcome::Decides)) {
        Some(Cause::Locked | Cause::Older) => loss.clone().map(|loss| loss.with_reason(Reason::Conflicted)),
        Some(Cause::NotApplicable) => loss.clone(),
        Some(Cause::MoreSpecific) | None => None,
    };
    let refused = policy.invalid.clone().or_else(|| Problem::join(&misses)).or(futile);
    let mut conditions = vec![
        Condition::accepted(refused.as_ref(), "The policy is attached", generation),
        Condition::resolved_refs(policy.unresolved.as_ref(), generation),
    ];
    let partial = loss.filter(|_| refused.is_none());
    conditions.extend(partial.map(|loss| Condition::reporting(ConditionType::Overridden, true, &loss, generation)));
    conditions.extend(
        policy.ignored.as_ref().map(|it| Condition::reporting(ConditionType::PartiallyInvalid, true, it, generation)),
    );
    if outcomes.contains(&&Outcome::SeesNoClients) {
        let message = "the Gateway's Service replaces each client's address with a Node's, so the filter \
            admits everyone or nobody; set service.externalTrafficPolicy: Local or loadBalancer.proxyProtocol in its \
            GatewayParameters, or forwardedFor in a ClientPolicy";
        let warning = Problem::new(Reason::ExternalTrafficPolicyCluster, message).at("spec.ipFilter");
        conditions.push(Condition::reporting(ConditionType::ClientAddressHidden, true, &warning, generation));
    }
    conditions
}

fn reason(cause: Cause) -> Reason {
    match cause {
        Cause::Locked => Reason::LockedPolicy,
        Cause::Older => Reason::OlderPolicy,
        Cause::NotApplicable => Reason::NotApplicable,
        Cause::MoreSpecific => Reason::MoreSpecificPolicy,
    }
}
