//! Clusters.

use envoy_types::pb::envoy::config::cluster::v3::{Cluster, cluster};
use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use portico_routing::model::{self, BackendSettings, ClusterId, ClusterSettings, OutlierDetection, UpstreamProtocol};
use prost::{Message, Name};

use super::policy::{circuit_breaker, health_check, load_balancing, outlier_detection, remote_host};
use super::{buffers, endpoints, proto, tls};
use crate::settings::Options;

const CONNECT_TIMEOUT_SECONDS: u64 = 5;

pub fn encode(id: &ClusterId, spec: &model::Cluster, options: &Options) -> Vec<u8> {
    let defaults = BackendSettings::default();
    let settings =
        if let Some(ClusterSettings::Tuned(settings)) = spec.settings.as_deref() { settings } else { &defaults };
    let mut cluster = Cluster {
        name: id.to_string(),
        connect_timeout: settings.connect_timeout.and_then(proto::duration).or(proto::seconds(CONNECT_TIMEOUT_SECONDS)),
        circuit_breakers: Some(circuit_breaker::build(&settings.circuit_breaker)),
        per_connection_buffer_limit_bytes: proto::number(buffers::CONNECTION_BYTES),
        ..Default::default()
    };
    if let Some(protocol) = http_options(spec.protocol, settings) {
        cluster.typed_extension_protocol_options = [(HttpProtocolOptions::full_name(), proto::any(protocol))].into();
    }
    if let Some(ClusterSettings::Remote { tls: remote, port }) = spec.settings.as_deref() {
        remote_host::apply(&mut cluster, &remote.server_name, *port);
        cluster.transport_socket = Some(tls::upstream(remote, spec, options));
        return cluster.encode_to_vec();
    }
    cluster.cluster_discovery_type = Some(cluster::ClusterDiscoveryType::Type(cluster::DiscoveryType::Eds.into()));
    let service_name = endpoints::distinct_name(id, spec).unwrap_or_default();
    cluster.eds_cluster_config = Some(cluster::EdsClusterConfig { eds_config: proto::ads(), service_name });
    cluster.outlier_detection = settings.outlier_detection.as_ref().and_then(outlier_detection::build);
    if let Some(check) = &settings.health_check {
        health_check::apply(&mut cluster, id, spec.protocol, check);
    }

    let mut sockets = spec
        .tls
        .iter()
        .enumerate()
        .filter_map(|(index, backend)| Some((index, tls::upstream(backend.as_deref()?, spec, options))));
    if id.single_backend().is_some() {
        load_balancing::apply(&mut cluster, settings);
        if settings.outlier_detection.is_none() {
            cluster.outlier_detection = outlier_detection::build(&OutlierDetection::default());
        }
        cluster.transport_socket = sockets.next().map(|(_, socket)| socket);
    } else {
        // Round robin without ejection, the default, keeps exactly to the weights that a merged cluster's endpoints carry.
        let socket_match = |(index, socket): (usize, _)| cluster::TransportSocketMatch {
            name: index.to_string(),
            r#match: Some(endpoints::backend_tag(index)),
            transport_socket: Some(socket),
        };
        cluster.transport_socket_matches = sockets.map(socket_match).collect();
    }
    cluster.encode_to_vec()
}

fn http_options(protocol: UpstreamProtocol, settings: &BackendSettings) -> Option<HttpProtocolOptions> {
    let idle_timeout = settings.idle_timeout.and_then(proto::duration);
    let config = match protocol {
        UpstreamProtocol::Http2 => ProtocolConfig::Http2ProtocolOptions(core::Http2ProtocolOptions {
            initial_stream_window_size: proto::number(buffers::STREAM_BYTES),
            initial_connection_window_size: proto::number(buffers::BACKEND_WINDOW_BYTES),
            ..Default::default()
        }),
        UpstreamProtocol::Http1 if idle_timeout.is_some() => ProtocolConfig::HttpProtocolOptions(Default::default()),
        _ => return None,
    };
    let config = ExplicitHttpConfig { protocol_config: Some(config) };
    Some(HttpProtocolOptions {
        common_http_protocol_options: idle_timeout
            .map(|_| core::HttpProtocolOptions { idle_timeout, ..Default::default() }),
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(config)),
        ..Default::default()
    })
}
