//! Tracing by OpenTelemetry.

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::trace::v3::{OpenTelemetryConfig, tracing as provider};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager as manager;
use envoy_types::pb::envoy::extensions::tracers::opentelemetry::samplers::v3::{
    ParentBasedSamplerConfig, TraceIdRatioBasedSamplerConfig,
};
use envoy_types::pb::envoy::r#type::tracing::v3::{CustomTag, custom_tag};
use envoy_types::pb::envoy::r#type::v3::{FractionalPercent, fractional_percent::DenominatorType};

use crate::resources::{proto, services};
use crate::settings::Tracing;

/// Envoy's own `http.url` holds the query, and with it any API key or authorization code.
const COMPUTED_ATTRIBUTES: [(&str, &str); 2] =
    [("http.url", "%REQ(:SCHEME)%://%REQ(:AUTHORITY)%%PATH(NQ:PATH)%"), ("portico.route", "%ROUTE_NAME%")];

pub fn build(settings: &Tracing) -> manager::Tracing {
    let exporter = OpenTelemetryConfig {
        grpc_service: Some(services::grpc(services::TRACE_COLLECTOR)),
        service_name: settings.service_name.clone(),
        sampler: Some(sampler(settings.sampling_percent)),
        ..Default::default()
    };
    let tag = |name: &str, kind| CustomTag { tag: name.to_owned(), r#type: Some(kind) };
    let computed = COMPUTED_ATTRIBUTES.map(|(name, format)| tag(name, custom_tag::Type::Value(format.to_owned())));
    let fixed = (settings.attributes.iter())
        .map(|(name, value)| tag(name, custom_tag::Type::Literal(custom_tag::Literal { value: value.clone() })));
    manager::Tracing {
        provider: Some(provider::Http {
            name: "envoy.tracers.opentelemetry".into(),
            config_type: Some(provider::http::ConfigType::TypedConfig(proto::any(exporter))),
        }),
        custom_tags: computed.into_iter().chain(fixed).collect(),
        ..Default::default()
    }
}

/// Envoy's own sampling would also drop requests that their caller has sampled, and so break their traces.
fn sampler(percent: f64) -> TypedExtensionConfig {
    let share = FractionalPercent {
        numerator: (percent * 10_000.0).round() as u32,
        denominator: DenominatorType::Million.into(),
    };
    let ratio = TraceIdRatioBasedSamplerConfig { sampling_percentage: Some(share) };
    let wrapped_sampler = Some(proto::extension("envoy.tracers.opentelemetry.samplers.trace_id_ratio_based", ratio));
    proto::extension("envoy.tracers.opentelemetry.samplers.parent_based", ParentBasedSamplerConfig { wrapped_sampler })
}
