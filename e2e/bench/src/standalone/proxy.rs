//! A simulated proxy: asks for resources over delta ADS as Envoy would, and keeps only their versions.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Context;
use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::{Node, transport_socket::ConfigType};
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::route::v3::{RouteConfiguration, ScopedRouteConfiguration};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::DownstreamTlsContext;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Endpoint;

use crate::timing::PATIENCE;

const CLUSTERS: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
const ENDPOINTS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
const LISTENERS: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
const FILTERS: &str = "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig";
const FILTER_CHAIN: &str = "portico.features";
const SCOPES: &str = "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration";
const ROUTES: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";
const SECRETS: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";
/// Asked for as a whole; the other types are asked for by name.
const WILDCARD_TYPES: [&str; 3] = [CLUSTERS, LISTENERS, SCOPES];

pub struct Proxy {
    endpoint: Endpoint,
    gateway: String,
    stream: Option<(mpsc::UnboundedSender<DeltaDiscoveryRequest>, Streaming<DeltaDiscoveryResponse>)>,
    /// Versions by type and name.
    held: BTreeMap<String, HashMap<String, String>>,
    /// Types and names asked for and not yet received; `*` stands for a first response.
    awaited: HashSet<(String, String)>,
    pub hostnames: HashSet<String>,
    pub resources_received: usize,
}

impl Proxy {
    pub fn new(endpoint: Endpoint, gateway: String) -> Self {
        let (held, awaited, hostnames) = Default::default();
        Self { endpoint, gateway, stream: None, held, awaited, hostnames, resources_received: 0 }
    }

    /// Says what it holds from earlier connections, and returns once it has all that it asked for.
    pub async fn connect(&mut self) -> anyhow::Result<()> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        for kind in [CLUSTERS, ENDPOINTS, LISTENERS, FILTERS, SCOPES, ROUTES, SECRETS] {
            let held = self.held.get(kind).cloned().unwrap_or_default();
            let mut request = DeltaDiscoveryRequest { type_url: kind.into(), ..Default::default() };
            if WILDCARD_TYPES.contains(&kind) {
                self.awaited.insert((kind.into(), "*".into()));
            } else if kind == FILTERS {
                request.resource_names_subscribe = vec![FILTER_CHAIN.into()];
            } else if held.is_empty() {
                continue;
            } else {
                request.resource_names_subscribe = held.keys().cloned().collect();
            }
            let node = || Node { id: "simulated".into(), cluster: self.gateway.clone(), ..Default::default() };
            (request.node, request.initial_resource_versions) = ((kind == CLUSTERS).then(node), held);
            requests.send(request)?;
        }
        let client = AggregatedDiscoveryServiceClient::new(self.endpoint.connect().await?);
        let mut client = client.max_decoding_message_size(usize::MAX);
        let responses = client.delta_aggregated_resources(UnboundedReceiverStream::new(outgoing)).await?;
        self.stream = Some((requests, responses.into_inner()));
        while !self.awaited.is_empty() {
            self.take_response().await?;
        }
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.stream = None;
    }

    pub async fn wait_for_hostname(&mut self, hostname: &str) -> anyhow::Result<()> {
        while !self.hostnames.contains(hostname) {
            self.take_response().await?;
        }
        Ok(())
    }

    async fn take_response(&mut self) -> anyhow::Result<()> {
        let (requests, responses) = self.stream.as_mut().context("the proxy is not connected")?;
        let response = tokio::time::timeout(PATIENCE, responses.message()).await??.context("the stream ended")?;
        let (kind, mut wanted) = (response.type_url, BTreeMap::<&str, Vec<String>>::new());
        self.awaited.remove(&(kind.clone(), "*".into()));
        self.resources_received += response.resources.len();
        for resource in response.resources {
            let body = resource.resource.unwrap_or_default().value;
            if let Some((child, names)) = references(&kind, &body)? {
                let is_new = |name: &String| !self.held.get(child).is_some_and(|held| held.contains_key(name));
                wanted.entry(child).or_default().extend(names.into_iter().filter(is_new));
            }
            self.hostnames.extend(hostnames(&kind, &body)?);
            self.awaited.remove(&(kind.clone(), resource.name.clone()));
            self.held.entry(kind.clone()).or_default().insert(resource.name, resource.version);
        }
        for (child, names) in wanted.into_iter().filter(|(_, names)| !names.is_empty()) {
            self.awaited.extend(names.iter().map(|name| (child.into(), name.clone())));
            let type_url = child.into();
            requests.send(DeltaDiscoveryRequest { type_url, resource_names_subscribe: names, ..Default::default() })?;
        }
        requests.send(DeltaDiscoveryRequest {
            type_url: kind,
            response_nonce: response.nonce,
            ..Default::default()
        })?;
        Ok(())
    }
}

/// The type and the names of the resources that this one needs.
fn references(kind: &str, body: &[u8]) -> anyhow::Result<Option<(&'static str, Vec<String>)>> {
    Ok(match kind {
        CLUSTERS => {
            let cluster = Cluster::decode(body)?;
            cluster.eds_cluster_config.map(|_| (ENDPOINTS, vec![cluster.name]))
        }
        SCOPES => Some(ScopedRouteConfiguration::decode(body)?.route_configuration_name)
            .filter(|name| !name.is_empty())
            .map(|name| (ROUTES, vec![name])),
        LISTENERS => {
            let mut secrets = Vec::new();
            for chain in Listener::decode(body)?.filter_chains {
                if let Some(ConfigType::TypedConfig(tls)) = chain.transport_socket.and_then(|it| it.config_type) {
                    let common = DownstreamTlsContext::decode(&*tls.value)?.common_tls_context.unwrap_or_default();
                    secrets.extend(common.tls_certificate_sds_secret_configs.into_iter().map(|secret| secret.name));
                }
            }
            Some((SECRETS, secrets))
        }
        _ => None,
    })
}

fn hostnames(kind: &str, body: &[u8]) -> anyhow::Result<Vec<String>> {
    let table = match kind {
        ROUTES => Some(RouteConfiguration::decode(body)?),
        SCOPES => ScopedRouteConfiguration::decode(body)?.route_configuration,
        _ => None,
    };
    // A table with a scope to itself may match any domain, and have its hostname only in its name.
    let table = table.unwrap_or_default();
    let named = table.name.split_once('/').map(|(_, hostname)| hostname.to_owned());
    Ok(table.virtual_hosts.into_iter().flat_map(|host| host.domains).chain(named).collect())
}
