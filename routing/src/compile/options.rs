//! A rule's timeouts, retries and session persistence, its own and its policies'.

use portico_crds::policy::{DEFAULT_RETRIES, ERROR_STATUS, RETRY_ATTEMPTS};

use super::policy::precedence::Effective;
use super::text;
use crate::api;
use crate::key::ObjectId;
use crate::model::{Policies, Retry, RuleOptions, Session, TrafficFeature, TrafficFeatures};
use crate::status::Problem;

pub fn compile(
    route: &ObjectId,
    index: u16,
    rule: &api::Rule,
    policies: Option<&Effective>,
) -> Result<Option<Box<RuleOptions>>, Problem> {
    let mut options = RuleOptions::default();
    if let Some(timeouts) = &rule.timeouts {
        options.request_timeout = text::duration(timeouts.request.as_deref(), "timeouts.request")?;
        options.attempt_timeout = text::duration(timeouts.backend_request.as_deref(), "timeouts.backendRequest")?;
        if options.request_timeout.is_some() && options.attempt_timeout > options.request_timeout {
            return Err(Problem::unsupported("must not be longer than timeouts.request").at("timeouts.backendRequest"));
        }
    }
    options.retry = rule.retry.as_deref().map(retry).transpose().map_err(|problem| problem.at("retry"))?;
    if let Some(spec) = &rule.session_persistence {
        options.session = Some(session(route, index, rule, spec).map_err(|problem| problem.at("sessionPersistence"))?);
    }
    if let Some(effective) = policies {
        apply_policies(&mut options, effective, rule, || cookie_name(route, index, rule));
    }
    Ok(boxed(options))
}

/// A rule that fails must still match the requests that it would have served.
pub fn of_failure(policies: Option<&Effective>) -> Option<Box<RuleOptions>> {
    let TrafficFeatures { case_insensitive_paths, error_pages, .. } = policies?.policies.traffic.clone();
    let kept = TrafficFeatures { case_insensitive_paths, error_pages, ..TrafficFeatures::default() };
    let policies = Policies::from(kept).shared();
    boxed(RuleOptions { policies, ..RuleOptions::default() })
}

fn boxed(options: RuleOptions) -> Option<Box<RuleOptions>> {
    (options != RuleOptions::default()).then(|| Box::new(options))
}

/// The rule's own fields are more specific than any policy, and yield only to a locked one.
fn apply_policies(
    options: &mut RuleOptions,
    effective: &Effective,
    rule: &api::Rule,
    cookie_name: impl FnOnce() -> String,
) {
    let policies = &effective.policies;
    let decides = |feature, has_own: bool| !has_own || effective.is_locked(feature);
    if decides(TrafficFeature::Retry, options.retry.is_some()) {
        options.retry = policies.traffic.retry.as_ref().map(|settings| settings.retry.clone());
        let limits =
            [options.attempt_timeout, policies.traffic.retry.as_ref().and_then(|settings| settings.attempt_timeout)];
        let mut limits = limits.into_iter().flatten();
        options.attempt_timeout = if effective.is_locked(TrafficFeature::Retry) { limits.min() } else { limits.next() };
    }
    let has_timeout = rule.timeouts.as_ref().is_some_and(|timeouts| timeouts.request.is_some());
    let limit = policies.traffic.timeouts.as_ref().and_then(|timeouts| timeouts.request);
    if let Some(limit) = limit
        && decides(TrafficFeature::Timeouts, has_timeout)
    {
        options.request_timeout = Some(limit);
        options.attempt_timeout = options.attempt_timeout.map(|own| own.min(limit));
    }
    if decides(TrafficFeature::StickyCookie, options.session.is_some()) {
        options.session = policies.traffic.sticky_cookie.as_ref().map(|cookie| Session::Cookie {
            name: cookie.name.clone().unwrap_or_else(cookie_name),
            lifetime: cookie.lifetime,
        });
    }
    options.policies = policies.clone().shared();
}

/// Sessions must not be shared between rules. A named rule keeps its sessions when rules are reordered.
fn cookie_name(route: &ObjectId, index: u16, rule: &api::Rule) -> String {
    let rule = rule.name.as_ref().map_or_else(|| index.to_string(), ToString::to_string);
    format!("portico-{:016x}", xxhash_rust::xxh3::xxh3_64(format!("{route}/{rule}").as_bytes()))
}

fn retry(spec: &api::Retry) -> Result<Retry, Problem> {
    let codes = text::each(&spec.codes, "codes", |code| {
        let known = u32::try_from(*code).ok().filter(|code| ERROR_STATUS.contains(*code));
        known.ok_or_else(|| Problem::unsupported(format!("{code} is not an error status")))
    })?;
    let attempts = spec.attempts.map_or(Ok(DEFAULT_RETRIES), u32::try_from);
    let attempts = attempts.map_err(|_| Problem::unsupported("out of range").at("attempts"))?;
    // Without a limit, one request would keep a proxy busy for as long as its backend fails.
    let attempts = attempts.min(RETRY_ATTEMPTS.max);
    Ok(Retry { codes, attempts, backoff: text::duration(spec.backoff.as_deref(), "backoff")?, max_backoff: None })
}

fn session(route: &ObjectId, index: u16, rule: &api::Rule, spec: &api::SessionPersistence) -> Result<Session, Problem> {
    let name = match &spec.session_name {
        Some(name) => text::token(name).map_err(|problem| problem.at("sessionName"))?.to_owned(),
        None => cookie_name(route, index, rule),
    };
    if spec.idle_timeout.is_some() {
        return Err(Problem::unsupported("not supported; use absoluteTimeout").at("idleTimeout"));
    }
    let lifetime = text::duration(spec.absolute_timeout.as_deref(), "absoluteTimeout")?;
    match (spec.r#type.as_str(), spec.cookie_config.as_ref().map(|config| config.lifetime_type.as_str())) {
        ("Cookie", Some("Permanent")) if lifetime.is_none() => {
            Err(Problem::unsupported("a Permanent cookie needs one").at("absoluteTimeout"))
        }
        ("Cookie", None | Some("Session" | "Permanent")) => Ok(Session::Cookie { name, lifetime }),
        ("Cookie", Some(other)) => Err(text::unknown(other, "Session and Permanent").at("cookieConfig.lifetimeType")),
        ("Header", _) if lifetime.is_some() => {
            Err(Problem::unsupported("supported only for cookies").at("absoluteTimeout"))
        }
        ("Header", _) => Ok(Session::Header { name: name.to_ascii_lowercase() }),
        (other, _) => Err(text::unknown(other, "Cookie and Header").at("type")),
    }
}
