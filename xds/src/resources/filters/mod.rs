//! What the HTTP filters of rules and of policies share: their places in the chain, and the filters that both use.

pub mod approval;
pub mod bad_request;
pub mod external_auth;
pub mod script;

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::extensions::filters::http::composite::v3::{
    Composite, CompositePerRoute, ExecuteFilterAction,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter};
use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{Filters, Rule};
use prost::Name;

use super::proto;

#[derive(Clone, Copy)]
pub struct ChainFilter {
    pub name: &'static str,
    pub idle: fn() -> Any,
    pub per_route: fn(&Rule, &Filters) -> Option<Any>,
}

/// The parts of the chain, in the order in which they see a request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Compression,
    ErrorPages,
    IpFilter,
    /// Preflights carry no credentials, so CORS comes before authentication.
    Cors,
    LimitsBeforeAuth,
    ListenerAuth,
    PolicyAuth,
    RuleAuth,
    LimitsAfterAuth,
    /// Users' code sees only requests that have passed authentication.
    Extensions,
    Fault,
    Session,
}

/// A place in the chain for the filter that `per_route` gives by way of [`run`].
pub const fn slot(name: &'static str, per_route: fn(&Rule, &Filters) -> Option<Any>) -> ChainFilter {
    ChainFilter { name, idle: || proto::any(Composite::default()), per_route }
}

pub fn run(filter: impl Name) -> Option<Any> {
    run_encoded(proto::any(filter))
}

pub fn run_encoded(filter: Any) -> Option<Any> {
    let mut action = ExecuteFilterAction::default();
    let extension = action.typed_config.insert(Default::default());
    extension.name = "filter".into();
    extension.typed_config = Some(filter);
    Some(proto::any(CompositePerRoute { matcher: proto::always(action) }))
}

pub fn filter(TypedExtensionConfig { name, typed_config }: TypedExtensionConfig) -> HttpFilter {
    HttpFilter { name, config_type: typed_config.map(http_filter::ConfigType::TypedConfig), ..Default::default() }
}
