//! TrafficPolicy, but for rate limits, backends and extension.

use std::time::Duration;

use portico_crds::Bounds;
use portico_crds::policy::{self as spec, TrafficPolicySpec};

use super::references::References;
use super::values::{self, list, optional};
use super::{backend, extension, feature, rate_limit};
use crate::compile::text;
use crate::model::{
    Compression, CompressionAlgorithm, ErrorPage, Fault, Page, RequestTimeouts, Retry, RetrySettings, StickyCookie,
    TrafficFeature, TrafficFeatures,
};
use crate::status::Problem;

const DEFAULT_BACKOFF: Duration = Duration::from_millis(25);
const DEFAULT_COMPRESSED_BYTES: u32 = 256;

pub fn compile(
    spec: &TrafficPolicySpec,
    references: &mut References<'_>,
    extensions_enabled: bool,
) -> Result<TrafficFeatures, Problem> {
    let TrafficPolicySpec {
        target_refs: _,
        locked: _,
        disable: _,
        rate_limit,
        retry,
        timeouts,
        backend,
        sticky_cookie,
        max_request_body_bytes,
        compression,
        direct_response,
        error_pages,
        fault,
        case_insensitive_paths,
        external_processing,
        lua,
        wasm,
    } = spec;
    let policy = &references.policy().key;
    let (local, global) = match rate_limit {
        Some(spec::RateLimits { local, global }) => (local, global),
        None => (&None, &None),
    };
    let built_in = TrafficFeatures {
        local_rate_limit: feature(local, TrafficFeature::LocalRateLimit, |spec| {
            rate_limit::limits(&spec.rules, policy)
        })?,
        global_rate_limit: feature(global, TrafficFeature::GlobalRateLimit, |spec| rate_limit::global(spec, policy))?,
        retry: feature(retry, TrafficFeature::Retry, self::retry)?,
        timeouts: feature(timeouts, TrafficFeature::Timeouts, self::timeouts)?,
        backend: feature(backend, TrafficFeature::Backend, backend::compile)?,
        sticky_cookie: feature(sticky_cookie, TrafficFeature::StickyCookie, self::sticky_cookie)?,
        max_request_body_bytes: feature(max_request_body_bytes, TrafficFeature::MaxRequestBodyBytes, body_limit)?,
        compression: feature(compression, TrafficFeature::Compression, self::compression)?,
        direct_response: feature(direct_response, TrafficFeature::DirectResponse, self::direct_response)?,
        error_pages: (error_pages.as_ref())
            .map(|pages| list(pages, spec::ERROR_PAGES, "spec.errorPages", error_page).map(Into::into))
            .transpose()?,
        fault: feature(fault, TrafficFeature::Fault, self::fault)?,
        case_insensitive_paths: case_insensitive_paths.map(Into::into),
        // These run users' code, and are compiled only where that is allowed.
        external_processing: None,
        lua: None,
        wasm: None,
    };
    extension::check_allowed(spec, extensions_enabled)?;
    Ok(TrafficFeatures {
        external_processing: feature(external_processing, TrafficFeature::ExternalProcessing, |spec| {
            extension::external_processing(spec, references)
        })?,
        lua: feature(lua, TrafficFeature::Lua, |spec| extension::lua(spec, references))?,
        wasm: feature(wasm, TrafficFeature::Wasm, |spec| extension::wasm(spec, references))?,
        ..built_in
    })
}

fn body_limit(bytes: &i64) -> Result<u64, Problem> {
    let min = spec::REQUEST_BODY_BYTES.min;
    let allowed = u64::try_from(*bytes).ok().filter(|bytes| *bytes >= min.into());
    allowed.ok_or_else(|| Problem::unsupported(format!("must be at least {min}")))
}

fn error_status(code: &i32) -> Result<u32, Problem> {
    values::between(*code, spec::ERROR_STATUS)
}

fn status(code: i32) -> Result<u32, Problem> {
    values::between(code, spec::RESPONSE_STATUS).map_err(|problem| problem.at("status"))
}

fn retry(spec: &spec::RetrySettings) -> Result<RetrySettings, Problem> {
    let backoff = values::period(&spec.backoff, "backoff")?.unwrap_or(DEFAULT_BACKOFF);
    let max_backoff = values::period(&spec.max_backoff, "maxBackoff")?;
    if max_backoff.is_some_and(|longest| longest < backoff) {
        return Err(Problem::unsupported("must not be shorter than backoff").at("maxBackoff"));
    }
    let retry = Retry {
        codes: list(&spec.codes, spec::RETRY_CODES, "codes", error_status)?,
        attempts: values::number(spec.attempts, spec::RETRY_ATTEMPTS, "attempts")?.unwrap_or(spec::DEFAULT_RETRIES),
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
    let name =
        optional(&spec.name, "name", |name| values::sized(text::token(name)?, spec::STICKY_COOKIE_NAME_LENGTH.max))?;
    Ok(StickyCookie { name, lifetime: values::period(&spec.lifetime, "lifetime")? })
}

fn compression(spec: &spec::Compression) -> Result<Compression, Problem> {
    use CompressionAlgorithm::{Brotli, Gzip, Zstd};
    let is_offered =
        |algorithm: &CompressionAlgorithm| spec.algorithms.is_empty() || spec.algorithms.contains(algorithm);
    Ok(Compression {
        algorithms: [Gzip, Brotli, Zstd].into_iter().filter(is_offered).collect(),
        min_bytes: values::number(spec.min_bytes, spec::COMPRESSION_MIN_BYTES, "minBytes")?
            .unwrap_or(DEFAULT_COMPRESSED_BYTES),
    })
}

fn content_type(spec: &Option<String>, default: &str) -> Result<String, Problem> {
    Ok(optional(spec, "contentType", |text| text::header_value(text))?.unwrap_or_else(|| default.to_owned()))
}

fn direct_response(spec: &spec::DirectResponse) -> Result<Page, Problem> {
    Ok(Page {
        status: Some(status(spec.status)?),
        content_type: content_type(&spec.content_type, "text/plain")?,
        body: values::sized(&spec.body, spec::DIRECT_BODY_LENGTH.max).map_err(|problem| problem.at("body"))?,
    })
}

fn error_page(spec: &spec::ErrorPage) -> Result<ErrorPage, Problem> {
    let page = Page {
        status: spec.status.map(status).transpose()?,
        content_type: content_type(&spec.content_type, "text/html; charset=utf-8")?,
        body: values::sized(&spec.body, spec::ERROR_PAGE_LENGTH.max).map_err(|problem| problem.at("body"))?,
    };
    Ok(ErrorPage { codes: list(&spec.codes, spec::ERROR_PAGE_CODES, "codes", error_status)?, page })
}

fn fault(spec: &spec::FaultInjection) -> Result<Fault, Problem> {
    let share = |percent: Option<f64>| {
        let (percent, Bounds { min, max }) = (percent.unwrap_or(100.0), spec::FAULT_PERCENT);
        if !(f64::from(min)..=f64::from(max)).contains(&percent) {
            return Err(Problem::unsupported(format!("{percent} is not between {min} and {max}")).at("percent"));
        }
        Ok((percent * 10_000.0).round() as u32)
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
