//! Where a Gateway's proxies run, and what they do beside routing.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

/// Facts about the machine and the cluster that the proxies run on.
#[derive(Clone, Debug)]
pub struct Options {
    /// The address that listeners bind. `::` accepts IPv4 too.
    pub bind: IpAddr,
    /// The file that `wellKnownCACertificates: System` stands for.
    pub system_authorities: String,
    /// For listeners whose ClientPolicy sets none. Without these, it is TLS 1.2 and Envoy's own suites.
    pub tls_min_version: Option<portico_routing::model::TlsVersion>,
    pub tls_ciphers: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            bind: Ipv4Addr::UNSPECIFIED.into(),
            system_authorities: "/etc/ssl/certs/ca-certificates.crt".into(),
            tls_min_version: None,
            tls_ciphers: Vec::new(),
        }
    }
}

/// Whether TCP connections begin with a PROXY protocol header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyHeader {
    Optional,
    Required,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatewaySettings {
    pub access_log: AccessLog,
    pub tracing: Option<Tracing>,
    pub rate_limit_service: Option<RateLimitService>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AccessLog {
    pub stdout: Option<LogFormat>,
    pub collector: Option<Collector>,
    /// Lower-case names, with nothing in them that means anything in a format string.
    pub request_headers: Vec<String>,
    pub response_headers: Vec<String>,
}

impl Default for AccessLog {
    fn default() -> Self {
        Self { stdout: Some(LogFormat::Text), collector: None, request_headers: vec![], response_headers: vec![] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tracing {
    pub collector: Collector,
    pub sampling_percent: f64,
    pub service_name: String,
    pub attributes: Vec<(String, String)>,
}

/// A receiver of OTLP over gRPC.
#[derive(Clone, Debug, PartialEq)]
pub struct Collector {
    /// A DNS name or an IP address.
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RateLimitService {
    /// Over mutual TLS, with the certificate that the proxy has in `tls_dir` for xDS.
    Remote {
        host: String,
        port: u16,
        tls_dir: String,
    },
    Socket(PathBuf),
}
