//! A ClientPolicy's features in the HTTP connection manager.

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use portico_routing::model::ClientFeatures;

use super::{client_address, client_limits, hsts, http3, path_parameters, request_handling};

/// Features put their filters at the front, so the order here is the reverse of the order in which they see a request.
pub fn apply(manager: &mut HttpConnectionManager, features: &ClientFeatures, port: u16, is_https: bool) {
    let ClientFeatures {
        forwarded_for,
        hsts,
        http2,
        http3,
        timeouts,
        paths,
        headers,
        // These act on the connection before it reaches the manager.
        proxy_protocol: _,
        tls: _,
        max_connections: _,
    } = features;
    if let Some(trust) = forwarded_for {
        client_address::apply(manager, trust, headers.as_deref());
    }
    if let Some(timeouts) = timeouts {
        client_limits::apply_timeouts(manager, timeouts);
    }
    if let Some(http2) = http2 {
        client_limits::apply_http2(manager, http2);
    }
    if let Some(headers) = headers {
        request_handling::apply_headers(manager, headers);
    }
    if let Some(paths) = paths {
        request_handling::apply_paths(manager, paths);
        path_parameters::apply(manager, paths);
    }
    // Browsers ignore both headers over plain HTTP.
    if is_https {
        if let Some(value) = hsts {
            hsts::add_to_responses(manager, "strict-transport-security", value);
        }
        if http3.as_deref() == Some(&true) {
            http3::advertise(manager, port);
        }
    }
}
