//! How listeners treat their clients. What is `None` or empty keeps its default.

use std::time::Duration;

use portico_crds::policy::ClientPolicySpec;

use super::feature::features;
use super::{AddressRange, EscapedSlashes, PathParameters, ProxyProtocol, TlsVersion, UnderscoreHeaders};

// These features weigh nothing on a route, since each listener holds them once.
features! {
    enum ClientFeature; struct ClientFeatures; spec ClientPolicySpec;

    ProxyProtocol(proxy_protocol: ProxyProtocol) = "proxyProtocol" {
        scope: Port, authenticates: false, if_invalid: FailClosedIfSecured, tolerates_unknown_fields: false,
        in_spec: |spec| spec.proxy_protocol.is_some(),
        weight: |_, _| 0,
    }
    ForwardedFor(forwarded_for: ForwardedFor) = "forwardedFor" {
        scope: Listener, authenticates: false, if_invalid: FailClosedIfSecured, tolerates_unknown_fields: false,
        in_spec: |spec| spec.forwarded_for.is_some(),
        weight: |_, _| 0,
    }
    Tls(tls: TlsSettings) = "tls" {
        scope: Listener, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.tls.is_some(),
        weight: |_, _| 0,
    }
    Hsts(hsts: String) = "hsts" {
        scope: Listener, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.hsts.is_some(),
        weight: |_, _| 0,
    }
    Http2(http2: Http2Settings) = "http2" {
        scope: Listener, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.http2.is_some(),
        weight: |_, _| 0,
    }
    Http3(http3: bool) = "http3" {
        scope: Listener, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.http3.is_some(),
        weight: |_, _| 0,
    }
    MaxConnections(max_connections: u32) = "maxConnections" {
        scope: Listener, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.max_connections.is_some(),
        weight: |_, _| 0,
    }
    Timeouts(timeouts: ClientTimeouts) = "timeouts" {
        scope: Listener, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.timeouts.is_some(),
        weight: |_, _| 0,
    }
    Paths(paths: PathHandling) = "paths" {
        scope: Listener, authenticates: false, if_invalid: FailClosedIfSecured, tolerates_unknown_fields: false,
        in_spec: |spec| spec.paths.is_some(),
        weight: |_, _| 0,
    }
    Headers(headers: HeaderHandling) = "headers" {
        scope: Listener, authenticates: false, if_invalid: FailClosedIfSecured, tolerates_unknown_fields: false,
        in_spec: |spec| spec.headers.is_some(),
        weight: |_, _| 0,
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum ForwardedFor {
    TrustedHops(u32),
    TrustedRanges(Vec<AddressRange>),
}

/// The suites for TLS 1.2 and before that may be chosen. Envoy would reject a listener with one that it lacks.
pub const TLS_CIPHERS: [&str; 14] = [
    "ECDHE-ECDSA-AES128-GCM-SHA256",
    "ECDHE-RSA-AES128-GCM-SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "ECDHE-ECDSA-CHACHA20-POLY1305",
    "ECDHE-RSA-CHACHA20-POLY1305",
    "ECDHE-ECDSA-AES128-SHA",
    "ECDHE-RSA-AES128-SHA",
    "ECDHE-ECDSA-AES256-SHA",
    "ECDHE-RSA-AES256-SHA",
    "AES128-GCM-SHA256",
    "AES256-GCM-SHA384",
    "AES128-SHA",
    "AES256-SHA",
];

#[derive(Debug, PartialEq, Eq)]
pub struct TlsSettings {
    pub min_version: Option<TlsVersion>,
    pub max_version: Option<TlsVersion>,
    pub ciphers: Vec<String>,
    pub curves: Vec<String>,
    pub alpn: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Http2Settings {
    pub max_concurrent_streams: Option<u32>,
    pub stream_window_bytes: Option<u32>,
    pub connection_window_bytes: Option<u32>,
}

/// Zero lifts a limit.
#[derive(Debug, PartialEq, Eq)]
pub struct ClientTimeouts {
    pub idle: Option<Duration>,
    pub request_headers: Option<Duration>,
    pub request: Option<Duration>,
    pub tls_handshake: Option<Duration>,
    pub max_connection_age: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct PathHandling {
    pub merge_slashes: Option<bool>,
    pub escaped_slashes: Option<EscapedSlashes>,
    pub parameters: Option<PathParameters>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct HeaderHandling {
    pub max_kib: Option<u32>,
    pub max_count: Option<u32>,
    pub underscores: Option<UnderscoreHeaders>,
    pub keep_request_id: bool,
    pub remove: Vec<String>,
}
