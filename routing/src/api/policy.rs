//! ReferenceGrant and BackendTLSPolicy.

use serde::Deserialize;

use super::{Labels, LocalObjectReference, Metadata};
use crate::key::{Key, Kind, ObjectId};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ReferenceGrant {
    pub metadata: Metadata,
    pub spec: ReferenceGrantSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ReferenceGrantSpec {
    pub from: Box<[GrantFrom]>,
    pub to: Box<[GrantTo]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GrantFrom {
    pub group: String,
    pub kind: String,
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GrantTo {
    pub group: String,
    pub kind: String,
    pub name: Option<String>,
}

impl ReferenceGrant {
    /// Whether it lets `referrer` use `target`, which is in the grant's own namespace.
    pub fn permits(&self, referrer: &ObjectId, target: &ObjectId) -> bool {
        self.spec.from.iter().any(|from| {
            Kind::find(&from.group, &from.kind) == Some(referrer.kind) && from.namespace == referrer.key.namespace()
        }) && self.spec.to.iter().any(|to| {
            Kind::find(&to.group, &to.kind) == Some(target.kind)
                && to.name.as_ref().is_none_or(|name| name == target.key.name())
        })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BackendTlsPolicy {
    pub metadata: Metadata,
    pub spec: BackendTlsPolicySpec,
    /// Why it cannot be honoured; see [`Object::read_stored`](super::Object::read_stored).
    #[serde(skip)]
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendTlsPolicySpec {
    pub target_refs: Box<[PolicyTarget]>,
    pub validation: BackendValidation,
    #[serde(default)]
    pub options: Labels,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTarget {
    pub group: String,
    pub kind: String,
    pub name: String,
    pub section_name: Option<String>,
}

impl BackendTlsPolicy {
    /// The backends that it targets, each with the port name that it is limited to.
    pub fn targets(&self) -> impl Iterator<Item = (ObjectId, Option<&str>)> {
        self.spec.target_refs.iter().filter_map(|target| {
            let kind = Kind::find(&target.group, &target.kind)?;
            let backend = ObjectId::new(kind, Key::new(&self.metadata.namespace, &target.name));
            kind.is_backend().then_some((backend, target.section_name.as_deref()))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackendValidation {
    #[serde(default)]
    pub ca_certificate_refs: Box<[LocalObjectReference]>,
    #[serde(rename = "wellKnownCACertificates")]
    pub well_known_ca_certificates: Option<String>,
    pub hostname: String,
    #[serde(default)]
    pub subject_alt_names: Box<[SubjectAltName]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SubjectAltName {
    pub r#type: String,
    pub hostname: Option<String>,
    pub uri: Option<String>,
}
