//! `EnvoyPatchPolicy`.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// JSON patches to the xDS resources of Gateways.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "EnvoyPatchPolicy",
    doc = "JSON patches to the xDS resources of Gateways. It has no effect until the ControlPlane enables it.",
    namespaced,
    status = "crate::PolicyStatus",
    derive = "PartialEq",
    category = "portico",
    label("gateway.networking.k8s.io/policy", "Direct"),
    printcolumn = r#"{"name":"Priority","type":"integer","jsonPath":".spec.priority"}"#,
    printcolumn = r#"{"name":"Accepted","type":"string","jsonPath":".status.ancestors[0].conditions[?(@.type==\"Accepted\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.ancestors[0].conditions[?(@.type==\"Accepted\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct EnvoyPatchPolicySpec {
    /// Gateways in this namespace.
    #[schemars(length(min = 1, max = 16))]
    pub target_refs: Vec<PatchedGateway>,
    /// Policies are applied from the lowest priority to the highest, and the oldest first among equals.
    #[serde(default)]
    pub priority: i32,
    /// Applied in order. If one fails, none of them is applied.
    #[schemars(length(min = 1, max = 128))]
    pub patches: Vec<ResourcePatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PatchedGateway {
    /// Always `gateway.networking.k8s.io`.
    #[schemars(regex(pattern = r"^gateway\.networking\.k8s\.io$"))]
    pub group: String,
    /// Always `Gateway`.
    #[schemars(regex(pattern = "^Gateway$"))]
    pub kind: String,
    /// The Gateway's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourcePatch {
    /// The type of the resource.
    #[serde(rename = "type")]
    pub type_: PatchedType,
    /// Its name, as `portico translate` shows it, such as `tcp/443`.
    #[schemars(length(min = 1, max = 1024))]
    pub name: String,
    /// The JSON Patch operation.
    pub op: PatchOperation,
    /// A JSON Pointer into the resource. With `add`, the empty one makes a new cluster.
    #[schemars(length(max = 1024))]
    pub path: String,
    /// A JSON Pointer to the source of `copy` or `move`.
    #[schemars(length(max = 1024))]
    pub from: Option<String>,
    /// The value for `add`, `replace` or `test`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PatchedType {
    Listener,
    RouteConfiguration,
    Cluster,
    ClusterLoadAssignment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchOperation {
    Add,
    Remove,
    Replace,
    Move,
    Copy,
    Test,
}

fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}
