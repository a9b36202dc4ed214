//! What is recorded of each request or connection, and where it goes.

use envoy_types::pb::envoy::config::accesslog::v3::{self as accesslog, access_log::ConfigType};
use envoy_types::pb::envoy::config::core::v3::{SubstitutionFormatString, substitution_format_string::Format};
use envoy_types::pb::envoy::extensions::access_loggers::open_telemetry::v3::OpenTelemetryAccessLogConfig;
use envoy_types::pb::envoy::extensions::access_loggers::stream::v3::StdoutAccessLog;
use envoy_types::pb::google::protobuf::Any;
use envoy_types::pb::opentelemetry::proto::common::v1::{AnyValue, KeyValue, KeyValueList, any_value};
use prost::{Message, Name};

use crate::resources::{proto, services};
use crate::settings::{AccessLog, LogFormat};

const LOG_FORMAT_FIELD: u32 = 1;
const JSON_FORMAT_FIELD: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Http,
    Tcp,
    Udp,
}

/// The query is left out, since it may hold an API key or an authorization code.
const HTTP_FIELDS: [(&str, &str); 15] = [
    ("start_time", "%START_TIME%"),
    ("client", "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"),
    ("method", "%REQ(:METHOD)%"),
    ("authority", "%REQ(:AUTHORITY)%"),
    ("path", "%PATH(NQ:PATH)%"),
    ("protocol", "%PROTOCOL%"),
    ("response_code", "%RESPONSE_CODE%"),
    ("response_flags", "%RESPONSE_FLAGS%"),
    ("response_code_details", "%RESPONSE_CODE_DETAILS%"),
    ("route_name", "%ROUTE_NAME%"),
    ("upstream_host", "%UPSTREAM_HOST%"),
    ("bytes_received", "%BYTES_RECEIVED%"),
    ("bytes_sent", "%BYTES_SENT%"),
    ("duration_ms", "%DURATION%"),
    ("request_id", "%REQ(X-REQUEST-ID)%"),
];

struct Field {
    name: String,
    format: String,
    /// Whether its value may hold spaces.
    is_quoted: bool,
}

fn fields(log: &AccessLog, traffic: Traffic) -> Vec<Field> {
    let word = |(name, format): (&str, &str)| Field { name: name.into(), format: format.into(), is_quoted: false };
    if traffic != Traffic::Http {
        return connection_fields(traffic).into_iter().map(word).collect();
    }
    let header = |name: String, format: String| Field { name, format, is_quoted: true };
    let mut fields: Vec<Field> = HTTP_FIELDS.into_iter().map(word).collect();
    fields.push(header("user_agent".into(), "%REQ(USER-AGENT)%".into()));
    for (side, operator, names) in
        [("request", "REQ", &log.request_headers), ("response", "RESP", &log.response_headers)]
    {
        fields
            .extend(names.iter().map(|name| header(format!("{side}_header.{name}"), format!("%{operator}({name})%"))));
    }
    fields
}

/// A connection's cluster is named after its route. UDP sessions keep their figures in metadata.
fn connection_fields(traffic: Traffic) -> [(&'static str, &'static str); 10] {
    let either = |tcp, udp| if traffic == Traffic::Tcp { tcp } else { udp };
    [
        ("start_time", "%START_TIME%"),
        ("client", "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"),
        ("protocol", either("TCP", "UDP")),
        ("server_name", "%REQUESTED_SERVER_NAME%"),
        ("response_flags", "%RESPONSE_FLAGS%"),
        ("route_name", either("%UPSTREAM_CLUSTER_RAW%", "%DYNAMIC_METADATA(udp.proxy.session:cluster_name)%")),
        ("upstream_host", "%UPSTREAM_HOST%"),
        ("bytes_received", either("%BYTES_RECEIVED%", "%DYNAMIC_METADATA(udp.proxy.session:bytes_received)%")),
        ("bytes_sent", either("%BYTES_SENT%", "%DYNAMIC_METADATA(udp.proxy.session:bytes_sent)%")),
        ("duration_ms", "%DURATION%"),
    ]
}

pub fn sinks(log: &AccessLog, traffic: Traffic) -> Vec<accesslog::AccessLog> {
    let fields = fields(log, traffic);
    let stdout = log.stdout.map(|format| ("envoy.access_loggers.stdout", stdout(&fields, format)));
    let collector = log.collector.as_ref().map(|_| ("envoy.access_loggers.open_telemetry", open_telemetry(&fields)));
    let sink = |(name, config): (&str, Any)| accesslog::AccessLog {
        name: name.to_owned(),
        config_type: Some(ConfigType::TypedConfig(config)),
        ..Default::default()
    };
    stdout.into_iter().chain(collector).map(sink).collect()
}

fn line(fields: &[Field]) -> String {
    let piece = |field: &Field| if field.is_quoted { format!("\"{}\"", field.format) } else { field.format.clone() };
    fields.iter().map(piece).collect::<Vec<_>>().join(" ")
}

fn stdout(fields: &[Field], format: LogFormat) -> Any {
    let mut encoded = Vec::new();
    match format {
        LogFormat::Text => {
            let format = proto::inline(&(line(fields) + "\n")).map(Format::TextFormatSource);
            encoded = SubstitutionFormatString { format, ..Default::default() }.encode_to_vec();
        }
        // One entry at a time, which gives the map a fixed order.
        LogFormat::Json => {
            let entries = fields.iter().flat_map(|field| proto::field(&field.name, &field.format).encode_to_vec());
            proto::append_field(&mut encoded, JSON_FORMAT_FIELD, &entries.collect::<Vec<_>>());
        }
    }
    let mut value = Vec::new();
    proto::append_field(&mut value, LOG_FORMAT_FIELD, &encoded);
    Any { type_url: StdoutAccessLog::type_url(), value }
}

fn open_telemetry(fields: &[Field]) -> Any {
    let text = |text: String| Some(AnyValue { value: Some(any_value::Value::StringValue(text)) });
    let attribute =
        |field: &Field| KeyValue { key: field.name.clone(), value: text(field.format.clone()), ..Default::default() };
    proto::any(OpenTelemetryAccessLogConfig {
        log_name: "access".into(),
        grpc_service: Some(services::grpc(services::LOG_COLLECTOR)),
        body: text(line(fields)),
        attributes: Some(KeyValueList { values: fields.iter().map(attribute).collect() }),
        ..Default::default()
    })
}
