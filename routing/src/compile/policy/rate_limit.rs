//! Local and global rate limits.

use portico_crds::policy::{self as spec, FailureMode, RateLimitKeyType};

use super::values::{self, list};
use crate::compile::text;
use crate::key::Key;
use crate::model::{GlobalRateLimit, RateLimit, RateLimitKey};
use crate::status::Problem;

pub fn global(spec: &spec::GlobalRateLimit, policy: &Key) -> Result<GlobalRateLimit, Problem> {
    Ok(GlobalRateLimit {
        limits: limits(&spec.rules, policy)?,
        timeout: values::period(&spec.timeout, "timeout")?,
        fails_open: spec.failure_mode != Some(FailureMode::Deny),
    })
}

pub fn limits(rules: &[spec::RateLimitRule], policy: &Key) -> Result<Vec<RateLimit>, Problem> {
    let mut indexes = 0..;
    list(rules, spec::RATE_LIMIT_RULES, "rules", |rule| {
        Ok(RateLimit {
            name: format!("{policy}/{}", indexes.next().unwrap_or_default()),
            requests: values::between(rule.requests, spec::RATE_LIMIT_REQUESTS)
                .map_err(|problem| problem.at("requests"))?,
            unit: rule.unit,
            keys: list(&rule.per, spec::RATE_LIMIT_KEYS, "per", key)?,
            headers: list(&rule.headers, spec::RATE_LIMIT_HEADERS, "headers", |header| {
                Ok((header_name(&header.name)?, text::header_value(&header.value)?))
            })?,
        })
    })
}

fn key(spec: &spec::RateLimitKey) -> Result<RateLimitKey, Problem> {
    match (spec.r#type, &spec.name) {
        (RateLimitKeyType::Header, Some(name)) => header_name(name).map(RateLimitKey::Header),
        (RateLimitKeyType::Claim, Some(name)) => values::claim_path(name).map(RateLimitKey::Claim),
        (RateLimitKeyType::ClientAddress, None) => Ok(RateLimitKey::ClientAddress),
        (RateLimitKeyType::Route, None) => Ok(RateLimitKey::Route),
        _ => Err(Problem::unsupported("must be set for Header and Claim, and only for them").at("name")),
    }
}

fn header_name(name: &str) -> Result<String, Problem> {
    if name.eq_ignore_ascii_case("host") {
        return Err(
            Problem::unsupported("a client can spell Host in many ways; use one route for each hostname").at("name")
        );
    }
    values::readable_header(name)
}
