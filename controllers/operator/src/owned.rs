//! The objects that the operator generates: creating and repairing them, and telling them from foreign ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Secret, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject};
use portico_common::json::remove_nulls;
use portico_common::names;
use portico_runtime::apply::{self, Writer};
use portico_runtime::{Cache, Key, Runtime, Source};
use serde_json::{Value, json};
use tracing::info;

use super::adoption;

/// The hash of what was last applied. Comparing fields alone would miss those that are no longer wanted.
const APPLIED_HASH: &str = "portico.dev/applied-hash";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{kind} {key} already exists and does not belong to this {owner_kind}")]
    Collision { kind: String, key: Key, owner_kind: String },
    #[error("{kind} {key} is still being deleted")]
    Terminating { kind: String, key: Key },
    #[error("cannot write {kind} {key}: {}", apply::describe(error))]
    Api { kind: String, key: Key, error: Box<kube::Error> },
}

/// The object that others are generated for.
pub struct Owner<'a> {
    pub resource: &'a ApiResource,
    pub name: &'a str,
    pub uid: &'a str,
}

/// A generated object as the API server has it. It is kept as text, which is several times smaller than a tree.
#[derive(PartialEq)]
pub struct Live {
    pub key: Key,
    pub uid: String,
    /// The kind, name and UID of its controlling owner.
    owner: Option<(String, String, String)>,
    pub gateway_uid: Option<String>,
    revision: Option<String>,
    deleting: bool,
    body: Box<str>,
    status: Box<str>,
}

impl Live {
    fn reduce(mut object: DynamicObject) -> Option<Self> {
        let metadata = &object.metadata;
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let status = object.data.as_object_mut()?.remove("status").unwrap_or_default();
        object.data["metadata"] = json!({
            "labels": metadata.labels,
            "annotations": metadata.annotations,
            "ownerReferences": metadata.owner_references,
            "generation": metadata.generation,
            "creationTimestamp": metadata.creation_timestamp,
        });
        let label = |key: &str| metadata.labels.as_ref()?.get(key).cloned();
        Some(Self {
            key: Key::of(metadata),
            uid: metadata.uid.clone()?,
            owner: owner.map(|owner| (owner.kind.clone(), owner.name.clone(), owner.uid.clone())),
            gateway_uid: label(names::GATEWAY_UID_LABEL),
            revision: label(names::REVISION_LABEL),
            deleting: metadata.deletion_timestamp.is_some(),
            body: object.data.to_string().into(),
            status: status.to_string().into(),
        })
    }

    /// Everything but the status.
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    /// The name of its owner, if that is of this kind.
    pub fn owner_name(&self, kind: &str) -> Option<&str> {
        self.owner.as_ref().filter(|owner| owner.0 == kind).map(|owner| owner.1.as_str())
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.2 == uid)
    }

    /// Whether it was generated for a Gateway of this name, and has no controlling owner any longer.
    pub fn is_orphan_of(&self, gateway_name: &str) -> bool {
        if self.owner.is_some() || self.gateway_uid.is_none() || self.deleting {
            return false;
        }
        let metadata = &self.body()["metadata"];
        metadata["labels"][names::GATEWAY_NAME_LABEL] == names::label_value(gateway_name)
            && metadata["annotations"][APPLIED_HASH].is_string()
    }

    /// For a Gateway's workload, the revision that its Pod template connects to.
    pub fn revision(&self) -> Option<&str> {
        self.revision.as_deref()
    }

    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// Its labels and annotations, for applying it again without changing them.
    pub fn applied_metadata(&self) -> Value {
        let mut metadata = self.body()["metadata"].take();
        let annotations = metadata["annotations"].as_object_mut().map(|annotations| {
            annotations.remove(APPLIED_HASH);
            std::mem::take(annotations)
        });
        json!({"labels": metadata["labels"], "annotations": annotations.filter(|all| !all.is_empty())})
    }

    pub fn differs_in_status_only(&self, other: &Self) -> bool {
        (&self.uid, self.deleting, &self.body) == (&other.uid, other.deleting, &other.body)
    }
}

