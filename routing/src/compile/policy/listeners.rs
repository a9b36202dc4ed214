//! The policies on a Gateway's listeners: those that routes inherit, and those that govern connections.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::precedence::{Cause, Effective, Layer, Ledger, Level, Outcome};
use super::{Attached, Compiled};
use crate::compile::gateway::{Claim, CompiledGateway};
use crate::compile::safeguards::Obstacle;
use crate::hostname::Hostname;
use crate::key::{Kind, ObjectId};
use crate::listeners::{Port, Protocol};
use crate::model::{ClientFeature, Feature, Scope};

/// A listener that holds its hostname on a port, with its ClientPolicies.
struct Tenant<'a> {
    member: &'a ObjectId,
    /// Its place among the member's listeners.
    index: usize,
    hostname: Hostname,
    protocol: Protocol,
    layers: Vec<Layer>,
}

/// `members` are the Gateway and its ListenerSets, in order of precedence.
pub fn attach(attached: &Attached, members: &[ObjectId], compiled: &mut CompiledGateway) {
    let Some(gateway) = members.first().filter(|_| !attached.is_empty()) else { return };
    let mut standings = BTreeSet::new();
    let mut ledger = Ledger { gateway: &gateway.key, standings: &mut standings };
    let mut ports: BTreeMap<Port, Vec<Tenant<'_>>> = BTreeMap::new();
    for member in members {
        // Nothing else holds a parent that was just compiled.
        let parent = compiled.members.get_mut(member).and_then(|member| Arc::get_mut(&mut member.parent));
        let Some(parent) = parent.filter(|parent| parent.allowed) else { continue };
        ledger
            .note_target(attached, member, "listener", |name| parent.listeners.iter().any(|offer| offer.name == name));
        let mut broad = attached.layers(gateway, None, Level::Gateway);
        if member != gateway {
            broad.extend(attached.layers(member, None, Level::ListenerSet));
        }
        for (index, offer) in parent.listeners.iter_mut().enumerate() {
            let Some(protocol) = offer.protocol else { continue };
            let all = broad.iter().cloned().chain(attached.layers(member, Some(&offer.name), Level::Listener));
            let (layers, inherited) = all.partition(|layer| layer.policy.id.kind == Kind::ClientPolicy);
            offer.policies = inherited;
            ledger.decide_for(protocol, offer.policies.iter().collect());

            let (port, hostname) = (protocol.port(offer.port), offer.hostname.clone());
            let claim = compiled.claims.get(&(port, hostname.clone()));
            if protocol != Protocol::Udp && claim.is_some_and(|claim| claim.listener == offer.id) {
                ports.entry(port).or_default().push(Tenant { member, index, hostname, protocol, layers });
            }
        }
    }
    for (port, tenants) in ports {
        govern(&mut ledger, port, &tenants, compiled);
    }
    compiled.standings = standings.into_iter().collect();
}

/// What comes before the server name holds for a whole port; without TLS, that is everything. Only the port's first
/// user decides it, so that a ListenerSet cannot change whom the Gateway's own listeners trust.
fn govern(ledger: &mut Ledger<'_>, port: Port, tenants: &[Tenant<'_>], compiled: &mut CompiledGateway) {
    let Some(first) = tenants.first() else { return };
    let is_shared = |feature: Feature| !first.protocol.is_tls() || feature.declaration().scope == Scope::Port;
    let (owners, guests): (Vec<_>, Vec<_>) = tenants.iter().partition(|tenant| tenant.member == first.member);
    let shared = ledger.decide(owners.iter().flat_map(|tenant| &tenant.layers).collect(), is_shared);
    for layer in guests.iter().flat_map(|tenant| &tenant.layers).filter(|layer| layer.level > Level::Gateway) {
        for feature in layer.policy.features.iter().filter(|feature| is_shared(**feature)) {
            let name = feature.name();
            let message = format!("spec.{name}: holds for all of port {}, which is {}'s", port.number, first.member);
            ledger.note(&layer.policy, Outcome::Yields(Cause::NotApplicable, message));
        }
    }
    let mut invalid_for_port: Vec<&Compiled> = Vec::new();
    if !first.protocol.is_tls() {
        invalid_for_port.extend(owners.iter().flat_map(|tenant| invalid_policies(tenant)));
    }
    let udp_is_taken = compiled.claims_on(Protocol::Udp.port(port.number)).next().is_some();
    for tenant in tenants {
        let Some(claim) = compiled.claims.get_mut(&(port, tenant.hostname.clone())) else { continue };
        let mut own = ledger.decide(tenant.layers.iter().collect(), |feature| !is_shared(feature));
        check_http3(ledger, &mut own, claim, udp_is_taken);
        for feature in shared.deciders.keys().filter(|feature| **feature != Feature::Client(ClientFeature::Http3)) {
            own.policies.copy(*feature, &shared.policies);
        }
        let tells_address = own.policies.client.proxy_protocol.is_some()
            || (own.policies.client.forwarded_for.is_some() && tenant.protocol.is_http());
        claim.policies = own.policies.shared();

        let parent = compiled.members.get_mut(tenant.member).and_then(|member| Arc::get_mut(&mut member.parent));
        let Some(offer) = parent.and_then(|parent| parent.listeners.get_mut(tenant.index)) else { continue };
        let invalid = || invalid_policies(tenant).chain(invalid_for_port.iter().copied());
        let unreadable = invalid().find(|policy| policy.is_vital).map(|policy| Obstacle::invalid_policy(&policy.id));
        let safeguards = &mut offer.safeguards;
        safeguards.closed = safeguards.closed.take().or(unreadable);
        safeguards.invalid_client_policy = invalid().find(|it| it.interprets_requests).map(|it| it.id.clone());
        safeguards.hides_clients &= !tells_address;
    }
}

fn invalid_policies<'a>(tenant: &'a Tenant<'_>) -> impl Iterator<Item = &'a Compiled> {
    tenant.layers.iter().map(|layer| &*layer.policy).filter(|policy| policy.invalid.is_some())
}

fn check_http3(ledger: &mut Ledger<'_>, effective: &mut Effective, claim: &Claim, udp_is_taken: bool) {
    let Some(policy) = effective.decider(ClientFeature::Http3) else { return };
    let obstacle = match claim.termination.as_ref().filter(|_| claim.protocol == Protocol::Https) {
        Some(_) if !effective.policies.serves_http3() => None,
        Some(tls) if tls.client_validation.is_some() => Some("validates client certificates"),
        Some(_) if udp_is_taken => Some("shares its port number with a UDP listener"),
        Some(_) => return,
        None => None,
    };
    if let Some(obstacle) = obstacle {
        let message = format!("spec.http3: listener {} {obstacle}", claim.listener);
        ledger.note(policy, Outcome::Yields(Cause::NotApplicable, message));
    }
    effective.policies.client.http3 = None;
}
