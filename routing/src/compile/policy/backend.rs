//! What a TrafficPolicy says about backends.

use std::time::Duration;

use portico_crds::policy::{self as spec, HashKeyType};

use super::values::{self, number, optional, period};
use crate::compile::text;
use crate::model::{
    BackendSettings, BalancingAlgorithm, CircuitBreaker, CredentialPlace, HashKey, HealthCheck, OutlierDetection,
    ProbeProtocol,
};
use crate::status::Problem;

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// An edit to a cluster takes effect only once its first probes have ended.
const LONGEST_PROBE: Duration = Duration::from_secs(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub fn compile(spec: &spec::BackendSettings) -> Result<BackendSettings, Problem> {
    Ok(BackendSettings {
        circuit_breaker: optional(&spec.circuit_breaker, "circuitBreaker", circuit_breaker)?.unwrap_or_default(),
        health_check: optional(&spec.health_check, "healthCheck", health_check)?,
        outlier_detection: optional(&spec.outlier_detection, "outlierDetection", outlier_detection)?,
        connect_timeout: period(&spec.connect_timeout, "connectTimeout")?,
        idle_timeout: values::limit(&spec.idle_timeout, "idleTimeout")?,
        ..optional(&spec.load_balancing, "loadBalancing", load_balancing)?.unwrap_or_default()
    })
}

fn load_balancing(spec: &spec::LoadBalancing) -> Result<BackendSettings, Problem> {
    let hashes = spec.algorithm == Some(BalancingAlgorithm::ConsistentHash);
    if hashes != spec.hash_on.is_some() {
        return Err(Problem::unsupported("must be set for ConsistentHash, and only for it").at("hashOn"));
    }
    if hashes && spec.prefer_same_zone {
        return Err(Problem::unsupported("cannot be combined with ConsistentHash").at("preferSameZone"));
    }
    Ok(BackendSettings {
        algorithm: spec.algorithm,
        hash_on: optional(&spec.hash_on, "hashOn", hash_key)?,
        prefers_same_zone: spec.prefer_same_zone,
        ..BackendSettings::default()
    })
}

fn hash_key(spec: &spec::HashKey) -> Result<HashKey, Problem> {
    match (spec.r#type, &spec.name) {
        (HashKeyType::Header, Some(name)) => Ok(HashKey::Part(CredentialPlace::Header, values::readable_header(name)?)),
        (HashKeyType::Cookie, Some(name)) => Ok(HashKey::Part(CredentialPlace::Cookie, text::token(name)?.into())),
        (HashKeyType::Query, Some(name)) => Ok(HashKey::Part(CredentialPlace::Query, text::token(name)?.into())),
        (HashKeyType::ClientAddress, None) => Ok(HashKey::ClientAddress),
        _ => Err(Problem::unsupported("must be set for all types but ClientAddress").at("name")),
    }
}

fn circuit_breaker(spec: &spec::CircuitBreaker) -> Result<CircuitBreaker, Problem> {
    Ok(CircuitBreaker {
        connections: number(spec.max_connections, spec::BREAKER_LIMIT, "maxConnections")?,
        pending_requests: number(spec.max_pending_requests, spec::BREAKER_LIMIT, "maxPendingRequests")?,
        requests: number(spec.max_requests, spec::BREAKER_LIMIT, "maxRequests")?,
        retries: number(spec.max_retries, spec::BREAKER_RETRIES, "maxRetries")?,
    })
}

fn health_check(spec: &spec::HealthCheck) -> Result<HealthCheck, Problem> {
    if spec.path.is_some() && spec.protocol != ProbeProtocol::HTTP {
        return Err(Problem::unsupported("only for protocol HTTP").at("path"));
    }
    let path =
        optional(&spec.path, "path", |path| values::sized(path, spec::PROBE_PATH_LENGTH.max))?.unwrap_or_default();
    let check = HealthCheck {
        protocol: spec.protocol,
        path: text::encode_path(&path, b"?"),
        hostname: optional(&spec.hostname, "hostname", |name| text::precise_hostname(name))?,
        interval: period(&spec.interval, "interval")?.unwrap_or(PROBE_INTERVAL),
        timeout: period(&spec.timeout, "timeout")?.unwrap_or(PROBE_TIMEOUT),
        unhealthy_threshold: number(spec.unhealthy_threshold, spec::PROBE_THRESHOLD, "unhealthyThreshold")?
            .unwrap_or(3),
        healthy_threshold: number(spec.healthy_threshold, spec::PROBE_THRESHOLD, "healthyThreshold")?.unwrap_or(1),
    };
    if check.timeout > LONGEST_PROBE {
        return Err(Problem::unsupported(format!("must not be longer than {LONGEST_PROBE:?}")).at("timeout"));
    }
    if check.interval < SHORTEST_INTERVAL {
        return Err(Problem::unsupported(format!("must not be shorter than {SHORTEST_INTERVAL:?}")).at("interval"));
    }
    Ok(HealthCheck { interval: values::at_least_one_second(check.interval), ..check })
}

fn outlier_detection(spec: &spec::OutlierDetection) -> Result<OutlierDetection, Problem> {
    Ok(OutlierDetection {
        disabled: spec.disabled,
        consecutive_failures: number(spec.consecutive_failures, spec::OUTLIER_FAILURES, "consecutiveFailures")?,
        ejection_time: period(&spec.ejection_time, "ejectionTime")?.map(values::at_least_one_second),
        max_ejection_percent: number(spec.max_ejection_percent, spec::EJECTION_PERCENT, "maxEjectionPercent")?,
    })
}
