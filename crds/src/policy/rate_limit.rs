//! The rate limits of a `TrafficPolicy`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FailureMode;
use crate::Bounds;

pub const RATE_LIMIT_RULES: Bounds = Bounds::new(1, 16);
pub const RATE_LIMIT_REQUESTS: Bounds = Bounds::new(1, 1_000_000_000);
pub const RATE_LIMIT_KEYS: Bounds = Bounds::at_most(4);
pub const RATE_LIMIT_HEADERS: Bounds = Bounds::at_most(8);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimits {
    /// Counted by each proxy for itself.
    pub local: Option<LocalRateLimit>,
    /// Counted by the rate limit service, for all proxies together.
    pub global: Option<GlobalRateLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalRateLimit {
    /// A request that exceeds any of them gets 429.
    #[schemars(length(min = RATE_LIMIT_RULES.min, max = RATE_LIMIT_RULES.max))]
    pub rules: Vec<RateLimitRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GlobalRateLimit {
    /// A request that exceeds any of them gets 429.
    #[schemars(length(min = RATE_LIMIT_RULES.min, max = RATE_LIMIT_RULES.max))]
    pub rules: Vec<RateLimitRule>,
    /// What happens when the service fails. The default is `Allow`; `Deny` answers 500.
    pub failure_mode: Option<FailureMode>,
    /// How long to wait for the service. The default is 500ms.
    #[schemars(regex(pattern = super::DURATION))]
    pub timeout: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimitRule {
    /// How many requests are allowed in one `unit`.
    #[schemars(range(min = RATE_LIMIT_REQUESTS.min, max = RATE_LIMIT_REQUESTS.max))]
    pub requests: i32,
    /// The span of time.
    pub unit: RateLimitUnit,
    /// Each combination of these values has a budget of its own. Requests that lack one share a budget.
    #[serde(default)]
    #[schemars(length(max = RATE_LIMIT_KEYS.max))]
    pub per: Vec<RateLimitKey>,
    /// Counts only the requests that have all these headers.
    #[serde(default)]
    #[schemars(length(max = RATE_LIMIT_HEADERS.max))]
    pub headers: Vec<HeaderEquals>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RateLimitUnit {
    Second,
    Minute,
    Hour,
    Day,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimitKey {
    /// What tells budgets apart. `Claim` needs a SecurityPolicy with `jwt`.
    pub r#type: RateLimitKeyType,
    /// The name of the header or claim.
    #[schemars(length(min = super::HTTP_NAME_LENGTH.min, max = super::HTTP_NAME_LENGTH.max))]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RateLimitKeyType {
    Header,
    ClientAddress,
    Claim,
    Route,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeaderEquals {
    /// The header's name.
    #[schemars(length(min = super::HTTP_NAME_LENGTH.min, max = super::HTTP_NAME_LENGTH.max))]
    pub name: String,
    /// Its exact value.
    #[schemars(length(min = super::HEADER_VALUE_LENGTH.min, max = super::HEADER_VALUE_LENGTH.max))]
    pub value: String,
}
