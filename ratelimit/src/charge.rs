//! What one descriptor asks of one counter.
//!
//! A descriptor starts with the entries `budget`, which names a rule of a policy, and `limit`, such as `100/minute`.
//! Each distinct list of further entries has a counter of its own.

use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::Entry;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::rate_limit::Unit;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::{Code, DescriptorStatus, RateLimit};
use envoy_types::pb::google::protobuf;

const UNITS: [(&str, Unit, u64); 4] =
    [("second", Unit::Second, 1), ("minute", Unit::Minute, 60), ("hour", Unit::Hour, 3600), ("day", Unit::Day, 86_400)];

pub struct Charge {
    pub budget: u64,
    /// A digest, since clients choose the values, which may be long or secret.
    pub counter: [u8; 16],
    pub limit: u32,
    pub window: Duration,
    unit: Unit,
}

/// A counter's state before a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    pub spent: u32,
    pub until_reset: Duration,
}

impl Charge {
    pub fn read(descriptor: &RateLimitDescriptor) -> Result<Self, &'static str> {
        let limit = match &descriptor.entries[..] {
            [budget, limit, ..] if budget.key == "budget" && limit.key == "limit" => &limit.value,
            _ => return Err("a descriptor must start with the entries `budget` and `limit`"),
        };
        let parsed = limit.split_once('/').and_then(|(requests, unit)| {
            Some((requests.parse().ok()?, UNITS.into_iter().find(|(name, ..)| *name == unit)?))
        });
        let (limit, (_, unit, seconds)) = parsed.ok_or("`limit` must be NUMBER/second, minute, hour or day")?;
        Ok(Self {
            budget: u64::from_le_bytes(digest(&descriptor.entries[..1])),
            counter: digest(&descriptor.entries),
            limit,
            window: Duration::from_secs(seconds),
            unit,
        })
    }

    pub fn fits(&self, usage: &Usage) -> bool {
        usage.spent < self.limit
    }

    /// The window of a counter opens with its first request.
    pub(crate) fn unused(&self) -> Usage {
        Usage { spent: 0, until_reset: self.window }
    }

    pub(crate) fn status(&self, usage: &Usage, was_spent: bool) -> DescriptorStatus {
        // Rounded up, so that a client that waits this long is let in.
        let seconds = i64::try_from(usage.until_reset.as_nanos().div_ceil(1_000_000_000)).unwrap_or(i64::MAX);
        DescriptorStatus {
            code: if self.fits(usage) { Code::Ok } else { Code::OverLimit }.into(),
            current_limit: Some(RateLimit {
                requests_per_unit: self.limit,
                unit: self.unit.into(),
                name: String::new(),
            }),
            limit_remaining: self.limit.saturating_sub(usage.spent).saturating_sub(was_spent.into()),
            duration_until_reset: Some(protobuf::Duration { seconds, nanos: 0 }),
            quota: None,
        }
    }
}

fn digest<const LENGTH: usize>(entries: &[Entry]) -> [u8; LENGTH] {
    let mut context = Context::new(&SHA256);
    for text in entries.iter().flat_map(|entry| [&entry.key, &entry.value]) {
        context.update(&(text.len() as u64).to_le_bytes());
        context.update(text.as_bytes());
    }
    let digest = context.finish();
    std::array::from_fn(|index| digest.as_ref()[index])
}
