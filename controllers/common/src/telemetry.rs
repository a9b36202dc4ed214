//! The `telemetry` section as the proxies' settings.

use std::net::IpAddr;

use portico_crds::{AccessLogFormat, AccessLogParameters, GatewayParametersSpec, TracingParameters};
use portico_routing::{Key, hostname};
use portico_xds::settings::{AccessLog, Collector, GatewaySettings, LogFormat, Tracing};

use crate::overrides;

const OTLP_PORT: u16 = 4317;
const DEFAULT_SAMPLING_PERCENT: f64 = 1.0;
const MAX_HEADERS: usize = 16;

/// Each field is the Gateway's `own` if it is valid and the class allows it, and else the class's. The operator reports
/// what is passed over.
pub fn settings(gateway: &Key, class: &GatewayParametersSpec, own: &GatewayParametersSpec) -> GatewaySettings {
    let layers = |field| {
        let own = own.telemetry.iter().filter(move |_| overrides::allows(class, field));
        own.chain(&class.telemetry)
    };
    let log = layers("telemetry.accessLog").find_map(|layer| access_log(layer.access_log.as_ref()?).ok());
    let tracing = layers("telemetry.tracing").find_map(|layer| tracing(gateway, layer.tracing.as_ref()?).ok());
    GatewaySettings { access_log: log.unwrap_or_default(), tracing, rate_limit_service: None }
}

pub fn check(spec: &GatewayParametersSpec) -> Result<(), String> {
    let Some(telemetry) = &spec.telemetry else { return Ok(()) };
    let log = telemetry.access_log.as_ref().map(access_log).transpose();
    log.map_err(|cause| format!("spec.telemetry.accessLog.{cause}"))?;
    let tracing = telemetry.tracing.as_ref().map(|given| tracing(&Key::global(""), given)).transpose();
    tracing.map(drop).map_err(|cause| format!("spec.telemetry.tracing.{cause}"))
}

fn access_log(given: &AccessLogParameters) -> Result<AccessLog, String> {
    let format = if given.format == Some(AccessLogFormat::Json) { LogFormat::Json } else { LogFormat::Text };
    Ok(AccessLog {
        stdout: given.stdout.unwrap_or(given.open_telemetry.is_none()).then_some(format),
        collector: given.open_telemetry.as_ref().map(collector).transpose()?,
        request_headers: header_names("requestHeaders", given.request_headers.as_deref().unwrap_or_default())?,
        response_headers: header_names("responseHeaders", given.response_headers.as_deref().unwrap_or_default())?,
    })
}

/// They become part of a format string, so nothing but plain names may pass.
fn header_names(field: &str, given: &[String]) -> Result<Vec<String>, String> {
    if given.len() > MAX_HEADERS {
        return Err(format!("{field}: there are more than {MAX_HEADERS}"));
    }
    let mut names = Vec::new();
    for name in given.iter().map(|name| name.to_ascii_lowercase()) {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
            return Err(format!("{field}: {name:?} is not a header name of letters, digits, `_`, `.` and `-`"));
        }
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}

fn tracing(gateway: &Key, given: &TracingParameters) -> Result<Tracing, String> {
    let sampling_percent = given.sampling_percent.unwrap_or(DEFAULT_SAMPLING_PERCENT);
    if !(0.0..=100.0).contains(&sampling_percent) {
        return Err(format!("samplingPercent: {sampling_percent} is not between 0 and 100"));
    }
    let attributes = Vec::from_iter(given.attributes.clone().unwrap_or_default());
    if let Some((name, _)) = attributes.iter().find(|(name, value)| name.is_empty() || value.is_empty()) {
        return Err(format!("attributes[{name:?}]: neither a name nor a value may be empty"));
    }
    let default_name = || format!("{}.{}", gateway.name(), gateway.namespace());
    Ok(Tracing {
        collector: collector(&given.open_telemetry)?,
        sampling_percent,
        service_name: given.service_name.clone().unwrap_or_else(default_name),
        attributes,
    })
}

fn collector(given: &portico_crds::Collector) -> Result<Collector, String> {
    let host = match given.host.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) if hostname::is_valid(&given.host) && !given.host.starts_with('*') => given.host.clone(),
        Err(_) => {
            return Err(format!("openTelemetry.host: {:?} is not an IP address or a lower-case hostname", given.host));
        }
    };
    match given.port.unwrap_or(OTLP_PORT) {
        0 => Err("openTelemetry.port: it must be between 1 and 65535".into()),
        port => Ok(Collector { host, port, tls: given.tls.unwrap_or(false) }),
    }
}
