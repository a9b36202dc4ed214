//! Timeouts and retries.

use envoy_types::pb::envoy::config::route::v3::retry_policy::{RetryBackOff, RetryHostPredicate, retry_host_predicate};
use envoy_types::pb::envoy::config::route::v3::{RetryPolicy, RouteAction};
use envoy_types::pb::envoy::extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate;
use portico_routing::model::RuleOptions;

use crate::resources::proto;

/// How often to draw again for an endpoint that the request has not tried yet.
const HOST_DRAWS: i64 = 3;

pub fn apply(action: &mut RouteAction, options: Option<&RuleOptions>) {
    let RuleOptions { request_timeout, attempt_timeout, retry, policies, .. } = options.cloned().unwrap_or_default();
    // With one attempt, its limit can be the route's, which unlike Envoy's per-try timeout covers the response body.
    let timeout = if retry.is_some() { request_timeout } else { attempt_timeout.or(request_timeout) };
    // Zero lifts Envoy's default of 15 s.
    action.timeout = proto::duration(timeout.unwrap_or_default());
    action.idle_timeout = policies.and_then(|policies| proto::duration(policies.traffic.timeouts.as_ref()?.idle?));
    action.retry_policy = retry.map(|retry| RetryPolicy {
        retry_on: "connect-failure,refused-stream,reset,retriable-status-codes".into(),
        retriable_status_codes: retry.codes,
        num_retries: proto::number(retry.attempts),
        per_try_timeout: attempt_timeout.and_then(proto::duration),
        retry_back_off: retry.backoff.map(|base| RetryBackOff {
            base_interval: proto::duration(base),
            max_interval: retry.max_backoff.and_then(proto::duration),
        }),
        retry_host_predicate: vec![RetryHostPredicate {
            name: "envoy.retry_host_predicates.previous_hosts".into(),
            config_type: Some(retry_host_predicate::ConfigType::TypedConfig(proto::any(PreviousHostsPredicate {}))),
        }],
        host_selection_retry_max_attempts: HOST_DRAWS,
        ..Default::default()
    });
}
