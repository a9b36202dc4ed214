//! A rule's timeouts, retries and session persistence.

use super::text;
use crate::api;
use crate::key::ObjectId;
use crate::model::{Retry, RuleOptions, Session};
use crate::status::Problem;

const DEFAULT_RETRIES: u32 = 2;

pub fn compile(route: &ObjectId, index: u16, rule: &api::Rule) -> Result<Option<Box<RuleOptions>>, Problem> {
    let mut options = RuleOptions::default();
    if let Some(timeouts) = &rule.timeouts {
        options.request_timeout = text::duration(timeouts.request.as_deref(), "timeouts.request")?;
        options.attempt_timeout = text::duration(timeouts.backend_request.as_deref(), "timeouts.backendRequest")?;
        if options.request_timeout.is_some() && options.attempt_timeout > options.request_timeout {
            return Err(Problem::unsupported("timeouts.backendRequest: must not be longer than timeouts.request"));
        }
    }
    options.retry = rule.retry.as_deref().map(retry).transpose().map_err(|problem| problem.at("retry"))?;
    if let Some(spec) = &rule.session_persistence {
        options.session = Some(session(route, index, rule, spec).map_err(|problem| problem.at("sessionPersistence"))?);
    }
    Ok((options != RuleOptions::default()).then(|| Box::new(options)))
}

fn retry(spec: &api::Retry) -> Result<Retry, Problem> {
    let codes = text::each(&spec.codes, "codes", |code| {
        let known = u32::try_from(*code).ok().filter(|code| (400..600).contains(code));
        known.ok_or_else(|| Problem::unsupported(format!("{code} is not an error status")))
    })?;
    let attempts = spec.attempts.map_or(Ok(DEFAULT_RETRIES), u32::try_from);
    let attempts = attempts.map_err(|_| Problem::unsupported("attempts: out of range"))?;
    Ok(Retry { codes, attempts, backoff: text::duration(spec.backoff.as_deref(), "backoff")? })
}

fn session(route: &ObjectId, index: u16, rule: &api::Rule, spec: &api::SessionPersistence) -> Result<Session, Problem> {
    let name = match &spec.session_name {
        Some(name) => text::token(name).map_err(|problem| problem.at("sessionName"))?.to_owned(),
        None => {
            // Sessions must not be shared between rules. A named rule keeps its sessions when rules are reordered.
            let rule = rule.name.as_ref().map_or_else(|| index.to_string(), ToString::to_string);
            format!("portico-{:016x}", xxhash_rust::xxh3::xxh3_64(format!("{route}/{rule}").as_bytes()))
        }
    };
    if spec.idle_timeout.is_some() {
        return Err(Problem::unsupported("idleTimeout: not supported; use absoluteTimeout"));
    }
    let lifetime = text::duration(spec.absolute_timeout.as_deref(), "absoluteTimeout")?;
    match (spec.r#type.as_str(), spec.cookie_config.as_ref().map(|config| config.lifetime_type.as_str())) {
        ("Cookie", Some("Permanent")) if lifetime.is_none() => {
            Err(Problem::unsupported("absoluteTimeout: a Permanent cookie needs one"))
        }
        ("Cookie", None | Some("Session" | "Permanent")) => Ok(Session::Cookie { name, lifetime }),
        ("Cookie", Some(other)) => Err(text::unknown(other, "Session and Permanent").at("cookieConfig.lifetimeType")),
        ("Header", _) if lifetime.is_some() => Err(Problem::unsupported("absoluteTimeout: supported only for cookies")),
        ("Header", _) => Ok(Session::Header { name: name.to_ascii_lowercase() }),
        (other, _) => Err(text::unknown(other, "Cookie and Header").at("type")),
    }
}
