//! Tests of `portico-ratelimit`. `tests/cli/global_rate_limit.rs` runs it behind Envoy, over TLS and on Redis.
#![allow(clippy::unwrap_used)]

mod memory;
mod service;

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::Entry;

fn descriptor(entries: &[(&str, &str)]) -> RateLimitDescriptor {
    let entries = entries.iter().map(|(key, value)| Entry { key: (*key).into(), value: (*value).into() }).collect();
    RateLimitDescriptor { entries, ..Default::default() }
}
