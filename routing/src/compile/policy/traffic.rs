//! TrafficPolicy, but for rate limits, backends and extension.

use std::time::Duration;

use portico_crds::policy::{self as spec, TrafficPolicySpec};

use super::references::References;
use super::values::{self, list, optional};
use super::{backend, extension, feature, rate_limit};
use crate::compile::{options, text};
use crate::model::{
    Compression, CompressionAlgorithm, ErrorPage, Fault, Page, Policies, RequestTimeouts, Retry, RetrySettings,
    StickyCookie,
};
use crate::status::Problem;

const DEFAULT_BACKOFF: Duration = Duration::from_millis(25);
const DEFAULT_COMPRESSED_BYTES: u32 = 256;
/// Envoy's limit.
const DIRECT_BODY_LIMIT: usize = 4096;
const ERROR_BODY_LIMIT: usize = 32_768;

pub fn compile(
    spec: &TrafficPolicySpec,
    references: &mut References<'_>,
    extensions_enabled: bool,
) -> Result<Policies, Problem> {
    let policy = &references.policy().key;
    let (local, global) = spec.rate_limit.as_ref().map_or((&None, &None), |limits| (&limits.local, &limits.global));
    Ok(Policies {
        local_rate_limit: feature(local, "rateLimit.local", |spec| rate_limit::limits(&spec.rules, policy))?,
        global_rate_limit: feature(global, "rateLimit.global", |spec| rate_limit::global(spec, policy))?,
        retry: feature(&spec.retry, "retry", retry)?,
        timeouts: feature(&spec.timeouts, "timeouts", timeouts)?,
        backend: feature(&spec.backend, "backend", backend::compile)?,
        sticky_cookie: feature(&spec.sticky_cookie, "stickyCookie", sticky_cookie)?,
        max_request_body_bytes: feature(&spec.max_request_body_bytes, "maxRequestBodyBytes", |bytes| {
            u64::try_from(*bytes)
                .ok()
                .filter(|bytes| *bytes > 0)
                .ok_or_else(|| Problem::unsupported("must be at least 1"))
        })?,
        compression: feature(&spec.compression, "compression", compression)?,
        direct_response: feature(&spec.direct_response, "directResponse", direct_response)?,
        error_pages: (spec.error_pages.as_ref())
            .map(|pages| list(pages, 1..=16, "spec.errorPages", error_page).map(Into::into))
            .transpose()?,
        fault: feature(&spec.fault, "fault", fault)?,
        case_insensitive_paths: spec.case_insensitive_paths.map(Into::into),
        ..extension::compile(spec, references, extensions_enabled)?
    })
}

fn error_status(code: &i32) -> Result<u32, Problem> {
    values::between(*code, 400..=599)
}

fn status(code: i32) -> Result<u32, Problem> {
    values::between(code, 200..=599).map_err(|problem| problem.at("status"))
}

fn retry(spec: &spec::RetrySettings) -> Result<RetrySettings, Problem> {
    let backoff = values::period(&spec.backoff, "backoff")?.unwrap_or(DEFAULT_BACKOFF);
    let max_backoff = values::period(&spec.max_backoff, "maxBackoff")?;
    if max_backoff.is_some_and(|longest| longest < backoff) {
        return Err(Problem::unsupported("must not be shorter than backoff").at("maxBackoff"));
    }
    let retry = Retry {
        codes: list(&spec.codes, 0..=32, "codes", error_status)?,
        attempts: values::number(spec.attempts, 0..=options::MOST_RETRIES, "attempts")?
            .unwrap_or(options::DEFAULT_RETRIES),
        backoff: Some(backoff),
        max_backoff,
    };
    Ok(RetrySettings { retry, attempt_timeout: text::duration(spec.attempt_timeout.as_deref(), "attemptTimeout")? })
}

fn timeouts(spec: &spec::RequestTimeouts) -> Result<RequestTimeouts, Problem> {
    let request = text::duration(spec.request.as_deref(), "request")?;
    Ok(RequestTimeouts { request, idle: values::limit(&spec.idle, "idle")? })
}

fn sticky_cookie(spec: &spec::StickyCookie) -> Result<StickyCookie, Problem> {
    let name = optional(&spec.name, "name", |name| text::token(name).map(str::to_owned))?;
    Ok(StickyCookie { name, lifetime: values::period(&spec.lifetime, "lifetime")? })
}

fn compression(spec: &spec::Compression) -> Result<Compression, Problem> {
    use CompressionAlgorithm::{Brotli, Gzip, Zstd};
    let is_offered =
        |algorithm: &CompressionAlgorithm| spec.algorithms.is_empty() || spec.algorithms.contains(algorithm);
    Ok(Compression {
        algorithms: [Gzip, Brotli, Zstd].into_iter().filter(is_offered).collect(),
        min_bytes: values::number(spec.min_bytes, 1..=1 << 30, "minBytes")?.unwrap_or(DEFAULT_COMPRESSED_BYTES),
    })
}

fn content_type(spec: &Option<String>, default: &str) -> Result<String, Problem> {
    Ok(optional(spec, "contentType", |text| text::header_value(text))?.unwrap_or_else(|| default.to_owned()))
}

fn direct_response(spec: &spec::DirectResponse) -> Result<Page, Problem> {
    Ok(Page {
        status: Some(status(spec.status)?),
        content_type: content_type(&spec.content_type, "text/plain")?,
        body: values::sized(&spec.body, DIRECT_BODY_LIMIT).map_err(|problem| problem.at("body"))?,
    })
}

fn error_page(spec: &spec::ErrorPage) -> Result<ErrorPage, Problem> {
    let page = Page {
        status: spec.status.map(status).transpose()?,
        content_type: content_type(&spec.content_type, "text/html; charset=utf-8")?,
        body: values::sized(&spec.body, ERROR_BODY_LIMIT).map_err(|problem| problem.at("body"))?,
    };
    Ok(ErrorPage { codes: list(&spec.codes, 1..=64, "codes", error_status)?, page })
}

fn fault(spec: &spec::FaultInjection) -> Result<Fault, Problem> {
    let share = |percent: Option<f64>| match percent.unwrap_or(100.0) {
        percent @ 0.0..=100.0 => Ok((percent * 10_000.0).round() as u32),
        other => Err(Problem::unsupported(format!("{other} is not between 0 and 100")).at("percent")),
    };
    let delay = optional(&spec.delay, "delay", |delay| {
        Ok((values::period(&Some(delay.duration.clone()), "duration")?.unwrap_or_default(), share(delay.percent)?))
    })?;
    let abort = optional(&spec.abort, "abort", |abort| Ok((status(abort.status)?, share(abort.percent)?)))?;
    if delay.is_none() && abort.is_none() {
        return Err(Problem::unsupported("delay or abort must be set"));
    }
    Ok(Fault { delay, abort })
}
