//! The filters of a TrafficPolicy's features. The longer ones have files of their own.

use envoy_types::pb::envoy::extensions::filters::common::fault::v3::{FaultDelay, fault_delay::FaultDelaySecifier};
use envoy_types::pb::envoy::extensions::filters::http::body_size_limit::v3::BodySizeLimit;
use envoy_types::pb::envoy::extensions::filters::http::fault::v3::{FaultAbort, HttpFault, fault_abort::ErrorType};
use envoy_types::pb::google::protobuf::UInt64Value;
use portico_routing::model::TrafficFeature;

use super::{compression, error_pages, external_processing, lua, proto, rate_limit, wasm};
use crate::resources::filters::{ChainFilter, Stage, run, slot};

pub fn filters(feature: TrafficFeature) -> &'static [(Stage, ChainFilter)] {
    match feature {
        TrafficFeature::LocalRateLimit => &[
            (Stage::LimitsBeforeAuth, rate_limit::LOCAL_BEFORE_AUTH),
            (Stage::LimitsAfterAuth, rate_limit::LOCAL_AFTER_AUTH),
        ],
        TrafficFeature::GlobalRateLimit => &[
            (Stage::LimitsBeforeAuth, rate_limit::GLOBAL_BEFORE_AUTH),
            (Stage::LimitsAfterAuth, rate_limit::GLOBAL_AFTER_AUTH),
        ],
        TrafficFeature::MaxRequestBodyBytes => &[(Stage::LimitsBeforeAuth, BODY_LIMIT)],
        TrafficFeature::Compression => &[
            (Stage::Compression, compression::ZSTD),
            (Stage::Compression, compression::BROTLI),
            (Stage::Compression, compression::GZIP),
        ],
        TrafficFeature::ErrorPages => &[(Stage::ErrorPages, error_pages::FILTER)],
        TrafficFeature::Fault => &[(Stage::Fault, FAULT)],
        TrafficFeature::ExternalProcessing => &[(Stage::Extensions, external_processing::FILTER)],
        TrafficFeature::Lua => &[(Stage::Extensions, lua::FILTER)],
        TrafficFeature::Wasm => &[(Stage::Extensions, wasm::FILTER)],
        // These become fields of the route or of its cluster, or the rule's own session filter.
        TrafficFeature::Retry
        | TrafficFeature::Timeouts
        | TrafficFeature::Backend
        | TrafficFeature::StickyCookie
        | TrafficFeature::DirectResponse
        | TrafficFeature::CaseInsensitivePaths => &[],
    }
}

/// The body is counted as it streams, and not buffered.
const BODY_LIMIT: ChainFilter = slot("portico.body_limit", |rule, _| {
    let value = **rule.policies()?.traffic.max_request_body_bytes.as_ref()?;
    run(BodySizeLimit { max_request_bytes: Some(UInt64Value { value }) })
});

const FAULT: ChainFilter = slot("portico.fault", |rule, _| {
    let spec = rule.policies()?.traffic.fault.as_ref()?;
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
