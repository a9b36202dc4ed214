//! Which policy decides each feature in one place, and what the others report.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Attached, Compiled};
use crate::compile::backend::Tuning;
use crate::field::FieldError;
use crate::key::{Key, ObjectId};
use crate::listeners::Protocol;
use crate::model::{Feature, Policies, SecurityFeature, TrafficFeature};

/// From the broadest to the most specific.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Gateway,
    ListenerSet,
    Listener,
    Route,
    Rule,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub policy: Arc<Compiled>,
    pub level: Level,
}

impl Attached {
    /// The policies on exactly this section of `target`.
    pub fn layers(&self, target: &ObjectId, section: Option<&str>, level: Level) -> Vec<Layer> {
        let is_here = |(other, name): &(ObjectId, Option<String>)| other == target && name.as_deref() == section;
        let policies = self.on(target).filter(|policy| policy.targets.iter().any(is_here));
        policies.map(|policy| Layer { policy: policy.clone(), level }).collect()
    }
}

/// One fact about a policy on one Gateway. The policy's status is made of these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicyResult {
    pub policy: ObjectId,
    pub gateway: Key,
    pub effect: PolicyEffect,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyEffect {
    Attached,
    /// The policy decides a feature somewhere.
    InForce,
    /// One of the policy's features is not in force somewhere.
    Overridden(OverrideCause, FieldError),
    /// A target lacks the section that the policy names.
    TargetNotFound(String),
    /// The policy's address filter sees the addresses of Nodes somewhere.
    ClientAddressHidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OverrideCause {
    Locked,
    Older,
    NotApplicable,
    MoreSpecific,
}

/// Decides between the policies on one Gateway, and records the result for each.
pub struct PolicyResolver<'a> {
    pub gateway: &'a Key,
    pub policy_results: &'a mut BTreeSet<PolicyResult>,
}

/// What is in force in one place.
#[derive(Default)]
pub struct Effective {
    pub policies: Policies,
    pub deciders: HashMap<Feature, Arc<Compiled>>,
    /// A policy that cannot be honoured here and must not be skipped.
    pub broken: Option<ObjectId>,
}

impl Effective {
    /// The policy that sets or disables the feature here.
    pub fn decider(&self, feature: impl Into<Feature>) -> Option<&Compiled> {
        self.deciders.get(&feature.into()).map(Arc::as_ref)
    }

    /// With the policy that they come from.
    pub fn backend_settings(&self) -> Option<Tuning<'_>> {
        Some((&self.decider(TrafficFeature::Backend)?.id.key, self.policies.traffic.backend.as_ref()?))
    }

    pub fn is_locked(&self, feature: TrafficFeature) -> bool {
        self.decider(feature).is_some_and(|policy| policy.locked)
    }
}

impl PolicyResolver<'_> {
    pub fn note(&mut self, policy: &Compiled, effect: PolicyEffect) {
        self.policy_results.insert(PolicyResult { policy: policy.id.clone(), gateway: self.gateway.clone(), effect });
    }

    pub fn note_overridden(
        &mut self,
        policy: &Compiled,
        feature: Feature,
        cause: OverrideCause,
        message: impl Into<String>,
    ) {
        let error = FieldError::new(message).at(format_args!("spec.{}", feature.name()));
        self.note(policy, PolicyEffect::Overridden(cause, error));
    }

    pub fn note_hidden_clients(&mut self, effective: &Effective) {
        if let Some(policy) = effective.decider(SecurityFeature::IpFilter)
            && effective.policies.security.ip_filter.is_some()
        {
            self.note(policy, PolicyEffect::ClientAddressHidden);
        }
    }

    /// Notes the policies on `target`, and which of them name a `part` of it that does not exist.
    pub fn note_target(&mut self, attached: &Attached, target: &ObjectId, part: &str, exists: impl Fn(&str) -> bool) {
        for policy in attached.on(target) {
            self.note(policy, PolicyEffect::Attached);
            let sections = policy.targets.iter().filter(|(other, _)| other == target);
            for name in sections.filter_map(|(_, section)| section.as_deref()).filter(|name| !exists(name)) {
                self.note(policy, PolicyEffect::TargetNotFound(format!("{target} has no {part} named {name:?}")));
            }
        }
    }

    /// Decides the `wanted` features. Locked policies come first, from the broadest on; then the others, from the most
    /// specific on; and among equals the oldest.
    pub fn decide(&mut self, mut layers: Vec<&Layer>, wanted: impl Fn(Feature) -> bool) -> Effective {
        layers.sort_by_key(|Layer { policy, level }| {
            let rank = if policy.locked { *level as u8 } else { u8::MAX - *level as u8 };
            (rank, policy.age.clone(), policy.id.clone())
        });
        let mut winners: HashMap<Feature, &Layer> = HashMap::new();
        let mut effective = Effective::default();
        for layer @ Layer { policy, level } in layers {
            if policy.invalid.is_some() && policy.fails_closed {
                effective.broken.get_or_insert_with(|| policy.id.clone());
            }
            for feature in policy.features.iter().copied().filter(|feature| wanted(*feature)) {
                let winner = *winners.entry(feature).or_insert(layer);
                if winner.policy.id == policy.id {
                    effective.policies.copy(feature, &policy.settings);
                    effective.deciders.insert(feature, policy.clone());
                    self.note(policy, PolicyEffect::InForce);
                    continue;
                }
                let (cause, why) = if winner.policy.locked && (!policy.locked || winner.level != *level) {
                    (OverrideCause::Locked, "is locked")
                } else if winner.level == *level {
                    (OverrideCause::Older, "is older")
                } else {
                    (OverrideCause::MoreSpecific, "is more specific")
                };
                let message = format!("{} takes precedence, since it {why}", winner.policy.id);
                self.note_overridden(policy, feature, cause, message);
            }
        }
        effective
    }

    /// Decides the features of SecurityPolicies and TrafficPolicies for traffic of this protocol.
    pub fn decide_for(&mut self, protocol: Protocol, layers: Vec<&Layer>) -> Effective {
        let applies = |feature: Feature| feature.declaration().scope.covers_routes_of(protocol);
        // A policy on a whole Gateway is simply not meant for its other listeners; one that names such a listener is.
        let mut broken = None;
        for Layer { policy, .. } in layers.iter().filter(|layer| layer.level >= Level::Listener) {
            for &feature in &policy.features {
                if policy.settings.has(feature) && !applies(feature) {
                    self.note_overridden(policy, feature, OverrideCause::NotApplicable, "only for HTTP traffic");
                    if policy.fails_closed {
                        broken.get_or_insert_with(|| policy.id.clone());
                    }
                }
            }
        }
        let mut effective = self.decide(layers, applies);
        if protocol == Protocol::Udp
            && effective.policies.security.ip_filter.is_some()
            && let Some(policy) = effective.decider(SecurityFeature::IpFilter)
        {
            let message = "UDP cannot be filtered, so UDP listeners serve nothing";
            self.note_overridden(policy, SecurityFeature::IpFilter.into(), OverrideCause::NotApplicable, message);
            broken = Some(policy.id.clone());
        }
        effective.broken = effective.broken.or(broken);
        effective
    }
}
