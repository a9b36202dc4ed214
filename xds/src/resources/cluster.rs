//! Clusters.

use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, Cluster, circuit_breakers::Thresholds, cluster};
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use portico_routing::model::{self, ClusterId, UpstreamProtocol};
use prost::{Message, Name};

use super::{endpoints, proto, tls};
use crate::Options;

const CONNECT_TIMEOUT_SECONDS: u64 = 5;

pub fn encode(id: &ClusterId, spec: &model::Cluster, options: &Options) -> Vec<u8> {
    // Only round robin keeps exactly to the weights that a merged cluster carries on its endpoints.
    let is_shared = matches!(id, ClusterId::Backend { .. });
    let mut cluster = Cluster {
        name: id.to_string(),
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::Type(cluster::DiscoveryType::Eds.into())),
        eds_cluster_config: Some(cluster::EdsClusterConfig { eds_config: proto::ads(), ..Default::default() }),
        connect_timeout: proto::seconds(CONNECT_TIMEOUT_SECONDS),
        lb_policy: if is_shared { cluster::LbPolicy::LeastRequest } else { cluster::LbPolicy::RoundRobin }.into(),
        circuit_breakers: Some(no_circuit_breakers()),
        ..Default::default()
    };
    if spec.protocol == UpstreamProtocol::Http2 {
        cluster.typed_extension_protocol_options = [(HttpProtocolOptions::full_name(), proto::any(http2()))].into();
    }
    let mut sockets = spec
        .tls
        .iter()
        .enumerate()
        .filter_map(|(index, backend)| Some((index, tls::upstream(backend.as_deref()?, spec, options))));
    if is_shared {
        cluster.transport_socket = sockets.next().map(|(_, socket)| socket);
    } else {
        let socket_match = |(index, socket): (usize, _)| cluster::TransportSocketMatch {
            name: index.to_string(),
            r#match: Some(endpoints::backend_tag(index)),
            transport_socket: Some(socket),
        };
        cluster.transport_socket_matches = sockets.map(socket_match).collect();
    }
    cluster.encode_to_vec()
}

/// Envoy's own limits, 1,024 requests and 3 retries at once, would be a hidden cap on every backend.
fn no_circuit_breakers() -> CircuitBreakers {
    let unlimited = proto::number(u32::MAX);
    let thresholds = Thresholds {
        max_connections: unlimited,
        max_pending_requests: unlimited,
        max_requests: unlimited,
        max_retries: unlimited,
        ..Default::default()
    };
    CircuitBreakers { thresholds: vec![thresholds], ..Default::default() }
}

fn http2() -> HttpProtocolOptions {
    let config = ExplicitHttpConfig { protocol_config: Some(ProtocolConfig::Http2ProtocolOptions(Default::default())) };
    HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(config)),
        ..Default::default()
    }
}
