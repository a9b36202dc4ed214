//! HTTP/3: a QUIC listener beside the HTTPS one, which shares its route tables.

use envoy_types::pb::envoy::config::core::v3::{TransportSocket, transport_socket::ConfigType};
use envoy_types::pb::envoy::config::listener::v3::UdpListenerConfig;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_connection_manager::CodecType,
};
use envoy_types::pb::envoy::extensions::transport_sockets::quic::v3::QuicDownstreamTransport;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::DownstreamTlsContext;

use super::{hsts, proto};

const ADVERTISED_SECONDS: u32 = 3600;

/// Tells the clients of the TCP listener.
pub fn advertise(manager: &mut HttpConnectionManager, port: u16) {
    hsts::add_to_responses(manager, "alt-svc", &format!("h3=\":{port}\"; ma={ADVERTISED_SECONDS}"));
}

pub fn speak(manager: &mut HttpConnectionManager) {
    manager.set_codec_type(CodecType::Http3);
    manager.http3_protocol_options = Some(Default::default());
}

pub fn listener_config() -> UdpListenerConfig {
    UdpListenerConfig { quic_options: Some(Default::default()), ..Default::default() }
}

pub fn socket(context: DownstreamTlsContext) -> TransportSocket {
    // Early data can be replayed.
    let transport = QuicDownstreamTransport {
        downstream_tls_context: Some(context),
        enable_early_data: proto::boolean(false),
        ..Default::default()
    };
    let config_type = Some(ConfigType::TypedConfig(proto::any(transport)));
    TransportSocket { name: "envoy.transport_sockets.quic".into(), config_type }
}
