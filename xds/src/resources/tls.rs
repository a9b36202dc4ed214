//! TLS towards clients and backends. Private keys travel only in SDS secrets.

use envoy_types::pb::envoy::config::core::v3::{DataSource, TransportSocket, data_source, transport_socket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3 as tls;
use portico_routing::model::{BackendTls, Cluster, Identity, Secret, SecretId, Termination, UpstreamProtocol};
use prost::{Message, Name};
use tls::certificate_validation_context::TrustChainVerification;
use tls::common_tls_context::{CombinedCertificateValidationContext, ValidationContextType};
use tls::subject_alt_name_matcher::SanType;
use tls::tls_parameters::TlsProtocol;

use super::proto;
use crate::settings::Options;

pub fn encode_secret(id: &SecretId, secret: &Secret) -> Vec<u8> {
    let content = match secret {
        Secret::KeyPair(pair) => tls::secret::Type::TlsCertificate(tls::TlsCertificate {
            certificate_chain: proto::inline(pair.chain_pem()),
            private_key: proto::inline(pair.key_pem()),
            ..Default::default()
        }),
        Secret::Authorities(bundle) => tls::secret::Type::ValidationContext(tls::CertificateValidationContext {
            trusted_ca: proto::inline(bundle),
            ..Default::default()
        }),
        Secret::Text(text) => tls::secret::Type::GenericSecret(tls::GenericSecret {
            secret: proto::inline(&text.0),
            ..Default::default()
        }),
    };
    tls::Secret { name: id.to_string(), r#type: Some(content) }.encode_to_vec()
}

pub fn downstream(termination: &Termination, alpn: &[&str]) -> tls::DownstreamTlsContext {
    let validation = termination.client_validation.as_ref();
    let validation_context = validation.map(|validation| {
        let verification = if validation.required {
            TrustChainVerification::VerifyTrustChain
        } else {
            TrustChainVerification::AcceptUntrusted
        };
        ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
            default_validation_context: Some(tls::CertificateValidationContext {
                trust_chain_verification: verification.into(),
                ..Default::default()
            }),
            validation_context_sds_secret_config: Some(from_sds(&validation.authorities)),
            ..Default::default()
        })
    });
    tls::DownstreamTlsContext {
        common_tls_context: Some(common(&termination.certificates, validation_context, alpn)),
        require_client_certificate: validation.and_then(|validation| proto::boolean(validation.required)),
        ..Default::default()
    }
}

pub fn upstream(backend: &BackendTls, cluster: &Cluster, options: &Options) -> TransportSocket {
    let trusted_ca = backend.authorities.as_deref().and_then(proto::inline).unwrap_or_else(|| DataSource {
        specifier: Some(data_source::Specifier::Filename(options.system_authorities.clone())),
        ..Default::default()
    });
    let validation = ValidationContextType::ValidationContext(tls::CertificateValidationContext {
        trusted_ca: Some(trusted_ca),
        match_typed_subject_alt_names: backend.identities.iter().map(identity).collect(),
        ..Default::default()
    });
    let certificate = cluster.client_certificate.then_some(SecretId::BackendClientCertificate);
    let alpn: &[&str] = if cluster.protocol == UpstreamProtocol::Http2 { &["h2"] } else { &[] };
    socket(tls::UpstreamTlsContext {
        common_tls_context: Some(common(certificate.as_slice(), Some(validation), alpn)),
        sni: backend.server_name.clone(),
        ..Default::default()
    })
}

fn identity(identity: &Identity) -> tls::SubjectAltNameMatcher {
    let (kind, name) = match identity {
        Identity::Dns(name) => (SanType::Dns, name),
        Identity::Uri(uri) => (SanType::Uri, uri),
    };
    tls::SubjectAltNameMatcher { san_type: kind.into(), matcher: Some(proto::exact(name)), ..Default::default() }
}

fn common(
    certificates: &[SecretId],
    validation: Option<ValidationContextType>,
    alpn: &[&str],
) -> tls::CommonTlsContext {
    tls::CommonTlsContext {
        tls_params: Some(tls::TlsParameters {
            tls_minimum_protocol_version: TlsProtocol::TlSv12.into(),
            tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: certificates.iter().map(from_sds).collect(),
        validation_context_type: validation,
        alpn_protocols: alpn.iter().map(|protocol| (*protocol).to_owned()).collect(),
        ..Default::default()
    }
}

pub fn from_sds(id: &SecretId) -> tls::SdsSecretConfig {
    tls::SdsSecretConfig { name: id.to_string(), sds_config: proto::ads() }
}

pub fn socket(context: impl Name) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".into(),
        config_type: Some(transport_socket::ConfigType::TypedConfig(proto::any(context))),
    }
}
