//! The features of policies. [`security`], [`traffic`] and [`client`] each list all the features of their kind.
//!
//! A feature that needs an HTTP filter gives each route a whole filter of its own, which a composite filter runs. Each has
//! a composite to itself, since a composite's own chain skips whatever follows a filter that waits.

pub mod api_key;
pub mod circuit_breaker;
pub mod client;
pub mod client_address;
pub mod client_limits;
pub mod client_tls;
pub mod compression;
pub mod direct_response;
pub mod error_pages;
pub mod external_processing;
mod forwarded_for;
pub mod health_check;
pub mod hsts;
pub mod http3;
pub mod ip_filter;
pub mod jwt;
pub mod jwt_rules;
mod limit_keys;
pub mod load_balancing;
pub mod lua;
pub mod oidc;
pub mod outlier_detection;
pub mod path_case;
pub mod path_parameters;
pub mod rate_limit;
pub mod remote_host;
pub mod request_handling;
pub mod security;
pub mod traffic;
pub mod wasm;

use envoy_types::pb::envoy::config::core::v3::{CidrRange, HttpUri, http_uri};
use portico_routing::model::{AddressRange, RemoteEndpoint};

use super::proto;

const REMOTE_TIMEOUT_SECONDS: u64 = 10;

fn cidr(range: &AddressRange) -> CidrRange {
    CidrRange { address_prefix: range.addr().to_string(), prefix_len: proto::number(range.prefix_len().into()) }
}

fn http_uri(endpoint: &RemoteEndpoint) -> Option<HttpUri> {
    Some(HttpUri {
        uri: endpoint.url.clone(),
        timeout: proto::seconds(REMOTE_TIMEOUT_SECONDS),
        http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster(endpoint.cluster.to_string())),
    })
}

/// Replaces a default where a policy gives a value.
fn set<T>(field: &mut Option<T>, value: Option<T>) {
    if value.is_some() {
        *field = value;
    }
}
