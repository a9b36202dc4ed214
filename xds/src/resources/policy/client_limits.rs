//! Limits on clients' connections: their number, their time and their HTTP/2 streams.

use envoy_types::pb::envoy::extensions::filters::network::connection_limit::v3::ConnectionLimit;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::google::protobuf::{Duration, UInt64Value};
use portico_routing::model::{ClientTimeouts, Http2Settings, Policies};

use super::proto::{duration, number};
use super::set;

pub fn connection_limit(port: u16, policies: &Policies) -> Option<ConnectionLimit> {
    let max_connections = Some(UInt64Value { value: u64::from(**policies.client.max_connections.as_ref()?) });
    Some(ConnectionLimit { stat_prefix: format!("tcp_{port}"), max_connections, ..Default::default() })
}

pub fn handshake_timeout(policies: &Policies) -> Option<Duration> {
    duration(policies.client.timeouts.as_ref()?.tls_handshake?)
}

pub fn idle_timeout(policies: &Policies) -> Option<Duration> {
    duration(policies.client.timeouts.as_ref()?.idle?)
}

pub fn connection_age(policies: &Policies) -> Option<Duration> {
    duration(policies.client.timeouts.as_ref()?.max_connection_age?)
}

pub fn apply_timeouts(manager: &mut HttpConnectionManager, timeouts: &ClientTimeouts) {
    set(&mut manager.request_headers_timeout, timeouts.request_headers.and_then(duration));
    set(&mut manager.request_timeout, timeouts.request.and_then(duration));
    let common = manager.common_http_protocol_options.get_or_insert_default();
    set(&mut common.idle_timeout, timeouts.idle.and_then(duration));
    set(&mut common.max_connection_duration, timeouts.max_connection_age.and_then(duration));
}

pub fn apply_http2(manager: &mut HttpConnectionManager, spec: &Http2Settings) {
    let http2 = manager.http2_protocol_options.get_or_insert_default();
    set(&mut http2.max_concurrent_streams, spec.max_concurrent_streams.and_then(number));
    set(&mut http2.initial_stream_window_size, spec.stream_window_bytes.and_then(number));
    set(&mut http2.initial_connection_window_size, spec.connection_window_bytes.and_then(number));
}
