//! Avoiding Pods whose requests fail.

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::OutlierDetection;
use portico_routing::model;

use super::proto;

const EJECTION_TIME: Duration = Duration::from_secs(30);
const MAX_EJECTION_PERCENT: u32 = 50;
/// How often ejected Pods are considered again. Each cluster has a timer, so Envoy's 10 s would keep an idle proxy busy.
const LONGEST_SWEEP: Duration = Duration::from_secs(30);

/// Only failures in a row count. Envoy's defaults for those, five, and for the time, 30 s, are ours too.
pub fn build(spec: &model::OutlierDetection) -> Option<OutlierDetection> {
    let sweep = spec.ejection_time.unwrap_or(EJECTION_TIME).min(LONGEST_SWEEP);
    (!spec.disabled).then(|| OutlierDetection {
        consecutive_5xx: spec.consecutive_failures.and_then(proto::number),
        interval: proto::duration(sweep),
        base_ejection_time: spec.ejection_time.and_then(proto::duration),
        max_ejection_percent: proto::number(spec.max_ejection_percent.unwrap_or(MAX_EJECTION_PERCENT)),
        enforcing_success_rate: proto::number(0),
        ..Default::default()
    })
}
