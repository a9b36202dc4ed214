//! Local and global rate limits.
//!
//! A limit that reads headers or claims is counted after authentication, which supplies them. Any other is counted before,
//! so that it also limits attempts to guess a password. Where nothing authenticates, all are counted in one step.

use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::ApiVersion;
use envoy_types::pb::envoy::config::ratelimit::v3::RateLimitServiceConfig;
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::rate_limit::action::{self, ActionSpecifier};
use envoy_types::pb::envoy::config::route::v3::{self as route, HeaderMatcher, rate_limit};
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::{
    LocalRateLimitDescriptor, rate_limit_descriptor::Entry,
};
use envoy_types::pb::envoy::extensions::filters::http::local_ratelimit::v3::LocalRateLimit;
use envoy_types::pb::envoy::extensions::filters::http::ratelimit::v3 as global;
use envoy_types::pb::envoy::r#type::v3::TokenBucket;
use envoy_types::pb::google::protobuf::Any;
use portico_routing::model::{Filters, RateLimit, RateLimitKey, RateLimitUnit, Rule, Target};

use super::limit_keys::{self, Keys};
use super::proto;
use crate::resources::filters::{ChainFilter, run, slot};
use crate::resources::matching;
use crate::resources::services;

pub const LOCAL_BEFORE_AUTH: ChainFilter = slot("portico.local_limit", |rule, filters| local(rule, filters, false));
pub const GLOBAL_BEFORE_AUTH: ChainFilter = slot("portico.global_limit", |rule, filters| global(rule, filters, false));
pub const LOCAL_AFTER_AUTH: ChainFilter = slot("portico.local_user_limit", |rule, filters| local(rule, filters, true));
pub const GLOBAL_AFTER_AUTH: ChainFilter =
    slot("portico.global_user_limit", |rule, filters| global(rule, filters, true));
pub const KEYS_BEFORE_AUTH: ChainFilter = ChainFilter {
    name: "portico.limit_keys",
    idle: limit_keys::idle,
    per_route: |rule, filters| short_keys(rule, filters, Step { after_auth: false, is_global: false }).shorten(),
};
pub const KEYS_AFTER_AUTH: ChainFilter = ChainFilter {
    name: "portico.user_limit_keys",
    idle: limit_keys::idle,
    per_route: |rule, filters| short_keys(rule, filters, Step { after_auth: true, is_global: false }).shorten(),
};

const SERVICE_TIMEOUT: Duration = Duration::from_millis(500);
/// How many clients a proxy remembers for each local limit. The one seen longest ago is forgotten first.
const REMEMBERED_CLIENTS: u32 = 10_000;
/// One subscriber gets a whole network of this size.
const IPV6_CLIENT_BITS: u32 = 64;

/// The filters that count, in the order in which they see a request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    after_auth: bool,
    is_global: bool,
}

/// Each of a rule's limits, with the step that counts it.
fn steps<'a>(rule: &'a Rule, filters: &Filters) -> Option<Vec<(Step, &'a RateLimit)>> {
    let policies = rule.policies()?;
    let authenticates = policies.authenticates() || filters.external_auth.is_some();
    let step = |is_global: bool, limit: &'a RateLimit| {
        let is_read = |key: &RateLimitKey| matches!(key, RateLimitKey::Header(_) | RateLimitKey::Claim(_));
        let reads_request = !limit.headers.is_empty() || limit.keys.iter().any(is_read);
        (Step { after_auth: authenticates && reads_request, is_global }, limit)
    };
    let local = policies.traffic.local_rate_limit.iter().flat_map(|limits| limits.iter());
    let global = policies.traffic.global_rate_limit.iter().flat_map(|spec| spec.limits.iter());
    // Envoy asks the service only about requests that go to a backend, so each proxy counts the others by itself.
    let is_forwarded =
        rule.branches.iter().all(|branch| !matches!(branch.target, Target::Redirect(_) | Target::Direct(_)));
    Some(local.map(|limit| step(false, limit)).chain(global.map(|limit| step(is_forwarded, limit))).collect())
}

