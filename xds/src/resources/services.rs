//! Clusters for the gRPC services that proxies call on their own behalf.

use std::net::IpAddr;

use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, Cluster, circuit_breakers::Thresholds, cluster};
use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3 as tls;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use prost::{Message, Name};
use tls::common_tls_context::{CombinedCertificateValidationContext, ValidationContextType};
use tls::subject_alt_name_matcher::SanType;
use tls::tls_parameters::TlsProtocol;

use super::proto;
use crate::bootstrap::{CERTIFICATE_SECRET, TRUST_SECRET};
use crate::settings::{Collector, GatewaySettings, Options, RateLimitService};

pub const LOG_COLLECTOR: &str = "portico_access_logs";
pub const TRACE_COLLECTOR: &str = "portico_traces";
pub const RATE_LIMIT: &str = "portico_ratelimit";

const CONNECT_TIMEOUT_SECONDS: u64 = 2;
/// Each limited request makes a call, so Envoy's limit of 1,024 at once would cap the traffic.
const MAX_CALLS: u32 = 100_000;

pub fn grpc(cluster: &str) -> core::GrpcService {
    let target = core::grpc_service::EnvoyGrpc { cluster_name: cluster.to_owned(), ..Default::default() };
    let target_specifier = Some(core::grpc_service::TargetSpecifier::EnvoyGrpc(target));
    core::GrpcService { target_specifier, ..Default::default() }
}

/// Each name, with its cluster if the settings call for one.
pub fn clusters(settings: &GatewaySettings, options: &Options) -> [(&'static str, Option<Vec<u8>>); 3] {
    let logs = settings.access_log.collector.as_ref().map(|it| collector(LOG_COLLECTOR, it, options));
    let traces = settings.tracing.as_ref().map(|it| collector(TRACE_COLLECTOR, &it.collector, options));
    let limits = settings.rate_limit_service.as_ref().map(rate_limit);
    [(LOG_COLLECTOR, logs), (TRACE_COLLECTOR, traces), (RATE_LIMIT, limits)]
        .map(|(name, cluster)| (name, cluster.map(|cluster| cluster.encode_to_vec())))
}

fn collector(name: &str, collector: &Collector, options: &Options) -> Cluster {
    let authorities = core::data_source::Specifier::Filename(options.system_authorities.clone());
    let validation = ValidationContextType::ValidationContext(tls::CertificateValidationContext {
        trusted_ca: Some(core::DataSource { specifier: Some(authorities), ..Default::default() }),
        ..named(&collector.host)
    });
    let transport_socket = collector.tls.then(|| secured(&collector.host, validation, None));
    Cluster { transport_socket, ..at_host(name, &collector.host, collector.port) }
}

fn rate_limit(service: &RateLimitService) -> Cluster {
    match service {
        RateLimitService::Socket(path) => {
            let pipe = core::Pipe { path: path.to_string_lossy().into_owned(), ..Default::default() };
            at(RATE_LIMIT, core::address::Address::Pipe(pipe), cluster::DiscoveryType::Static)
        }
        RateLimitService::Remote { host, port, tls_dir } => {
            let validation = ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
                default_validation_context: Some(named(host)),
                validation_context_sds_secret_config: Some(from_file(tls_dir, TRUST_SECRET)),
                ..Default::default()
            });
            let transport_socket = Some(secured(host, validation, Some(from_file(tls_dir, CERTIFICATE_SECRET))));
            Cluster { transport_socket, ..at_host(RATE_LIMIT, host, *port) }
        }
    }
}

fn at_host(name: &str, host: &str, port: u16) -> Cluster {
    let address = core::address::Address::SocketAddress(core::SocketAddress {
        address: host.to_owned(),
        port_specifier: Some(core::socket_address::PortSpecifier::PortValue(port.into())),
        ..Default::default()
    });
    if host.parse::<IpAddr>().is_ok() {
        return at(name, address, cluster::DiscoveryType::Static);
    }
    #[allow(deprecated)]
    Cluster {
        dns_lookup_family: cluster::DnsLookupFamily::V4Preferred.into(),
        // A name that does not resolve must not keep the proxy from serving.
        wait_for_warm_on_init: proto::boolean(false),
        ..at(name, address, cluster::DiscoveryType::StrictDns)
    }
}

