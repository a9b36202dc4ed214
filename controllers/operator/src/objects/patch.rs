//! Partial objects. A whole `k8s-openapi` object would also send its required fields, and so come to own them.

use kube::api::ObjectMeta;
use serde::Serialize;

#[derive(Serialize)]
pub struct MetadataPatch<M = ObjectMeta> {
    pub metadata: M,
}

#[derive(Serialize)]
pub struct SpecPatch<S> {
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<ObjectMeta>,
    spec: S,
}

impl<S> SpecPatch<S> {
    pub fn new(spec: S) -> Self {
        Self { metadata: None, spec }
    }

    /// This patch fails with a conflict if the object is no longer at `resource_version`.
    pub fn for_version(resource_version: Option<String>, spec: S) -> Self {
        Self { metadata: Some(ObjectMeta { resource_version, ..Default::default() }), spec }
    }

    /// An apply of this patch fails, instead of creating an object, if the object with this UID is gone.
    pub fn for_uid(uid: &str, spec: S) -> Self {
        Self { metadata: Some(ObjectMeta { uid: Some(uid.to_owned()), ..Default::default() }), spec }
    }
}
