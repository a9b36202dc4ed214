//! One Gateway's indexes, and which parts of its model are out of date.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::{replace, take};
use std::sync::Arc;

use super::inheritance::Wildcards;
use super::{BackendUsers, RouteState, inheritance, tables};
use crate::admission::{Admission, Holders, Use};
use crate::compile::attachment::Attachment;
use crate::compile::backend::Upstream;
use crate::compile::endpoints;
use crate::compile::gateway::{ActiveListener, CompiledGateway};
use crate::hostname::{self, Hostname};
use crate::index::Index;
use crate::key::{Key, ObjectId};
use crate::listeners::{Port, Protocol, Transport};
use crate::model::{Change, Cluster, ClusterId, ListenerId, Secret, SecretId, TableId};
use crate::store::Store;

#[derive(Default)]
pub(super) struct GatewayState {
    pub compiled: CompiledGateway,
    pub holders: Holders,
    /// The hostnames that its routes ask to hold.
    pub route_uses: BTreeSet<Use>,
    /// The routes under each hostname pattern of each port, with the listener that they came through and their
    /// [`Attachment::narrowed_by`].
    pub placements: Index<(Port, Hostname), (ListenerId, ObjectId, usize)>,
    pub attached_routes: HashMap<ListenerId, usize>,
    pub wildcards: Wildcards,
    clusters: HashMap<ClusterId, SharedCluster>,
    /// Those of policies, each with the number of its uses.
    secrets: HashMap<SecretId, (usize, Secret)>,
    outdated: Outdated,
}

struct SharedCluster {
    routes: usize,
    upstream: Arc<Upstream>,
}

#[derive(Default)]
struct Outdated {
    ports: BTreeSet<Port>,
    secrets: BTreeSet<SecretId>,
    tables: BTreeSet<(Port, Hostname)>,
    /// Wildcard patterns whose rules changed; narrower wildcard tables end with those rules.
    inherited: BTreeSet<(Port, Hostname)>,
    clusters: BTreeSet<ClusterId>,
    endpoints: BTreeSet<ClusterId>,
}

/// The keys under which two maps differ.
fn differences<'a, K: Ord, V: PartialEq>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    let gone = old.keys().filter(|key| !new.contains_key(key));
    gone.chain(new.iter().filter(|(key, value)| old.get(key) != Some(value)).map(|(key, _)| key))
}

