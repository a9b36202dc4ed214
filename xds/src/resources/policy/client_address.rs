//! The real address of a client behind other proxies.

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::http::original_ip_detection::xff::v3::{XffConfig, XffTrustedCidrs};
use portico_routing::model::{Chain, ForwardedFor, HeaderHandling, ProxyProtocol};

use super::{cidr, forwarded_for, proto, request_handling};
use crate::resources::filters::filter;
use crate::settings::ProxyHeader;

/// Envoy replaces or removes these only while it goes by the connection's own address.
const EDGE_HEADERS: [&str; 6] = [
    "x-envoy-external-address",
    "x-envoy-decorator-operation",
    "x-envoy-downstream-service-cluster",
    "x-envoy-downstream-service-node",
    "x-envoy-original-host",
    "x-envoy-original-path",
];

/// All chains of a port agree on it.
pub fn proxy_header(chains: &[Chain]) -> Option<ProxyHeader> {
    Some(match **chains.first()?.policies.as_ref()?.client.proxy_protocol.as_ref()? {
        ProxyProtocol::Required => ProxyHeader::Required,
        ProxyProtocol::Optional => ProxyHeader::Optional,
    })
}

pub fn apply(manager: &mut HttpConnectionManager, trust: &ForwardedFor, headers: Option<&HeaderHandling>) {
    manager.early_header_mutation_extensions.push(forwarded_for::make_bare(trust));
    manager.http_filters.insert(0, filter(forwarded_for::refuse_unknown_clients(trust)));
    match trust {
        ForwardedFor::TrustedHops(hops) => manager.xff_num_trusted_hops = *hops,
        ForwardedFor::TrustedRanges(ranges) => {
            let detection = XffConfig {
                xff_trusted_cidrs: Some(XffTrustedCidrs { cidrs: ranges.iter().map(cidr).collect() }),
                skip_xff_append: proto::boolean(false),
                ..Default::default()
            };
            manager.use_remote_address = proto::boolean(false);
            manager.original_ip_detection_extensions =
                vec![proto::extension("envoy.http.original_ip_detection.xff", detection)];
            let keeps_id = headers.is_some_and(|headers| headers.keep_request_id);
            let untrusted = EDGE_HEADERS.into_iter().chain((!keeps_id).then_some("x-request-id"));
            request_handling::remove_early(manager, "portico.remove_edge_headers", untrusted);
        }
    }
}