fn at(name: &str, address: core::address::Address, discovery: cluster::DiscoveryType) -> Cluster {
    let endpoint = Endpoint { address: Some(core::Address { address: Some(address) }), ..Default::default() };
    let endpoint = LbEndpoint { host_identifier: Some(HostIdentifier::Endpoint(endpoint)), ..Default::default() };
    let endpoints = vec![LocalityLbEndpoints { lb_endpoints: vec![endpoint], ..Default::default() }];
    // Pings find a server that vanished without closing its connections.
    let pings =
        core::KeepaliveSettings { interval: proto::seconds(300), timeout: proto::seconds(10), ..Default::default() };
    let http2 = core::Http2ProtocolOptions { connection_keepalive: Some(pings), ..Default::default() };
    let protocol = ExplicitHttpConfig { protocol_config: Some(ProtocolConfig::Http2ProtocolOptions(http2)) };
    let protocol = HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(protocol)),
        ..Default::default()
    };
    let calls = proto::number(MAX_CALLS);
    let thresholds = vec![Thresholds { max_requests: calls, max_pending_requests: calls, ..Default::default() }];
    Cluster {
        name: name.to_owned(),
        cluster_discovery_type: Some(cluster::ClusterDiscoveryType::Type(discovery.into())),
        load_assignment: Some(ClusterLoadAssignment { cluster_name: name.to_owned(), endpoints, ..Default::default() }),
        connect_timeout: proto::seconds(CONNECT_TIMEOUT_SECONDS),
        circuit_breakers: Some(CircuitBreakers { thresholds, ..Default::default() }),
        typed_extension_protocol_options: [(HttpProtocolOptions::full_name(), proto::any(protocol))].into(),
        ..Default::default()
    }
}

fn named(host: &str) -> tls::CertificateValidationContext {
    let kind = if host.parse::<IpAddr>().is_ok() { SanType::IpAddress } else { SanType::Dns };
    let name =
        tls::SubjectAltNameMatcher { san_type: kind.into(), matcher: Some(proto::exact(host)), ..Default::default() };
    tls::CertificateValidationContext { match_typed_subject_alt_names: vec![name], ..Default::default() }
}

fn from_file(tls_dir: &str, name: &str) -> tls::SdsSecretConfig {
    let file = core::PathConfigSource { path: format!("{tls_dir}/{name}.json"), ..Default::default() };
    let source = core::ConfigSource {
        resource_api_version: core::ApiVersion::V3.into(),
        config_source_specifier: Some(core::config_source::ConfigSourceSpecifier::PathConfigSource(file)),
        ..Default::default()
    };
    tls::SdsSecretConfig { name: name.to_owned(), sds_config: Some(source) }
}

fn secured(host: &str, validation: ValidationContextType, own: Option<tls::SdsSecretConfig>) -> core::TransportSocket {
    let versions =
        tls::TlsParameters { tls_maximum_protocol_version: TlsProtocol::TlSv13.into(), ..Default::default() };
    let context = tls::UpstreamTlsContext {
        common_tls_context: Some(tls::CommonTlsContext {
            tls_params: Some(versions),
            tls_certificate_sds_secret_configs: own.into_iter().collect(),
            validation_context_type: Some(validation),
            alpn_protocols: vec!["h2".into()],
            ..Default::default()
        }),
        sni: if host.parse::<IpAddr>().is_ok() { String::new() } else { host.to_owned() },
        ..Default::default()
    };
    core::TransportSocket {
        name: "envoy.transport_sockets.tls".into(),
        config_type: Some(core::transport_socket::ConfigType::TypedConfig(proto::any(context))),
    }
}
