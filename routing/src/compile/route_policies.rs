//! Applies the policies on a route, and those that it inherits. The result can differ from listener to listener.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::attachment::{Attachment, RouteBinding};
use super::backend::{Backends, Upstream};
use super::gateway::{CompiledListener, Parent};
use super::policy::Attached;
use super::policy::precedence::{Effective, Layer, Level, PolicyResolver, PolicyResult};
use super::route::{self, CompiledRoute};
use super::safeguards::{self, Blocker, Safeguards};
use crate::api::{self, Route};
use crate::key::{Kind, ObjectId};
use crate::model::{ClusterId, IpFilter, Secret, SecretId};

#[derive(Debug, PartialEq)]
pub struct AppliedPolicies {
    /// One for each of the route's attachments.
    pub variants: Vec<Arc<Variant>>,
    pub policy_results: Vec<PolicyResult>,
}

#[derive(Debug, PartialEq)]
pub struct Variant {
    /// Its clusters include those of the policies.
    pub compiled: CompiledRoute,
    pub secrets: Vec<(SecretId, Secret)>,
    /// What makes some of the traffic fail.
    pub broken: Option<Blocker>,
    /// For a connection route.
    pub ip_filter: Option<Arc<IpFilter>>,
}

/// `None` where no policy or safeguard concerns the route.
pub fn apply<'a>(
    attached: &Attached,
    parents: &HashMap<ObjectId, Arc<Parent>>,
    (id, route): (&ObjectId, &Route),
    binding: &RouteBinding,
    backends: impl Fn() -> Backends<'a>,
) -> Option<Box<AppliedPolicies>> {
    let listener = |attachment: &Attachment| {
        parents.get(&attachment.parent)?.listeners.iter().find(|listener| listener.id == attachment.listener)
    };
    let is_plain = |listener: &CompiledListener| listener.policies.is_empty() && listener.safeguards.is_empty();
    if attached.on(id).next().is_none()
        && !safeguards::requires_policy(&route.metadata, None, std::iter::empty())
        && binding.attachments.iter().filter_map(listener).all(is_plain)
    {
        return None;
    }
    let rules = route.spec.rules.as_deref().unwrap_or_default();
    let own = attached.layers(id, None, Level::Route);
    let by_rule: Vec<Vec<Layer>> = (rules.iter())
        .map(|rule| rule.name.as_deref().map(|name| attached.layers(id, Some(name), Level::Rule)).unwrap_or_default())
        .collect();

    let has_rule = |name: &str| rules.iter().any(|rule| rule.name.as_deref() == Some(name));
    // The rule may be there under another name, and nothing tells which it is.
    let misses = |(target, rule): &(ObjectId, Option<String>)| target == id && !rule.as_deref().is_none_or(has_rule);
    let security_policies = attached.on(id).filter(|policy| policy.id.kind == Kind::SecurityPolicy);
    let mistargeted =
        security_policies.filter(|policy| policy.targets.iter().any(misses)).map(|policy| policy.id.clone()).min();

    let mut policy_results = BTreeSet::new();
    let mut variants: Vec<Arc<Variant>> = Vec::new();
    for attachment in &binding.attachments {
        let mut resolver = PolicyResolver { gateway: &attachment.gateway, policy_results: &mut policy_results };
        resolver.note_target(attached, id, "rule", has_rule);
        let unknown = Safeguards::default();
        let (inherited, safeguards) =
            listener(attachment).map_or((&[][..], &unknown), |it| (&it.policies, &it.safeguards));
        let mut broken = None;
        let mut decide = |(rules, layers): (&[api::Rule], &[Vec<Layer>])| {
            let layers = inherited.iter().chain(&own).chain(layers.iter().flatten());
            let mut effective = resolver.decide_for(attachment.protocol, layers.collect());
            if safeguards.hides_clients {
                resolver.note_hidden_clients(&effective);
            }
            effective.policies.listener_auth = safeguards.auth.as_ref().map(|auth| auth.check.clone());
            let invalid = effective.broken.as_ref().or(mistargeted.as_ref()).map(Blocker::invalid_policy);
            let blocker = invalid.or_else(|| safeguards.blocker((id, route), rules, &effective));
            effective.broken = blocker.as_ref().map(|blocker| blocker.object.clone());
            broken = broken.take().or(blocker);
            effective
        };
        // The rules of a connection route are served as one.
        let effective: Vec<_> = if attachment.protocol.is_http() && !by_rule.is_empty() {
            rules.chunks(1).zip(by_rule.chunks(1)).map(decide).collect()
        } else {
            vec![decide((rules, &by_rule))]
        };
        let compiled = route::compile(route, std::slice::from_ref(attachment), &effective, backends());
        let variant = Variant { broken, ..variant(compiled, &effective, safeguards) };
        let equal = variants.iter().find(|other| ***other == variant).cloned();
        variants.push(equal.unwrap_or_else(|| Arc::new(variant)));
    }
    Some(Box::new(AppliedPolicies { variants, policy_results: policy_results.into_iter().collect() }))
}

fn variant(mut compiled: CompiledRoute, effective: &[Effective], safeguards: &Safeguards) -> Variant {
    let serving = effective.iter().filter(|effective| effective.broken.is_none());
    let deciders = serving.flat_map(|effective| effective.deciders.values());
    let deciders: BTreeMap<_, _> = deciders.map(|policy| (&policy.id, policy)).collect();
    let needed = deciders.values().flat_map(|policy| policy.clusters.iter().cloned());
    let needed = needed.chain(safeguards.auth.iter().flat_map(|auth| auth.clusters.iter().cloned()));
    // A connection route's own cluster stays first.
    let clusters: Vec<(ClusterId, Arc<Upstream>)> = compiled.clusters.iter().cloned().chain(needed).collect();
    compiled.clusters = clusters.into();
    Variant {
        compiled,
        secrets: deciders.values().flat_map(|policy| policy.secrets.iter().cloned()).collect(),
        broken: None,
        ip_filter: effective.first().and_then(|effective| effective.policies.security.ip_filter.clone()),
    }
}
