//! A route as the policies on it and above it make it. That can differ from listener to listener.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::Attached;
use super::precedence::{Effective, Layer, Ledger, Level, Standing};
use crate::api::{self, Route};
use crate::compile::attachment::{Attachment, Binding};
use crate::compile::backend::{Backends, Upstream};
use crate::compile::gateway::{Offer, Parent};
use crate::compile::route::{self, CompiledRoute};
use crate::compile::safeguards::{self, Obstacle, Safeguards};
use crate::key::{Kind, ObjectId};
use crate::model::{ClusterId, IpFilter, Secret, SecretId};

#[derive(Debug, PartialEq)]
pub struct Governed {
    /// One for each of the route's attachments.
    pub variants: Vec<Arc<Variant>>,
    pub standings: Vec<Standing>,
}

#[derive(Debug, PartialEq)]
pub struct Variant {
    /// Its clusters include those of the policies.
    pub compiled: CompiledRoute,
    pub secrets: Vec<(SecretId, Secret)>,
    /// What makes some of the traffic fail.
    pub broken: Option<Obstacle>,
    /// For a connection route.
    pub ip_filter: Option<Arc<IpFilter>>,
}

/// `None` where no policy or safeguard concerns the route.
pub fn govern<'a>(
    attached: &Attached,
    parents: &HashMap<ObjectId, Arc<Parent>>,
    (id, route): (&ObjectId, &Route),
    binding: &Binding,
    backends: impl Fn() -> Backends<'a>,
) -> Option<Box<Governed>> {
    let offer = |attachment: &Attachment| {
        parents.get(&attachment.parent)?.listeners.iter().find(|offer| offer.id == attachment.listener)
    };
    let is_plain = |offer: &Offer| offer.policies.is_empty() && offer.safeguards.is_empty();
    if attached.on(id).next().is_none()
        && !safeguards::requires_policy(&route.metadata, None, std::iter::empty())
        && binding.attachments.iter().filter_map(offer).all(is_plain)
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
    let guards = attached.on(id).filter(|policy| policy.id.kind == Kind::SecurityPolicy);
    let astray = guards.filter(|policy| policy.targets.iter().any(misses)).map(|policy| policy.id.clone()).min();

    let mut standings = BTreeSet::new();
    let mut variants: Vec<Arc<Variant>> = Vec::new();
    for attachment in &binding.attachments {
        let mut ledger = Ledger { gateway: &attachment.gateway, standings: &mut standings };
        ledger.note_target(attached, id, "rule", has_rule);
        let unknown = Safeguards::default();
        let (inherited, safeguards) =
            offer(attachment).map_or((&[][..], &unknown), |it| (&it.policies, &it.safeguards));
        let mut broken = None;
        let mut decide = |(rules, layers): (&[api::Rule], &[Vec<Layer>])| {
            let layers = inherited.iter().chain(&own).chain(layers.iter().flatten());
            let mut effective = ledger.decide_for(attachment.protocol, layers.collect());
            if safeguards.hides_clients {
                ledger.note_hidden_clients(&effective);
            }
            effective.policies.listener_auth = safeguards.auth.as_ref().map(|auth| auth.check.clone());
            let invalid = effective.broken.as_ref().or(astray.as_ref()).map(Obstacle::invalid_policy);
            let obstacle = invalid.or_else(|| safeguards.obstacle((id, route), rules, &effective));
            effective.broken = obstacle.as_ref().map(|obstacle| obstacle.object.clone());
            broken = broken.take().or(obstacle);
            effective
        };
        // The rules of a connection route are served as one.
        let effective: Vec<_> = match attachment.protocol.is_http() && !by_rule.is_empty() {
            true => rules.chunks(1).zip(by_rule.chunks(1)).map(decide).collect(),
            false => vec![decide((rules, &by_rule))],
        };
        let compiled = route::compile(route, std::slice::from_ref(attachment), &effective, backends());
        let variant = Variant { broken, ..variant(compiled, &effective, safeguards) };
        let twin = variants.iter().find(|other| ***other == variant).cloned();
        variants.push(twin.unwrap_or_else(|| Arc::new(variant)));
    }
    Some(Box::new(Governed { variants, standings: standings.into_iter().collect() }))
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
