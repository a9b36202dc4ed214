//! The objects that the operator has generated, as the API server has them.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, DaemonSetStatus, Deployment, DeploymentSpec, DeploymentStatus,
};
use k8s_openapi::api::core::v1::{Service, ServiceSpec, ServiceStatus};
use kube::api::{DynamicObject, ObjectMeta};
use portico_common::names;
use portico_runtime::Key;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::covers;

/// The hash of what was last applied. Comparing fields alone would miss those that are no longer wanted.
pub const APPLIED_HASH: &str = "portico.dev/applied-hash";

/// A generated object of any kind. It is kept as text, which is several times smaller than the parsed object.
#[derive(PartialEq)]
pub struct CachedObject {
    pub key: Key,
    pub uid: String,
    controller: Option<Controller>,
    pub gateway_uid: Option<String>,
    revision: Option<String>,
    deleting: bool,
    /// Everything but the status.
    body: Box<str>,
    status: Box<str>,
}

/// An object's controlling owner.
#[derive(PartialEq)]
struct Controller {
    kind: String,
    name: String,
    uid: String,
}

impl CachedObject {
    pub fn reduce(object: DynamicObject) -> Option<Self> {
        let DynamicObject { metadata, data: Value::Object(mut fields), .. } = object else { return None };
        let controller = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let label = |key: &str| metadata.labels.as_ref()?.get(key).cloned();
        let status = fields.remove("status").unwrap_or_default();
        let kept_metadata = ObjectMeta {
            labels: metadata.labels.clone(),
            annotations: metadata.annotations.clone(),
            owner_references: metadata.owner_references.clone(),
            generation: metadata.generation,
            creation_timestamp: metadata.creation_timestamp.clone(),
            ..ObjectMeta::default()
        };
        fields.insert("metadata".to_owned(), serde_json::to_value(kept_metadata).ok()?);
        Some(Self {
            key: Key::of(&metadata),
            uid: metadata.uid.clone()?,
            controller: controller.map(|owner| Controller {
                kind: owner.kind.clone(),
                name: owner.name.clone(),
                uid: owner.uid.clone(),
            }),
            gateway_uid: label(names::GATEWAY_UID_LABEL),
            revision: label(names::REVISION_LABEL),
            deleting: metadata.deletion_timestamp.is_some(),
            body: Value::Object(fields).to_string().into(),
            status: status.to_string().into(),
        })
    }

    /// The object's labels, annotations, owners, generation and time of creation.
    pub fn metadata(&self) -> ObjectMeta {
        #[derive(Default, Deserialize)]
        struct AnyObject {
            metadata: ObjectMeta,
        }
        parse::<AnyObject>(&self.body).metadata
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        self.metadata().annotations?.remove(key)
    }

    /// The name of the object's owner, if the owner is of this kind.
    pub fn owner_name(&self, kind: &str) -> Option<&str> {
        self.controller.as_ref().filter(|owner| owner.kind == kind).map(|owner| owner.name.as_str())
    }

    pub fn has_owner(&self) -> bool {
        self.controller.is_some()
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.controller.as_ref().is_some_and(|owner| owner.uid == uid)
    }

    /// Whether the object was generated for a Gateway of this name, and has no controlling owner any longer.
    pub fn is_orphan_of(&self, gateway_name: &str) -> bool {
        if self.has_owner() || self.gateway_uid.is_none() || self.deleting {
            return false;
        }
        let labels = self.metadata().labels.unwrap_or_default();
        labels.get(names::GATEWAY_NAME_LABEL) == Some(&names::label_value(gateway_name))
            && self.annotation(APPLIED_HASH).is_some()
    }

    /// For a Gateway's workload, the revision that its Pod template connects to.
    pub fn revision(&self) -> Option<&str> {
        self.revision.as_deref()
    }

    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// The object's labels and annotations, for applying it again without changing them.
    pub fn applied_metadata(&self) -> ObjectMeta {
        let ObjectMeta { labels, annotations, .. } = self.metadata();
        let mut annotations = annotations.unwrap_or_default();
        annotations.remove(APPLIED_HASH);
        ObjectMeta { labels, annotations: (!annotations.is_empty()).then_some(annotations), ..ObjectMeta::default() }
    }

    /// Whether applying `patch` would leave the object as it is.
    pub fn covers(&self, patch: &Value) -> bool {
        covers(&parse(&self.body), patch)
    }

    pub fn has_same_body(&self, other: &Self) -> bool {
        self.body == other.body
    }

    pub fn differs_in_status_only(&self, other: &Self) -> bool {
        self.uid == other.uid && self.deleting == other.deleting && self.has_same_body(other)
    }
}

/// A generated object that is known to be a `K`. Each read parses it anew.
pub struct Live<K> {
    cached: Arc<CachedObject>,
    kind: PhantomData<fn() -> K>,
}

impl<K> Deref for Live<K> {
    type Target = CachedObject;

    fn deref(&self) -> &CachedObject {
        &self.cached
    }
}

impl<K: Default + DeserializeOwned> Live<K> {
    pub(crate) fn new(cached: Arc<CachedObject>) -> Self {
        Self { cached, kind: PhantomData }
    }

    /// Everything but the status.
    pub fn object(&self) -> K {
        parse(&self.cached.body)
    }
}

impl Live<Service> {
    pub fn spec(&self) -> ServiceSpec {
        self.object().spec.unwrap_or_default()
    }

    pub fn status(&self) -> ServiceStatus {
        parse(&self.cached.status)
    }
}

impl Live<Deployment> {
    pub fn spec(&self) -> DeploymentSpec {
        self.object().spec.unwrap_or_default()
    }

    pub fn status(&self) -> DeploymentStatus {
        parse(&self.cached.status)
    }
}

impl Live<DaemonSet> {
    pub fn spec(&self) -> DaemonSetSpec {
        self.object().spec.unwrap_or_default()
    }

    pub fn status(&self) -> DaemonSetStatus {
        parse(&self.cached.status)
    }
}

/// The API server has validated the text, so only an absent status gives the default.
fn parse<T: Default + DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap_or_default()
}
