//! What `explain`, `doctor` and `collect` share: one reading of a cluster, and the checks of its parts.

pub mod certificates;
pub mod conditions;
mod finding;
mod installations;
pub mod names;
pub mod proxies;
mod remedies;

use std::collections::{BTreeMap, BTreeSet};

pub use finding::{Finding, Level, Painter};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
pub use installations::Installation;
use portico_common::watched;
use portico_control_plane::render::ExtensionFlags;
use portico_crds::ControlPlaneSpec;
use portico_routing::api::Object;
use portico_routing::{Engine, Key, Kind, ObjectId};
use portico_runtime::ClusterFlags;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::kinds::Resource;
use crate::cluster::{self, Cluster, Failure, Json};

const CONCURRENT_READS: usize = 32;
const OWN_PODS: &str =
    "labelSelector=app.kubernetes.io/name+in+(portico-operator,portico-control-plane,portico-ratelimit,portico-dns)";

#[derive(clap::Args)]
pub struct LiveFlags {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// Ask this name server, as IP or IP:PORT, in place of the system's
    #[arg(long, value_name = "ADDRESS", value_parser = names::server_address)]
    pub resolver: Option<std::net::SocketAddr>,
}

/// What a cluster holds beside the engine's input.
pub struct Live {
    pub cluster: Cluster,
    pub installations: Vec<Installation>,
    pub controller_names: Vec<String>,
    /// Routing's objects with their status. Secrets and ConfigMaps are not among them.
    stored: BTreeMap<ObjectId, Box<RawValue>>,
    pub control_planes: Vec<Value>,
    pub zones: Vec<Value>,
    pub records: Vec<Value>,
    /// The Deployments and DaemonSets that the operator has generated.
    pub workloads: Vec<Value>,
    /// The proxies', and Portico's own. `None` without the permission.
    pub pods: Option<Vec<Value>>,
    /// The referenced Secrets and ConfigMaps that the user may not read.
    pub hidden: BTreeSet<ObjectId>,
    /// The objects in namespaces that the ControlPlane leaves out.
    pub unwatched: BTreeSet<ObjectId>,
    /// What else was refused, and so is not checked.
    pub refusals: Vec<String>,
}

/// Reads the cluster, for the installations with these controller names or else for all.
pub async fn read(flags: &ClusterFlags, only: &[String]) -> anyhow::Result<(Engine, Live)> {
    let cluster = Cluster::connect(flags).await?;
    let kinds = Kind::ALL.iter().filter(|kind| !kind.is_credential());
    let routing = try_join_all(kinds.map(async |kind| match cluster.list(&Resource::of(*kind), "", "").await {
        Err(Failure::Forbidden(_)) if !kind.is_needed_to_diagnose() => Ok(None),
        listed => listed.map(|objects| Some((*kind, objects))),
    }));
    let optional = async |resource: Resource, query: &str| match cluster.values(&resource, "", query).await {
        Err(refusal @ Failure::Forbidden(_)) => Ok(Err(refusal.to_string())),
        listed => listed.map(Ok),
    };
    let generated = "labelSelector=app.kubernetes.io/managed-by%3Dportico";
    let others = try_join_all([
        optional(Resource::new("apps", "Deployment"), "fieldSelector=metadata.name%3Dportico-operator"),
        optional(Resource::new("apps", "Deployment"), generated),
        optional(Resource::new("apps", "DaemonSet"), generated),
        optional(Resource::portico("ControlPlane"), ""),
        optional(Resource::portico("DNSZone"), ""),
        optional(Resource::portico("DNSRecord"), ""),
        optional(Resource::core("Pod"), "labelSelector=portico.dev/gateway-uid"),
        optional(Resource::core("Pod"), OWN_PODS),
    ]);
    let (routing, others) = tokio::try_join!(routing, others)?;
    let refusals: BTreeSet<String> = others.iter().filter_map(|listed| listed.as_ref().err().cloned()).collect();
    let mut others = others.into_iter().map(Result::ok);
    let [operators, deployments, daemon_sets, control_planes, zones, records] =
        std::array::from_fn(|_| others.next().flatten().unwrap_or_default());
    let pods = others.collect::<Option<Vec<_>>>().map(|lists| lists.concat());

    let mut installations = installations::find(operators, &deployments);
    installations.retain(|it| only.is_empty() || it.controller_names.iter().any(|name| only.contains(name)));
    let mut controller_names: Vec<_> = installations.iter().flat_map(|it| it.controller_names.clone()).collect();
    if controller_names.is_empty() {
        controller_names = if only.is_empty() { vec![portico_crds::default_controller_name()] } else { only.to_vec() };
    }
    let ours = |mut objects: Vec<Value>| {
        objects.retain(|object| controller_names.iter().any(|name| name == object.text("/spec/controllerName")));
        objects
    };
    let mut live = Live {
        control_planes: ours(control_planes),
        zones: ours(zones),
        records: ours(records),
        workloads: [deployments, daemon_sets].concat(),
        refusals: refusals.into_iter().collect(),
        stored: BTreeMap::new(),
        hidden: BTreeSet::new(),
        unwatched: BTreeSet::new(),
        cluster,
        installations,
        controller_names,
        pods,
    };
    let engine = live.settle(routing.into_iter().flatten().collect()).await?;
    Ok((engine, live))
}

