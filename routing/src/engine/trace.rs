//! Follows one request through the same chains and tables that the proxies get.

use std::collections::BTreeSet;

use super::gateway::GatewayState;
use super::{Engine, tables};
use crate::compile::backend::{Backend, Upstream};
use crate::compile::endpoints;
use crate::compile::gateway::{ActiveListener, CompiledListener};
use crate::compile::policy::precedence::{Effective, Level, PolicyResolver};
use crate::hostname::{self, Hostname};
use crate::key::{Key, ObjectId};
use crate::listeners::{Port, Protocol};
use crate::model::{Chain, ClusterId, Entry, Handler, Rule, Secret, Table, Target};
use crate::trace::{BackendState, Handling, Listener, Request, Rival, Trace, Winner};

/// One listener of one Gateway.
struct Tracer<'a> {
    engine: &'a Engine,
    gateway: &'a Key,
    state: &'a GatewayState,
    port: Port,
    active: &'a ActiveListener,
    listener: &'a CompiledListener,
}

impl Engine {
    /// `None` if no listener of the Gateway takes the request's port, protocol and hostname.
    pub fn trace(&self, gateway: &Key, request: &Request) -> Option<Trace> {
        let (state, port) = (self.gateways.get(gateway)?, Protocol::Http.port(request.port));
        let name = request.server_name.clone().unwrap_or_else(|| request.hostname());
        let (_, active) = state.compiled.owner(port, if name.is_empty() { hostname::ANY } else { &name })?;
        if active.protocol != Protocol::Tcp && active.protocol.is_tls() != request.server_name.is_some() {
            return None;
        }
        let mut listeners = state
            .compiled
            .members
            .iter()
            .flat_map(|(owner, member)| member.parent.listeners.iter().map(move |listener| (owner, listener)));
        let (owner, listener) = listeners.find(|(_, listener)| listener.id == active.listener)?;
        let chains = tables::chains(gateway, state, &self.routes, port)?;
        let chain = hostname::covering(&name)
            .find_map(|pattern| chains.iter().find(|it| it.server_name.as_deref().is_none_or(|own| own == pattern)))?;

        let tracer = Tracer { engine: self, gateway, state, port, active, listener };
        let (handling, rivals) = match &chain.handler {
            Handler::Refuse => (Handling::Refused, Vec::new()),
            Handler::Forward(cluster) => (tracer.forward(chain, cluster), Vec::new()),
            Handler::Http | Handler::Https(_) => match request.admitted(chain.policies.as_deref()) {
                Ok(request) => tracer.route(&request),
                Err(status) => (Handling::Answered(status), Vec::new()),
            },
        };
        let termination = active.termination.as_ref();
        let key_pair = |id| match state.compiled.secrets.get(id) {
            Some(Secret::KeyPair(pair)) => Some(pair.clone()),
            _ => None,
        };
        let listener = Listener {
            owner: owner.clone(),
            name: listener.name.clone(),
            hostname: listener.hostname.clone(),
            protocol: active.protocol,
            certificates: termination.iter().flat_map(|it| &it.certificates).filter_map(key_pair).collect(),
            requires_client_certificate: termination
                .and_then(|it| it.client_validation.as_ref())
                .is_some_and(|it| it.required),
        };
        Some(Trace { listener, handling, rivals })
    }

    /// Each Service or ServiceImport, with the port, that a route sends to and that has no ready endpoint.
    pub fn empty_backends(&self, route: &ObjectId) -> BTreeSet<(ObjectId, u16)> {
        let served = self.routes.get(route).filter(|route| !route.binding.attachments.is_empty());
        let clusters = served.into_iter().flat_map(|route| &route.compiled.clusters);
        let backends = clusters.flat_map(|(_, upstream)| upstream.backends());
        backends.filter(|backend| self.ready_endpoints(backend) == 0).map(|it| (it.id.clone(), it.port)).collect()
    }

    fn ready_endpoints(&self, backend: &Backend) -> usize {
        let alone =
            Upstream { protocol: backend.protocol, shares: [(1, Some(backend.clone()))].into(), settings: None };
        endpoints::of(&self.store, &alone).len()
    }
}

