//! The `telemetry` section of `GatewayParameters`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TelemetryParameters {
    /// A record of each request, TCP connection and UDP session. By default it is text, on standard output.
    pub access_log: Option<AccessLogParameters>,
    /// Spans for HTTP requests. There are none by default.
    pub tracing: Option<TracingParameters>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessLogParameters {
    /// Whether to write to standard output. The default is true, unless `openTelemetry` is set.
    pub stdout: Option<bool>,
    /// The form of the lines on standard output. The default is `Text`.
    pub format: Option<AccessLogFormat>,
    /// A collector to send the records to.
    pub open_telemetry: Option<Collector>,
    /// Names of request headers to record as well.
    #[schemars(length(max = 16), inner(regex(pattern = "^[A-Za-z0-9_.-]{1,256}$")))]
    pub request_headers: Option<Vec<String>>,
    /// Names of response headers to record as well.
    #[schemars(length(max = 16), inner(regex(pattern = "^[A-Za-z0-9_.-]{1,256}$")))]
    pub response_headers: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AccessLogFormat {
    Text,
    #[serde(rename = "JSON")]
    Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TracingParameters {
    /// The collector to send spans to.
    pub open_telemetry: Collector,
    /// The share of requests to trace, among those that bring no `traceparent`. The default is 1.
    #[schemars(range(min = 0, max = 100))]
    pub sampling_percent: Option<f64>,
    /// The spans' `service.name`. The default is the Gateway's `NAME.NAMESPACE`.
    #[schemars(length(min = 1, max = 253))]
    pub service_name: Option<String>,
    /// Attributes with fixed text, for every span.
    #[schemars(extend("maxProperties" = 32))]
    pub attributes: Option<BTreeMap<String, String>>,
}

/// A receiver of OTLP over gRPC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Collector {
    /// A DNS name, such as `collector.monitoring.svc`, or an IP address.
    #[schemars(length(min = 1, max = 253))]
    pub host: String,
    /// The default is 4317.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<u16>,
    /// Whether to use TLS, and check the collector's certificate against the system's authorities.
    pub tls: Option<bool>,
}
