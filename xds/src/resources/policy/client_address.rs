//! The real address of a client behind other proxies.

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::http::original_ip_detection::xff::v3::{XffConfig, XffTrustedCidrs};
use portico_routing::model::{Chain, ForwardedFor, Policies, ProxyProtocol};

use super::{cidr, proto};
use crate::ProxyHeader;

/// All chains of a port agree on it.
pub fn proxy_header(chains: &[Chain]) -> Option<ProxyHeader> {
    Some(match **chains.first()?.policies.as_ref()?.proxy_protocol.as_ref()? {
        ProxyProtocol::Required => ProxyHeader::Required,
        ProxyProtocol::Optional => ProxyHeader::Optional,
    })
}

pub fn apply(manager: &mut HttpConnectionManager, policies: &Policies) {
    match policies.forwarded_for.as_deref() {
        None => {}
        Some(ForwardedFor::TrustedHops(hops)) => manager.xff_num_trusted_hops = *hops,
        Some(ForwardedFor::TrustedRanges(ranges)) => {
            let detection = XffConfig {
                xff_trusted_cidrs: Some(XffTrustedCidrs { cidrs: ranges.iter().map(cidr).collect() }),
                skip_xff_append: proto::boolean(false),
                ..Default::default()
            };
            manager.use_remote_address = proto::boolean(false);
            manager.original_ip_detection_extensions =
                vec![proto::extension("envoy.http.original_ip_detection.xff", detection)];
        }
    }
}
