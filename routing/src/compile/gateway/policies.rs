//! The policies on a Gateway's listeners: those that routes inherit, and those that apply to connections.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{ActiveListener, CompiledGateway};
use crate::compile::policy::precedence::{Effective, Layer, Level, OverrideCause, PolicyResolver};
use crate::compile::policy::{Attached, Compiled};
use crate::compile::safeguards::Blocker;
use crate::hostname::Hostname;
use crate::key::{Kind, ObjectId};
use crate::listeners::{Port, Protocol};
use crate::model::{ClientFeature, Feature, Scope};

/// A listener that holds its hostname on a port, with its ClientPolicies.
struct PortListener<'a> {
    member: &'a ObjectId,
    /// Its place among the member's listeners.
    index: usize,
    hostname: Hostname,
    protocol: Protocol,
    layers: Vec<Layer>,
}

/// `members` are the Gateway and its ListenerSets, in order of precedence.
pub fn attach(attached: &Attached, members: &[ObjectId], compiled: &mut CompiledGateway) {
    if attached.is_empty() {
        return;
    }
    let Some(gateway) = members.first() else { return };
    let mut policy_results = BTreeSet::new();
    let mut resolver = PolicyResolver { gateway: &gateway.key, policy_results: &mut policy_results };
    let mut ports: BTreeMap<Port, Vec<PortListener<'_>>> = BTreeMap::new();
    for member in members {
        // Nothing else holds a parent that was just compiled.
        let parent = compiled.members.get_mut(member).and_then(|member| Arc::get_mut(&mut member.parent));
        let Some(parent) = parent.filter(|parent| parent.allowed) else { continue };
        resolver.note_target(attached, member, "listener", |name| {
            parent.listeners.iter().any(|listener| listener.name == name)
        });
        let mut broad = attached.layers(gateway, None, Level::Gateway);
        if member != gateway {
            broad.extend(attached.layers(member, None, Level::ListenerSet));
        }
        for (index, listener) in parent.listeners.iter_mut().enumerate() {
            let Some(protocol) = listener.protocol else { continue };
            let all = broad.iter().cloned().chain(attached.layers(member, Some(&listener.name), Level::Listener));
            let (layers, inherited) = all.partition(|layer| layer.policy.id.kind == Kind::ClientPolicy);
            listener.policies = inherited;
            resolver.decide_for(protocol, listener.policies.iter().collect());

            let (port, hostname) = (protocol.port(listener.port), listener.hostname.clone());
            let active = compiled.active_listeners.get(&(port, hostname.clone()));
            if protocol != Protocol::Udp && active.is_some_and(|active| active.listener == listener.id) {
                ports.entry(port).or_default().push(PortListener { member, index, hostname, protocol, layers });
            }
        }
    }
    for (port, users) in ports {
        apply_client_policies(&mut resolver, port, &users, compiled);
    }
    compiled.policy_results = policy_results.into_iter().collect();
}

/// What comes before the server name holds for a whole port; without TLS, that is everything. Only the port's first
/// user decides it, so that a ListenerSet cannot change whom the Gateway's own listeners trust.
fn apply_client_policies(
    resolver: &mut PolicyResolver<'_>,
    port: Port,
    users: &[PortListener<'_>],
    compiled: &mut CompiledGateway,
) {
    let Some(first) = users.first() else { return };
    let is_shared = |feature: Feature| !first.protocol.is_tls() || feature.declaration().scope == Scope::Port;
    let (owners, others): (Vec<_>, Vec<_>) = users.iter().partition(|user| user.member == first.member);
    let shared = resolver.decide(owners.iter().flat_map(|user| &user.layers).collect(), is_shared);
    for layer in others.iter().flat_map(|user| &user.layers).filter(|layer| layer.level > Level::Gateway) {
        for feature in layer.policy.features.iter().filter(|feature| is_shared(**feature)) {
            let cause = format!("holds for all of port {}, which is {}'s", port.number, first.member);
            resolver.note_overridden(&layer.policy, *feature, OverrideCause::NotApplicable, cause);
        }
    }
    let mut invalid_for_port: Vec<&Compiled> = Vec::new();
    if !first.protocol.is_tls() {
        invalid_for_port.extend(owners.iter().flat_map(|user| invalid_policies(user)));
    }
    let udp_is_taken = compiled.listeners_on(Protocol::Udp.port(port.number)).next().is_some();
    for user in users {
        let Some(active) = compiled.active_listeners.get_mut(&(port, user.hostname.clone())) else { continue };
        let mut own = resolver.decide(user.layers.iter().collect(), |feature| !is_shared(feature));
        check_http3(resolver, &mut own, active, udp_is_taken);
        for feature in shared.deciders.keys().filter(|feature| **feature != Feature::Client(ClientFeature::Http3)) {
            own.policies.copy(*feature, &shared.policies);
        }
        let tells_address = own.policies.client.proxy_protocol.is_some()
            || (own.policies.client.forwarded_for.is_some() && user.protocol.is_http());
        active.policies = own.policies.shared();

        let parent = compiled.members.get_mut(user.member).and_then(|member| Arc::get_mut(&mut member.parent));
        let Some(listener) = parent.and_then(|parent| parent.listeners.get_mut(user.index)) else { continue };
        let invalid = || invalid_policies(user).chain(invalid_for_port.iter().copied());
        let unreadable = invalid().find(|policy| policy.fails_closed).map(|policy| Blocker::invalid_policy(&policy.id));
        let safeguards = &mut listener.safeguards;
        safeguards.closed = safeguards.closed.take().or(unreadable);
        safeguards.invalid_client_policy = invalid().find(|it| it.interprets_requests).map(|it| it.id.clone());
        safeguards.hides_clients &= !tells_address;
    }
}

fn invalid_policies<'a>(user: &'a PortListener<'_>) -> impl Iterator<Item = &'a Compiled> {
    user.layers.iter().map(|layer| &*layer.policy).filter(|policy| policy.invalid.is_some())
}

fn check_http3(
    resolver: &mut PolicyResolver<'_>,
    effective: &mut Effective,
    active: &ActiveListener,
    udp_is_taken: bool,
) {
    let Some(policy) = effective.decider(ClientFeature::Http3) else { return };
    let blocker = match &active.termination {
        Some(_) if active.protocol != Protocol::Https || !effective.policies.serves_http3() => None,
        Some(tls) if tls.client_validation.is_some() => Some("validates client certificates"),
        Some(_) if udp_is_taken => Some("shares its port number with a UDP listener"),
        Some(_) => return,
        None => None,
    };
    if let Some(blocker) = blocker {
        let cause = format!("listener {} {blocker}", active.listener);
        resolver.note_overridden(policy, ClientFeature::Http3.into(), OverrideCause::NotApplicable, cause);
    }
    effective.policies.client.http3 = None;
}
