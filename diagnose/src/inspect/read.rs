//! Reads a cluster once, and gives an engine the input that the control plane's engine has.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use portico_common::watched;
use portico_control_plane::render::ExtensionFlags;
use portico_routing::api::Object;
use portico_routing::{Engine, Key, Kind, ObjectId};
use serde::Deserialize;

use super::live::StoredObject;
use super::workloads::Workload;
use super::{Installation, Live, Status};
use crate::cluster::kinds::Resource;
use crate::cluster::{Cluster, Failure, RawObject, parse_all};

const CONCURRENT_READS: usize = 32;
const OPERATORS: &str = "fieldSelector=metadata.name%3Dportico-operator";
const GENERATED: &str = "labelSelector=app.kubernetes.io/managed-by%3Dportico";
const PROXY_PODS: &str = "labelSelector=portico.dev/gateway-uid";
const OWN_PODS: &str =
    "labelSelector=app.kubernetes.io/name+in+(portico-operator,portico-control-plane,portico-ratelimit,portico-dns)";

/// Reads the cluster, for the installations with these controller names or else for all.
pub async fn read(cluster: Cluster, only: &[String]) -> Result<(Engine, Live), Failure> {
    let (routing, others) = tokio::try_join!(list_routing_kinds(&cluster), list_others(&cluster))?;
    let mut live = Live::new(cluster, others, only);
    let engine = live.settle(routing).await?;
    Ok((engine, live))
}

async fn list_routing_kinds(cluster: &Cluster) -> Result<Vec<(Kind, Vec<RawObject>)>, Failure> {
    let kinds = Kind::ALL.iter().filter(|kind| !kind.is_credential());
    let lists = kinds.map(async |kind| match cluster.list(&Resource::of(*kind), "", "").await {
        Ok(objects) => Ok(Some((*kind, objects))),
        Err(Failure::Forbidden(_)) if !kind.is_needed_to_diagnose() => Ok(None),
        Err(failure) => Err(failure),
    });
    Ok(try_join_all(lists).await?.into_iter().flatten().collect())
}

/// The lists that routing does not read. A list that the user may not read is empty.
struct OtherLists {
    operators: Vec<RawObject>,
    deployments: Vec<RawObject>,
    daemon_sets: Vec<RawObject>,
    control_planes: Vec<RawObject>,
    zones: Vec<RawObject>,
    records: Vec<RawObject>,
    pods: Option<Vec<RawObject>>,
    refusals: BTreeSet<String>,
}

async fn list_others(cluster: &Cluster) -> Result<OtherLists, Failure> {
    let list = async |resource: Resource, query: &str| match cluster.list(&resource, "", query).await {
        Ok(objects) => Ok(Ok(objects)),
        Err(refusal @ Failure::Forbidden(_)) => Ok(Err(refusal.to_string())),
        Err(failure) => Err(failure),
    };
    let (operators, deployments, daemon_sets, control_planes, zones, records, proxy_pods, own_pods) = tokio::try_join!(
        list(Resource::new("apps", "Deployment"), OPERATORS),
        list(Resource::new("apps", "Deployment"), GENERATED),
        list(Resource::new("apps", "DaemonSet"), GENERATED),
        list(Resource::portico("ControlPlane"), ""),
        list(Resource::portico("DNSZone"), ""),
        list(Resource::portico("DNSRecord"), ""),
        list(Resource::core("Pod"), PROXY_PODS),
        list(Resource::core("Pod"), OWN_PODS),
    )?;
    let mut refusals = BTreeSet::new();
    let mut permitted = |listed: Result<Vec<RawObject>, String>| match listed {
        Ok(objects) => Some(objects),
        Err(refusal) => {
            refusals.insert(refusal);
            None
        }
    };
    let pods = permitted(proxy_pods).zip(permitted(own_pods));
    Ok(OtherLists {
        operators: permitted(operators).unwrap_or_default(),
        deployments: permitted(deployments).unwrap_or_default(),
        daemon_sets: permitted(daemon_sets).unwrap_or_default(),
        control_planes: permitted(control_planes).unwrap_or_default(),
        zones: permitted(zones).unwrap_or_default(),
        records: permitted(records).unwrap_or_default(),
        pods: pods.map(|(proxies, own)| proxies.into_iter().chain(own).collect()),
        refusals,
    })
}

