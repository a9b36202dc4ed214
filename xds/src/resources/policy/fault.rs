//! Fault injection.

use envoy_types::pb::envoy::extensions::filters::common::fault::v3::{FaultDelay, fault_delay::FaultDelaySecifier};
use envoy_types::pb::envoy::extensions::filters::http::fault::v3::{FaultAbort, HttpFault, fault_abort::ErrorType};

use super::{Feature, proto, run, slot};

pub const FEATURE: Feature = slot("portico.fault", |rule, _| {
    let spec = rule.policies()?.fault.as_ref()?;
    let share = |per_million| proto::per_million(per_million)?.default_value;
    let delay = spec.delay.map(|(duration, per_million)| FaultDelay {
        percentage: share(per_million),
        fault_delay_secifier: proto::duration(duration).map(FaultDelaySecifier::FixedDelay),
    });
    let abort = spec.abort.map(|(status, per_million)| FaultAbort {
        percentage: share(per_million),
        error_type: Some(ErrorType::HttpStatus(status)),
        ..Default::default()
    });
    run(HttpFault { delay, abort, disable_downstream_cluster_stats: true, ..Default::default() })
});
