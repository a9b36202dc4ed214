//! What a `TrafficPolicy` says about backends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Bounds;

pub const BREAKER_LIMIT: Bounds = Bounds::at_least(1);
pub const BREAKER_RETRIES: Bounds = Bounds::at_least(0);
pub const PROBE_PATH_LENGTH: Bounds = Bounds::new(1, 1024);
pub const PROBE_THRESHOLD: Bounds = Bounds::new(1, 100);
pub const OUTLIER_FAILURES: Bounds = Bounds::new(1, 1_000_000);
pub const EJECTION_PERCENT: Bounds = Bounds::new(1, 100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendSettings {
    /// How a Pod is chosen.
    pub load_balancing: Option<LoadBalancing>,
    /// Limits for each proxy and Service port. A request beyond them gets 503.
    pub circuit_breaker: Option<CircuitBreaker>,
    /// Probes each Pod from each proxy.
    pub health_check: Option<HealthCheck>,
    /// Avoids Pods whose requests fail. It is on by default.
    pub outlier_detection: Option<OutlierDetection>,
    /// The default is 5s.
    #[schemars(regex(pattern = super::DURATION))]
    pub connect_timeout: Option<String>,
    /// Closes an HTTP connection to a backend that has had no request for this long. The default is 1h.
    #[schemars(regex(pattern = super::DURATION))]
    pub idle_timeout: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancing {
    /// The default is `LeastRequest`.
    pub algorithm: Option<BalancingAlgorithm>,
    /// What `ConsistentHash` hashes.
    pub hash_on: Option<HashKey>,
    /// Uses the Pods in the proxy's own zone while there are healthy ones. Not with `ConsistentHash`.
    #[serde(default)]
    pub prefer_same_zone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BalancingAlgorithm {
    LeastRequest,
    RoundRobin,
    Random,
    ConsistentHash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HashKey {
    /// The part of the request.
    pub r#type: HashKeyType,
    /// The name of the header, cookie or query parameter.
    #[schemars(length(min = super::HTTP_NAME_LENGTH.min, max = super::HTTP_NAME_LENGTH.max))]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HashKeyType {
    Header,
    Cookie,
    Query,
    ClientAddress,
}

/// What is not set has no limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CircuitBreaker {
    /// Open connections.
    #[schemars(range(min = BREAKER_LIMIT.min))]
    pub max_connections: Option<i32>,
    /// Requests that wait for a connection.
    #[schemars(range(min = BREAKER_LIMIT.min))]
    pub max_pending_requests: Option<i32>,
    /// Requests under way.
    #[schemars(range(min = BREAKER_LIMIT.min))]
    pub max_requests: Option<i32>,
    /// Retries under way.
    #[schemars(range(min = BREAKER_RETRIES.min))]
    pub max_retries: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// `HTTP` expects a status of 200 to 399, `GRPC` uses the standard health service, and `TCP` only connects.
    pub protocol: ProbeProtocol,
    /// For HTTP. The default is `/`.
    #[schemars(length(min = PROBE_PATH_LENGTH.min, max = PROBE_PATH_LENGTH.max))]
    pub path: Option<String>,
    /// The `Host` header. The default is the Service's DNS name.
    #[schemars(length(min = 1, max = 253))]
    pub hostname: Option<String>,
    /// The default is 5s. Less than 1s counts as 1s.
    #[schemars(regex(pattern = super::DURATION))]
    pub interval: Option<String>,
    /// The default is 1s.
    #[schemars(regex(pattern = super::DURATION))]
    pub timeout: Option<String>,
    /// Timeouts or failed connections in a row that take a Pod out; a bad status does so at once. The default is 3.
    #[schemars(range(min = PROBE_THRESHOLD.min, max = PROBE_THRESHOLD.max))]
    pub unhealthy_threshold: Option<i32>,
    /// Passes in a row that bring it back. The default is 1.
    #[schemars(range(min = PROBE_THRESHOLD.min, max = PROBE_THRESHOLD.max))]
    pub healthy_threshold: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProbeProtocol {
    HTTP,
    GRPC,
    TCP,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutlierDetection {
    /// Switches it off.
    #[serde(default)]
    pub disabled: bool,
    /// Failed connections or 5xx responses in a row that take a Pod out. The default is 5.
    #[schemars(range(min = OUTLIER_FAILURES.min, max = OUTLIER_FAILURES.max))]
    pub consecutive_failures: Option<i32>,
    /// For how long, the first time; repeats take longer. The default is 30s. Less than 1s counts as 1s.
    #[schemars(regex(pattern = super::DURATION))]
    pub ejection_time: Option<String>,
    /// The share of Pods that may be out at once. The default is 50.
    #[schemars(range(min = EJECTION_PERCENT.min, max = EJECTION_PERCENT.max))]
    pub max_ejection_percent: Option<i32>,
}
