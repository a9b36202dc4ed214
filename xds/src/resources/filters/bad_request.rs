//! Requests that the proxy and a backend could read in different ways. They get 400.

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::extensions::filters::http::fault::v3::{FaultAbort, HttpFault, fault_abort::ErrorType};
use portico_routing::model::TextMatch;

use crate::resources::{matching, proto};

/// Envoy joins two `Host` headers with a comma. The result, like `user@host`, matches a broader hostname than the one
/// that a backend would pick out of it.
pub fn ambiguous_host() -> TypedExtensionConfig {
    refuse("portico.ambiguous_host", ":authority", r"\C*[,@]\C*")
}

/// The fault filter is the cheapest one that can give a status of our choice for a header.
pub fn refuse(name: &str, header: &str, pattern: &str) -> TypedExtensionConfig {
    let abort = FaultAbort {
        percentage: proto::per_million(proto::MILLION).and_then(|all| all.default_value),
        error_type: Some(ErrorType::HttpStatus(400)),
        ..Default::default()
    };
    let fault = HttpFault {
        abort: Some(abort),
        headers: vec![matching::header(header, proto::text_matcher(&TextMatch::Regex(pattern.into())))],
        disable_downstream_cluster_stats: true,
        ..Default::default()
    };
    proto::extension(name, fault)
}