/// The rate limit service keeps only digests, so it is sent whole values.
fn short_keys(rule: &Rule, filters: &Filters, step: Step) -> Keys {
    if step.is_global {
        return Keys::default();
    }
    let counted = steps(rule, filters).into_iter().flatten().filter(|(own, _)| *own == step);
    Keys::of(rule, counted.map(|(_, limit)| limit))
}

fn local(rule: &Rule, filters: &Filters, after_auth: bool) -> Option<Any> {
    let descriptors = descriptors(rule, filters, Step { after_auth, is_global: false })?;
    let bucket = |tokens, seconds| {
        Some(TokenBucket {
            max_tokens: tokens,
            tokens_per_fill: proto::number(tokens),
            fill_interval: proto::seconds(seconds),
        })
    };
    let budget = |descriptor: &Descriptor<'_>| LocalRateLimitDescriptor {
        entries: descriptor.parts.iter().map(|(entry, _)| entry.clone()).collect(),
        token_bucket: bucket(descriptor.limit.requests, unit(descriptor.limit.unit).1),
        ..Default::default()
    };
    run(LocalRateLimit {
        stat_prefix: "policy".into(),
        filter_enabled: proto::per_million(proto::MILLION),
        filter_enforced: proto::per_million(proto::MILLION),
        // For the requests that no limit counts.
        token_bucket: bucket(u32::MAX, 1),
        always_consume_default_token_bucket: proto::boolean(false),
        descriptors: descriptors.iter().map(budget).collect(),
        rate_limits: descriptors.iter().map(Descriptor::actions).collect(),
        max_dynamic_descriptors: proto::number(REMEMBERED_CLIENTS),
        rate_limited_as_resource_exhausted: true,
        enable_retry_after_header: true,
        ..Default::default()
    })
}

fn global(rule: &Rule, filters: &Filters, after_auth: bool) -> Option<Any> {
    let spec = rule.policies()?.traffic.global_rate_limit.as_ref()?;
    let descriptors = descriptors(rule, filters, Step { after_auth, is_global: true })?;
    run(global::RateLimit {
        domain: "portico".into(),
        rate_limits: descriptors.iter().map(Descriptor::actions).collect(),
        rate_limit_service: Some(RateLimitServiceConfig {
            grpc_service: Some(services::grpc(services::RATE_LIMIT)),
            transport_api_version: ApiVersion::V3.into(),
        }),
        timeout: proto::duration(spec.timeout.unwrap_or(SERVICE_TIMEOUT)),
        failure_mode_deny: !spec.fails_open,
        enable_x_ratelimit_headers: global::rate_limit::XRateLimitHeadersRfcVersion::DraftVersion03.into(),
        disable_x_envoy_ratelimited_header: true,
        rate_limited_as_resource_exhausted: true,
        enable_retry_after_header: true,
        ..Default::default()
    })
}

fn unit(unit: RateLimitUnit) -> (&'static str, u64) {
    match unit {
        RateLimitUnit::Second => ("second", 1),
        RateLimitUnit::Minute => ("minute", 60),
        RateLimitUnit::Hour => ("hour", 3600),
        RateLimitUnit::Day => ("day", 86_400),
    }
}

/// An entry, whose value is empty where it varies, and how a request yields it.
type Part = (Entry, ActionSpecifier);

/// Each distinct list of entries is a budget. It carries its own limit, so the service needs no configuration.
struct Descriptor<'a> {
    limit: &'a RateLimit,
    parts: Vec<Part>,
    /// Only the last step does, since each would add headers of its own.
    sets_headers: bool,
}

impl Descriptor<'_> {
    fn actions(&self) -> route::RateLimit {
        let action = |(_, action): &Part| rate_limit::Action { action_specifier: Some(action.clone()) };
        let headers = if self.sets_headers {
            rate_limit::XRateLimitOption::DraftVersion03
        } else {
            rate_limit::XRateLimitOption::Off
        };
        route::RateLimit {
            actions: self.parts.iter().map(action).collect(),
            x_ratelimit_option: headers.into(),
            ..Default::default()
        }
    }
}

