//! TLS versions, ciphers, curves and application protocols towards clients.

use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::DownstreamTlsContext;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::tls_parameters::TlsProtocol;
use portico_routing::model::{Policies, TlsVersion};

use crate::settings::Options;

pub fn apply(context: &mut DownstreamTlsContext, policies: &Policies, defaults: &Options) {
    let common = context.common_tls_context.get_or_insert_default();
    let parameters = common.tls_params.get_or_insert_default();
    parameters.cipher_suites.clone_from(&defaults.tls_ciphers);
    if let Some(oldest) = policies.client.tls.as_ref().and_then(|spec| spec.min_version).or(defaults.tls_min_version) {
        parameters.set_tls_minimum_protocol_version(protocol(oldest));
    }
    let Some(spec) = &policies.client.tls else { return };
    if let Some(newest) = spec.max_version.map(protocol) {
        parameters.set_tls_maximum_protocol_version(newest);
        // The installation's default may be above it.
        parameters.set_tls_minimum_protocol_version(parameters.tls_minimum_protocol_version().min(newest));
    }
    let lists = [
        (&mut parameters.cipher_suites, &spec.ciphers),
        (&mut parameters.ecdh_curves, &spec.curves),
        (&mut common.alpn_protocols, &spec.alpn),
    ];
    for (default, given) in lists.into_iter().filter(|(_, given)| !given.is_empty()) {
        default.clone_from(given);
    }
}

fn protocol(version: TlsVersion) -> TlsProtocol {
    match version {
        TlsVersion::V1_0 => TlsProtocol::TlSv10,
        TlsVersion::V1_1 => TlsProtocol::TlSv11,
        TlsVersion::V1_2 => TlsProtocol::TlSv12,
        TlsVersion::V1_3 => TlsProtocol::TlSv13,
    }
}
