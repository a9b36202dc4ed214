//! Access logs and tracing, added to finished listeners.
//!
//! Concatenated messages merge, so the filters' configurations are extended without being decoded.

mod access_log;
mod spans;

use envoy_types::pb::envoy::config::listener::v3::{Listener, filter, listener_filter};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use envoy_types::pb::envoy::extensions::filters::udp::udp_proxy::v3::UdpProxyConfig;
use envoy_types::pb::google::protobuf::Any;
use prost::Message;

use self::access_log::Traffic;
use super::proto;
use crate::settings::GatewaySettings;

pub fn add_to(encoded: Vec<u8>, settings: &GatewaySettings) -> Vec<u8> {
    let Ok(mut listener) = Listener::decode(encoded.as_slice()) else { return encoded };
    let logs = |traffic| access_log::sinks(&settings.access_log, traffic);
    let http = HttpConnectionManager {
        access_log: logs(Traffic::Http),
        tracing: settings.tracing.as_ref().map(spans::build),
        ..Default::default()
    };
    let additions = [
        proto::any(http),
        proto::any(TcpProxy { access_log: logs(Traffic::Tcp), ..Default::default() }),
        proto::any(UdpProxyConfig { access_log: logs(Traffic::Udp), ..Default::default() }),
    ];
    let extend = |config: &mut Any| {
        let addition = additions.iter().find(|addition| addition.type_url == config.type_url);
        config.value.extend(addition.iter().flat_map(|addition| &addition.value));
    };
    let chains = listener.filter_chains.iter_mut().chain(&mut listener.default_filter_chain);
    for filter in chains.flat_map(|chain| &mut chain.filters) {
        if let Some(filter::ConfigType::TypedConfig(config)) = &mut filter.config_type {
            extend(config);
        }
    }
    for filter in &mut listener.listener_filters {
        if let Some(listener_filter::ConfigType::TypedConfig(config)) = &mut filter.config_type {
            extend(config);
        }
    }
    listener.encode_to_vec()
}
