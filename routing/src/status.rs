//! The status that routing gives each object, in the API's JSON shape but without timestamps.

use std::borrow::Cow;

use portico_crds::{ConditionType, Reason};
use serde::Serialize;

use crate::api::ParentReference;
pub use crate::problem::Problem;

/// The API refuses a longer condition message.
const MESSAGE_LIMIT: usize = 32_768;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: ConditionType,
    #[serde(serialize_with = "true_or_false")]
    pub status: bool,
    pub reason: Reason,
    pub message: Cow<'static, str>,
    pub observed_generation: i64,
}

fn true_or_false<S: serde::Serializer>(status: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(if *status { "True" } else { "False" })
}

impl Condition {
    pub(crate) fn accepted(problem: Option<&Problem>, success: &'static str, generation: i64) -> Self {
        Self::true_unless(problem, ConditionType::Accepted, Reason::Accepted, success, generation)
    }

    pub(crate) fn programmed(problem: Option<&Problem>, success: &'static str, generation: i64) -> Self {
        Self::true_unless(problem, ConditionType::Programmed, Reason::Programmed, success, generation)
    }

    pub(crate) fn resolved_refs(problem: Option<&Problem>, generation: i64) -> Self {
        let success = "All references are resolved";
        Self::true_unless(problem, ConditionType::ResolvedRefs, Reason::ResolvedRefs, success, generation)
    }

    fn true_unless(
        problem: Option<&Problem>,
        r#type: ConditionType,
        reason: Reason,
        message: &'static str,
        generation: i64,
    ) -> Self {
        match problem {
            Some(problem) => Self::reporting(r#type, false, problem, generation),
            None => Self { r#type, status: true, reason, message: message.into(), observed_generation: generation },
        }
    }

    pub(crate) fn reporting(r#type: ConditionType, status: bool, problem: &Problem, generation: i64) -> Self {
        let mut message = problem.message();
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { r#type, status, reason: problem.reason, message: message.into(), observed_generation: generation }
    }

    /// Whether it reports that something is not accepted, resolved or served. Warnings do not count.
    pub fn is_failure(&self) -> bool {
        match self.r#type {
            ConditionType::Accepted | ConditionType::ResolvedRefs | ConditionType::Programmed => !self.status,
            ConditionType::PartiallyInvalid | ConditionType::Conflicted => self.status,
            ConditionType::Shadowed
            | ConditionType::Overridden
            | ConditionType::ClientAddressHidden
            | ConditionType::OverlappingTLSConfig
            | ConditionType::InsecureFrontendValidationMode => false,
            // Routing writes none of these.
            ConditionType::SupportedVersion
            | ConditionType::LoadBalancerReady
            | ConditionType::DNSReady
            | ConditionType::Published
            | ConditionType::Ready
            | ConditionType::Updated
            | ConditionType::InUse => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Status {
    /// Of a GatewayClass.
    Class { conditions: Vec<Condition> },
    /// Of a Gateway or a ListenerSet.
    Listeners(ListenersStatus),
    /// This controller's entries only; none where no parent is ours.
    Route { parents: Vec<ParentStatus> },
    /// This controller's entries only; none where no Gateway of ours uses the target.
    Policy { ancestors: Vec<AncestorStatus> },
}

impl Status {
    pub fn conditions(&self) -> Vec<&Condition> {
        match self {
            Self::Class { conditions } => conditions.iter().collect(),
            Self::Listeners(status) => {
                status.conditions.iter().chain(status.listeners.iter().flat_map(|entry| &entry.conditions)).collect()
            }
            Self::Route { parents } => parents.iter().flat_map(|parent| &parent.conditions).collect(),
            Self::Policy { ancestors } => ancestors.iter().flat_map(|ancestor| &ancestor.conditions).collect(),
        }
    }
}

/// The engine has no clock, so the status writer puts in conditions and listeners of its own, with transition times.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenersStatus<C = Condition, L = ListenerStatus> {
    pub conditions: Vec<C>,
    pub listeners: Vec<L>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attached_listener_sets: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerStatus {
    pub name: String,
    pub supported_kinds: Vec<SupportedKind>,
    pub attached_routes: usize,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SupportedKind {
    pub group: &'static str,
    pub kind: &'static str,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentStatus {
    pub parent_ref: ParentReference,
    pub controller_name: String,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AncestorStatus {
    pub ancestor_ref: ParentReference,
    pub controller_name: String,
    pub conditions: Vec<Condition>,
}
