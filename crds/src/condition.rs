//! The standard status condition, shared by all kinds.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::named_enum::named_enum;

named_enum! {
    /// Every type of condition that Portico writes.
    pub enum ConditionType {
        Accepted,
        Programmed,
        ResolvedRefs,
        Conflicted,
        PartiallyInvalid,
        Shadowed,
        Overridden,
        ClientAddressHidden,
        OverlappingTLSConfig,
        InsecureFrontendValidationMode,
        SupportedVersion,
        LoadBalancerReady,
        DNSReady,
        Published,
        Ready,
        Updated,
        InUse,
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect that this condition is about.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// The cause, for programs.
    #[serde(default)]
    pub reason: String,
    /// The cause, for people.
    #[serde(default)]
    pub message: String,
    /// The `metadata.generation` that this condition describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When `status` last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl Condition {
    /// A condition without generation or time, which are filled in when it is merged with the stored ones.
    pub fn new(
        type_: impl AsRef<str>,
        status: impl Into<ConditionStatus>,
        reason: impl AsRef<str>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            type_: type_.as_ref().to_owned(),
            status: status.into(),
            reason: reason.as_ref().to_owned(),
            message: message.into(),
            observed_generation: None,
            last_transition_time: None,
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    pub fn find(conditions: &[Self], type_: impl AsRef<str>) -> Option<&Self> {
        conditions.iter().find(|condition| condition.type_ == type_.as_ref())
    }

    /// The schema of a list of conditions keyed by type, for `#[schemars(schema_with = "Condition::list_schema")]`.
    pub fn list_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Vec::<Self>::json_schema(generator);
        schema.insert("x-kubernetes-list-type".into(), "map".into());
        schema.insert("x-kubernetes-list-map-keys".into(), ["type"].into());
        schema
    }
}
