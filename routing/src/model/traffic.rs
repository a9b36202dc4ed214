//! How requests are limited, changed and sent to backends.

use std::sync::Arc;
use std::time::Duration;

use super::{
    BalancingAlgorithm, ClaimPath, ClusterId, CompressionAlgorithm, CredentialPlace, ProbeProtocol, ProcessedPart,
    RateLimitUnit, Retry,
};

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