/// One kind of generated object. Only objects with this installation's labels are watched.
pub struct Owned {
    pub resource: ApiResource,
    pub cache: Cache<Live>,
    writer: Writer,
    labels: BTreeMap<&'static str, String>,
}

pub struct OwnedKinds {
    pub service_accounts: Owned,
    pub services: Owned,
    pub secrets: Owned,
    pub deployments: Owned,
    pub daemon_sets: Owned,
    pub autoscalers: Owned,
    pub budgets: Owned,
}

impl OwnedKinds {
    pub(super) fn watch(runtime: &Runtime, writer: &Writer, controller_name: &str) -> Self {
        let controller = names::controller_label(controller_name);
        let selector = format!("{}={controller}", names::CONTROLLER_LABEL);
        let labels = BTreeMap::from([
            (names::MANAGED_BY_LABEL, names::MANAGED_BY.to_owned()),
            (names::CONTROLLER_LABEL, controller),
        ]);
        let watch = |resource: ApiResource| Owned {
            cache: Cache::watch_with(runtime, Source::new(resource.clone()).labels(&selector), Live::reduce),
            resource,
            writer: writer.clone(),
            labels: labels.clone(),
        };
        Self {
            service_accounts: watch(ApiResource::erase::<ServiceAccount>(&())),
            services: watch(ApiResource::erase::<Service>(&())),
            secrets: watch(ApiResource::erase::<Secret>(&())),
            deployments: watch(ApiResource::erase::<Deployment>(&())),
            daemon_sets: watch(ApiResource::erase::<DaemonSet>(&())),
            autoscalers: watch(ApiResource::erase::<HorizontalPodAutoscaler>(&())),
            budgets: watch(ApiResource::erase::<PodDisruptionBudget>(&())),
        }
    }

    pub fn all(&self) -> [&Owned; 7] {
        [
            &self.service_accounts,
            &self.services,
            &self.secrets,
            &self.deployments,
            &self.daemon_sets,
            &self.autoscalers,
            &self.budgets,
        ]
    }
}

