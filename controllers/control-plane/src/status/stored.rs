//! The status that an object has in the cluster. Others write parts of it, so a part that does not parse counts as empty.

use portico_crds::Condition;
use portico_routing::api::ParentReference;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::ListenerStatus;

/// One type for all kinds: the fields that a kind lacks stay empty.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredStatus {
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    pub listeners: Vec<ListenerStatus>,
    #[serde(deserialize_with = "or_default")]
    pub attached_listener_sets: Option<usize>,
    #[serde(deserialize_with = "or_default")]
    pub parents: Vec<StoredEntry>,
    #[serde(deserialize_with = "or_default")]
    pub ancestors: Vec<StoredEntry>,
}

/// An entry in `parents` or `ancestors`. Reading one never fails, so no other controller's entry is ever lost.
#[derive(Debug)]
pub struct StoredEntry {
    pub reference: Option<ParentReference>,
    pub controller_name: String,
    pub conditions: Vec<Condition>,
    /// Another controller's entry is written back as this text, with the fields that Portico does not know.
    pub text: Box<RawValue>,
}

impl<'de> Deserialize<'de> for StoredEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Known {
            #[serde(alias = "ancestorRef", deserialize_with = "or_default")]
            parent_ref: Option<ParentReference>,
            controller_name: String,
            #[serde(deserialize_with = "or_default")]
            conditions: Vec<Condition>,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Known { parent_ref, controller_name, conditions } = serde_json::from_str(text.get()).unwrap_or_default();
        Ok(Self { reference: parent_ref, controller_name, conditions, text })
    }
}

impl StoredStatus {
    /// Whether any condition in it has this reason and message.
    pub fn reports(&self, reason: &str, message: &str) -> bool {
        let of_listeners = self.listeners.iter().flat_map(|listener| &listener.conditions);
        let of_entries = self.parents.iter().chain(&self.ancestors).flat_map(|entry| &entry.conditions);
        let mut all = self.conditions.iter().chain(of_listeners).chain(of_entries);
        all.any(|condition| condition.reason == reason && condition.message == message)
    }
}

pub(super) fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(field: D) -> Result<T, D::Error> {
    let text = <&RawValue>::deserialize(field)?;
    Ok(serde_json::from_str(text.get()).unwrap_or_default())
}
