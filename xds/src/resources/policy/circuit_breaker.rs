//! Circuit breakers.

use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, circuit_breakers::Thresholds};
use portico_routing::model::CircuitBreaker;

use super::proto;

/// What is not set is unlimited: Envoy's own limits, 1,024 requests and 3 retries at once, would be a hidden cap.
pub fn build(spec: &CircuitBreaker) -> CircuitBreakers {
    let limit = |most: Option<u32>| proto::number(most.unwrap_or(u32::MAX));
    let thresholds = Thresholds {
        max_connections: limit(spec.connections),
        max_pending_requests: limit(spec.pending_requests),
        max_requests: limit(spec.requests),
        max_retries: limit(spec.retries),
        ..Default::default()
    };
    CircuitBreakers { thresholds: vec![thresholds], ..Default::default() }
}
