//! `ControlPlane` and `ControlPlaneRevision`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

use crate::{Condition, Resources, Toleration};

/// The xDS control plane that an installation should run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "ControlPlane",
    doc = "The xDS control plane that an installation of Portico runs while it has a GatewayClass.",
    status = "ControlPlaneStatus",
    derive = "PartialEq",
    category = "portico",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Revision","type":"string","jsonPath":".status.activeRevision"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneSpec {
    /// The installation that this object belongs to.
    #[serde(default = "crate::default_controller_name")]
    #[schemars(length(min = 1, max = 253))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "is immutable"}]))]
    pub controller_name: String,
    /// A tag of the operator's image repository. By default the control plane runs the operator's own image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"))]
    pub version: Option<String>,
    #[serde(flatten)]
    pub pods: ControlPlanePods,
}

/// How many control-plane Pods run, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlanePods {
    /// The number of Pods. The default is two, or one on a cluster with a single Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub replicas: Option<i32>,
    /// Compute resources of each Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Labels of the Nodes that may run the Pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Taints that the Pods tolerate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,
    /// The PriorityClass of the Pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
}

/// The state of a control plane.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneStatus {
    /// The ControlPlaneRevision that new Gateways are given to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_revision: Option<String>,
    /// `Ready` follows the active revision.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
}

/// One running version of a control plane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "ControlPlaneRevision",
    doc = "One running version of a ControlPlane. The operator writes it; edit the ControlPlane instead.",
    status = "ControlPlaneRevisionStatus",
    derive = "PartialEq",
    category = "portico",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Image","type":"string","jsonPath":".spec.image"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneRevisionSpec {
    /// The installation that this object belongs to.
    #[schemars(length(min = 1, max = 253))]
    pub controller_name: String,
    /// The image that the Pods run.
    #[schemars(length(min = 1))]
    pub image: String,
    #[serde(flatten)]
    pub pods: ControlPlanePods,
}

/// The state of a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneRevisionStatus {
    /// `Ready` is true once every Pod runs this spec and at least one of them serves.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
}
