//! An object of one of an extension server's kinds, which routes name in `ExtensionRef` filters.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::key::{Key, Kind, ObjectId};

#[derive(Clone, Debug, PartialEq)]
pub struct CustomFilter {
    pub id: ObjectId,
    /// The object as JSON on one line.
    pub text: Arc<str>,
}

impl CustomFilter {
    /// All such kinds share [`Kind::CustomFilter`], so the key says which one it is.
    pub fn id(group: &str, kind: &str, namespace: &str, name: &str) -> ObjectId {
        ObjectId::new(Kind::CustomFilter, Key::new(namespace, &format!("{kind}.{group}/{name}")))
    }

    /// Stands for the kind itself: an engine that holds it knows the kind.
    pub fn of_kind(group: &str, kind: &str) -> Self {
        Self { id: Self::id(group, kind, "", ""), text: "".into() }
    }

    /// Leaves out the status and all metadata but the name, since they change while the filter does not.
    pub fn read(mut manifest: Value) -> Option<Self> {
        let group = manifest.get("apiVersion")?.as_str()?.split_once('/')?.0;
        let metadata = manifest.get("metadata")?;
        let namespace = metadata.get("namespace").and_then(Value::as_str).unwrap_or("default");
        let name = metadata.get("name")?.as_str()?;
        let id = Self::id(group, manifest.get("kind")?.as_str()?, namespace, name);
        let metadata = json!({"name": name, "namespace": namespace});
        let fields = manifest.as_object_mut()?;
        fields.remove("status");
        fields.insert("metadata".into(), metadata);
        manifest.sort_all_objects();
        Some(Self { id, text: manifest.to_string().into() })
    }
}
