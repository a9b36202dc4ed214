//! The status of any Gateway API object or policy, as a cluster has stored it or as the engine computes it.

use portico_crds::{Condition, ConditionType};
use portico_routing::api::ParentReference;
use portico_routing::{Engine, ObjectId, status as computed};
use serde::Deserialize;

/// A field that a kind does not have is empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Vec<Condition>,
    addresses: Vec<Address>,
    listeners: Vec<ListenerStatus>,
    /// A route's parents, or a policy's ancestors.
    #[serde(alias = "ancestors")]
    pub parents: Vec<ParentStatus>,
}

#[derive(Deserialize)]
struct Address {
    value: String,
}

#[derive(Deserialize)]
struct ListenerStatus {
    name: String,
    #[serde(default)]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentStatus {
    #[serde(alias = "ancestorRef")]
    pub parent_ref: ParentReference,
    pub controller_name: String,
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

impl Status {
    /// The status that the engine gives an object.
    pub fn computed(engine: &Engine, id: &ObjectId) -> Self {
        let parent = |parent_ref, controller_name, conditions| ParentStatus {
            parent_ref,
            controller_name,
            conditions: convert(conditions),
        };
        let mut status = Self::default();
        match engine.status(id) {
            None => {}
            Some(computed::Status::Class { conditions }) => status.conditions = convert(conditions),
            Some(computed::Status::Listeners(owner)) => {
                status.conditions = convert(owner.conditions);
                for listener in owner.listeners {
                    let conditions = convert(listener.conditions);
                    status.listeners.push(ListenerStatus { name: listener.name, conditions });
                }
            }
            Some(computed::Status::Route { parents }) => {
                for entry in parents {
                    status.parents.push(parent(entry.parent_ref, entry.controller_name, entry.conditions));
                }
            }
            Some(computed::Status::Policy { ancestors }) => {
                for entry in ancestors {
                    status.parents.push(parent(entry.ancestor_ref, entry.controller_name, entry.conditions));
                }
            }
        }
        status
    }

    pub fn addresses(&self) -> Vec<&str> {
        self.addresses.iter().map(|address| address.value.as_str()).collect()
    }

    pub fn condition(&self, r#type: ConditionType) -> Option<&Condition> {
        Condition::find(&self.conditions, r#type)
    }

    pub fn listener_conditions(&self, name: &str) -> &[Condition] {
        self.listeners.iter().find(|listener| listener.name == name).map_or(&[], |listener| &listener.conditions)
    }
}

fn convert(conditions: Vec<computed::Condition>) -> Vec<Condition> {
    conditions.into_iter().map(|it| Condition::new(it.r#type, it.status, it.reason, it.message)).collect()
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_policys_ancestors_read_as_parents_with_the_defaults_of_a_reference() {
        let entry = json!({"ancestorRef": {"name": "edge"}, "controllerName": "example.com/other", "newField": 1});
        let status = Status::deserialize(json!({"ancestors": [entry]})).unwrap();
        assert_eq!(status.parents[0].parent_ref.kind, "Gateway");
    }
}
