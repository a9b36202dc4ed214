//! One Envoy listener for each port.
//!
//! Envoy drains a whole listener when anything outside its filter chains changes, and a chain when anything in it does.
//! So the outside depends only on the port and its kind of protocol, and a chain only on its own Gateway listener.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::core::v3::{SocketAddress, socket_address};
use envoy_types::pb::envoy::config::listener::v3::{
    Filter, FilterChain, FilterChainMatch, Listener, ListenerFilter, filter, listener_filter,
};
use envoy_types::pb::envoy::extensions::filters::listener::proxy_protocol::v3::ProxyProtocol;
use envoy_types::pb::envoy::extensions::filters::listener::tls_inspector::v3::TlsInspector;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{TcpProxy, tcp_proxy::ClusterSpecifier};
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3 as udp;
use portico_routing::hostname;
use portico_routing::listeners::{Port, Transport};
use portico_routing::model::{Chain, ClusterId, Handler};
use prost::{Message, Name};

use super::{http, proto, tls};
use crate::{Options, ProxyHeader};

const HANDSHAKE_TIMEOUT_SECONDS: u64 = 15;

/// `None` for a UDP port with nowhere to send to.
pub fn encode(port: Port, chains: &[Chain], options: &Options, header: Option<ProxyHeader>) -> Option<Vec<u8>> {
    let mut socket = SocketAddress {
        ipv4_compat: options.bind.is_ipv6() && options.bind.is_unspecified(),
        ..proto::socket_address(SocketAddr::new(options.bind, port.number))
    };
    let mut listener = Listener { name: port.to_string(), ..Default::default() };
    match port.transport {
        Transport::Tcp => {
            listener.filter_chains = chains.iter().map(|chain| filter_chain(port.number, chain)).collect();
            listener.listener_filters.extend(header.map(proxy_protocol));
            if chains.iter().any(|chain| chain.server_name.is_some()) {
                let inspector = listener_filter("envoy.filters.listener.tls_inspector", TlsInspector::default());
                listener.listener_filters.push(inspector);
            }
        }
        Transport::Udp => {
            let Handler::Forward(cluster) = &chains.first()?.handler else { return None };
            socket.protocol = socket_address::Protocol::Udp.into();
            listener.listener_filters =
                vec![listener_filter("envoy.filters.udp_listener.udp_proxy", udp_proxy(port.number, cluster))];
        }
    }
    listener.address = proto::address(socket);
    Some(listener.encode_to_vec())
}

fn filter_chain(port: u16, chain: &Chain) -> FilterChain {
    const MANAGER: &str = "envoy.filters.network.http_connection_manager";
    let validates_clients = chain.termination.as_ref().is_some_and(|tls| tls.client_validation.is_some());
    let (filter, alpn): (_, &[&str]) = match &chain.handler {
        Handler::Http => (Some(network_filter(MANAGER, http::manager::build(port, None, false))), &[]),
        Handler::Https(listener) => {
            let manager = http::manager::build(port, Some(listener), validates_clients);
            (Some(network_filter(MANAGER, manager)), &["h2", "http/1.1"])
        }
        Handler::Forward(cluster) => {
            (Some(network_filter("envoy.filters.network.tcp_proxy", tcp_proxy(port, cluster))), &[])
        }
        // Envoy closes a connection whose chain has no filter.
        Handler::Refuse => (None, &[]),
    };
    let server_name = chain.server_name.as_deref().unwrap_or(hostname::ANY);
    FilterChain {
        name: server_name.to_owned(),
        filter_chain_match: (server_name != hostname::ANY)
            .then(|| FilterChainMatch { server_names: vec![server_name.to_owned()], ..Default::default() }),
        filters: filter.into_iter().collect(),
        transport_socket: chain.termination.as_ref().map(|termination| tls::downstream(termination, alpn)),
        transport_socket_connect_timeout: chain.termination.as_ref().and(proto::seconds(HANDSHAKE_TIMEOUT_SECONDS)),
        ..Default::default()
    }
}

fn proxy_protocol(header: ProxyHeader) -> ListenerFilter {
    let allow_requests_without_proxy_protocol = header == ProxyHeader::Optional;
    let config = ProxyProtocol { allow_requests_without_proxy_protocol, ..Default::default() };
    listener_filter("envoy.filters.listener.proxy_protocol", config)
}

fn tcp_proxy(port: u16, cluster: &ClusterId) -> TcpProxy {
    TcpProxy {
        stat_prefix: format!("tcp_{port}"),
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster.to_string())),
        ..Default::default()
    }
}

fn udp_proxy(port: u16, cluster: &ClusterId) -> udp::UdpProxyConfig {
    udp::UdpProxyConfig {
        stat_prefix: format!("udp_{port}"),
        route_specifier: proto::always(udp::Route { cluster: cluster.to_string() })
            .map(udp::udp_proxy_config::RouteSpecifier::Matcher),
        ..Default::default()
    }
}

fn network_filter(name: &str, config: impl Name) -> Filter {
    Filter { name: name.into(), config_type: Some(filter::ConfigType::TypedConfig(proto::any(config))) }
}

fn listener_filter(name: &str, config: impl Name) -> ListenerFilter {
    let config_type = Some(listener_filter::ConfigType::TypedConfig(proto::any(config)));
    ListenerFilter { name: name.into(), config_type, ..Default::default() }
}
