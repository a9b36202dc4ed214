//! EnvoyPatchPolicy. Routing knows its targets and reports its status; the patches mean nothing here.

use serde::Deserialize;

use super::{Metadata, PolicyTarget};
use crate::key::{Key, Kind};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct EnvoyPatchPolicy {
    pub metadata: Metadata,
    pub spec: EnvoyPatchPolicySpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvoyPatchPolicySpec {
    pub target_refs: Box<[PolicyTarget]>,
    #[serde(default)]
    pub priority: i32,
    pub patches: Box<[ResourcePatch]>,
}

/// One JSON Patch operation, and the resource that it is for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ResourcePatch {
    pub r#type: String,
    pub name: String,
    pub op: String,
    pub path: String,
    pub from: Option<String>,
    pub value: Option<serde_json::Value>,
}

impl EnvoyPatchPolicy {
    pub fn gateways(&self) -> impl Iterator<Item = Key> {
        let targets = self.spec.target_refs.iter();
        let gateways = targets.filter(|target| Kind::find(&target.group, &target.kind) == Some(Kind::Gateway));
        gateways.map(|target| Key::new(&self.metadata.namespace, &target.name))
    }
}
