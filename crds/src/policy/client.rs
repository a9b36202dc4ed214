//! `ClientPolicy`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TargetRef;
use crate::Bounds;

pub const CLIENT_CONNECTIONS: Bounds = Bounds::at_least(1);
pub const TRUSTED_HOPS: Bounds = Bounds::new(1, 16);
pub const TRUSTED_RANGES: Bounds = Bounds::new(1, 1024);
pub const CIPHER_LIST: Bounds = Bounds::at_most(32);
pub const CURVE_LIST: Bounds = Bounds::at_most(8);
pub const ALPN_PROTOCOLS: Bounds = Bounds::at_most(8);
pub const HSTS_SECONDS: Bounds = Bounds::at_least(0);
pub const HTTP2_STREAMS: Bounds = Bounds::at_least(1);
pub const HTTP2_WINDOW_BYTES: Bounds = Bounds::at_least(65_535);
pub const HEADER_KIB: Bounds = Bounds::new(1, 8192);
pub const HEADER_COUNT: Bounds = Bounds::new(1, 10_000);
pub const REMOVED_HEADERS: Bounds = Bounds::at_most(64);

/// How listeners treat their clients. A change drains the connections of the listeners concerned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "ClientPolicy",
    doc = "How the listeners of a Gateway or ListenerSet treat their clients' connections.",
    namespaced,
    status = "super::PolicyStatus",
    derive = "PartialEq",
    category = "portico",
    label("gateway.networking.k8s.io/policy", "Inherited"),
    printcolumn = r#"{"name":"Target","type":"string","jsonPath":".spec.targetRefs[0].name"}"#,
    printcolumn = r#"{"name":"Accepted","type":"string","jsonPath":".status.ancestors[0].conditions[?(@.type==\"Accepted\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.ancestors[0].conditions[?(@.type==\"Accepted\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ClientPolicySpec {
    /// Gateways, ListenerSets or their listeners. Of each feature, the most specific policy decides.
    #[schemars(length(min = super::TARGET_REFS.min, max = super::TARGET_REFS.max))]
    pub target_refs: Vec<TargetRef>,
    /// Keeps more specific policies from replacing or disabling this one's features.
    #[serde(default)]
    pub locked: bool,
    /// Features of broader policies to switch off, such as `hsts`.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub disable: Vec<String>,
    /// Whether connections begin with a PROXY protocol header. It holds for a whole port.
    pub proxy_protocol: Option<ProxyProtocol>,
    /// Takes the client's address from `X-Forwarded-For`.
    pub forwarded_for: Option<ForwardedFor>,
    /// For listeners that terminate TLS.
    pub tls: Option<ClientTls>,
    /// Adds `Strict-Transport-Security` to HTTPS responses.
    pub hsts: Option<Hsts>,
    /// Limits of HTTP/2 connections.
    pub http2: Option<Http2>,
    /// Serves HTTPS listeners over QUIC too, on the UDP port of the same number.
    pub http3: Option<bool>,
    /// The most connections that each proxy keeps open for a listener. Further ones are closed at once.
    #[schemars(range(min = CLIENT_CONNECTIONS.min))]
    pub max_connections: Option<i32>,
    /// Limits on a client's time.
    pub timeouts: Option<ClientTimeouts>,
    /// What happens to paths before they are matched.
    pub paths: Option<PathHandling>,
    /// What happens to request headers.
    pub headers: Option<HeaderHandling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProxyProtocol {
    Required,
    Optional,
}

