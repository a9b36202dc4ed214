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
use portico_routing::model::{Chain, ClusterId, Handler, ListenerId, Policies};
use prost::{Message, Name};

use super::policy::{client, client_address, client_limits, client_tls, http3, ip_filter};
use super::{buffers, http, proto, tls};
use crate::settings::{Options, ProxyHeader};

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
            listener.per_connection_buffer_limit_bytes = proto::number(buffers::CONNECTION_BYTES);
            listener.filter_chains = chains.iter().map(|chain| filter_chain(port, chain, options)).collect();
            listener.listener_filters.extend(client_address::proxy_header(chains).or(header).map(proxy_protocol));
            if chains.iter().any(|chain| chain.server_name.is_some()) {
                let inspector = listener_filter("envoy.filters.listener.tls_inspector", TlsInspector::default());
                listener.listener_filters.push(inspector);
            }
        }
        Transport::Udp => {
            socket.protocol = socket_address::Protocol::Udp.into();
            match &chains.first()?.handler {
                Handler::Forward(cluster) => {
                    listener.listener_filters =
                        vec![listener_filter("envoy.filters.udp_listener.udp_proxy", udp_proxy(port.number, cluster))];
                }
                Handler::Https(_) => {
                    listener.udp_listener_config = Some(http3::listener_config());
                    listener.filter_chains = chains.iter().map(|chain| filter_chain(port, chain, options)).collect();
                }
                Handler::Http | Handler::Refuse => return None,
            }
        }
    }
    listener.address = proto::address(socket);
    Some(listener.encode_to_vec())
}

fn filter_chain(port: Port, chain: &Chain, options: &Options) -> FilterChain {
    let no_policies = Policies::default();
    let policies = chain.policies.as_deref().unwrap_or(&no_policies);
    let is_quic = port.transport == Transport::Udp;
    let transport_socket = chain.termination.as_ref().map(|termination| {
        if is_quic {
            return http3::socket(tls::downstream(termination, &["h3"]));
        }
        let alpn: &[&str] = if matches!(chain.handler, Handler::Https(_)) { &["h2", "http/1.1"] } else { &[] };
        let mut context = tls::downstream(termination, alpn);
        client_tls::apply(&mut context, policies, options);
        tls::socket(context)
    });
    let handshake_timeout = client_limits::handshake_timeout(policies).or(proto::seconds(HANDSHAKE_TIMEOUT_SECONDS));
    let has_tls_handshake = transport_socket.is_some() && !is_quic;
    let server_name = chain.server_name.as_deref().unwrap_or(hostname::ANY);
    FilterChain {
        name: server_name.to_owned(),
        filter_chain_match: (server_name != hostname::ANY)
            .then(|| FilterChainMatch { server_names: vec![server_name.to_owned()], ..Default::default() }),
        filters: network_filters(port, chain, policies),
        transport_socket_connect_timeout: if has_tls_handshake { handshake_timeout } else { None },
        transport_socket,
        ..Default::default()
    }
}

fn network_filters(port: Port, chain: &Chain, policies: &Policies) -> Vec<Filter> {
    let last = match &chain.handler {
        Handler::Http => manager(port, None, chain, policies),
        Handler::Https(listener) => manager(port, Some(listener), chain, policies),
        Handler::Forward(cluster) => {
            network_filter("envoy.filters.network.tcp_proxy", tcp_proxy(port.number, cluster, policies))
        }
        // Envoy closes a connection whose chain has no filter.
        Handler::Refuse => return Vec::new(),
    };
    let addresses = ip_filter::for_connections(port.number, policies);
    let addresses = addresses.map(|config| network_filter("envoy.filters.network.rbac", config));
    let limit = client_limits::connection_limit(port.number, policies);
    let limit = limit.map(|config| network_filter("envoy.filters.network.connection_limit", config));
    addresses.into_iter().chain(limit).chain([last]).collect()
}

fn manager(port: Port, tls_listener: Option<&ListenerId>, chain: &Chain, policies: &Policies) -> Filter {
    let validates_clients = chain.termination.as_ref().is_some_and(|tls| tls.client_validation.is_some());
    let mut manager = http::manager::build(port.number, tls_listener, validates_clients);
    client::apply(&mut manager, &policies.client, port.number, tls_listener.is_some());
    if port.transport == Transport::Udp {
        http3::speak(&mut manager);
    }
    network_filter("envoy.filters.network.http_connection_manager", manager)
}

fn proxy_protocol(header: ProxyHeader) -> ListenerFilter {
    let allow_requests_without_proxy_protocol = header == ProxyHeader::Optional;
    let config = ProxyProtocol { allow_requests_without_proxy_protocol, ..Default::default() };
    listener_filter("envoy.filters.listener.proxy_protocol", config)
}

fn tcp_proxy(port: u16, cluster: &ClusterId, policies: &Policies) -> TcpProxy {
    TcpProxy {
        stat_prefix: format!("tcp_{port}"),
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster.to_string())),
        idle_timeout: client_limits::idle_timeout(policies),
        max_downstream_connection_duration: client_limits::connection_age(policies),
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
