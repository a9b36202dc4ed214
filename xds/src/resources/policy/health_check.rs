//! Active health checks.

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::{Cluster, cluster::CommonLbConfig};
use envoy_types::pb::envoy::config::core::v3::HealthCheck;
use envoy_types::pb::envoy::config::core::v3::health_check::{GrpcHealthCheck, HealthChecker, HttpHealthCheck};
use envoy_types::pb::envoy::r#type::v3::{CodecClientType, Int64Range};
use portico_routing::model::{self, ClusterId, ProbeProtocol, UpstreamProtocol};

use super::proto;

/// Envoy passes the results of probes on to its workers in batches, by default a second apart.
const RESULTS_DELAY: Duration = Duration::from_millis(50);

pub fn apply(cluster: &mut Cluster, id: &ClusterId, protocol: UpstreamProtocol, spec: &model::HealthCheck) {
    let service = id.single_backend().map(|service| format!("{}.{}.svc", service.key.name(), service.key.namespace()));
    let host = spec.hostname.clone().or(service).unwrap_or_else(|| "localhost".into());
    let is_http2 = protocol == UpstreamProtocol::Http2;
    let checker = match spec.protocol {
        ProbeProtocol::HTTP => HealthChecker::HttpHealthCheck(HttpHealthCheck {
            host,
            path: spec.path.clone(),
            expected_statuses: vec![Int64Range { start: 200, end: 400 }],
            codec_client_type: if is_http2 { CodecClientType::Http2 } else { CodecClientType::Http1 }.into(),
            ..Default::default()
        }),
        ProbeProtocol::GRPC if is_http2 => {
            HealthChecker::GrpcHealthCheck(GrpcHealthCheck { authority: host, ..Default::default() })
        }
        // One policy can cover many ports, and Envoy refuses gRPC probes for those that do not speak HTTP/2.
        ProbeProtocol::GRPC | ProbeProtocol::TCP => HealthChecker::TcpHealthCheck(Default::default()),
    };
    cluster.health_checks = vec![HealthCheck {
        timeout: proto::duration(spec.timeout),
        interval: proto::duration(spec.interval),
        no_traffic_interval: proto::duration(spec.interval),
        unhealthy_threshold: proto::number(spec.unhealthy_threshold),
        healthy_threshold: proto::number(spec.healthy_threshold),
        health_checker: Some(checker),
        ..Default::default()
    }];
    cluster.common_lb_config =
        Some(CommonLbConfig { update_merge_window: proto::duration(RESULTS_DELAY), ..Default::default() });
    // A terminating Pod must leave although it still passes.
    cluster.ignore_health_on_host_removal = true;
}
