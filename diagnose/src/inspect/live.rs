//! The objects of a cluster, as the checks look them up.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Pod, Service};
use portico_crds::{ControlPlane, DNSRecord, DNSZone, Reason};
use portico_routing::api::{GatewayClassSpec, GatewaySpec, ListenerSetSpec, Metadata, Object, RouteSpec};
use portico_routing::{Key, Kind, ObjectId};
use serde_json::value::RawValue;

use super::workloads::Workload;
use super::{Finding, Installation, Status};
use crate::cluster::{Cluster, MetadataExt, RawObject};

/// What a cluster holds beside the engine's input.
pub struct Live {
    pub cluster: Cluster,
    pub installations: Vec<Installation>,
    pub controller_names: Vec<String>,
    /// Routing's objects. Secrets and ConfigMaps are not among them.
    pub(super) stored: BTreeMap<ObjectId, StoredObject>,
    pub control_planes: Vec<ControlPlane>,
    pub zones: Vec<DNSZone>,
    pub records: Vec<DNSRecord>,
    /// The Deployments and DaemonSets that the operator has generated.
    pub workloads: Vec<Workload>,
    /// The proxies' Pods, and Portico's own. `None` without the permission.
    pub(super) pods: Option<Vec<Pod>>,
    /// The sources of the five lists above and of the installations, including those that could not be parsed.
    pub raw: Vec<RawObject>,
    /// The referenced Secrets and ConfigMaps that the user may not read.
    pub hidden: BTreeSet<ObjectId>,
    /// The objects in namespaces that the ControlPlane leaves out.
    pub unwatched: BTreeSet<ObjectId>,
    /// The other lists that the user may not read.
    pub refusals: Vec<String>,
    /// One line for each object that could not be parsed.
    pub unreadable: Vec<String>,
}

pub(super) struct StoredObject {
    pub object: Object,
    pub status: Status,
    pub json: Box<RawValue>,
}

/// One of routing's objects, with the status that it has in the cluster.
pub struct Stored<'a, Spec> {
    pub metadata: &'a Metadata,
    pub spec: &'a Spec,
    pub status: &'a Status,
}

pub type StoredGateway<'a> = Stored<'a, GatewaySpec>;

// Deriving these would demand that `Spec` be `Copy`.
impl<Spec> Copy for Stored<'_, Spec> {}

impl<Spec> Clone for Stored<'_, Spec> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, Spec> Stored<'a, Spec> {
    pub fn uid(&self) -> &'a str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }
}

impl Live {
    pub fn has(&self, id: &ObjectId) -> bool {
        self.stored.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.stored.keys()
    }

    fn keys(&self, kind: Kind) -> impl Iterator<Item = &Key> {
        self.ids().filter(move |id| id.kind == kind).map(|id| &id.key)
    }

    pub fn json(&self, id: &ObjectId) -> Option<&RawValue> {
        Some(&self.stored.get(id)?.json)
    }

    pub fn status(&self, id: &ObjectId) -> Option<&Status> {
        Some(&self.stored.get(id)?.status)
    }

    pub fn class(&self, name: &str) -> Option<Stored<'_, GatewayClassSpec>> {
        let stored = self.stored.get(&ObjectId::new(Kind::GatewayClass, Key::global(name)))?;
        let Object::GatewayClass(class) = &stored.object else { return None };
        Some(Stored { metadata: &class.metadata, spec: &class.spec, status: &stored.status })
    }

    pub fn classes(&self) -> impl Iterator<Item = Stored<'_, GatewayClassSpec>> {
        self.keys(Kind::GatewayClass).filter_map(|key| self.class(key.name()))
    }

    pub fn gateway(&self, key: &Key) -> Option<StoredGateway<'_>> {
        let stored = self.stored.get(&ObjectId::new(Kind::Gateway, key.clone()))?;
        let Object::Gateway(gateway) = &stored.object else { return None };
        Some(Stored { metadata: &gateway.metadata, spec: &gateway.spec, status: &stored.status })
    }

    pub fn gateways(&self) -> impl Iterator<Item = StoredGateway<'_>> {
        self.keys(Kind::Gateway).filter_map(|key| self.gateway(key))
    }

    pub fn listener_set(&self, id: &ObjectId) -> Option<Stored<'_, ListenerSetSpec>> {
        let stored = self.stored.get(id)?;
        let Object::ListenerSet(set) = &stored.object else { return None };
        Some(Stored { metadata: &set.metadata, spec: &set.spec, status: &stored.status })
    }

    pub fn route(&self, id: &ObjectId) -> Option<Stored<'_, RouteSpec>> {
        let stored = self.stored.get(id)?;
        let Object::Route(_, route) = &stored.object else { return None };
        Some(Stored { metadata: &route.metadata, spec: &route.spec, status: &stored.status })
    }

    /// Routing keeps only a part of a Service, so each is parsed again when it is needed.
    pub fn services(&self) -> impl Iterator<Item = Service> {
        let services = self.stored.iter().filter(|(id, _)| id.kind == Kind::Service);
        services.filter_map(|(_, stored)| serde_json::from_str(stored.json.get()).ok())
    }

    pub fn service_of(&self, gateway: StoredGateway<'_>) -> Option<Service> {
        // The search for the UID saves parsing every Service of the namespace.
        let candidates = self.stored.iter().filter(|(id, stored)| {
            id.kind == Kind::Service
                && id.key.namespace() == gateway.metadata.namespace
                && stored.json.get().contains(gateway.uid())
        });
        let mut services = candidates.filter_map(|(_, stored)| serde_json::from_str::<Service>(stored.json.get()).ok());
        services.find(|service| service.metadata.is_owned_by(gateway.uid()))
    }

    pub fn records_of(&self, gateway: StoredGateway<'_>) -> Vec<&DNSRecord> {
        self.records.iter().filter(|record| record.metadata.is_owned_by(gateway.uid())).collect()
    }

    pub fn pods(&self) -> &[Pod] {
        self.pods.as_deref().unwrap_or_default()
    }

    pub fn check_watched(&self, id: &ObjectId) -> Option<Finding> {
        let message = || format!("{id} is in a namespace that the ControlPlane leaves out");
        self.unwatched.contains(id).then(|| Finding::broken(Reason::NamespaceNotWatched, message()))
    }
}
