//! What a Gateway's proxies do beside routing.

use std::path::PathBuf;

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
