//! Clusters as release 0.1.0 encoded them.
//!
//! Envoy resets the calls that filters have under way to a cluster whenever that cluster changes, and so fails requests
//! that wait for authorization. An upgrade replaces every proxy. Until then a proxy keeps each cluster that lacks nothing
//! but the tuning added since that release.

use std::collections::HashMap;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use prost::{Message, Name};

use crate::resources::proto;
use crate::snapshot::{Resource, Resources};

/// Counts each cluster that the proxy holds in its released form as up to date.
pub(super) fn accept_clusters(held_versions: &mut HashMap<String, String>, clusters: &Resources) {
    for (name, held) in held_versions {
        if let Some(cluster) = clusters.get(name.as_str())
            && cluster.version() != *held
            && as_released(cluster).is_some_and(|released| released.version() == *held)
        {
            *held = cluster.version();
        }
    }
}

fn as_released(cluster: &Resource) -> Option<Resource> {
    let mut cluster = Cluster::decode(cluster.body()).ok()?;
    cluster.per_connection_buffer_limit_bytes = None;
    if !cluster.health_checks.is_empty() {
        cluster.common_lb_config = None;
    }
    if let Some(packed) = cluster.typed_extension_protocol_options.get_mut(&HttpProtocolOptions::full_name()) {
        let mut options = HttpProtocolOptions::decode(packed.value.as_slice()).ok()?;
        if let Some(UpstreamProtocolOptions::ExplicitHttpConfig(explicit)) = &mut options.upstream_protocol_options
            && let Some(ProtocolConfig::Http2ProtocolOptions(http2)) = &mut explicit.protocol_config
        {
            http2.initial_stream_window_size = None;
            http2.initial_connection_window_size = None;
        }
        *packed = proto::any(options);
    }
    Some(Resource::new(cluster.encode_to_vec()))
}
