//! The limit on a request's body. The body is counted as it streams, and not buffered.

use envoy_types::pb::envoy::extensions::filters::http::body_size_limit::v3::BodySizeLimit;
use envoy_types::pb::google::protobuf::UInt64Value;

use super::{Feature, run, slot};

pub const FEATURE: Feature = slot("portico.body_limit", |rule, _| {
    let value = **rule.policies()?.max_request_body_bytes.as_ref()?;
    run(BodySizeLimit { max_request_bytes: Some(UInt64Value { value }) })
});
