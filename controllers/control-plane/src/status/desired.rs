//! The status that an object should have, in the API's shape but without transition times.

use portico_crds::{Condition, ConditionStatus, ConditionType, Reason};
use portico_routing::api::ParentReference;
use portico_routing::status::{self as engine, Status};
use serde::{Deserialize, Serialize};

use super::stored::or_default;

/// Reasons that every new Gateway passes through, and that deserve no Event.
const PASSING_REASONS: [Reason; 3] = [Reason::Pending, Reason::AddressNotAssigned, Reason::NoResources];

#[derive(Clone, Debug)]
pub struct DesiredStatus {
    pub shape: Shape,
    /// The conditions that deserve an Event when they are new.
    pub failures: Vec<engine::Condition>,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// Of a Gateway or a ListenerSet.
    Listeners(ListenersStatus),
    /// Of a ListenerSet without a Gateway. It only replaces a status that the control plane has written.
    Orphan(ListenersStatus),
    /// This controller's entries in a route's status.
    Parents(Vec<Entry>),
    /// This controller's entries in a policy's status.
    Ancestors(Vec<Entry>),
}

pub type ListenersStatus = engine::ListenersStatus<Condition, ListenerStatus>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListenerStatus {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub supported_kinds: Vec<SupportedKind>,
    pub attached_routes: usize,
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SupportedKind {
    pub group: String,
    pub kind: String,
}

/// What one controller says about one parent or ancestor.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub reference: EntryReference,
    pub controller_name: String,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum EntryReference {
    ParentRef(ParentReference),
    AncestorRef(ParentReference),
}

impl Entry {
    pub fn reference(&self) -> &ParentReference {
        let (EntryReference::ParentRef(reference) | EntryReference::AncestorRef(reference)) = &self.reference;
        reference
    }
}

impl DesiredStatus {
    /// `None` for a GatewayClass, whose status is the operator's.
    pub fn of(status: Status) -> Option<Self> {
        let is_lasting_failure = |it: &&engine::Condition| it.is_failure() && !PASSING_REASONS.contains(&it.reason);
        let failures = status.conditions().into_iter().filter(is_lasting_failure).cloned().collect();
        let shape = match status {
            Status::Class { .. } => return None,
            Status::Listeners(status) => Shape::Listeners(ListenersStatus {
                conditions: conditions(status.conditions),
                listeners: status.listeners.into_iter().map(listener).collect(),
                attached_listener_sets: status.attached_listener_sets,
            }),
            Status::Route { parents } => Shape::Parents(parents.into_iter().map(parent).collect()),
            Status::Policy { ancestors } => Shape::Ancestors(ancestors.into_iter().map(ancestor).collect()),
        };
        Some(Self { shape, failures })
    }

    /// A ListenerSet whose Gateway does not exist belongs to no controller, and must not go on looking served.
    pub fn orphan(generation: i64) -> Self {
        let pending = |type_| {
            let message = "spec.parentRef: no such Gateway exists";
            let condition = Condition::new(type_, ConditionStatus::Unknown, Reason::Pending, message);
            Condition { observed_generation: Some(generation), ..condition }
        };
        let conditions = vec![pending(ConditionType::Accepted), pending(ConditionType::Programmed)];
        let status = ListenersStatus { conditions, listeners: Vec::new(), attached_listener_sets: None };
        Self { shape: Shape::Orphan(status), failures: Vec::new() }
    }
}

fn conditions(conditions: Vec<engine::Condition>) -> Vec<Condition> {
    let convert = |it: engine::Condition| Condition {
        observed_generation: Some(it.observed_generation),
        ..Condition::new(it.r#type, it.status, it.reason, it.message)
    };
    conditions.into_iter().map(convert).collect()
}

fn listener(status: engine::ListenerStatus) -> ListenerStatus {
    let supported = |it: &engine::SupportedKind| SupportedKind { group: it.group.to_owned(), kind: it.kind.to_owned() };
    ListenerStatus {
        name: status.name,
        supported_kinds: status.supported_kinds.iter().map(supported).collect(),
        attached_routes: status.attached_routes,
        conditions: conditions(status.conditions),
    }
}

fn parent(status: engine::ParentStatus) -> Entry {
    Entry {
        reference: EntryReference::ParentRef(status.parent_ref),
        controller_name: status.controller_name,
        conditions: conditions(status.conditions),
    }
}

fn ancestor(status: engine::AncestorStatus) -> Entry {
    Entry {
        reference: EntryReference::AncestorRef(status.ancestor_ref),
        controller_name: status.controller_name,
        conditions: conditions(status.conditions),
    }
}
