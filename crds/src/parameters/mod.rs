//! `GatewayParameters`.

mod exposure;
mod hostnames;
mod proxy;
mod telemetry;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use exposure::*;
pub use hostnames::*;
pub use proxy::*;
pub use telemetry::*;

use crate::{Condition, DnsParameters};

/// Settings for the Gateways of a class, or for one Gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "GatewayParameters",
    plural = "gatewayparameters",
    singular = "gatewayparameters",
    doc = "Settings for proxies: the target of a GatewayClass's parametersRef or a Gateway's infrastructure.parametersRef.",
    namespaced,
    status = "GatewayParametersStatus",
    derive = "PartialEq",
    category = "portico",
    printcolumn = r#"{"name":"Accepted","type":"string","jsonPath":".status.conditions[?(@.type==\"Accepted\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct GatewayParametersSpec {
    /// The Envoy Pods.
    pub proxy: Option<ProxyParameters>,
    /// The Service in front of them.
    pub service: Option<ServiceParameters>,
    /// The platform's load balancer.
    pub load_balancer: Option<LoadBalancerParameters>,
    /// The addresses in the Gateway's status, and so in DNS.
    pub addresses: Option<AddressParameters>,
    /// Which namespaces may use which hostnames.
    pub hostnames: Option<HostnameParameters>,
    /// What the ListenerSets of other namespaces may do.
    pub listener_sets: Option<ListenerSetParameters>,
    /// How hostnames are published.
    pub dns: Option<DnsParameters>,
    /// Access logs and tracing. A change replaces the proxies' listeners, and so drains their connections.
    pub telemetry: Option<TelemetryParameters>,
    /// What the Gateways of a class may decide for themselves. Only a class's parameters may set this.
    pub allowed_overrides: Option<AllowedOverrides>,
}

/// Each list holds exact names, or prefixes that end in `*`. An empty list allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllowedOverrides {
    /// Fields that a Gateway's own parameters may set, such as `proxy.replicas`. By default they may size, drain and
    /// log their proxies and set `dns.*`, `hostnames.*`, `listenerSets.*` and `telemetry.*`, but not choose images, accounts, Nodes, host access or the load balancer.
    #[schemars(length(max = 64))]
    pub fields: Option<Vec<String>>,
    /// Keys that a Gateway's `infrastructure.labels` may hold. The default is all.
    #[schemars(length(max = 64))]
    pub labels: Option<Vec<String>>,
    /// Keys that a Gateway's `infrastructure.annotations` may hold. The default is all.
    #[schemars(length(max = 64))]
    pub annotations: Option<Vec<String>>,
}

/// The state of a set of parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GatewayParametersStatus {
    /// `Accepted` says whether the values are valid in themselves. A class may still forbid a Gateway to use them.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
}
