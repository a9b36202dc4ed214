//! Scoped routes: one route table for each exact hostname, so that Envoy rebuilds only what an edit touches.
//!
//! Every request is labelled with `port/hostname` in a private header, which names its scope. Scopes match exactly and
//! have no default, so a request that finds no route meets the [fallback](super::fallback), which leads it to the port's
//! scope `*`. That holds all wildcard hostnames.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::{HeaderMutation, header_mutation::Action};
use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::route::v3::{
    ScopedRouteConfiguration,
    scoped_route_configuration::{Key, key},
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::scoped_routes::{
    ConfigSpecifier, ScopeKeyBuilder,
    scope_key_builder::{FragmentBuilder, fragment_builder},
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{ScopedRds, ScopedRoutes};
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3 as early;
use portico_routing::model::ListenerId;
use prost::Message;

use crate::resources::private_headers::{LISTENER_HEADER, SCOPE_HEADER};
use crate::resources::proto;

/// The scope, its key and its route table share one name.
pub fn encode(name: &str) -> Vec<u8> {
    let fragment = key::Fragment { r#type: Some(key::fragment::Type::StringKey(name.to_owned())) };
    ScopedRouteConfiguration {
        name: name.to_owned(),
        route_configuration_name: name.to_owned(),
        key: Some(Key { fragments: vec![fragment] }),
        ..Default::default()
    }
    .encode_to_vec()
}

/// The same on every port, so that Envoy holds each scope once.
pub fn scoped_routes() -> ScopedRoutes {
    let up_to_the_port = fragment_builder::HeaderValueExtractor {
        name: SCOPE_HEADER.into(),
        element_separator: ":".into(),
        extract_type: Some(fragment_builder::header_value_extractor::ExtractType::Index(0)),
    };
    let fragment = FragmentBuilder { r#type: Some(fragment_builder::Type::HeaderValueExtractor(up_to_the_port)) };
    let source = ScopedRds { scoped_rds_config_source: proto::ads(), ..Default::default() };
    ScopedRoutes {
        name: "portico".into(),
        scope_key_builder: Some(ScopeKeyBuilder { fragments: vec![fragment] }),
        rds_config_source: proto::ads(),
        config_specifier: Some(ConfigSpecifier::ScopedRds(source)),
    }
}

/// Overwrites the private headers before routing, so that a client cannot choose them.
pub fn label_requests(port: u16, tls_listener: Option<&ListenerId>) -> TypedExtensionConfig {
    let scope = (SCOPE_HEADER, format!("{port}/%REQ(:authority)%"));
    let listener = tls_listener.map(|listener| (LISTENER_HEADER, proto::literal_format(&listener.to_string())));
    let overwrite =
        |(name, format)| HeaderMutation { action: Some(Action::Append(proto::header_write(name, format, false))) };
    let mutations = [scope].into_iter().chain(listener).map(overwrite).collect();
    proto::extension("envoy.http.early_header_mutation.header_mutation", early::HeaderMutation { mutations })
}
