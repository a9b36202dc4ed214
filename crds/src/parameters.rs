//! `GatewayParameters`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, DnsParameters, Resources};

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<ProxyParameters>,
    /// How hostnames are published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dns: Option<DnsParameters>,
    /// What the Gateways of a class may decide for themselves. Only a class's parameters may set this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_overrides: Option<AllowedOverrides>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.replicas) && has(self.autoscaling))",
    "message": "set replicas or autoscaling, not both",
}]))]
pub struct ProxyParameters {
    /// A fixed number of Pods, with no autoscaler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: Option<i32>,
    /// Scaling by CPU use. This is the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
    /// Compute resources of the Envoy container. The default requests 100m of CPU and 128Mi of memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// How a terminating Pod lets go of its traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The fewest Pods. The default is two, or one on a cluster with a single Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub min_replicas: Option<i32>,
    /// The most Pods. The default is ten, or `minReplicas` if that is more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_replicas: Option<i32>,
    /// The mean CPU use to aim for, in percent of the request. The default is 80.
    #[serde(default, rename = "targetCPUUtilization", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub target_cpu_utilization: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// How long the Pod goes on accepting connections while it fails its health check. The default is 15.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3600))]
    pub delay_seconds: Option<i32>,
    /// How long after that it waits for open requests and TCP connections to end. The default is 60.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 86400))]
    pub timeout_seconds: Option<i32>,
}

/// Each list holds exact names, or prefixes that end in `*`. An empty list allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllowedOverrides {
    /// Fields that a Gateway's own parameters may set. The default is `proxy.replicas`, `proxy.autoscaling`,
    /// `proxy.resources`, `proxy.drain`, `dns.*` and `service.type` (the `networking.istio.io/service-type` annotation).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub fields: Option<Vec<String>>,
    /// Keys that a Gateway's `infrastructure.labels` may hold. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub labels: Option<Vec<String>>,
    /// Keys that a Gateway's `infrastructure.annotations` may hold. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
