//! How requests are limited, changed and sent to backends.

use std::sync::Arc;
use std::time::Duration;

use portico_crds::policy::TrafficPolicySpec;

use super::feature::features;
use super::size::{ENTRY_BYTES, FILTER_BYTES, ITEM_BYTES, item, items, length};
use super::{
    BalancingAlgorithm, ClaimPath, ClusterId, CompressionAlgorithm, CredentialPlace, Policies, ProbeProtocol,
    ProcessedPart, RateLimitUnit, Retry,
};

// A feature that weighs nothing here is part of the rule's options or of its match.
features! {
    enum TrafficFeature; struct TrafficFeatures; spec TrafficPolicySpec;

    LocalRateLimit(local_rate_limit: Vec<RateLimit>) = "rateLimit.local" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.rate_limit.as_ref().is_some_and(|limits| limits.local.is_some()),
        weight: |limits, all| FILTER_BYTES + weigh_rate_limits(limits, all),
    }
    GlobalRateLimit(global_rate_limit: GlobalRateLimit) = "rateLimit.global" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.rate_limit.as_ref().is_some_and(|limits| limits.global.is_some()),
        weight: |global, all| FILTER_BYTES + weigh_rate_limits(&global.limits, all),
    }
    Retry(retry: RetrySettings) = "retry" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.retry.is_some(),
        weight: |_, _| 0,
    }
    Timeouts(timeouts: RequestTimeouts) = "timeouts" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.timeouts.is_some(),
        weight: |_, _| 0,
    }
    Backend(backend: BackendSettings) = "backend" {
        scope: Tcp, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.backend.is_some(),
        weight: |settings, _| weigh_hash_key(settings),
    }
    StickyCookie(sticky_cookie: StickyCookie) = "stickyCookie" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.sticky_cookie.is_some(),
        weight: |_, _| 0,
    }
    MaxRequestBodyBytes(max_request_body_bytes: u64) = "maxRequestBodyBytes" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.max_request_body_bytes.is_some(),
        weight: |_, _| FILTER_BYTES,
    }
    Compression(compression: Compression) = "compression" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.compression.is_some(),
        weight: |compression, _| FILTER_BYTES + FILTER_BYTES * compression.algorithms.len() as u64,
    }
    DirectResponse(direct_response: Page) = "directResponse" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.direct_response.is_some(),
        weight: |page, _| weigh_page(page),
    }
    ErrorPages(error_pages: Vec<ErrorPage>) = "errorPages" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.error_pages.is_some(),
        weight: |pages, _| FILTER_BYTES + pages.iter().map(weigh_error_page).sum::<u64>(),
    }
    Fault(fault: Fault) = "fault" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: true,
        in_spec: |spec| spec.fault.is_some(),
        weight: |_, _| FILTER_BYTES,
    }
    CaseInsensitivePaths(case_insensitive_paths: bool) = "caseInsensitivePaths" {
        scope: Http, authenticates: false, if_invalid: SkipPolicy, tolerates_unknown_fields: false,
        in_spec: |spec| spec.case_insensitive_paths.is_some(),
        weight: |_, _| 0,
    }
    ExternalProcessing(external_processing: ExternalProcessing) = "externalProcessing" {
        scope: Http, authenticates: false, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.external_processing.is_some(),
        weight: |server, _| FILTER_BYTES + item(&server.cluster.to_string()) + item(&server.authority),
    }
    Lua(lua: String) = "lua" {
        scope: Http, authenticates: false, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.lua.is_some(),
        weight: |script, _| FILTER_BYTES + weigh_script(script),
    }
    Wasm(wasm: Wasm) = "wasm" {
        scope: Http, authenticates: false, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.wasm.is_some(),
        weight: |wasm, _| FILTER_BYTES + weigh_wasm(wasm),
    }
}

