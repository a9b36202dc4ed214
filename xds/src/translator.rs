//! Applies the model's changes to each Gateway's snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use portico_routing::hostname::{self, Hostname};
use portico_routing::listeners::Port;
use portico_routing::model::{Chain, Change, ClusterId, Secret, TableId};
use portico_routing::{Engine, Key};

use crate::feature_use::FeatureUse;
use crate::resources::http::table::Host;
use crate::resources::{cluster, endpoints, http, listener, services, telemetry, tls};
use crate::settings::{GatewaySettings, Options, ProxyHeader};
use crate::snapshot::{ResourceType, Snapshot, own_name};

pub struct Translator {
    options: Options,
    gateways: BTreeMap<Key, GatewayConfig>,
    proxy_headers: BTreeMap<Key, ProxyHeader>,
    /// Only those that are not the default.
    settings: BTreeMap<Key, GatewaySettings>,
    changed: BTreeSet<Key>,
}

#[derive(Default)]
struct GatewayConfig {
    snapshot: Snapshot,
    settings: GatewaySettings,
    /// Kept for encoding the listeners again when a setting changes.
    ports: BTreeMap<Port, Vec<Chain>>,
    /// Each port's wildcard virtual hosts, kept encoded so that an edit to one encodes no other.
    wildcard_hosts: BTreeMap<u16, BTreeMap<Hostname, Host>>,
    outdated_wildcards: BTreeSet<u16>,
    /// Only those that differ from the name of their cluster.
    endpoint_names: BTreeMap<ClusterId, String>,
    features: FeatureUse,
}

impl Translator {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            gateways: BTreeMap::new(),
            proxy_headers: BTreeMap::new(),
            settings: BTreeMap::new(),
            changed: BTreeSet::new(),
        }
    }

    /// Takes effect with the next [`update`](Self::update). A change drains the Gateway's TCP listeners.
    pub fn set_proxy_header(&mut self, gateway: &Key, header: Option<ProxyHeader>) {
        match header {
            Some(header) => self.proxy_headers.insert(gateway.clone(), header),
            None => self.proxy_headers.remove(gateway),
        };
        self.apply_settings(gateway);
    }

    /// Takes effect with the next [`update`](Self::update). A change of telemetry drains the Gateway's listeners.
    pub fn set_settings(&mut self, gateway: &Key, settings: GatewaySettings) {
        let previous = self.settings.remove(gateway).unwrap_or_default();
        let differs = previous != settings;
        if settings != GatewaySettings::default() {
            self.settings.insert(gateway.clone(), settings);
        }
        if differs {
            self.apply_settings(gateway);
        }
    }

    fn apply_settings(&mut self, gateway: &Key) {
        let Some(config) = self.gateways.get_mut(gateway) else { return };
        let header = self.proxy_headers.get(gateway).copied();
        if config.adopt(self.settings.get(gateway), &self.options) {
            self.changed.insert(gateway.clone());
        }
        for (port, chains) in std::mem::take(&mut config.ports) {
            if config.apply(Change::Port(port, Some(chains)), &self.options, header) {
                self.changed.insert(gateway.clone());
            }
        }
    }

    /// Takes the settled engine's changes. Returns the Gateways whose configuration differs now; `None` is a removal.
    pub fn update(&mut self, engine: &mut Engine) -> Vec<(Key, Option<Snapshot>)> {
        let mut changed = std::mem::take(&mut self.changed);
        engine.drain_changes(|gateway, change| {
            let header = self.proxy_headers.get(gateway).copied();
            let differs = match (change, self.gateways.get_mut(gateway)) {
                (Change::Removed, _) => self.gateways.remove(gateway).is_some(),
                (Change::Present, None) => {
                    self.gateways.entry(gateway.clone()).or_default().adopt(self.settings.get(gateway), &self.options);
                    true
                }
                (change, config) => config.is_some_and(|config| config.apply(change, &self.options, header)),
            };
            if differs {
                changed.insert(gateway.clone());
            }
        });
        let finish = |gateway: Key| {
            let snapshot = self.gateways.get_mut(&gateway).map(GatewayConfig::finish);
            (gateway, snapshot)
        };
        changed.into_iter().map(finish).collect()
    }

    pub fn snapshot(&self, gateway: &Key) -> Option<&Snapshot> {
        self.gateways.get(gateway).map(|config| &config.snapshot)
    }
}

fn name(id: impl ToString) -> Arc<str> {
    id.to_string().into()
}

