//! The HTTP filters that routes configure.
//!
//! Envoy chooses a request's filters from its first route, and a request for a wildcard hostname has none. So each filter
//! is on by default, and idle until a route configures it. Those that some route uses form one chain, which is a
//! resource of its own: an unused filter costs nothing, and its first use changes no listener and drains nothing.

use envoy_types::pb::envoy::config::core::v3::{ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::extensions::filters::http::filter_chain::v3::{FilterChain, FilterChainConfig};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter};
use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{Filters, Rule};
use prost::Message;

use super::{approval, cors, external_auth, session};
use crate::resources::policy::{self, compression, rate_limit};
use crate::resources::proto;

/// The name of the chain, as a filter and as a resource.
pub const CHAIN: &str = "portico.features";

pub struct Feature {
    pub name: &'static str,
    pub idle: fn() -> Any,
    pub per_route: fn(&Rule, &Filters) -> Option<Any>,
}

/// In the order in which they see a request. Preflights carry no credentials, so CORS comes before authentication.
/// Users' code sees only requests that have passed it.
const FEATURES: &[Feature] = &[
    compression::ZSTD,
    compression::BROTLI,
    compression::GZIP,
    policy::error_pages::FEATURE,
    policy::ip_filter::FEATURE,
    cors::FEATURE,
    rate_limit::KEYS_BEFORE_AUTH,
    rate_limit::LOCAL_BEFORE_AUTH,
    rate_limit::GLOBAL_BEFORE_AUTH,
    policy::body_limit::FEATURE,
    external_auth::OF_LISTENER,
    approval::OF_LISTENER,
    policy::basic_auth::FEATURE,
    policy::api_key::FEATURE,
    policy::oidc::FEATURE,
    policy::jwt::FEATURE,
    policy::jwt_rules::FEATURE,
    policy::external_auth::FEATURE,
    approval::OF_POLICY,
    external_auth::FEATURE,
    approval::OF_FILTER,
    rate_limit::KEYS_AFTER_AUTH,
    rate_limit::LOCAL_AFTER_AUTH,
    rate_limit::GLOBAL_AFTER_AUTH,
    policy::external_processing::FEATURE,
    policy::lua::FEATURE,
    policy::wasm::FEATURE,
    policy::fault::FEATURE,
    session::FEATURE,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeatureSet(u64);

impl FeatureSet {
    pub const ALL: Self = Self(u64::MAX >> (u64::BITS as usize - FEATURES.len()));

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// A route's configuration of each filter that it needs, by name. Those join this set.
    pub(super) fn configure(&mut self, rule: &Rule, filters: &Filters) -> impl Iterator<Item = (&'static str, Any)> {
        FEATURES.iter().enumerate().filter_map(move |(index, feature)| {
            let config = (feature.per_route)(rule, filters)?;
            self.0 |= 1 << index;
            Some((feature.name, config))
        })
    }

    pub fn encode_chain(self) -> Vec<u8> {
        let members = FEATURES.iter().enumerate().filter(|(index, _)| self.0 >> index & 1 == 1);
        let idle = |(_, feature): (_, &Feature)| TypedExtensionConfig {
            name: feature.name.into(),
            typed_config: Some((feature.idle)()),
        };
        let default_filter_chain = (!self.is_empty()).then(|| FilterChain { filters: members.map(idle).collect() });
        proto::extension(CHAIN, FilterChainConfig { default_filter_chain }).encode_to_vec()
    }
}

/// Stands for the chain in a connection manager, whose listener opens only once the chain has arrived.
pub fn placeholder() -> HttpFilter {
    let source = ExtensionConfigSource {
        config_source: proto::ads(),
        type_urls: vec![proto::any(FilterChainConfig::default()).type_url],
        ..Default::default()
    };
    let config_type = Some(http_filter::ConfigType::ConfigDiscovery(source));
    HttpFilter { name: CHAIN.into(), config_type, ..Default::default() }
}
