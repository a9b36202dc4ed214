//! The HTTP filters that routes configure.
//!
//! Envoy chooses a request's filters from its first route, and a request for a wildcard hostname has none. So each filter
//! is on by default, and idle until a route configures it. Those that some route uses form one chain, which is a
//! resource of its own: an unused filter costs nothing, and its first use changes no listener and drains nothing.

use std::sync::LazyLock;

use envoy_types::pb::envoy::config::core::v3::{ExtensionConfigSource, TypedExtensionConfig};
use envoy_types::pb::envoy::extensions::filters::http::filter_chain::v3::{FilterChain, FilterChainConfig};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter};
use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{Filters, Rule, SecurityFeature, TrafficFeature};
use prost::Message;

use super::{cors, session};
use crate::resources::filters::{ChainFilter, Stage, approval, external_auth};
use crate::resources::policy::{rate_limit, security, traffic};
use crate::resources::proto;

/// The name of the chain, as a filter and as a resource.
pub const CHAIN: &str = "portico.features";

/// The filters that belong to no single feature of a policy.
const COMMON_FILTERS: &[(Stage, ChainFilter)] = &[
    (Stage::Cors, cors::FILTER),
    (Stage::LimitsBeforeAuth, rate_limit::KEYS_BEFORE_AUTH),
    (Stage::ListenerAuth, external_auth::OF_LISTENER),
    (Stage::ListenerAuth, approval::OF_LISTENER),
    (Stage::RuleAuth, external_auth::FILTER),
    (Stage::RuleAuth, approval::OF_FILTER),
    (Stage::LimitsAfterAuth, rate_limit::KEYS_AFTER_AUTH),
    (Stage::Session, session::FILTER),
];

/// Within a stage, the common filters come first, and then those of features in the order of their declaration.
static FILTERS: LazyLock<Vec<ChainFilter>> = LazyLock::new(|| {
    let mut staged = COMMON_FILTERS.to_vec();
    staged.extend(SecurityFeature::ALL.iter().copied().flat_map(security::filters));
    staged.extend(TrafficFeature::ALL.iter().copied().flat_map(traffic::filters));
    debug_assert!(staged.len() <= u64::BITS as usize, "a FeatureSet has no bit for some filters");
    staged.sort_by_key(|(stage, _)| *stage);
    staged.into_iter().map(|(_, filter)| filter).collect()
});

/// One bit for each of [`FILTERS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeatureSet(u64);

impl FeatureSet {
    pub const ALL: Self = Self(u64::MAX);

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// A route's configuration of each filter that it needs, by name. Those join this set.
    pub(super) fn configure(&mut self, rule: &Rule, filters: &Filters) -> impl Iterator<Item = (&'static str, Any)> {
        FILTERS.iter().enumerate().filter_map(move |(index, filter)| {
            let config = (filter.per_route)(rule, filters)?;
            self.0 |= 1 << index;
            Some((filter.name, config))
        })
    }

    pub fn encode_chain(self) -> Vec<u8> {
        let members = FILTERS.iter().enumerate().filter(|(index, _)| self.0 >> index & 1 == 1);
        let idle = |(_, filter): (_, &ChainFilter)| TypedExtensionConfig {
            name: filter.name.into(),
            typed_config: Some((filter.idle)()),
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