impl Tracer<'_> {
    fn table(&self, pattern: &str) -> Option<Table> {
        tables::table(self.gateway, self.state, &self.engine.routes, self.port, &Hostname::from(pattern))
    }

    fn route(&self, request: &Request) -> (Handling, Vec<Rival>) {
        let hostname = request.hostname();
        let exact = self.table(&hostname);
        let falls_through = exact.as_ref().is_none_or(|table| table.falls_through);
        let mut tables = Vec::from_iter(exact);
        if falls_through {
            tables.extend(hostname::covering(&hostname).skip(1).find_map(|it| self.table(&it)));
        }
        if tables.first().and_then(|table| table.tls_listener.as_ref()).is_some_and(|it| *it != self.active.listener) {
            return (Handling::Answered(421), Vec::new());
        }

        let (mut winner, mut rivals, mut seen) = (None::<&Entry>, Vec::new(), BTreeSet::new());
        for entry in tables.iter().flat_map(|table| &table.entries) {
            if !seen.insert((&entry.rule.route, entry.rule.index, entry.match_index)) {
                continue;
            }
            match (request.mismatch(entry), winner) {
                (Some(cause), _) => rivals.push(Rival { entry: entry.clone(), matches: false, cause }),
                (None, Some(winner)) => {
                    rivals.push(Rival {
                        entry: entry.clone(),
                        matches: true,
                        cause: self.why_after(winner, entry, &hostname),
                    });
                }
                (None, None) => winner = Some(entry),
            }
        }
        let Some(entry) = winner else { return (Handling::Answered(404), rivals) };
        rivals
            .retain(|rival| (&rival.entry.rule.route, rival.entry.rule.index) != (&entry.rule.route, entry.rule.index));
        (Handling::Served(self.winner(entry)), rivals)
    }

    /// Why `loser` comes after `winner`, though both match.
    fn why_after(&self, winner: &Entry, loser: &Entry, hostname: &str) -> String {
        let (won, lost) = (winner.condition(), loser.condition());
        let [won_route, lost_route] = [winner, loser].map(|entry| self.engine.routes.get(&entry.rule.route));
        let [won_level, lost_level] = [winner, loser].map(|entry| self.level(&entry.rule.route, hostname));
        let causes = [
            (won_level != lost_level, "its route's hostname is less specific"),
            (won.specificity != lost.specificity, "its path is less specific"),
            (won.is_widened != lost.is_widened, "a rule that cannot be served covers its path"),
            (won.method.is_some() != lost.method.is_some(), "it names no method"),
            (won.headers.len() != lost.headers.len(), "it matches fewer headers"),
            (won.query.len() != lost.query.len(), "it matches fewer query parameters"),
            (winner.rule.route == loser.rule.route, "it comes later in the route"),
            (won_route.map(|it| &it.age) != lost_route.map(|it| &it.age), "its route is younger"),
        ];
        causes.iter().find(|(applies, _)| *applies).map_or("its route's name sorts later", |it| it.1).to_owned()
    }

    /// How far the route's best pattern is from the hostname, and how far the listener narrowed it.
    fn level(&self, route: &ObjectId, hostname: &str) -> Option<(usize, usize)> {
        let attachments = &self.engine.routes.get(route)?.binding.attachments;
        let attachment =
            attachments.iter().find(|it| it.gateway == *self.gateway && it.listener == self.active.listener)?;
        let mut patterns = hostname::covering(hostname).enumerate();
        let (depth, pattern) = patterns.find(|(_, it)| attachment.hostnames.iter().any(|own| **own == **it))?;
        Some((depth, if *self.listener.hostname == pattern { attachment.narrowed_by } else { 0 }))
    }

    fn winner(&self, entry: &Entry) -> Winner {
        let effective = self.policies(&entry.rule);
        let mut features: Vec<_> = (effective.deciders.iter())
            .filter(|(feature, _)| effective.policies.has(**feature))
            .map(|(feature, policy)| (feature.name(), policy.id.clone()))
            .collect();
        features.sort_by(|one, other| (&one.1, one.0).cmp(&(&other.1, other.0)));
        let route = self.engine.routes.get(&entry.rule.route);
        let variant = route.and_then(|route| tables::variant(route, self.gateway, self.active));
        let fails = entry.rule.branches.iter().all(|branch| branch.target == Target::Failure);
        let blocker = if fails { variant.and_then(|variant| variant.broken.as_ref()) } else { None };
        let branches = entry.rule.branches.iter().map(|branch| match &branch.target {
            Target::Cluster(cluster) => (branch.clone(), self.backends(cluster)),
            _ => (branch.clone(), Vec::new()),
        });
        Winner {
            entry: entry.clone(),
            features,
            broken_policy: effective.broken.or_else(|| blocker.map(|it| it.object.clone())),
            branches: branches.collect(),
        }
    }

    fn policies(&self, rule: &Rule) -> Effective {
        let attached = &self.engine.attached;
        let mut own = attached.layers(&rule.route, None, Level::Route);
        own.extend(rule.name.iter().flat_map(|name| attached.layers(&rule.route, Some(name), Level::Rule)));
        let mut resolver = PolicyResolver { gateway: self.gateway, policy_results: &mut BTreeSet::new() };
        resolver.decide_for(self.active.protocol, self.listener.policies.iter().chain(&own).collect())
    }

    fn forward(&self, chain: &Chain, cluster: &ClusterId) -> Handling {
        let untuned = if let ClusterId::Tuned(tuned) = cluster { &tuned.0 } else { cluster };
        let (ClusterId::Merged { route } | ClusterId::Terminated { route }) = untuned else {
            return Handling::Refused;
        };
        let ip_filter = chain.policies.as_ref().and_then(|policies| policies.security.ip_filter.clone());
        Handling::Forwarded { route: route.clone(), backends: self.backends(cluster), ip_filter }
    }

    fn backends(&self, cluster: &ClusterId) -> Vec<BackendState> {
        let state = |(weight, backend): &(u32, Option<Backend>)| BackendState {
            backend: backend.as_ref().map(|backend| (backend.id.clone(), backend.port)),
            weight: *weight,
            ready_endpoints: backend.as_ref().map_or(0, |backend| self.engine.ready_endpoints(backend)),
            uses_tls: backend.as_ref().is_some_and(|backend| backend.tls.is_some()),
        };
        self.state.upstream(cluster).iter().flat_map(|upstream| &upstream.shares).map(state).collect()
    }
}