fn read_object(kind: Kind, manifest: &str) -> Option<Object> {
    Object::read_stored(kind, manifest).ok()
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
    /// An engine with what the control plane's would have.
    async fn settle(&mut self, mut listed: Vec<(Kind, Vec<Box<RawValue>>)>) -> Result<Engine, Failure> {
        let planes = self.control_planes.iter().filter_map(|plane| ControlPlaneSpec::deserialize(&plane["spec"]).ok());
        let planes: Vec<ControlPlaneSpec> = planes.collect();
        let flags =
            ExtensionFlags { extensions: planes.iter().find_map(|it| it.extensions.clone()).unwrap_or_default() };
        for kind in flags.kinds() {
            let (plural, versions) = (kind.plural.clone(), vec![kind.version.clone()]);
            let resource = Resource { plural, versions, ..Resource::new(&kind.group, &kind.kind) };
            listed.push((Kind::CustomFilter, self.cluster.list(&resource, "", "").await?));
        }
        let mut engine = flags.engine(&self.controller_names);
        let has_parameters = listed.iter().any(|(kind, _)| *kind == Kind::GatewayParameters);
        for (kind, raw) in listed.into_iter().flat_map(|(kind, all)| all.into_iter().map(move |raw| (kind, raw))) {
            let Some(object) = read_object(kind, raw.get()) else { continue };
            self.stored.insert(object.id(), raw);
            engine.apply(object);
        }
        if !has_parameters {
            assume_parameters(&mut engine);
        }
        let is_watched = |name: &str| {
            let labels = match engine.get(&ObjectId::new(Kind::Namespace, Key::global(name))) {
                Some(Object::Namespace(namespace)) => Some(&namespace.metadata.labels),
                _ => None,
            };
            let mut limits = planes.iter().map(|plane| plane.watched_namespaces.as_ref());
            planes.is_empty() || limits.any(|limit| limit.is_none_or(|limit| watched::includes(limit, name, labels)))
        };
        let namespaced = self.stored.keys().filter(|id| id.kind.is_namespaced() && id.kind != Kind::GatewayParameters);
        self.unwatched = namespaced.filter(|id| !is_watched(id.key.namespace())).cloned().collect();
        self.unwatched.iter().for_each(|id| engine.remove(id));
        engine.settle();
        self.add_credentials(&mut engine).await?;
        Ok(engine)
    }

    /// A policy names its next reference only once the one before has resolved.
    async fn add_credentials(&mut self, engine: &mut Engine) -> Result<(), Failure> {
        let mut asked = BTreeSet::new();
        loop {
            let mut wanted = engine.take_reference_changes();
            wanted.retain(|id| engine.is_referenced(id) && asked.insert(id.clone()));
            if wanted.is_empty() {
                return Ok(());
            }
            let cluster = &self.cluster;
            let fetch = async |id: ObjectId| match cluster.credentials(&id).await {
                Err(Failure::Forbidden(_)) => Ok(Err(id)),
                found => found.map(|text| Ok(text.and_then(|text| read_object(id.kind, &text)))),
            };
            let found: Vec<_> =
                futures::stream::iter(wanted).map(fetch).buffer_unordered(CONCURRENT_READS).try_collect().await?;
            for outcome in found {
                match outcome {
                    Ok(object) => object.into_iter().for_each(|object| engine.apply(object)),
                    Err(id) => _ = self.hidden.insert(id),
                }
            }
            engine.settle();
        }
    }

    /// Null if there is no such object.
    pub fn object(&self, id: &ObjectId) -> Value {
        self.stored.get(id).map(|raw| cluster::parse(raw)).unwrap_or_default()
    }

    pub fn check_watched(&self, id: &ObjectId) -> Option<Finding> {
        let message = || format!("{id} is in a namespace that the ControlPlane leaves out");
        self.unwatched.contains(id).then(|| Finding::broken("NamespaceNotWatched", message()))
    }

    pub fn has(&self, id: &ObjectId) -> bool {
        self.stored.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.stored.keys()
    }

    pub fn records_of<'a>(&'a self, gateway: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.records.iter().filter(|record| is_owned_by(record, gateway))
    }

    pub fn service_of(&self, gateway: &Value) -> Option<Value> {
        let nearby = self.ids().filter(|id| id.kind == Kind::Service && id.key.namespace() == gateway.namespace());
        let mut candidates = nearby.filter(|id| self.stored[id].get().contains(gateway.text("/metadata/uid")));
        candidates.find_map(|id| Some(self.object(id)).filter(|service| is_owned_by(service, gateway)))
    }
}

impl Cluster {
    async fn credentials(&self, id: &ObjectId) -> Result<Option<String>, Failure> {
        // A reference may hold any text, and no object has such a name.
        let is_name = |text: &str| portico_routing::hostname::is_valid(text) && !text.contains('*');
        let path = Resource::of(id.kind).paths(id.key.namespace()).next();
        match path.filter(|_| is_name(id.key.namespace()) && is_name(id.key.name())) {
            Some(path) => self.text(&format!("{path}/{}", id.key.name()), &format!("read {id}")).await,
            None => Ok(None),
        }
    }
}

pub fn is_owned_by(object: &Value, owner: &Value) -> bool {
    object.items("/metadata/ownerReferences").iter().any(|it| it["uid"] == owner["metadata"]["uid"])
}

pub fn addresses(gateway: &Value) -> Vec<&str> {
    gateway.items("/status/addresses").iter().map(|address| address.text("/value")).collect()
}
