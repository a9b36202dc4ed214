//! The status that routing gives each object, in the API's JSON shape but without timestamps.

use std::borrow::Cow;

use serde::Serialize;

use crate::api::ParentReference;

/// The API refuses a longer condition message.
const MESSAGE_LIMIT: usize = 32_768;

/// A user's mistake: the reason of the condition that reports it, and a message that names field and cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new("UnsupportedValue", message)
    }

    /// Puts the field at fault before the message.
    pub fn at(self, field: impl std::fmt::Display) -> Self {
        Self::new(self.reason, format!("{field}: {}", self.message))
    }

    /// The first problem's reason with all the messages.
    pub fn join<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> Option<Problem> {
        let mut problems = problems.into_iter();
        let mut joined = problems.next()?.clone();
        for problem in problems {
            joined.message.push_str("; ");
            joined.message.push_str(&problem.message);
        }
        Some(joined)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: &'static str,
    #[serde(serialize_with = "true_or_false")]
    pub status: bool,
    pub reason: &'static str,
    pub message: Cow<'static, str>,
    pub observed_generation: i64,
}

fn true_or_false<S: serde::Serializer>(status: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(if *status { "True" } else { "False" })
}

impl Condition {
    /// A condition that is good when true: false with `problem`, else true with its own type as the reason.
    pub(crate) fn unless(r#type: &'static str, problem: Option<&Problem>, fine: &'static str, generation: i64) -> Self {
        match problem {
            Some(problem) => Self::reporting(r#type, false, problem, generation),
            None => {
                Self { r#type, status: true, reason: r#type, message: fine.into(), observed_generation: generation }
            }
        }
    }

    pub(crate) fn reporting(r#type: &'static str, status: bool, problem: &Problem, generation: i64) -> Self {
        let message = &problem.message[..problem.message.floor_char_boundary(MESSAGE_LIMIT)];
        Self {
            r#type,
            status,
            reason: problem.reason,
            message: message.to_owned().into(),
            observed_generation: generation,
        }
    }

    /// Whether it reports that something is not accepted, resolved or served. Warnings do not count.
    pub fn is_failure(&self) -> bool {
        match self.r#type {
            "Accepted" | "ResolvedRefs" | "Programmed" => !self.status,
            "PartiallyInvalid" | "Conflicted" => self.status,
            _ => false,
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

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenersStatus {
    pub conditions: Vec<Condition>,
    pub listeners: Vec<ListenerStatus>,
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