/// Set exactly one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForwardedFor {
    /// The number of proxies before the Gateway that each append to the header.
    #[schemars(range(min = TRUSTED_HOPS.min, max = TRUSTED_HOPS.max))]
    pub trusted_hops: Option<i32>,
    /// The addresses or CIDR ranges of those proxies. The last address outside them is the client's.
    #[schemars(length(min = TRUSTED_RANGES.min, max = TRUSTED_RANGES.max))]
    pub trusted_ranges: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientTls {
    /// The default is 1.2.
    pub min_version: Option<TlsVersion>,
    /// The default is 1.3.
    pub max_version: Option<TlsVersion>,
    /// Cipher suites for TLS 1.2 and before, by their OpenSSL names, most wanted first.
    #[serde(default)]
    #[schemars(length(max = CIPHER_LIST.max))]
    pub ciphers: Vec<String>,
    /// Key exchange groups, such as `X25519MLKEM768`, `X25519` or `P-256`.
    #[serde(default)]
    #[schemars(length(max = CURVE_LIST.max))]
    pub curves: Vec<String>,
    /// Application protocols. The default on HTTPS is `h2` and `http/1.1`.
    #[serde(default)]
    #[schemars(length(max = ALPN_PROTOCOLS.max))]
    pub alpn: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum TlsVersion {
    #[serde(rename = "1.0")]
    V1_0,
    #[serde(rename = "1.1")]
    V1_1,
    #[serde(rename = "1.2")]
    V1_2,
    #[serde(rename = "1.3")]
    V1_3,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hsts {
    /// The default is a year.
    #[schemars(range(min = HSTS_SECONDS.min))]
    pub max_age_seconds: Option<i32>,
    /// Adds `includeSubDomains`.
    #[serde(default)]
    pub include_subdomains: bool,
    /// Adds `preload`.
    #[serde(default)]
    pub preload: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Http2 {
    /// The default is 256.
    #[schemars(range(min = HTTP2_STREAMS.min))]
    pub max_concurrent_streams: Option<i32>,
    /// Also what a proxy holds for a stream that the client does not read. The default is 256 KiB.
    #[schemars(range(min = HTTP2_WINDOW_BYTES.min))]
    pub stream_window_bytes: Option<i32>,
    /// The default is 4 MiB.
    #[schemars(range(min = HTTP2_WINDOW_BYTES.min))]
    pub connection_window_bytes: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientTimeouts {
    /// For a connection without requests, or a TCP connection on which nothing moves. The default is 1h.
    #[schemars(regex(pattern = super::DURATION))]
    pub idle: Option<String>,
    /// For sending a request's headers. The default is 60s.
    #[schemars(regex(pattern = super::DURATION))]
    pub request_headers: Option<String>,
    /// For sending a whole request. By default there is no limit.
    #[schemars(regex(pattern = super::DURATION))]
    pub request: Option<String>,
    /// For the TLS handshake. The default is 15s.
    #[schemars(regex(pattern = super::DURATION))]
    pub tls_handshake: Option<String>,
    /// The age at which a connection is closed. By default there is no limit.
    #[schemars(regex(pattern = super::DURATION))]
    pub max_connection_age: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PathHandling {
    /// Whether repeated slashes become one. The default is true.
    pub merge_slashes: Option<bool>,
    /// What happens to `%2F` and `%5C`. The default is `Keep`.
    pub escaped_slashes: Option<EscapedSlashes>,
    /// What happens to a path with a `;`. Servlet containers read `/admin;x` as `/admin`, which rules do not, so set it
    /// before such backends. `Redirect` leads to the path without its parameters. The default is `Keep`.
    pub parameters: Option<PathParameters>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PathParameters {
    Keep,
    Reject,
    Redirect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EscapedSlashes {
    Keep,
    Reject,
    Unescape,
    Redirect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeaderHandling {
    /// The most that a request's headers may take. The default is 96.
    #[serde(rename = "maxKiB")]
    #[schemars(range(min = HEADER_KIB.min, max = HEADER_KIB.max))]
    pub max_kib: Option<i32>,
    /// The most headers that a request may have. The default is 256.
    #[schemars(range(min = HEADER_COUNT.min, max = HEADER_COUNT.max))]
    pub max_count: Option<i32>,
    /// What happens to headers with `_` in their names. The default is `Allow`.
    pub underscores: Option<UnderscoreHeaders>,
    /// Keeps a client's `X-Request-ID` instead of making a new one.
    #[serde(default, rename = "keepRequestID")]
    pub keep_request_id: bool,
    /// Headers to remove from every request before it is routed.
    #[serde(default)]
    #[schemars(length(max = REMOVED_HEADERS.max))]
    pub remove: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UnderscoreHeaders {
    Allow,
    Drop,
    Reject,
}