impl Owned {
    /// The labels that put an object into the cache.
    pub fn labels(&self) -> &BTreeMap<&'static str, String> {
        &self.labels
    }

    /// The object at `key`, unless it is not `owner`'s to write.
    pub async fn find(&self, key: &Key, owner: &Owner<'_>) -> Result<Option<Arc<Live>>, Error> {
        let live = match self.cache.get(key) {
            Some(live) => Some(live),
            // The cache sees neither foreign objects nor ours once their labels were removed.
            None => {
                let found = self.writer.api(&self.resource, key).get_opt(&key.name).await;
                found.map_err(|error| self.failed(key, error))?.and_then(Live::reduce).map(Arc::new)
            }
        };
        let Some(live) = live else { return Ok(None) };
        let ours = live.is_owned_by(owner.uid)
            || (live.owner.is_none() && live.gateway_uid.as_deref() == Some(owner.uid))
            || self.may_take_back(&live, owner).await?;
        let (kind, key) = (self.resource.kind.clone(), key.clone());
        if ours && !live.deleting {
            Ok(Some(live))
        } else if ours || live.owner_name(&owner.resource.kind) == Some(owner.name) {
            // The garbage collector removes what an earlier owner of the same name left.
            Err(Error::Terminating { kind, key })
        } else {
            Err(Error::Collision { kind, key, owner_kind: owner.resource.kind.clone() })
        }
    }

    /// Whether `live` is what `--cascade=orphan` left of an earlier DNSZone, ControlPlane or revision, whose name is
    /// part of its own. A Gateway's objects come back through [`adoption`](super::adoption).
    async fn may_take_back(&self, live: &Live, owner: &Owner<'_>) -> Result<bool, Error> {
        if live.owner.is_some() || live.gateway_uid.is_some() || owner.resource.group != portico_crds::GROUP {
            return Ok(false);
        }
        let metadata = &live.body()["metadata"];
        if !covers(&metadata["labels"], &json!(self.labels)) || !metadata["annotations"][APPLIED_HASH].is_string() {
            return Ok(false);
        }
        let is_alive = adoption::is_alive(&self.writer, owner.resource, &Key::cluster(owner.name), owner.uid).await;
        is_alive.map_err(|error| self.failed(&live.key, error))
    }

    /// Makes the object at `key` hold all of `wanted`, in which nulls stand for absent fields.
    pub async fn ensure(&self, key: &Key, owner: &Owner<'_>, wanted: Value) -> Result<(), Error> {
        let live = self.find(key, owner).await?;
        self.write(key, owner, live.as_deref(), wanted).await.map(drop)
    }

    /// [`ensure`](Self::ensure) after [`find`](Self::find). Returns whether the object differs from `live` now.
    pub async fn write(&self, key: &Key, owner: &Owner<'_>, live: Option<&Live>, wanted: Value) -> Result<bool, Error> {
        let mut wanted = self.stamped(owner, wanted);
        if let Some(live) = live {
            if covers(&live.body(), &wanted) {
                return Ok(false);
            }
            wanted["metadata"]["uid"] = json!(live.uid);
        }
        let written = self.writer.apply(&self.resource, key, wanted).await.map_err(|error| self.failed(key, error))?;
        // The API server respells some values, such as quantities, so an apply may turn out to change nothing.
        let changed = live.zip(Live::reduce(written)).is_none_or(|(before, after)| before.body != after.body);
        if changed {
            info!(kind = self.resource.kind, object = %key, "{}", if live.is_some() { "updated" } else { "created" });
        }
        Ok(changed)
    }

    /// Asks the API server whether it would take an update of the object at `key`, if one is due.
    pub async fn rehearse_update(&self, key: &Key, owner: &Owner<'_>, wanted: Value) -> Result<(), Error> {
        let wanted = self.stamped(owner, wanted);
        let is_due = |live: Arc<Live>| live.is_owned_by(owner.uid) && !covers(&live.body(), &wanted);
        if !self.cache.get(key).is_some_and(is_due) {
            return Ok(());
        }
        self.writer.rehearse(&self.resource, key, wanted).await.map_err(|error| self.failed(key, error))
    }

    fn stamped(&self, owner: &Owner<'_>, mut wanted: Value) -> Value {
        let metadata = &mut wanted["metadata"];
        metadata["ownerReferences"] = json!([apply::owner_reference(owner.resource, owner.name, owner.uid)]);
        for (label, value) in &self.labels {
            metadata["labels"][label] = json!(value);
        }
        remove_nulls(&mut wanted);
        wanted["metadata"]["annotations"][APPLIED_HASH] = json!(names::hash(&[&wanted.to_string()]));
        wanted
    }

    pub async fn merge(&self, key: &Key, patch: Value) -> Result<(), Error> {
        self.writer.merge(&self.resource, key, patch).await.map_err(|error| self.failed(key, error))
    }

    /// Deletes what the owner with this UID has in `namespace`.
    pub async fn prune(&self, namespace: &str, owner_uid: &str) -> Result<(), Error> {
        for live in self.cache.in_namespace(namespace) {
            if live.is_owned_by(owner_uid) && !live.deleting {
                let deleted = self.writer.delete(&self.resource, &live.key, &live.uid).await;
                deleted.map_err(|error| self.failed(&live.key, error))?;
                info!(kind = self.resource.kind, object = %live.key, "deleted");
            }
        }
        Ok(())
    }

    pub fn failed(&self, key: &Key, error: kube::Error) -> Error {
        Error::Api { kind: self.resource.kind.clone(), key: key.clone(), error: Box::new(error) }
    }
}

/// Whether applying `wanted` would leave `live` as it is. Others may add fields, and entries to lists of objects;
/// selectors and lists of plain values are replaced whole by an apply, and so must be equal.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, field)| match name.as_str() {
            "selector" => live[name] == *field,
            _ => covers(&live[name], field),
        }),
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().all(|item| live.as_array().into_iter().flatten().any(|candidate| covers(candidate, item)))
        }
        _ => live == wanted,
    }
}