impl GatewayConfig {
    /// Says whether a cluster changed. The listeners follow when they are next encoded.
    fn adopt(&mut self, settings: Option<&GatewaySettings>, options: &Options) -> bool {
        self.settings = settings.cloned().unwrap_or_default();
        let mut differs = false;
        for (cluster, body) in services::clusters(&self.settings, options) {
            differs |= self.snapshot.set(ResourceType::Cluster, &name(cluster), body);
        }
        differs
    }

    fn apply(&mut self, change: Change, options: &Options, header: Option<ProxyHeader>) -> bool {
        let snapshot = &mut self.snapshot;
        match change {
            Change::Present | Change::Removed => false,
            Change::Port(port, chains) => {
                let body = chains.as_ref().and_then(|chains| listener::encode(port, chains, options, header));
                let body = body.map(|body| telemetry::add_to(body, &self.settings));
                match chains {
                    Some(chains) => self.ports.insert(port, chains),
                    None => self.ports.remove(&port),
                };
                snapshot.set(ResourceType::Listener, &name(port), body)
            }
            Change::Secret(id, secret) => {
                let body = secret.as_ref().map(|secret| tls::encode_secret(&id, secret));
                let preload = matches!(secret, Some(Secret::Text(_))).then(|| http::preload::encode(&id));
                snapshot.set(ResourceType::Secret, &name(&id), body) | self.set_table(http::preload::name(&id), preload)
            }
            Change::Cluster(id, Some(spec)) => {
                let differs =
                    snapshot.set(ResourceType::Cluster, &name(&id), Some(cluster::encode(&id, &spec, options)));
                let (old, new) = (self.endpoints_name(&id), endpoints::distinct_name(&id, &spec));
                match new {
                    Some(new) => self.endpoint_names.insert(id.clone(), new),
                    None => self.endpoint_names.remove(&id),
                };
                // Whatever changes a cluster's TLS settings also gives its endpoints anew.
                if old != self.endpoints_name(&id) {
                    self.snapshot.set(ResourceType::Endpoints, &old, None);
                }
                differs
            }
            Change::Cluster(id, None) => {
                let endpoints = self.endpoints_name(&id);
                self.endpoint_names.remove(&id);
                self.snapshot.set(ResourceType::Cluster, &name(id), None)
                    | self.snapshot.set(ResourceType::Endpoints, &endpoints, None)
            }
            Change::Endpoints(id, list) => {
                let name = self.endpoints_name(&id);
                self.snapshot.set(ResourceType::Endpoints, &name, Some(endpoints::encode(&id, &name, &list)))
            }
            Change::Table(id, table) => {
                let host = table.map(|table| http::table::encode_host(&id, &table));
                self.features.set(&id, host.as_ref().map(|host| host.features).unwrap_or_default());
                if hostname::is_wildcard(&id.hostname) {
                    self.set_wildcard_host(id, host)
                } else {
                    self.set_table(&id, host.map(|host| http::table::encode_exact(&id, &host)))
                }
            }
        }
    }

    fn endpoints_name(&self, id: &ClusterId) -> Arc<str> {
        match self.endpoint_names.get(id) {
            Some(distinct) => name(distinct),
            None => own_name(self.snapshot.of(ResourceType::Cluster), &id.to_string()),
        }
    }

    fn set_table(&mut self, id: impl ToString, body: Option<Vec<u8>>) -> bool {
        let name = name(id);
        let scope = body.as_ref().map(|_| http::scope::encode(&name));
        self.snapshot.set(ResourceType::Scope, &name, scope) | self.snapshot.set(ResourceType::Routes, &name, body)
    }

    fn set_wildcard_host(&mut self, id: TableId, host: Option<Host>) -> bool {
        if self.wildcard_hosts.get(&id.port).and_then(|hosts| hosts.get(&id.hostname)) == host.as_ref() {
            return false;
        }
        let hosts = self.wildcard_hosts.entry(id.port).or_default();
        match host {
            Some(host) => hosts.insert(id.hostname, host),
            None => hosts.remove(&id.hostname),
        };
        self.outdated_wildcards.insert(id.port);
        true
    }

    fn finish(&mut self) -> Snapshot {
        self.wildcard_hosts.retain(|_, hosts| !hosts.is_empty());
        for port in std::mem::take(&mut self.outdated_wildcards) {
            let id = TableId { port, hostname: hostname::ANY.into() };
            let body = self.wildcard_hosts.get(&port).map(|hosts| http::table::encode(&id, hosts.values()));
            self.set_table(&id, body);
        }
        self.snapshot.set(
            ResourceType::Filters,
            &name(http::features::CHAIN),
            Some(self.features.all().encode_chain()),
        );
        self.snapshot.clone()
    }
}
