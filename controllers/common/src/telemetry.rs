//! The `telemetry` section as the proxies' settings.

use std::net::IpAddr;

use portico_crds::{AccessLogFormat, AccessLogParameters, GatewayParametersSpec, TracingParameters};
use portico_routing::{FieldError, Key, hostname};
use portico_xds::settings::{AccessLog, Collector, GatewaySettings, LogFormat, Tracing};

use crate::overrides;

const OTLP_PORT: u16 = 4317;
const DEFAULT_SAMPLING_PERCENT: f64 = 1.0;
const MAX_HEADERS: usize = 16;
const ACCESS_LOG: &str = "spec.telemetry.accessLog";
const TRACING: &str = "spec.telemetry.tracing";

/// Each field is the Gateway's `own` if it is valid and the class allows it, and else the class's. The operator reports
/// what is passed over.
pub fn settings(gateway: &Key, class: &GatewayParametersSpec, own: &GatewayParametersSpec) -> GatewaySettings {
    let layers = |field| {
        let own = if overrides::allows(class, field) { own.telemetry.as_ref() } else { None };
        own.into_iter().chain(&class.telemetry)
    };
    let log = layers("telemetry.accessLog").find_map(|layer| access_log(layer.access_log.as_ref()?).ok());
    let tracing = layers("telemetry.tracing").find_map(|layer| tracing(gateway, layer.tracing.as_ref()?).ok());
    GatewaySettings { access_log: log.unwrap_or_default(), tracing, rate_limit_service: None }
}

pub fn check(spec: &GatewayParametersSpec) -> Result<(), FieldError> {
    let Some(telemetry) = &spec.telemetry else { return Ok(()) };
    if let Some(given) = &telemetry.access_log {
        access_log(given)?;
    }
    if let Some(given) = &telemetry.tracing {
        tracing(&Key::global(""), given)?;
    }
    Ok(())
}

fn invalid(section: &str, field: &str, cause: impl Into<String>) -> FieldError {
    FieldError::new(cause).at(format_args!("{section}.{field}"))
}

fn access_log(given: &AccessLogParameters) -> Result<AccessLog, FieldError> {
    let format = if given.format == Some(AccessLogFormat::Json) { LogFormat::Json } else { LogFormat::Text };
    Ok(AccessLog {
        stdout: given.stdout.unwrap_or(given.open_telemetry.is_none()).then_some(format),
        collector: given.open_telemetry.as_ref().map(|given| collector(ACCESS_LOG, given)).transpose()?,
        request_headers: header_names("requestHeaders", given.request_headers.as_deref().unwrap_or_default())?,
        response_headers: header_names("responseHeaders", given.response_headers.as_deref().unwrap_or_default())?,
    })
}

/// They become part of a format string, so nothing but plain names may pass.
fn header_names(field: &str, given: &[String]) -> Result<Vec<String>, FieldError> {
    if given.len() > MAX_HEADERS {
        return Err(invalid(ACCESS_LOG, field, format!("there are more than {MAX_HEADERS}")));
    }
    let mut names = Vec::new();
    for name in given.iter().map(|name| name.to_ascii_lowercase()) {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
            let cause = format!("{name:?} is not a header name of letters, digits, `_`, `.` and `-`");
            return Err(invalid(ACCESS_LOG, field, cause));
        }
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

fn tracing(gateway: &Key, given: &TracingParameters) -> Result<Tracing, FieldError> {
    let sampling_percent = given.sampling_percent.unwrap_or(DEFAULT_SAMPLING_PERCENT);
    if !(0.0..=100.0).contains(&sampling_percent) {
        return Err(invalid(TRACING, "samplingPercent", format!("{sampling_percent} is not between 0 and 100")));
    }
    let attributes = Vec::from_iter(given.attributes.clone().unwrap_or_default());
    if let Some((name, _)) = attributes.iter().find(|(name, value)| name.is_empty() || value.is_empty()) {
        return Err(invalid(TRACING, &format!("attributes[{name:?}]"), "neither a name nor a value may be empty"));
    }
    let default_name = || format!("{}.{}", gateway.name(), gateway.namespace());
    Ok(Tracing {
        collector: collector(TRACING, &given.open_telemetry)?,
        sampling_percent,
        service_name: given.service_name.clone().unwrap_or_else(default_name),
        attributes,
    })
}

fn collector(section: &str, given: &portico_crds::Collector) -> Result<Collector, FieldError> {
    let host = match given.host.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) if hostname::is_valid(&given.host) && !given.host.starts_with('*') => given.host.clone(),
        Err(_) => {
            let cause = format!("{:?} is not an IP address or a lower-case hostname", given.host);
            return Err(invalid(section, "openTelemetry.host", cause));
        }
    };
    match given.port.unwrap_or(OTLP_PORT) {
        0 => Err(invalid(section, "openTelemetry.port", "it must be between 1 and 65535")),
        port => Ok(Collector { host, port, tls: given.tls.unwrap_or(false) }),
    }
}
