//! Turns placed routes into route tables and connection chains, by Gateway API's rules of precedence.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::gateway::GatewayState;
use super::{RouteState, inheritance};
use crate::compile::closed;
use crate::compile::gateway::ActiveListener;
use crate::compile::route_policies::Variant;
use crate::hostname::{self, Hostname};
use crate::key::{Key, ObjectId};
use crate::listeners::{Port, Protocol, Transport};
use crate::model::{Chain, ClusterId, Entry, Handler, Match, Table};

type Routes = HashMap<ObjectId, RouteState>;

/// The routes under exactly this pattern, after how far each was narrowed to it: least first, and then oldest first.
/// Those of other listeners than its owner are left out.
fn placed<'a>(
    gateway: &'a GatewayState,
    routes: &'a Routes,
    key: &(Port, Hostname),
    (owner_pattern, owner): (&Hostname, &ActiveListener),
) -> Vec<(usize, &'a ObjectId, &'a RouteState)> {
    let own = gateway.placements.get(key).filter(|(listener, ..)| *listener == owner.listener);
    let narrowing = |narrowed_by: usize| if key.1 == *owner_pattern { narrowed_by } else { 0 };
    let mut placed: Vec<_> = own.filter_map(|(_, id, by)| Some((narrowing(*by), id, routes.get(id)?))).collect();
    placed.sort_by_key(|(narrowed_by, id, route)| (*narrowed_by, &route.age, &id.key, id.kind));
    placed
}

/// What policies make of the route on this listener of the Gateway `own`.
pub(super) fn variant<'a>(route: &'a RouteState, own: &Key, listener: &ActiveListener) -> Option<&'a Variant> {
    let mut variants = route.variants();
    let found = variants.find(|(attachment, _)| attachment.gateway == *own && attachment.listener == listener.listener);
    found.map(|(_, variant)| variant)
}

pub(super) fn table(
    own: &Key,
    gateway: &GatewayState,
    routes: &Routes,
    port: Port,
    pattern: &Hostname,
) -> Option<Table> {
    if !gateway.compiled.http_ports.contains(&port) {
        return None;
    }
    let (owner_pattern, owner) = gateway.compiled.owner(port, pattern)?;
    let is_wildcard = hostname::is_wildcard(pattern);
    // A guarded name must not fall through to everybody's routes, so its table holds the broader ones that it may use.
    let admission = gateway.admission();
    let is_guarded = admission.guards(pattern);
    let level_count = if !owner.protocol.is_http() {
        0
    } else if is_wildcard || is_guarded {
        usize::MAX
    } else {
        1
    };

    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    let mut own_entries = 0;
    for (depth, level) in hostname::covering(pattern).take(level_count).enumerate() {
        let mut placed = placed(gateway, routes, &(port, level.into()), (owner_pattern, owner));
        placed.retain(|(_, id, _)| seen.insert(*id) && (depth == 0 || admission.allows(pattern, id.key.namespace())));
        for peers in placed.chunk_by(|(one, ..), (other, ..)| one == other) {
            let start = entries.len();
            for rule in peers.iter().flat_map(|(_, _, route)| {
                &variant(route, own, owner).map_or(&route.compiled, |variant| &variant.compiled).rules
            }) {
                entries.extend((0..rule.matches.len()).map(|match_index| Entry { rule: rule.clone(), match_index }));
            }
            // The sort is stable, so ties stay with the older route and the earlier rule.
            entries[start..].sort_by_key(|entry| {
                let Match { specificity, is_widened, method, headers, query, .. } = entry.condition();
                Reverse((*specificity, *is_widened, method.is_some(), headers.len(), query.len()))
            });
            spare_other_namespaces(&mut entries[start..]);
        }
        if depth == 0 && entries.is_empty() && owner_pattern != pattern && !is_guarded {
            return None;
        }
        if depth == 0 {
            own_entries = entries.len();
        }
    }
    let inherited = entries.split_off(own_entries);
    let namespace = entries.first().map_or("", |entry| entry.rule.route.key.namespace());
    let mut allowance = gateway.wildcards.allowance(namespace);
    if let Some(holding) = gateway.holders.held().get(pattern) {
        allowance = allowance.min(inheritance::allowance(gateway.holders.count(&holding.namespace)));
    }
    entries.extend(inheritance::bound(&inherited, allowance));
    (owner.protocol.is_http() || owner_pattern == pattern).then(|| Table {
        tls_listener: owner.protocol.is_tls().then(|| owner.listener.clone()),
        falls_through: !is_wildcard && !is_guarded && owner_pattern != pattern,
        entries,
    })
}

