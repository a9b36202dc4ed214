//! Metadata, label selectors and references.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Annotations, Text, defaults};
use crate::key::{GATEWAY_GROUP, Key, Kind};

pub type Labels = BTreeMap<String, String>;

defaults! {
    default_namespace: String = "default";
    gateway_group: Text = GATEWAY_GROUP;
    gateway_kind: Text = "Gateway";
    secret_kind: String = "Secret";
    service_kind: String = "Service";
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(default = "default_namespace")]
    pub namespace: String,
    pub uid: Option<Arc<str>>,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Arc<str>>,
    #[serde(default)]
    pub annotations: Annotations,
}

impl Metadata {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// A manifest that was never applied has the generation that it would get.
    pub fn generation(&self) -> i64 {
        self.generation.unwrap_or(1)
    }

    pub fn age(&self) -> Age {
        self.creation_timestamp.clone().map_or(Age::NotYetCreated, Age::CreatedAt)
    }
}

/// Sorts the oldest first. The API server writes timestamps in one form, which sorts as text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Age {
    CreatedAt(Arc<str>),
    NotYetCreated,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Namespace {
    pub metadata: NamespaceMetadata,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct NamespaceMetadata {
    pub name: String,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: Labels,
    pub match_expressions: Box<[LabelRequirement]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct LabelRequirement {
    pub key: String,
    pub operator: String,
    #[serde(default)]
    pub values: Box<[String]>,
}

impl LabelSelector {
    /// An unknown operator selects nothing.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = label(&requirement.key);
                let listed = requirement.values.iter().any(|candidate| Some(candidate.as_str()) == value);
                match requirement.operator.as_str() {
                    "In" => listed,
                    "NotIn" => !listed,
                    "Exists" => value.is_some(),
                    "DoesNotExist" => value.is_none(),
                    _ => false,
                }
            })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentReference {
    #[serde(default = "gateway_group")]
    pub group: Text,
    #[serde(default = "gateway_kind")]
    pub kind: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Text>,
    pub name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

impl ParentReference {
    pub fn to_gateway(gateway: &Key) -> Self {
        Self {
            group: gateway_group(),
            kind: gateway_kind(),
            namespace: Some(gateway.namespace().into()),
            name: gateway.name().into(),
            section_name: None,
            port: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ParentGatewayReference {
    #[serde(default = "gateway_group")]
    pub group: Text,
    #[serde(default = "gateway_kind")]
    pub kind: Text,
    pub name: Text,
    pub namespace: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct LocalObjectReference {
    pub group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ObjectReference {
    pub group: String,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SecretObjectReference {
    #[serde(default)]
    pub group: String,
    #[serde(default = "secret_kind")]
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BackendObjectReference {
    #[serde(default)]
    pub group: String,
    #[serde(default = "service_kind")]
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub port: Option<u16>,
}

/// What every kind of reference comes down to.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl Target<'_> {
    pub fn known_kind(&self) -> Option<Kind> {
        Kind::find(self.group, self.kind)
    }

    /// The target's key, for a reference written in `home`.
    pub fn key(&self, home: &str) -> Key {
        Key::new(self.namespace.unwrap_or(home), self.name)
    }

    /// The kind as a message names it.
    pub fn qualified_kind(&self) -> String {
        if self.group.is_empty() { self.kind.to_owned() } else { format!("{}.{}", self.kind, self.group) }
    }
}

macro_rules! references {
    ($($type:ty),*) => {$(
        impl $type {
            pub fn target(&self) -> $crate::api::Target<'_> {
                let namespace = self.namespace.as_deref();
                $crate::api::Target { group: &self.group, kind: &self.kind, namespace, name: &self.name }
            }
        }
    )*};
}
pub(super) use references;

references!(ParentReference, ParentGatewayReference, ObjectReference, SecretObjectReference, BackendObjectReference);

impl LocalObjectReference {
    pub fn target(&self) -> Target<'_> {
        Target { group: &self.group, kind: &self.kind, namespace: None, name: &self.name }
    }
}
