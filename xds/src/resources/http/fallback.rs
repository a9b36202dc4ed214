//! Takes a request that no exact hostname's table answers on to the port's wildcard table.
//!
//! Such a request has no route to switch a filter on. So the fallback is on by default, and each exact table turns it off.

use envoy_types::pb::envoy::config::core::v3::{CidrRange, TypedExtensionConfig};
use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::extensions::filters::http::composite::v3::{
    Composite, CompositePerRoute, ExecuteFilterAction, FilterChainConfiguration,
};
use envoy_types::pb::envoy::extensions::filters::http::filter_chain::v3::{FilterChain, FilterChainConfig};
use envoy_types::pb::envoy::extensions::filters::http::ip_tagging::v3::{IpTagging, ip_tagging};
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::Lua;

use crate::resources::private_headers::SCOPE_HEADER;
use crate::resources::proto;

pub const NAME: &str = "portico.fallback";
const SCRIPT: &str = "portico.hostname";

pub fn filter(port: u16) -> TypedExtensionConfig {
    let filters = vec![choose_wildcard_scope(port), script(port)];
    proto::extension(NAME, FilterChainConfig { default_filter_chain: Some(FilterChain { filters }) })
}

/// Has the script take the port out of the host of this wildcard route's requests.
pub fn drop_port(route: &mut Route) {
    route.metadata = proto::metadata(SCRIPT, proto::field("drop_port", "true"));
    let always = CompositePerRoute { matcher: proto::always(run_script()) };
    route.typed_per_filter_config = [(SCRIPT.to_owned(), proto::any(always))].into();
}

/// Tagging every address is the cheapest way that Envoy has to set a header and look for the route again.
fn choose_wildcard_scope(port: u16) -> TypedExtensionConfig {
    let all = |prefix: &str| CidrRange { address_prefix: prefix.into(), prefix_len: proto::number(0) };
    let tagging = IpTagging {
        ip_tags: vec![ip_tagging::IpTag { ip_tag_name: format!("{port}/*"), ip_list: vec![all("0.0.0.0"), all("::")] }],
        ip_tag_header: Some(ip_tagging::IpTagHeader { header: SCOPE_HEADER.into(), ..Default::default() }),
        ..Default::default()
    };
    proto::extension("portico.wildcard", tagging)
}

/// Lua costs a tenth of a request, so it runs only for a host with capitals, which may have missed its exact scope.
fn script(port: u16) -> TypedExtensionConfig {
    let lua = Lua {
        default_source_code: proto::inline(&include_str!("fallback.lua").replace("PORT", &port.to_string())),
        clear_route_cache: proto::boolean(false),
        ..Default::default()
    };
    let chain = FilterChainConfiguration { typed_config: vec![proto::extension(SCRIPT, lua)] };
    let composite = Composite {
        named_filter_chains: [(SCRIPT.to_owned(), chain)].into(),
        matcher: proto::when_header_matches(":authority", ".*[A-Z].*", run_script()),
    };
    proto::extension(SCRIPT, composite)
}

fn run_script() -> ExecuteFilterAction {
    ExecuteFilterAction { filter_chain_name: SCRIPT.into(), ..Default::default() }
}