/// A widened match fails more than its rule would have served. Other namespaces' narrower paths go before it, so that one
/// tenant's mistake does not take down the whole hostname.
fn spare_other_namespaces(entries: &mut [Entry]) {
    let mut index = 0;
    while let Some(entry) = entries.get(index) {
        if let Some(covered) = closed::covered_start(entry.condition()).map(str::to_owned) {
            let route = entry.rule.route.key.clone();
            let is_spared = |other: &Entry| {
                let start = closed::start_of(other.condition());
                other.rule.route.key.namespace() != route.namespace()
                    && start.len() > covered.len()
                    && start.starts_with(&covered)
            };
            if entries[index..].iter().any(is_spared) {
                entries[index..].sort_by_key(|other| !is_spared(other));
                // What now stands here is narrower, and may be widened too.
                continue;
            }
        }
        index += 1;
    }
}

pub(super) fn chains(own: &Key, gateway: &GatewayState, routes: &Routes, port: Port) -> Option<Vec<Chain>> {
    let mut chains = BTreeMap::new();
    let mut forwards = false;
    for (pattern, active) in gateway.compiled.listeners_on(port) {
        let handler = match active.protocol {
            Protocol::Http => {
                return Some(vec![chain(pattern, active, Handler::Http)]);
            }
            Protocol::Https if active.termination.is_some() => Handler::Https(active.listener.clone()),
            _ => Handler::Refuse,
        };
        forwards |= !active.protocol.is_http();
        chains.insert(pattern, chain(pattern, active, handler));
    }
    if forwards {
        let admission = gateway.admission();
        for pattern in gateway.placed_on(port).chain(gateway.guarded()) {
            let Some(active @ (_, owner)) = gateway.compiled.owner(port, pattern) else { continue };
            if owner.protocol.is_http() || (owner.protocol == Protocol::TlsTerminate && owner.termination.is_none()) {
                continue;
            }
            let is_guarded = owner.protocol.is_tls() && admission.guards(pattern);
            let levels = hostname::covering(pattern).take(if is_guarded { usize::MAX } else { 1 });
            let may_serve = |id: &ObjectId| !owner.protocol.is_tls() || admission.allows(pattern, id.key.namespace());
            let mut candidates = levels.flat_map(|level| placed(gateway, routes, &(port, level.into()), active));
            if let Some((_, oldest, route)) = candidates.find(|(_, id, _)| may_serve(id)) {
                if route.is_closed || !route.compiled.is_valid() {
                    chains.insert(pattern, chain(pattern, owner, Handler::Refuse));
                } else {
                    chains.insert(pattern, forward(pattern, owner, oldest, variant(route, own, owner)));
                }
            } else if is_guarded {
                chains.insert(pattern, chain(pattern, owner, Handler::Refuse));
            }
        }
    }
    if port.transport == Transport::Udp {
        let secure = gateway.compiled.listeners_on(Protocol::Https.port(port.number));
        for (pattern, active) in secure.filter(|(_, active)| active.serves_http3()) {
            chains.insert(pattern, chain(pattern, active, Handler::Https(active.listener.clone())));
        }
    }
    (!chains.is_empty()).then(|| chains.into_values().collect())
}

fn forward(pattern: &Hostname, active: &ActiveListener, route: &ObjectId, variant: Option<&Variant>) -> Chain {
    let Some(variant) = variant else {
        return chain(pattern, active, Handler::Forward(ClusterId::for_connections(route, active.protocol)));
    };
    let handler = match variant.compiled.clusters.first() {
        Some((cluster, _)) if variant.broken.is_none() => Handler::Forward(cluster.clone()),
        _ => Handler::Refuse,
    };
    let mut chain = chain(pattern, active, handler);
    let mut policies = chain.policies.take().map(Arc::unwrap_or_clone).unwrap_or_default();
    policies.security.ip_filter.clone_from(&variant.ip_filter);
    chain.policies = policies.shared();
    chain
}

fn chain(pattern: &Hostname, active: &ActiveListener, handler: Handler) -> Chain {
    Chain {
        server_name: active.protocol.is_tls().then(|| pattern.clone()),
        termination: if handler == Handler::Refuse { None } else { active.termination.clone() },
        handler,
        policies: active.policies.clone(),
    }
}
