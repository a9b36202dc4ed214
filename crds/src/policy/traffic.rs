//! `TrafficPolicy`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BackendSettings, ExternalProcessing, LuaScript, RateLimits, TargetRef, WasmPlugin};
use crate::Bounds;

pub const REQUEST_BODY_BYTES: Bounds = Bounds::at_least(1);
/// It also caps a rule's own `retry`, which Gateway API does not limit.
pub const RETRY_ATTEMPTS: Bounds = Bounds::new(0, 100);
/// For a policy's `retry` and a rule's own.
pub const DEFAULT_RETRIES: u32 = 2;
pub const RETRY_CODES: Bounds = Bounds::at_most(32);
pub const STICKY_COOKIE_NAME_LENGTH: Bounds = Bounds::new(1, 128);
pub const COMPRESSION_MIN_BYTES: Bounds = Bounds::new(1, 1_073_741_824);
pub const RESPONSE_STATUS: Bounds = Bounds::new(200, 599);
/// Envoy's limit.
pub const DIRECT_BODY_LENGTH: Bounds = Bounds::at_most(4096);
pub const ERROR_PAGES: Bounds = Bounds::new(1, 16);
pub const ERROR_PAGE_CODES: Bounds = Bounds::new(1, 64);
pub const ERROR_PAGE_LENGTH: Bounds = Bounds::new(1, 32_768);
pub const FAULT_PERCENT: Bounds = Bounds::new(0, 100);
/// Only the engine checks this one.
pub const ERROR_STATUS: Bounds = Bounds::new(400, 599);