fn descriptors<'a>(rule: &'a Rule, filters: &Filters, step: Step) -> Option<Vec<Descriptor<'a>>> {
    let steps = steps(rule, filters)?;
    let sets_headers = steps.iter().all(|(other, _)| *other <= step);
    let short = short_keys(rule, filters, step);
    let mut descriptors = Vec::new();
    for (_, limit) in steps.into_iter().filter(|(own, _)| *own == step) {
        let mut common = vec![
            constant("budget", limit.name.clone()),
            constant("limit", format!("{}/{}", limit.requests, unit(limit.unit).0)),
        ];
        let conditions = limit.headers.iter().map(|(name, value)| matching::header(name, proto::exact(value)));
        common.extend(when("matching", conditions.collect(), true));
        let (mut by_header, mut present) = (Vec::new(), Vec::new());
        for (index, key) in limit.keys.iter().enumerate() {
            match key {
                RateLimitKey::Route => common.push(constant(&format!("route-{index}"), rule.route.to_string())),
                RateLimitKey::ClientAddress => common.push(client_address()),
                RateLimitKey::Claim(path) => common.extend(claim(rule, index, path, &short)),
                RateLimitKey::Header(name) => {
                    by_header.push(header(index, name, &short));
                    let header_match_specifier = Some(HeaderMatchSpecifier::PresentMatch(true));
                    present.push(HeaderMatcher { name: name.clone(), header_match_specifier, ..Default::default() });
                }
            }
        }
        // Envoy does not count a request that lacks a header, so leaving one out would lift the limit.
        let lacking = when("lacking", present, false).map(|part| [common.clone(), vec![part]].concat());
        let all = [[common, by_header].concat()].into_iter().chain(lacking);
        descriptors.extend(all.map(|parts| Descriptor { limit, parts, sets_headers }));
    }
    (!descriptors.is_empty()).then_some(descriptors)
}

fn entry(key: &str, value: &str) -> Entry {
    Entry { key: key.into(), value: value.into() }
}

fn constant(key: &str, value: String) -> Part {
    let entry = entry(key, &value);
    let action = action::GenericKey { descriptor_key: key.into(), descriptor_value: value, ..Default::default() };
    (entry, ActionSpecifier::GenericKey(action))
}

fn when(key: &str, headers: Vec<HeaderMatcher>, all_match: bool) -> Option<Part> {
    let action = action::HeaderValueMatch {
        descriptor_key: key.into(),
        descriptor_value: "headers".into(),
        expect_match: proto::boolean(all_match),
        headers,
        ..Default::default()
    };
    (!action.headers.is_empty()).then(|| (entry(key, "headers"), ActionSpecifier::HeaderValueMatch(action)))
}

fn header(index: usize, name: &str, short: &Keys) -> Part {
    let descriptor_key = format!("header-{index}");
    let entry = entry(&descriptor_key, "");
    if let metadata_key @ Some(_) = short.find(&[name.to_owned()]) {
        return (
            entry,
            ActionSpecifier::Metadata(action::MetaData { descriptor_key, metadata_key, ..Default::default() }),
        );
    }
    let action = action::RequestHeaders { header_name: name.into(), descriptor_key, skip_if_absent: false };
    (entry, ActionSpecifier::RequestHeaders(action))
}

fn client_address() -> Part {
    let masks =
        action::MaskedRemoteAddress { v6_prefix_mask_len: proto::number(IPV6_CLIENT_BITS), ..Default::default() };
    (entry("masked_remote_address", ""), ActionSpecifier::MaskedRemoteAddress(masks))
}

/// One part for each provider, since their subjects are different people.
fn claim(rule: &Rule, index: usize, path: &[String], short: &Keys) -> Vec<Part> {
    let part = |provider: &String| {
        let descriptor_key = format!("claim-{index}-{provider}");
        let entry = entry(&descriptor_key, "");
        let source = limit_keys::claim_source(provider, path);
        let metadata_key = Some(short.find(&source).unwrap_or_else(|| limit_keys::claim(&source)));
        let action = action::MetaData { descriptor_key, metadata_key, default_value: "-".into(), ..Default::default() };
        (entry, ActionSpecifier::Metadata(action))
    };
    limit_keys::providers(rule).map(part).collect()
}