/// Each worker of a proxy has an interpreter for each copy of a script.
const INTERPRETER_BYTES: u64 = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct RateLimit {
    /// `namespace/policy/index`.
    pub name: String,
    pub requests: u32,
    pub unit: RateLimitUnit,
    pub keys: Vec<RateLimitKey>,
    /// The names and values that a request must have to be counted.
    pub headers: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum RateLimitKey {
    Header(String),
    ClientAddress,
    Claim(ClaimPath),
    Route,
}

#[derive(Debug, PartialEq, Eq)]
pub struct GlobalRateLimit {
    pub limits: Vec<RateLimit>,
    pub timeout: Option<Duration>,
    pub fails_open: bool,
}

#[derive(Debug, PartialEq)]
pub struct RetrySettings {
    pub retry: Retry,
    pub attempt_timeout: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct RequestTimeouts {
    pub request: Option<Duration>,
    /// Zero lifts the limit.
    pub idle: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct StickyCookie {
    pub name: Option<String>,
    pub lifetime: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Compression {
    pub algorithms: Vec<CompressionAlgorithm>,
    pub min_bytes: u32,
}

/// A response that the proxy writes.
#[derive(Debug, PartialEq, Eq)]
pub struct Page {
    /// `None` keeps that of the response that it replaces.
    pub status: Option<u32>,
    pub content_type: String,
    pub body: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ErrorPage {
    pub codes: Vec<u32>,
    pub page: Page,
}

/// Each with its share of a million requests.
#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    pub delay: Option<(Duration, u32)>,
    pub abort: Option<(u32, u32)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ExternalProcessing {
    pub cluster: ClusterId,
    pub authority: String,
    pub request: ProcessedPart,
    pub response: ProcessedPart,
    pub timeout: Option<Duration>,
    pub fails_open: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Wasm {
    /// Plugins of different names share no state.
    pub name: String,
    pub module: Arc<[u8]>,
    pub root_id: Option<String>,
    pub configuration: Option<String>,
    pub fails_open: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct BackendSettings {
    pub algorithm: Option<BalancingAlgorithm>,
    pub hash_on: Option<HashKey>,
    pub prefers_same_zone: bool,
    pub circuit_breaker: CircuitBreaker,
    pub health_check: Option<HealthCheck>,
    pub outlier_detection: Option<OutlierDetection>,
    pub connect_timeout: Option<Duration>,
    /// Zero lifts the limit.
    pub idle_timeout: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum HashKey {
    Part(CredentialPlace, String),
    ClientAddress,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct CircuitBreaker {
    pub connections: Option<u32>,
    pub pending_requests: Option<u32>,
    pub requests: Option<u32>,
    pub retries: Option<u32>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct HealthCheck {
    pub protocol: ProbeProtocol,
    pub path: String,
    pub hostname: Option<String>,
    pub interval: Duration,
    pub timeout: Duration,
    pub unhealthy_threshold: u32,
    pub healthy_threshold: u32,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct OutlierDetection {
    pub disabled: bool,
    pub consecutive_failures: Option<u32>,
    pub ejection_time: Option<Duration>,
    pub max_ejection_percent: Option<u32>,
}

/// A limit's keys are given both as a budget and as the way to find it, and all that again for requests that lack a
/// header.
fn weigh_rate_limits(limits: &[RateLimit], all: &Policies) -> u64 {
    let providers = all.security.jwt.as_ref().map_or(&[][..], |jwt| &jwt.providers);
    let key = |key: &RateLimitKey| match key {
        RateLimitKey::Header(name) => 4 * ITEM_BYTES + item(name),
        RateLimitKey::ClientAddress => 2 * ITEM_BYTES,
        // Room for a route's kind, namespace and name.
        RateLimitKey::Route => 2 * ENTRY_BYTES,
        RateLimitKey::Claim(claim) => {
            providers.iter().map(|provider| 2 * (ITEM_BYTES + item(&provider.name)) + items(claim)).sum()
        }
    };
    let limit = |limit: &RateLimit| {
        let conditions: u64 = limit.headers.iter().map(|(name, value)| item(name) + item(value)).sum();
        2 * conditions + 4 * (2 * ITEM_BYTES + item(&limit.name) + limit.keys.iter().map(key).sum::<u64>())
    };
    // Limits before and after authentication have a filter each.
    FILTER_BYTES + limits.iter().map(limit).sum::<u64>()
}

fn weigh_hash_key(settings: &BackendSettings) -> u64 {
    match &settings.hash_on {
        Some(HashKey::Part(_, name)) => item(name),
        Some(HashKey::ClientAddress) | None => 0,
    }
}

fn weigh_page(page: &Page) -> u64 {
    ENTRY_BYTES + item(&page.content_type) + length(&page.body)
}

fn weigh_error_page(error: &ErrorPage) -> u64 {
    ENTRY_BYTES + weigh_page(&error.page) + 4 * ITEM_BYTES * error.codes.len() as u64
}

/// Quoting can make four bytes of one.
fn weigh_script(script: &str) -> u64 {
    INTERPRETER_BYTES + 4 * length(script)
}

fn weigh_wasm(wasm: &Wasm) -> u64 {
    wasm.module.len() as u64 + 2 * item(&wasm.name) + items(wasm.root_id.iter().chain(&wasm.configuration))
}