/// The installation that a ControlPlane, DNSZone or DNSRecord belongs to, even if the rest of its spec is unreadable.
fn controller_name(object: &RawObject) -> Option<String> {
    #[derive(Deserialize)]
    struct Owned {
        spec: Spec,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        controller_name: String,
    }
    Some(object.parse::<Owned>().ok()?.spec.controller_name)
}

fn stored_status(object: &RawObject) -> Result<Status, String> {
    #[derive(Deserialize)]
    struct WithStatus {
        status: Option<Status>,
    }
    Ok(object.parse::<WithStatus>()?.status.unwrap_or_default())
}

/// Empty parameters for each reference, since a user who may not read them must not be told that tenants are shut out.
fn assume_parameters(engine: &mut Engine) {
    let mut keys = BTreeSet::new();
    for object in engine.ids().filter_map(|id| engine.get(id)) {
        match object {
            Object::GatewayClass(class) => keys.extend(class.spec.parameters_ref.iter().map(|it| it.target().key(""))),
            Object::Gateway(gateway) => {
                let reference = gateway.spec.infrastructure.parameters_ref.as_ref();
                keys.extend(reference.map(|it| it.target().key(&gateway.metadata.namespace)));
            }
            _ => {}
        }
    }
    for key in keys {
        let manifest = serde_json::json!({"metadata": {"namespace": key.namespace(), "name": key.name()}});
        if let Ok(parameters) = Object::read(Kind::GatewayParameters, manifest) {
            engine.apply(parameters);
        }
    }
}

impl Live {
    fn new(cluster: Cluster, mut lists: OtherLists, only: &[String]) -> Self {
        let mut unreadable = Vec::new();
        let deployments = parse_all::<Deployment>(&lists.deployments, &mut unreadable);
        let daemon_sets = parse_all::<DaemonSet>(&lists.daemon_sets, &mut unreadable);
        let mut workloads: Vec<Workload> = deployments.into_iter().map(Workload::from).collect();
        workloads.extend(daemon_sets.into_iter().map(Workload::from));

        let mut installations = Vec::new();
        let mut raw = Vec::new();
        for operator in lists.operators {
            match operator.parse::<Deployment>().map(|deployment| Installation::new(deployment.into(), &workloads)) {
                Ok(found) if only.is_empty() || found.controller_names.iter().any(|name| only.contains(name)) => {
                    installations.push(found);
                }
                Ok(_) => continue,
                Err(cause) => unreadable.push(cause),
            }
            raw.push(operator);
        }
        let mut controller_names: Vec<_> = installations.iter().flat_map(|it| it.controller_names.clone()).collect();
        if controller_names.is_empty() {
            controller_names =
                if only.is_empty() { vec![portico_crds::default_controller_name()] } else { only.to_vec() };
        }
        for list in [&mut lists.control_planes, &mut lists.zones, &mut lists.records] {
            list.retain(|object| controller_name(object).is_some_and(|name| controller_names.contains(&name)));
        }

        let control_planes = parse_all(&lists.control_planes, &mut unreadable);
        let zones = parse_all(&lists.zones, &mut unreadable);
        let records = parse_all(&lists.records, &mut unreadable);
        let pods = lists.pods.as_ref().map(|pods| parse_all(pods, &mut unreadable));
        for list in [lists.deployments, lists.daemon_sets, lists.control_planes, lists.zones, lists.records] {
            raw.extend(list);
        }
        raw.extend(lists.pods.unwrap_or_default());
        Self {
            cluster,
            installations,
            controller_names,
            stored: BTreeMap::new(),
            control_planes,
            zones,
            records,
            workloads,
            pods,
            raw,
            hidden: BTreeSet::new(),
            unwatched: BTreeSet::new(),
            refusals: lists.refusals.into_iter().collect(),
            unreadable,
        }
    }

