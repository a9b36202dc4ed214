//! The HTTP connection manager and its defaults.

use envoy_types::pb::envoy::config::core::v3::{Http1ProtocolOptions, Http2ProtocolOptions, HttpProtocolOptions};
use envoy_types::pb::envoy::extensions::filters::http::router::v3::Router;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_connection_manager as manager,
};
use portico_routing::model::ListenerId;

use super::{fallback, features, scope};
use crate::resources::filters::{bad_request, filter};
use crate::resources::{buffers, proto};

/// For a connection without requests, and for a stream on which nothing moves.
const IDLE_SECONDS: u64 = 3600;
const REQUEST_HEADERS_SECONDS: u64 = 60;
const MAX_HEADER_KIB: u32 = 96;
const MAX_HEADERS: u32 = 256;
const MAX_CONCURRENT_STREAMS: u32 = 256;

pub fn build(port: u16, tls_listener: Option<&ListenerId>, validates_clients: bool) -> HttpConnectionManager {
    let router = Router { suppress_envoy_headers: true, ..Default::default() };
    let router = proto::extension("envoy.filters.http.router", router);
    let http_filters = vec![
        filter(bad_request::ambiguous_host()),
        filter(fallback::filter(port)),
        features::placeholder(),
        filter(router),
    ];

    let mut built = HttpConnectionManager {
        stat_prefix: format!("{}_{port}", if tls_listener.is_some() { "https" } else { "http" }),
        route_specifier: Some(manager::RouteSpecifier::ScopedRoutes(scope::scoped_routes())),
        early_header_mutation_extensions: vec![scope::label_requests(port, tls_listener)],
        http_filters,
        upgrade_configs: vec![manager::UpgradeConfig { upgrade_type: "websocket".into(), ..Default::default() }],
        use_remote_address: proto::boolean(true),
        normalize_path: proto::boolean(true),
        merge_slashes: true,
        path_with_escaped_slashes_action: manager::PathWithEscapedSlashesAction::KeepUnchanged.into(),
        strip_trailing_host_dot: true,
        server_header_transformation: manager::ServerHeaderTransformation::PassThrough.into(),
        stream_idle_timeout: proto::seconds(IDLE_SECONDS),
        request_headers_timeout: proto::seconds(REQUEST_HEADERS_SECONDS),
        max_request_headers_kb: proto::number(MAX_HEADER_KIB),
        common_http_protocol_options: Some(HttpProtocolOptions {
            idle_timeout: proto::seconds(IDLE_SECONDS),
            max_headers_count: proto::number(MAX_HEADERS),
            ..Default::default()
        }),
        http_protocol_options: Some(Http1ProtocolOptions { accept_http_10: true, ..Default::default() }),
        http2_protocol_options: Some(Http2ProtocolOptions {
            max_concurrent_streams: proto::number(MAX_CONCURRENT_STREAMS),
            initial_stream_window_size: proto::number(buffers::STREAM_BYTES),
            initial_connection_window_size: proto::number(buffers::CLIENT_WINDOW_BYTES),
            ..Default::default()
        }),
        ..Default::default()
    };
    if validates_clients {
        built.forward_client_cert_details = manager::ForwardClientCertDetails::SanitizeSet.into();
        built.set_current_client_cert_details = Some(manager::SetCurrentClientCertDetails {
            subject: proto::boolean(true),
            cert: true,
            dns: true,
            uri: true,
            ..Default::default()
        });
    }
    built
}
