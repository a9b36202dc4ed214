//! The objects that the operator generates: creating and repairing them, and telling them from foreign ones.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Secret, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Resource;
use kube::api::ApiResource;
use portico_common::names;
use portico_routing::api::Labels;
use portico_runtime::apply::{self, Writer};
use portico_runtime::{Cache, Key, Runtime, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::info;

use super::adoption;
use crate::desired;
use crate::objects::live::{APPLIED_HASH, CachedObject, Live};
use crate::objects::workload::Workload;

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

pub struct OwnedKinds {
    pub service_accounts: Owned<ServiceAccount>,
    pub services: Owned<Service>,
    pub secrets: Owned<Secret>,
    pub deployments: Owned<Deployment>,
    pub daemon_sets: Owned<DaemonSet>,
    pub autoscalers: Owned<HorizontalPodAutoscaler>,
    pub budgets: Owned<PodDisruptionBudget>,
}

impl OwnedKinds {
    pub(super) fn watch(runtime: &Runtime, writer: &Writer, controller_name: &str) -> Self {
        Self {
            service_accounts: Owned::watch(runtime, writer, controller_name),
            services: Owned::watch(runtime, writer, controller_name),
            secrets: Owned::watch(runtime, writer, controller_name),
            deployments: Owned::watch(runtime, writer, controller_name),
            daemon_sets: Owned::watch(runtime, writer, controller_name),
            autoscalers: Owned::watch(runtime, writer, controller_name),
            budgets: Owned::watch(runtime, writer, controller_name),
        }
    }

    pub fn all(&self) -> [&OwnedKind; 7] {
        let Self { service_accounts, services, secrets, deployments, daemon_sets, autoscalers, budgets } = self;
        [service_accounts, services, secrets, deployments, daemon_sets, autoscalers, budgets]
    }

    pub fn workload_kinds(&self) -> [&OwnedKind; 2] {
        [&self.deployments, &self.daemon_sets]
    }

    /// The Deployments and then the DaemonSets that `select` picks from their caches.
    pub fn workloads<I>(&self, select: impl Fn(&Cache<CachedObject>) -> I) -> Vec<Workload>
    where
        I: IntoIterator<Item = Arc<CachedObject>>,
    {
        let deployments = select(&self.deployments.cache).into_iter().map(Live::new).map(Workload::Deployment);
        let daemon_sets = select(&self.daemon_sets.cache).into_iter().map(Live::new).map(Workload::DaemonSet);
        deployments.chain(daemon_sets).collect()
    }
}

/// Reads and writes the generated objects of the kind `K`.
pub struct Owned<K> {
    kind: OwnedKind,
    objects: PhantomData<fn() -> K>,
}

impl<K> Deref for Owned<K> {
    type Target = OwnedKind;

    fn deref(&self) -> &OwnedKind {
        &self.kind
    }
}

impl<K: Resource<DynamicType = ()> + Default + Serialize + DeserializeOwned> Owned<K> {
    fn watch(runtime: &Runtime, writer: &Writer, controller_name: &str) -> Self {
        let selector = format!("{}={}", names::CONTROLLER_LABEL, names::controller_label(controller_name));
        let kind = OwnedKind {
            resource: ApiResource::erase::<K>(&()),
            cache: Cache::watch_with(runtime, Source::of::<K>().labels(&selector), CachedObject::reduce),
            writer: writer.clone(),
            labels: desired::installation_labels(controller_name),
        };
        Self { kind, objects: PhantomData }
    }

    /// For listing this kind beside others.
    pub fn kind(&self) -> &OwnedKind {
        &self.kind
    }

    /// The cached object at `key`, whoever owns it.
    pub fn get(&self, key: &Key) -> Option<Live<K>> {
        self.cache.get(key).map(Live::new)
    }

    /// The object at `key`, unless it is not `owner`'s to write.
    pub async fn find(&self, key: &Key, owner: &Owner<'_>) -> Result<Option<Live<K>>, Error> {
        Ok(self.kind.find(key, owner).await?.map(Live::new))
    }

    /// Makes the object at `key` hold every field that `wanted` sets.
    pub async fn ensure(&self, key: &Key, owner: &Owner<'_>, wanted: K) -> Result<(), Error> {
        let live = self.find(key, owner).await?;
        self.write(key, owner, live.as_ref(), wanted).await?;
        Ok(())
    }

    /// [`ensure`](Self::ensure) after [`find`](Self::find). Returns whether the object differs from `live` now.
    pub async fn write(&self, key: &Key, owner: &Owner<'_>, live: Option<&Live<K>>, wanted: K) -> Result<bool, Error> {
        let mut wanted = self.stamp(owner, wanted);
        if let Some(live) = live {
            if live.covers(&desired::fields(&wanted)) {
                return Ok(false);
            }
            wanted.meta_mut().uid = Some(live.uid.clone());
        }
        let written = self.writer.apply(&self.resource, key, desired::fields(&wanted)).await;
        let written = written.map_err(|error| self.failed(key, error))?;
        // The API server respells some values, such as quantities, so an apply may turn out to change nothing.
        let changed = live.zip(CachedObject::reduce(written)).is_none_or(|(old, new)| !old.has_same_body(&new));
        if changed {
            info!(kind = self.resource.kind, object = %key, "{}", if live.is_some() { "updated" } else { "created" });
        }
        Ok(changed)
    }

    /// Whether [`write`](Self::write) would send anything.
    pub fn needs_write(&self, owner: &Owner<'_>, live: Option<&Live<K>>, wanted: K) -> bool {
        live.is_none_or(|live| !live.covers(&desired::fields(&self.stamp(owner, wanted))))
    }

    /// Asks the API server whether it would take an update of the object at `key`, if an update is due.
    pub async fn dry_run_update(&self, key: &Key, owner: &Owner<'_>, wanted: K) -> Result<(), Error> {
        let wanted = desired::fields(&self.stamp(owner, wanted));
        let is_due = self.cache.get(key).is_some_and(|live| live.is_owned_by(owner.uid) && !live.covers(&wanted));
        if !is_due {
            return Ok(());
        }
        self.writer.dry_run(&self.resource, key, wanted).await.map_err(|error| self.failed(key, error))
    }

    fn stamp(&self, owner: &Owner<'_>, wanted: K) -> K {
        desired::stamp(wanted, apply::owner_reference(owner.resource, owner.name, owner.uid), &self.labels)
    }
}

/// One kind of generated object, for the work that is the same for every kind. Only objects with this installation's
/// labels are watched.
pub struct OwnedKind {
    pub resource: ApiResource,
    pub cache: Cache<CachedObject>,
    writer: Writer,
    labels: Labels,
}

impl OwnedKind {
    async fn find(&self, key: &Key, owner: &Owner<'_>) -> Result<Option<Arc<CachedObject>>, Error> {
        let live = match self.cache.get(key) {
            Some(live) => Some(live),
            // The cache sees neither foreign objects nor ours once their labels were removed.
            None => {
                let found = self.writer.api(&self.resource, key).get_opt(&key.name).await;
                found.map_err(|error| self.failed(key, error))?.and_then(CachedObject::reduce).map(Arc::new)
            }
        };
        let Some(live) = live else { return Ok(None) };
        let ours = live.is_owned_by(owner.uid)
            || (!live.has_owner() && live.gateway_uid.as_deref() == Some(owner.uid))
            || self.may_adopt(&live, owner).await?;
        let (kind, key) = (self.resource.kind.clone(), key.clone());
        if ours && !live.is_deleting() {
            Ok(Some(live))
        } else if ours || live.owner_name(&owner.resource.kind) == Some(owner.name) {
            // The garbage collector removes what an earlier owner of the same name left.
            Err(Error::Terminating { kind, key })
        } else {
            Err(Error::Collision { kind, key, owner_kind: owner.resource.kind.clone() })
        }
    }

    /// Whether `live` is what `--cascade=orphan` left of an earlier DNSZone, ControlPlane or revision, whose name is
    /// part of its own. A Gateway's objects come back through [`adoption`].
    async fn may_adopt(&self, live: &CachedObject, owner: &Owner<'_>) -> Result<bool, Error> {
        if live.has_owner() || live.gateway_uid.is_some() || owner.resource.group != portico_crds::GROUP {
            return Ok(false);
        }
        let labels = live.metadata().labels.unwrap_or_default();
        let has_our_labels = self.labels.iter().all(|(key, value)| labels.get(key) == Some(value));
        if !has_our_labels || live.annotation(APPLIED_HASH).is_none() {
            return Ok(false);
        }
        let is_alive = adoption::is_alive(&self.writer, owner.resource, &Key::cluster(owner.name), owner.uid).await;
        is_alive.map_err(|error| self.failed(&live.key, error))
    }

    /// Deletes what the owner with this UID has in `namespace`.
    pub async fn prune(&self, namespace: &str, owner_uid: &str) -> Result<(), Error> {
        for live in self.cache.in_namespace(namespace) {
            if live.is_owned_by(owner_uid) && !live.is_deleting() {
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