    async fn settle(&mut self, mut lists: Vec<(Kind, Vec<RawObject>)>) -> Result<Engine, Failure> {
        let extensions = self.control_planes.iter().find_map(|plane| plane.spec.extensions.clone());
        let flags = ExtensionFlags { extensions: extensions.unwrap_or_default() };
        for kind in flags.kinds() {
            let resource = Resource {
                plural: kind.plural.clone(),
                versions: vec![kind.version.clone()],
                ..Resource::new(&kind.group, &kind.kind)
            };
            lists.push((Kind::CustomFilter, self.cluster.list(&resource, "", "").await?));
        }
        let mut engine = flags.engine(&self.controller_names);
        let has_parameters = lists.iter().any(|(kind, _)| *kind == Kind::GatewayParameters);
        for (kind, objects) in lists {
            for raw in objects {
                self.store(kind, raw, &mut engine);
            }
        }
        if !has_parameters {
            assume_parameters(&mut engine);
        }
        let namespaced = self.ids().filter(|id| id.kind.is_namespaced() && id.kind != Kind::GatewayParameters);
        self.unwatched = namespaced.filter(|id| !self.is_watched(id.key.namespace(), &engine)).cloned().collect();
        for id in &self.unwatched {
            engine.remove(id);
        }
        engine.settle();
        self.add_credentials(&mut engine).await?;
        Ok(engine)
    }

    /// The control plane skips an object that routing cannot read, so the engine here does without it too.
    fn store(&mut self, kind: Kind, raw: RawObject, engine: &mut Engine) {
        let Ok(object) = Object::read_stored(kind, raw.json.get()) else { return };
        let mut status = Status::default();
        // The operator writes the status of a class.
        if kind.has_status() || kind == Kind::GatewayClass {
            match stored_status(&raw) {
                Ok(stored) => status = stored,
                Err(cause) => self.unreadable.push(format!("the status of {cause}")),
            }
        }
        engine.apply(object.clone());
        self.stored.insert(object.id(), StoredObject { object, status, json: raw.json });
    }

    fn is_watched(&self, namespace: &str, engine: &Engine) -> bool {
        let labels = match engine.get(&ObjectId::new(Kind::Namespace, Key::global(namespace))) {
            Some(Object::Namespace(namespace)) => Some(&namespace.metadata.labels),
            _ => None,
        };
        let mut limits = self.control_planes.iter().map(|plane| plane.spec.watched_namespaces.as_ref());
        self.control_planes.is_empty()
            || limits.any(|limit| limit.is_none_or(|limit| watched::includes(limit, namespace, labels)))
    }

    /// A policy names its next reference only once the reference before it has resolved.
    async fn add_credentials(&mut self, engine: &mut Engine) -> Result<(), Failure> {
        let mut asked = BTreeSet::new();
        loop {
            let mut wanted = engine.take_reference_changes();
            wanted.retain(|id| engine.is_referenced(id) && asked.insert(id.clone()));
            if wanted.is_empty() {
                return Ok(());
            }
            let cluster = &self.cluster;
            let reads = futures::stream::iter(wanted).map(async |id| (cluster.get(&id).await, id));
            let mut reads = reads.buffer_unordered(CONCURRENT_READS);
            while let Some((answer, id)) = reads.next().await {
                match answer {
                    Ok(Some(json)) => {
                        if let Ok(object) = Object::read_stored(id.kind, &json) {
                            engine.apply(object);
                        }
                    }
                    Ok(None) => {}
                    Err(Failure::Forbidden(_)) => {
                        self.hidden.insert(id);
                    }
                    Err(failure) => return Err(failure),
                }
            }
            engine.settle();
        }
    }
}
