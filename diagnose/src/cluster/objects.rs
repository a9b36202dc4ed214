//! Listed objects before they get a type, and shorthands for their metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use portico_routing::Key;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

/// One item of a list. Items are parsed singly, so that an unreadable item does not hide the others.
pub struct RawObject {
    /// A list of a built-in kind leaves the kind out of its items.
    pub kind: String,
    pub json: Box<RawValue>,
}

/// The part of an object that any kind has.
#[derive(Default, Deserialize)]
pub struct Head {
    pub metadata: ObjectMeta,
}

impl RawObject {
    /// The error names the object.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(self.json.get())
            .map_err(|cause| format!("{} {} cannot be read: {cause}", self.kind, self.metadata().key()))
    }

    pub fn metadata(&self) -> ObjectMeta {
        serde_json::from_str::<Head>(self.json.get()).unwrap_or_default().metadata
    }

    /// The whole object with its kind, including the fields that this release does not know.
    pub fn to_value(&self) -> Value {
        self.fields().into()
    }

    pub(super) fn fields(&self) -> serde_json::Map<String, Value> {
        let mut fields: serde_json::Map<String, Value> = serde_json::from_str(self.json.get()).unwrap_or_default();
        fields.insert("kind".to_owned(), self.kind.clone().into());
        fields
    }
}

/// Parses what it can, and adds a line to `unreadable` for each other object.
pub fn parse_all<T: DeserializeOwned>(objects: &[RawObject], unreadable: &mut Vec<String>) -> Vec<T> {
    let mut parsed = Vec::new();
    for object in objects {
        match object.parse() {
            Ok(object) => parsed.push(object),
            Err(cause) => unreadable.push(cause),
        }
    }
    parsed
}

pub trait MetadataExt {
    fn name(&self) -> &str;
    /// Empty for a cluster-scoped object.
    fn namespace(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn owners(&self) -> &[OwnerReference];

    fn key(&self) -> Key {
        Key::new(self.namespace(), self.name())
    }

    fn is_owned_by(&self, uid: &str) -> bool {
        self.owners().iter().any(|owner| owner.uid == uid)
    }
}

impl MetadataExt for ObjectMeta {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn owners(&self) -> &[OwnerReference] {
        self.owner_references.as_deref().unwrap_or_default()
    }
}