/// How the targets' requests are limited, changed and sent to backends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "TrafficPolicy",
    doc = "How the requests of a Gateway, listener, route or rule are limited, changed and sent to backends.",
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
pub struct TrafficPolicySpec {
    /// What the policy attaches to. Of each feature, the most specific policy decides.
    #[schemars(length(min = super::TARGET_REFS.min, max = super::TARGET_REFS.max))]
    pub target_refs: Vec<TargetRef>,
    /// Keeps more specific policies, and the rules' own fields, from replacing or disabling this one's features.
    #[serde(default)]
    pub locked: bool,
    /// Features of broader policies to switch off, such as `compression` or `rateLimit.local`.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub disable: Vec<String>,
    /// Limits on the number of requests.
    pub rate_limit: Option<RateLimits>,
    /// Tries failed requests again, where the rule has no `retry` of its own.
    pub retry: Option<RetrySettings>,
    /// Limits on a request's time.
    pub timeouts: Option<RequestTimeouts>,
    /// Connections to backends, their health, and the choice among them.
    pub backend: Option<BackendSettings>,
    /// Keeps each client on one Pod, where the rule has no `sessionPersistence` of its own.
    pub sticky_cookie: Option<StickyCookie>,
    /// A request with a longer body gets 413.
    #[schemars(range(min = REQUEST_BODY_BYTES.min))]
    pub max_request_body_bytes: Option<i64>,
    /// Compresses responses of text types.
    pub compression: Option<Compression>,
    /// Answers without a backend.
    pub direct_response: Option<DirectResponse>,
    /// Replaces the bodies of error responses, a backend's and the proxy's alike.
    #[schemars(length(min = ERROR_PAGES.min, max = ERROR_PAGES.max))]
    pub error_pages: Option<Vec<ErrorPage>>,
    /// Delays or fails a share of the requests.
    pub fault: Option<FaultInjection>,
    /// Makes the rules match paths in any letter case.
    pub case_insensitive_paths: Option<bool>,
    /// Lets a gRPC server change requests and responses. The ControlPlane must enable extension.
    pub external_processing: Option<ExternalProcessing>,
    /// Runs a Lua script. The ControlPlane must enable extension.
    pub lua: Option<LuaScript>,
    /// Runs a Proxy-Wasm plugin, on routes only. The ControlPlane must enable extension.
    pub wasm: Option<WasmPlugin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetrySettings {
    /// How often to try again. The default is 2.
    #[schemars(range(min = RETRY_ATTEMPTS.min, max = RETRY_ATTEMPTS.max))]
    pub attempts: Option<i32>,
    /// Statuses to retry, besides failed connections and resets.
    #[serde(default)]
    #[schemars(length(max = RETRY_CODES.max))]
    pub codes: Vec<i32>,
    /// The longest first wait; each later one may be about twice as long. The default is 25ms.
    #[schemars(regex(pattern = super::DURATION))]
    pub backoff: Option<String>,
    /// The longest of all waits. The default is ten times `backoff`.
    #[schemars(regex(pattern = super::DURATION))]
    pub max_backoff: Option<String>,
    /// How long each attempt may wait for the response's headers.
    #[schemars(regex(pattern = super::DURATION))]
    pub attempt_timeout: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestTimeouts {
    /// For the whole response, where the rule has no `timeouts.request` of its own.
    #[schemars(regex(pattern = super::DURATION))]
    pub request: Option<String>,
    /// For a request on which nothing moves. The default is 1h.
    #[schemars(regex(pattern = super::DURATION))]
    pub idle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StickyCookie {
    /// The cookie's name. By default each rule has one of its own.
    #[schemars(length(min = STICKY_COOKIE_NAME_LENGTH.min, max = STICKY_COOKIE_NAME_LENGTH.max))]
    pub name: Option<String>,
    /// By default the cookie lasts as long as the browser's session.
    #[schemars(regex(pattern = super::DURATION))]
    pub lifetime: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Compression {
    /// The algorithms on offer; the client's `Accept-Encoding` chooses. The default is all three.
    #[serde(default)]
    #[schemars(length(max = 3))]
    pub algorithms: Vec<CompressionAlgorithm>,
    /// Shorter responses stay as they are. The default is 256.
    #[schemars(range(min = COMPRESSION_MIN_BYTES.min, max = COMPRESSION_MIN_BYTES.max))]
    pub min_bytes: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CompressionAlgorithm {
    Gzip,
    Brotli,
    Zstd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DirectResponse {
    /// The status code.
    #[schemars(range(min = RESPONSE_STATUS.min, max = RESPONSE_STATUS.max))]
    pub status: i32,
    /// The body, of at most 4,096 bytes.
    #[serde(default)]
    #[schemars(length(max = DIRECT_BODY_LENGTH.max))]
    pub body: String,
    /// The default is `text/plain`.
    pub content_type: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrorPage {
    /// The statuses that get this page.
    #[schemars(length(min = ERROR_PAGE_CODES.min, max = ERROR_PAGE_CODES.max))]
    pub codes: Vec<i32>,
    /// The body, of at most 32,768 bytes.
    #[schemars(length(min = ERROR_PAGE_LENGTH.min, max = ERROR_PAGE_LENGTH.max))]
    pub body: String,
    /// The default is `text/html; charset=utf-8`.
    pub content_type: Option<String>,
    /// The status to send instead.
    #[schemars(range(min = RESPONSE_STATUS.min, max = RESPONSE_STATUS.max))]
    pub status: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultInjection {
    /// Holds requests back.
    pub delay: Option<FaultDelay>,
    /// Answers requests with an error.
    pub abort: Option<FaultAbort>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultDelay {
    /// For how long.
    #[schemars(regex(pattern = super::DURATION))]
    pub duration: String,
    /// The share of requests. The default is 100.
    #[schemars(range(min = FAULT_PERCENT.min, max = FAULT_PERCENT.max))]
    pub percent: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultAbort {
    /// The status code.
    #[schemars(range(min = RESPONSE_STATUS.min, max = RESPONSE_STATUS.max))]
    pub status: i32,
    /// The share of requests. The default is 100.
    #[schemars(range(min = FAULT_PERCENT.min, max = FAULT_PERCENT.max))]
    pub percent: Option<f64>,
}
