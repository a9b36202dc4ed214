//! `ControlPlane` and `ControlPlaneRevision`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

use crate::{Condition, Extensions, RateLimitService, Resources, Toleration};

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
    printcolumn = r#"{"name":"Update","type":"string","jsonPath":".status.conditions[?(@.type==\"Updated\")].reason"}"#,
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
    /// How a new version replaces the running one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update_strategy: Option<UpdateStrategy>,
    /// The namespaces whose Gateways, routes and backends count. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watched_namespaces: Option<WatchedNamespaces>,
    /// The service behind global rate limits. It runs while a TrafficPolicy has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimitService>,
    /// Ways to change what Portico gives the proxies. All are off by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extensions: Option<Extensions>,
    #[serde(flatten)]
    pub pods: ControlPlanePods,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.rollbackTo) || (has(self.type) && self.type == 'RevisionBased')",
    "message": "rollbackTo needs the type RevisionBased",
}]))]
pub struct UpdateStrategy {
    /// `InPlace`, the default, rolls the control plane and all proxies at once. `RevisionBased` starts a second
    /// control plane, and moves Gateways to it a few at a time.
    #[serde(rename = "type")]
    pub type_: Option<UpdateType>,
    /// How many Gateways move at once. The default is 3.
    #[schemars(range(min = 1, max = 1000))]
    pub max_concurrent_gateways: Option<u16>,
    /// How long a Gateway's new Pods may take before the update halts. The default is 600.
    #[schemars(range(min = 1, max = 86400))]
    pub progress_deadline_seconds: Option<i32>,
    /// How long a revision stays after its last use. The default is 3600.
    #[schemars(range(min = 0))]
    pub prune_after_seconds: Option<i32>,
    /// An existing ControlPlaneRevision to move to, whatever `version` says and the operator runs.
    #[schemars(length(min = 1, max = 63))]
    pub rollback_to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateType {
    InPlace,
    RevisionBased,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.names) || has(self.selector)", "message": "set names, selector or both"},
    {
        "rule": "!has(self.selector) || !has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, \
                 e.operator in (has(e.values) ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist']))",
        "message": "selector.matchExpressions: the operator is In or NotIn with values, or Exists or DoesNotExist without",
    },
]))]
pub struct WatchedNamespaces {
    /// Namespaces by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1000), inner(regex(pattern = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")))]
    pub names: Option<Vec<String>>,
    /// Further namespaces, by their labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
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
    /// The revision that Gateways move to. It becomes the active one when they all have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_revision: Option<String>,
    /// `Ready` follows the active revision. `Updated` is true once the target is ready and has all unpinned Gateways.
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
    printcolumn = r#"{"name":"In use","type":"string","jsonPath":".status.conditions[?(@.type==\"InUse\")].status"}"#,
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
    /// The default image of its Gateways' proxies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub envoy_image: Option<String>,
    /// Ways to change what Portico gives the proxies. All are off by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extensions: Option<Extensions>,
    #[serde(flatten)]
    pub pods: ControlPlanePods,
}

/// The state of a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneRevisionStatus {
    /// `Ready` is true once every Pod runs this spec and at least one of them serves. `InUse` is false while
    /// nothing needs the revision.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
}
