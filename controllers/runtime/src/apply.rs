//! Writes to objects of any kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::{Value, json};

use super::Key;

/// The API of a kind in one namespace, or across the cluster when `namespace` is empty.
pub fn api(client: Client, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
    if namespace.is_empty() {
        Api::all_with(client, resource)
    } else {
        Api::namespaced_with(client, namespace, resource)
    }
}

/// The HTTP status with which the API server refused a request.
pub fn code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// Whether a creation was refused because the namespace is being deleted.
pub fn is_namespace_terminating(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "NamespaceTerminating")
}

/// An error in words fit for a condition.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { status.message.clone() } else { error.to_string() }
}

/// An entry for `ownerReferences`. It does not block the owner's deletion, which would take a further permission.
pub fn owner_reference(resource: &ApiResource, name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
        name: name.to_owned(),
        uid: uid.to_owned(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

/// Writes as one field manager.
#[derive(Clone)]
pub struct Writer {
    client: Client,
    manager: String,
}

impl Writer {
    pub fn new(client: Client, manager: impl Into<String>) -> Self {
        Self { client, manager: manager.into() }
    }

    pub fn manager(&self) -> &str {
        &self.manager
    }

    /// Server-side apply, taking over conflicting fields. `object` needs no type, name or namespace.
    pub async fn apply(
        &self,
        resource: &ApiResource,
        key: &Key,
        object: impl Serialize,
    ) -> kube::Result<DynamicObject> {
        let object = serde_json::to_value(object).map_err(kube::Error::SerdeError)?;
        let patch = Patch::Apply(identified(resource, key, object));
        self.api(resource, key).patch(&key.name, &PatchParams::apply(&self.manager).force(), &patch).await
    }

    /// `apply` as a dry run.
    pub async fn dry_run(&self, resource: &ApiResource, key: &Key, object: impl Serialize) -> kube::Result<()> {
        let object = serde_json::to_value(object).map_err(kube::Error::SerdeError)?;
        let patch = Patch::Apply(identified(resource, key, object));
        let parameters = PatchParams::apply(&self.manager).force().dry_run();
        self.api(resource, key).patch(&key.name, &parameters, &patch).await.map(drop)
    }

    /// Applies this manager's share of a status; what it wrote before and now leaves out is removed.
    /// An object that is gone counts as done.
    pub async fn apply_status(&self, resource: &ApiResource, key: &Key, status: &impl Serialize) -> kube::Result<()> {
        let status = serde_json::to_value(status).map_err(kube::Error::SerdeError)?;
        let patch = Patch::Apply(identified(resource, key, json!({"status": status})));
        let parameters = PatchParams::apply(&self.manager).force();
        done_if_gone(self.api(resource, key).patch_status(&key.name, &parameters, &patch).await)
    }

    /// `apply_status`, unless the object has moved on from `generation`. Clients wait for every condition to be current
    /// and then rely on it, so a late writer must not add an outdated one.
    pub async fn apply_current_status(
        &self,
        resource: &ApiResource,
        key: &Key,
        generation: Option<i64>,
        status: &impl Serialize,
    ) -> kube::Result<()> {
        let status = serde_json::to_value(status).map_err(kube::Error::SerdeError)?;
        let (api, parameters) = (self.api(resource, key), PatchParams::apply(&self.manager).force());
        while let Some(live) = api.get_metadata_opt(&key.name).await?.filter(|it| it.metadata.generation == generation)
        {
            let object = json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "status": status});
            match api.patch_status(&key.name, &parameters, &Patch::Apply(identified(resource, key, object))).await {
                Err(error) if code(&error) == Some(409) => {}
                result => return done_if_gone(result),
            }
        }
        Ok(())
    }

    /// A JSON merge patch, which unlike an apply never creates the object. An object that is gone counts as done.
    pub async fn merge(&self, resource: &ApiResource, key: &Key, patch: impl Serialize) -> kube::Result<()> {
        let patch = serde_json::to_value(patch).map_err(kube::Error::SerdeError)?;
        let parameters = PatchParams { field_manager: Some(self.manager.clone()), ..PatchParams::default() };
        done_if_gone(self.api(resource, key).patch(&key.name, &parameters, &Patch::Merge(patch)).await)
    }

    /// Adds or removes one finalizer, leaving the others as the API server has them.
    pub async fn set_finalizer(
        &self,
        resource: &ApiResource,
        key: &Key,
        name: &str,
        present: bool,
    ) -> kube::Result<()> {
        let Some(object) = self.api(resource, key).get_opt(&key.name).await? else { return Ok(()) };
        let mut finalizers = object.metadata.finalizers.unwrap_or_default();
        let too_late = present && object.metadata.deletion_timestamp.is_some();
        if too_late || finalizers.iter().any(|finalizer| finalizer == name) == present {
            return Ok(());
        }
        finalizers.retain(|finalizer| finalizer != name);
        finalizers.extend(present.then(|| name.to_owned()));
        let metadata = json!({"finalizers": finalizers, "resourceVersion": object.metadata.resource_version});
        self.merge(resource, key, json!({"metadata": metadata})).await
    }

    /// Deletes the object with this UID, and never a successor of the same name.
    pub async fn delete(&self, resource: &ApiResource, key: &Key, uid: &str) -> kube::Result<()> {
        let only_this = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
        match self.api(resource, key).delete(&key.name, &DeleteParams::background().preconditions(only_this)).await {
            Err(error) if code(&error) == Some(409) => Ok(()),
            result => done_if_gone(result),
        }
    }

    pub fn api(&self, resource: &ApiResource, key: &Key) -> Api<DynamicObject> {
        api(self.client.clone(), resource, &key.namespace)
    }
}

fn identified(resource: &ApiResource, key: &Key, mut object: Value) -> Value {
    let identity = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": key.name}});
    json_patch::merge(&mut object, &identity);
    object
}

fn done_if_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(error) if code(&error) != Some(404) => Err(error),
        _ => Ok(()),
    }
}
