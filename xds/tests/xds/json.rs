//! Envoy resources as JSON.

use envoy_types::pb::envoy::config::core::v3::{DataSource, TransportSocket, data_source, transport_socket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CommonTlsContext, DownstreamTlsContext, TlsCertificate,
};
use envoy_types::pb::google::protobuf::{Any, BoolValue};
use portico_xds::json::redacted;
use prost::Message;
use serde_json::json;

#[test]
fn a_key_is_redacted_even_inside_a_packed_message() {
    let inline = |text: &str| {
        Some(DataSource { specifier: Some(data_source::Specifier::InlineBytes(text.into())), ..Default::default() })
    };
    let certificate =
        TlsCertificate { certificate_chain: inline("public"), private_key: inline("secret"), ..Default::default() };
    let context = DownstreamTlsContext {
        common_tls_context: Some(CommonTlsContext { tls_certificates: vec![certificate], ..Default::default() }),
        require_client_certificate: Some(BoolValue { value: true }),
        ..Default::default()
    };
    let type_url = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext";
    let packed = Any { type_url: type_url.into(), value: context.encode_to_vec() };
    let socket =
        TransportSocket { name: "tls".into(), config_type: Some(transport_socket::ConfigType::TypedConfig(packed)) };

    let json = redacted("type.googleapis.com/envoy.config.core.v3.TransportSocket", &socket.encode_to_vec()).unwrap();

    let certificate =
        json!({"certificate_chain": {"inline_bytes": "cHVibGlj"}, "private_key": {"inline_string": "[redacted]"}});
    let context = json!({
        "@type": type_url,
        "common_tls_context": {"tls_certificates": [certificate]},
        "require_client_certificate": true,
    });
    assert_eq!(json, json!({"name": "tls", "typed_config": context}));
}

#[test]
fn an_unknown_type_is_an_error_that_names_it() {
    let error = redacted("type.googleapis.com/no.Such", &[]).unwrap_err();
    assert_eq!(error.to_string(), "no descriptor for type.googleapis.com/no.Such");
}