impl GatewayState {
    pub fn admission(&self) -> Admission<'_> {
        Admission { rules: &self.compiled.rules, holders: &self.holders }
    }

    /// The reserved and the held hostnames, each of which has a table or chain on every port.
    pub fn guarded(&self) -> impl Iterator<Item = &Hostname> {
        self.compiled.rules.reserved().chain(self.holders.held().keys())
    }

    pub fn replace_holders(&mut self, holders: Holders) {
        let old = replace(&mut self.holders, holders);
        let holder = |holders: &Holders, pattern: &str| {
            let namespace = &holders.held().get(pattern)?.namespace;
            Some((namespace.clone(), inheritance::allowance(holders.count(namespace))))
        };
        let either = old.held().keys().chain(self.holders.held().keys());
        let changed: BTreeSet<&Hostname> = either.filter(|it| holder(&old, it) != holder(&self.holders, it)).collect();
        let wildcards: BTreeSet<&str> =
            changed.iter().map(|it| &***it).filter(|it| hostname::is_wildcard(it)).collect();
        if changed.is_empty() {
            return;
        }
        let mut ports: BTreeMap<Port, bool> = BTreeMap::new();
        for ((port, _), active) in &self.compiled.active_listeners {
            *ports.entry(*port).or_default() |= !active.protocol.is_http();
        }
        for (port, forwards) in ports {
            self.outdated.tables.extend(changed.iter().map(|pattern| (port, (*pattern).clone())));
            if !wildcards.is_empty() {
                let covered: Vec<_> = self.covered(port, &wildcards, |_| true).collect();
                self.outdated.tables.extend(covered);
            }
            if forwards {
                self.outdated.ports.insert(port);
            }
        }
    }

    /// Returns the routes whose requests may now go to another listener.
    pub fn replace(&mut self, compiled: CompiledGateway) -> Vec<ObjectId> {
        let old = replace(&mut self.compiled, compiled);
        let mut tables = BTreeSet::new();
        let mut reassigned: BTreeMap<Port, BTreeSet<&str>> = BTreeMap::new();
        for key @ (port, pattern) in differences(&old.active_listeners, &self.compiled.active_listeners) {
            self.outdated.ports.insert(*port);
            if [&old, &self.compiled]
                .iter()
                .any(|version| version.active_listeners.get(key).is_some_and(ActiveListener::serves_http3))
            {
                self.outdated.ports.insert(Protocol::Udp.port(port.number));
            }
            tables.insert(key.clone());
            if hostname::is_wildcard(pattern) {
                reassigned.entry(*port).or_default().insert(pattern);
            }
        }
        for port in old.http_ports.symmetric_difference(&self.compiled.http_ports) {
            reassigned.entry(*port).or_default().insert(hostname::ANY);
        }
        if old.rules != self.compiled.rules {
            for (port, _) in old.active_listeners.keys().chain(self.compiled.active_listeners.keys()) {
                reassigned.entry(*port).or_default().insert(hostname::ANY);
            }
            for port in reassigned.keys() {
                self.outdated.ports.insert(*port);
                tables.extend(old.rules.reserved().map(|pattern| (*port, pattern.clone())));
            }
        }
        for (port, patterns) in reassigned {
            tables.extend(self.covered(port, &patterns, |_| true));
        }
        let placed = tables.iter().flat_map(|table| self.placements.get(table));
        let routes = placed.map(|(_, route, _)| route.clone()).collect();
        self.outdated.tables.extend(tables);

        self.outdated.secrets.extend(differences(&old.secrets, &self.compiled.secrets).cloned());
        if has_client_certificate(&old) != has_client_certificate(&self.compiled) {
            self.outdated.clusters.extend(self.clusters.keys().cloned());
        }
        routes
    }

    /// The port's tables that one of `patterns` covers. Wildcards sort first, so `scan` can stop after them. Those of
    /// guarded names hold broader rules as wildcards do, and always count.
    fn covered(
        &self,
        port: Port,
        patterns: &BTreeSet<&str>,
        scan: fn(&str) -> bool,
    ) -> impl Iterator<Item = (Port, Hostname)> {
        let claimed =
            self.compiled.listeners_on(port).map(|(pattern, _)| pattern).take_while(move |pattern| scan(pattern));
        let placed = self.placed_on(port).take_while(move |pattern| scan(pattern));
        claimed
            .chain(placed)
            .chain(self.guarded())
            .filter(|pattern| hostname::covering(pattern).any(|broader| patterns.contains(broader.as_str())))
            .map(move |pattern| (port, pattern.clone()))
    }

    pub fn placed_on(&self, port: Port) -> impl Iterator<Item = &Hostname> {
        let keys = self.placements.keys((port, Hostname::from(""))..);
        keys.take_while(move |(other, _)| *other == port).map(|(_, pattern)| pattern)
    }

    /// Returns the parents whose count of attached routes may have changed.
    pub fn replace_route(
        &mut self,
        own: &Key,
        id: &ObjectId,
        old: Option<&RouteState>,
        new: Option<&RouteState>,
        users: &mut BackendUsers,
    ) -> Vec<ObjectId> {
        let [old, new] = [old, new].map(|route| RouteResources::of(route, own));
        // Taking the new clusters first keeps those that both versions use.
        for (cluster, upstream) in &new.clusters {
            self.hold_cluster(own, cluster, upstream, users);
        }
        for (cluster, _) in &old.clusters {
            self.release_cluster(own, cluster, users);
        }
        self.replace_secrets(&old.secrets, &new.secrets);
        for (resources, placed) in [(&old, false), (&new, true)] {
            for attachment in &resources.attachments {
                self.place(id, attachment, placed);
                let count = self.attached_routes.entry(attachment.listener.clone()).or_default();
                let weight = usize::from(resources.counted);
                *count = if placed { *count + weight } else { count.saturating_sub(weight) };
                if *count == 0 {
                    self.attached_routes.remove(&attachment.listener);
                }
            }
        }
        old.counted_on().symmetric_difference(&new.counted_on()).map(|(parent, _)| (*parent).clone()).collect()
    }

    fn replace_secrets(&mut self, old: &[&(SecretId, Secret)], new: &[&(SecretId, Secret)]) {
        for (id, secret) in new {
            let uses = self.secrets.get(id).map_or(0, |(uses, _)| *uses);
            self.secrets.insert(id.clone(), (uses + 1, secret.clone()));
        }
        for (id, _) in old {
            match self.secrets.get_mut(id) {
                Some((uses, _)) if *uses > 1 => *uses -= 1,
                _ => {
                    self.secrets.remove(id);
                }
            }
        }
        self.outdated.secrets.extend(old.iter().chain(new).map(|(id, _)| id.clone()));
    }

    fn place(&mut self, id: &ObjectId, attachment: &Attachment, placed: bool) {
        let value = (attachment.listener.clone(), id.clone(), attachment.narrowed_by);
        for pattern in &attachment.hostnames {
            let key = (attachment.port, pattern.clone());
            if placed {
                self.placements.insert(key.clone(), value.clone());
            } else {
                self.placements.remove(&key, &value);
            }
            if !attachment.protocol.is_http() {
                self.outdated.ports.insert(attachment.port);
                continue;
            }
            if hostname::is_wildcard(pattern) {
                self.outdated.inherited.insert(key.clone());
                if self.wildcards.count(id.key.namespace(), &key, placed) {
                    let ports = self.compiled.http_ports.iter();
                    self.outdated.inherited.extend(ports.map(|port| (*port, hostname::ANY.into())));
                }
            }
            self.outdated.tables.insert(key);
        }
    }

    fn hold_cluster(&mut self, own: &Key, id: &ClusterId, upstream: &Arc<Upstream>, users: &mut BackendUsers) {
        let held = self.clusters.get_mut(id);
        let routes = held.as_ref().map_or(0, |cluster| cluster.routes) + 1;
        match held {
            Some(cluster) if cluster.upstream == *upstream => cluster.routes = routes,
            _ => self.set_cluster(own, id, Some(SharedCluster { routes, upstream: upstream.clone() }), users),
        }
    }

    fn release_cluster(&mut self, own: &Key, id: &ClusterId, users: &mut BackendUsers) {
        match self.clusters.get_mut(id) {
            Some(cluster) if cluster.routes > 1 => cluster.routes -= 1,
            _ => self.set_cluster(own, id, None, users),
        }
    }

    fn set_cluster(&mut self, own: &Key, id: &ClusterId, cluster: Option<SharedCluster>, users: &mut BackendUsers) {
        let user = (own.clone(), id.clone());
        for backend in self.clusters.remove(id).iter().flat_map(|old| old.upstream.backends()) {
            users.remove(&backend.id, &user);
        }
        if let Some(cluster) = cluster {
            for backend in cluster.upstream.backends() {
                users.insert(backend.id.clone(), user.clone());
            }
            self.clusters.insert(id.clone(), cluster);
        }
        self.outdated.clusters.insert(id.clone());
        self.outdated.endpoints.insert(id.clone());
    }

    pub fn release_backends(mut self, own: &Key, users: &mut BackendUsers) {
        for id in Vec::from_iter(self.clusters.keys().cloned()) {
            self.set_cluster(own, &id, None, users);
        }
    }

    pub fn upstream(&self, cluster: &ClusterId) -> Option<&Upstream> {
        self.clusters.get(cluster).map(|held| &*held.upstream)
    }

    pub fn endpoints_changed(&mut self, cluster: &ClusterId) {
        self.outdated.endpoints.insert(cluster.clone());
    }

    pub fn drain(
        &mut self,
        own: &Key,
        store: &Store,
        routes: &HashMap<ObjectId, RouteState>,
        mut sink: impl FnMut(Change),
    ) {
        let mut outdated = take(&mut self.outdated);
        let mut inherited: BTreeMap<Port, BTreeSet<&str>> = BTreeMap::new();
        for (port, pattern) in &outdated.inherited {
            inherited.entry(*port).or_default().insert(pattern);
        }
        for (port, patterns) in inherited {
            outdated.tables.extend(self.covered(port, &patterns, hostname::is_wildcard));
        }

        for id in outdated.secrets {
            let secret = self.compiled.secrets.get(&id).or(self.secrets.get(&id).map(|(_, secret)| secret)).cloned();
            sink(Change::Secret(id, secret));
        }
        for id in outdated.clusters {
            let cluster = self.clusters.get(&id).map(|held| self.cluster(&held.upstream));
            sink(Change::Cluster(id, cluster));
        }
        for id in outdated.endpoints {
            if !matches!(id, ClusterId::Remote(_))
                && let Some(held) = self.clusters.get(&id)
            {
                sink(Change::Endpoints(id, endpoints::of(store, &held.upstream)));
            }
        }
        for (port, hostname) in outdated.tables.into_iter().filter(|(port, _)| port.transport == Transport::Tcp) {
            let table = tables::table(own, self, routes, port, &hostname);
            sink(Change::Table(TableId { port: port.number, hostname }, table));
        }
        for port in outdated.ports {
            sink(Change::Port(port, tables::chains(own, self, routes, port)));
        }
    }

    fn cluster(&self, upstream: &Upstream) -> Cluster {
        let tls: Vec<_> = upstream.shares.iter().map(|(_, backend)| backend.as_ref()?.tls.clone()).collect();
        let client_certificate = has_client_certificate(&self.compiled) && tls.iter().any(Option::is_some);
        Cluster { protocol: upstream.protocol, tls, client_certificate, settings: upstream.settings.clone() }
    }
}

