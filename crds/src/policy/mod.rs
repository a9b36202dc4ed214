//! `SecurityPolicy`, `TrafficPolicy` and `ClientPolicy`, and what they share.

mod backend;
mod client;
mod extension;
mod rate_limit;
mod security;
mod traffic;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use backend::*;
pub use client::*;
pub use extension::*;
pub use rate_limit::*;
pub use security::*;
pub use traffic::*;

use crate::{Bounds, Condition};

pub const TARGET_REFS: Bounds = Bounds::new(1, 16);
pub const ANCESTORS: Bounds = Bounds::at_most(16);
pub const PORT: Bounds = Bounds::new(1, 65_535);
pub const HTTP_NAME_LENGTH: Bounds = Bounds::new(1, 256);
pub const HEADER_VALUE_LENGTH: Bounds = Bounds::new(1, 4096);

/// Gateway API's form of a duration.
const DURATION: &str = "^([0-9]{1,5}(h|m|s|ms)){1,4}$";

/// An object in the policy's own namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// The API group of the target.
    #[serde(default)]
    pub group: TargetGroup,
    /// The kind of the target.
    pub kind: TargetKind,
    /// The name of the target.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Narrows the target to the listener or rule of this name.
    #[schemars(length(min = 1, max = 253))]
    pub section_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetGroup {
    #[default]
    #[serde(rename = "gateway.networking.k8s.io")]
    GatewayApi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    Gateway,
    ListenerSet,
    HTTPRoute,
    GRPCRoute,
    TLSRoute,
    TCPRoute,
}

/// A port of a Service. One in another namespace needs a ReferenceGrant there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceRef {
    /// The Service's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its namespace. The default is the policy's.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
    /// The number of the port.
    #[schemars(range(min = PORT.min, max = PORT.max))]
    pub port: i32,
}

/// A Secret. One in another namespace needs a ReferenceGrant there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its namespace. The default is the policy's.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

/// A ConfigMap or Secret. One in another namespace needs a ReferenceGrant there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DataRef {
    /// The object's kind.
    #[serde(default)]
    pub kind: DataKind,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its namespace. The default is the policy's.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DataKind {
    #[default]
    ConfigMap,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailureMode {
    Allow,
    Deny,
}

/// The state of a policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyStatus {
    /// One entry for each Gateway that the policy reaches, and for each target that does not exist.
    #[serde(default)]
    #[schemars(length(max = ANCESTORS.max))]
    pub ancestors: Vec<PolicyAncestor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyAncestor {
    /// The object that the conditions are about.
    pub ancestor_ref: AncestorRef,
    /// The installation that wrote this entry.
    pub controller_name: String,
    /// `Accepted`, `ResolvedRefs`, and `Overridden` where another policy takes precedence.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AncestorRef {
    /// The object's API group.
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}
