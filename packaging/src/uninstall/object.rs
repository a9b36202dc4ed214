//! An object that an uninstall has found, and the parts of it that decide what happens to it.
//!
//! An object that another release wrote must go too. So whatever decides that is read through types with few fields.

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use portico_runtime::Key;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::objects::CONTROLLER_ANNOTATION;

pub struct Object {
    pub resource: ApiResource,
    pub key: Key,
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
    pub whole: DynamicObject,
}

/// The fields that say whose an object is. Each kind has at most one of them.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    pub controller_name: String,
    pub gateway_class_name: String,
    /// Of a ListenerSet.
    pub parent_ref: Option<ParentRef>,
    /// Of a DNSEndpoint.
    pub endpoints: Vec<Value>,
}

#[derive(Deserialize)]
pub struct ParentRef {
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Vec<Condition>,
    /// Of a route.
    pub parents: Vec<StatusEntry>,
    /// Of a policy.
    pub ancestors: Vec<StatusEntry>,
    /// Of OLM's Subscription.
    #[serde(rename = "installedCSV")]
    pub installed_csv: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    pub message: Option<String>,
    pub observed_generation: Option<i64>,
}

/// One controller's entry in a list that several share.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusEntry {
    pub controller_name: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Object {
    pub fn new(resource: ApiResource, mut whole: DynamicObject) -> Self {
        whole.metadata.managed_fields = None;
        Self {
            resource,
            key: Key::of(&whole.metadata),
            metadata: whole.metadata.clone(),
            spec: Spec::deserialize(&whole.data["spec"]).unwrap_or_default(),
            status: Status::deserialize(&whole.data["status"]).unwrap_or_default(),
            whole,
        }
    }

    /// `None` if the object is of another kind, or cannot be read.
    pub fn parse<K: kube::Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Option<K> {
        if self.resource.kind != K::kind(&()) {
            return None;
        }
        let mut whole = self.whole.clone();
        // The items of a list of built-in objects do not say their kind.
        whole.types = Some(kube::api::TypeMeta::resource::<K>());
        whole.try_parse().ok()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(name).map(String::as_str)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(name).map(String::as_str)
    }

    pub fn finalizers(&self) -> &[String] {
        self.metadata.finalizers.as_deref().unwrap_or_default()
    }

    pub fn is_being_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether a controller has written a condition. Those that the API server fills in have no generation.
    pub fn is_reported(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.observed_generation.is_some())
    }

    /// The controller name that an operator's Deployment sets, or that an installed object is annotated with.
    pub fn installed_for(&self) -> Option<String> {
        let set = self.parse().and_then(controller_name_of);
        set.or_else(|| self.annotation(CONTROLLER_ANNOTATION).map(str::to_owned))
    }
}

fn controller_name_of(operator: Deployment) -> Option<String> {
    let container = operator.spec?.template.spec?.containers.into_iter().next()?;
    container.env?.into_iter().find(|variable| variable.name == "PORTICO_CONTROLLER_NAME")?.value
}