fn has_client_certificate(gateway: &CompiledGateway) -> bool {
    gateway.secrets.contains_key(&SecretId::BackendClientCertificate)
}

/// What one version of a route puts on one Gateway.
#[derive(Default)]
struct RouteResources<'a> {
    attachments: Vec<&'a Attachment>,
    clusters: Vec<&'a (ClusterId, Arc<Upstream>)>,
    secrets: Vec<&'a (SecretId, Secret)>,
    counted: bool,
}

impl<'a> RouteResources<'a> {
    fn of(route: Option<&'a RouteState>, gateway: &Key) -> Self {
        let Some(route) = route else { return Self::default() };
        let counted = route.compiled.is_valid();
        // A closed route, and an invalid one with hostnames, stay in place so that no broader route gets their traffic.
        let present = |attachment: &&Attachment| {
            attachment.gateway == *gateway && (counted || route.is_closed || attachment.protocol.has_hostnames())
        };
        let attachments: Vec<_> = route.binding.attachments.iter().filter(present).collect();
        let (mut clusters, mut secrets) = (Vec::new(), Vec::new());
        if route.applied.is_none() && !attachments.is_empty() {
            clusters.extend(&route.compiled.clusters);
        }
        for (_, variant) in route.variants().filter(|(attachment, _)| present(attachment)) {
            clusters.extend(&variant.compiled.clusters);
            secrets.extend(&variant.secrets);
        }
        Self { attachments, clusters, secrets, counted }
    }

    fn counted_on(&self) -> BTreeSet<(&'a ObjectId, &'a ListenerId)> {
        if !self.counted {
            return BTreeSet::new();
        }
        self.attachments.iter().map(|attachment| (&attachment.parent, &attachment.listener)).collect()
    }
}
