//! The caches that the operator's controllers share, the questions that they ask of them, and their shared writes.

pub mod addresses;
pub mod adoption;
pub(crate) mod certificates;
mod changes;
mod exposure;
pub mod openshift;
pub mod owned;
mod parameters;
pub(crate) mod revisions;
pub(crate) mod versions;
mod watched;

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use portico_common::names;
use portico_crds::{ClientPolicy, ControlPlane, ControlPlaneRevision, GatewayParameters, HostnameClaim};
use portico_routing::Kind;
use portico_routing::api::{ListenerSet, Namespace, Object, Policy};
use portico_runtime::apply::Writer;
use portico_runtime::{Cache, CacheGroup, Key, Queue, Requeue, Runtime, Source};
use tokio::sync::watch;

use self::exposure::Routes;
use self::owned::OwnedKinds;
use crate::objects::nodes::{Node, ProxyNodes};
use crate::objects::service::ServiceWarning;
use crate::objects::stored::{self, Parameters};
use crate::objects::{Class, Definition, GATEWAY, GATEWAY_CLASS, Gateway, LISTENER_SET};
use crate::parameters::ClusterFacts;
use crate::settings::Settings;

pub const OPENSHIFT_CONTROLLER_NAME: &str = "openshift.io/gateway-controller/v1";
/// Present even where the ingress operator itself runs outside the cluster, as with hosted control planes.
pub const INGRESS_OPERATOR_CRD: &str = "ingresscontrollers.operator.openshift.io";

pub struct Context {
    pub runtime: Runtime,
    /// The caches below. Those that single controllers start later, through `runtime`, hold up only their controllers.
    pub caches: CacheGroup,
    pub settings: Settings,
    /// True while this replica leads and serves classes. It competes only once every cache here is synced.
    pub active: watch::Receiver<bool>,
    pub writer: Writer,
    pub classes: Cache<Class>,
    pub gateways: Cache<Gateway>,
    pub listener_sets: Cache<ListenerSet>,
    pub namespaces: Cache<Namespace>,
    pub parameters: Cache<Parameters>,
    pub nodes: Cache<Node>,
    pub owned: OwnedKinds,
    pub(crate) control_planes: Cache<ControlPlane>,
    pub(crate) revisions: Cache<ControlPlaneRevision>,
    pub(crate) definitions: Cache<Definition>,
    pub(crate) service_warnings: Cache<ServiceWarning>,
    pub(crate) proxy_nodes: Cache<ProxyNodes>,
    pub openshift: openshift::Config,
    ingress_operator: Cache<()>,
    /// The ClientPolicies that ask for HTTP/3, which needs UDP ports.
    http3_policies: Cache<Box<Policy>>,
    pub(crate) hostname_claims: Cache<HostnameClaim>,
    routes: Routes,
}

impl Context {
    pub(crate) fn new(process: &Runtime, settings: Settings, active: watch::Receiver<bool>) -> Self {
        let caches = CacheGroup::new(process);
        let runtime = caches.runtime();
        let writer = Writer::new(runtime.client(), settings.installation.qualify("portico-operator"));
        let definitions = Source::of::<CustomResourceDefinition>().metadata_only();
        let warnings = Source::of::<core::Event>().fields("involvedObject.kind=Service,type=Warning");
        let ingress_operator =
            Source::of::<Deployment>().namespace("openshift-ingress-operator").fields("metadata.name=ingress-operator");
        let proxy_slices = Source::of::<EndpointSlice>().labels(names::GATEWAY_UID_LABEL);
        Self {
            proxy_nodes: Cache::watch_with(runtime, proxy_slices, ProxyNodes::reduce),
            openshift: openshift::Config::watch(runtime),
            classes: Cache::watch_with(runtime, Source::new(GATEWAY_CLASS.clone()), Class::reduce),
            gateways: Cache::watch_with(runtime, Source::new(GATEWAY.clone()), Gateway::reduce),
            listener_sets: Cache::watch_with(runtime, Source::new(LISTENER_SET.clone()), stored::listener_set),
            namespaces: Cache::watch(runtime, Source::of::<core::Namespace>().metadata_only()),
            parameters: Cache::watch_with(runtime, Source::of::<GatewayParameters>(), Parameters::reduce),
            nodes: Cache::watch_with(runtime, Source::of::<core::Node>(), Node::reduce),
            owned: OwnedKinds::watch(runtime, &writer, &settings.installation.controller_name),
            control_planes: Cache::watch(runtime, Source::of::<ControlPlane>()),
            revisions: Cache::watch(runtime, Source::of::<ControlPlaneRevision>()),
            definitions: Cache::watch_with(runtime, definitions, |object| {
                Definition::of(&object.metadata).filter(|crd| crd.is_gateway_api() || crd.name == INGRESS_OPERATOR_CRD)
            }),
            service_warnings: Cache::watch_with(runtime, warnings, ServiceWarning::reduce),
            ingress_operator: Cache::watch_with(runtime, ingress_operator.metadata_only(), |_| Some(())),
            http3_policies: Cache::watch_with(runtime, Source::of::<ClientPolicy>(), |object| {
                let Ok(Object::Policy(policy)) = Object::read(Kind::ClientPolicy, serde_json::to_value(object).ok()?)
                else {
                    return None;
                };
                policy.asks_for_http3().then_some(policy)
            }),
            hostname_claims: Cache::watch(runtime, Source::of::<HostnameClaim>()),
            routes: Routes::default(),
            runtime: process.clone(),
            caches,
            settings,
            active,
            writer,
        }
    }

    /// Runs a controller on the leader.
    pub fn control<F>(
        self: &Arc<Self>,
        name: &'static str,
        queue: &Queue<Key>,
        all_keys: impl Fn(&Self) -> Vec<Key> + Send + Sync + 'static,
        reconcile: impl Fn(Arc<Self>, Key) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = anyhow::Result<Requeue>> + Send + 'static,
    {
        let (for_keys, context) = (self.clone(), self.clone());
        let reconcile = move |key| reconcile(context.clone(), key);
        queue.spawn(&self.runtime, name, self.active.clone(), move || all_keys(&for_keys), reconcile);
    }

    pub fn controller_name(&self) -> &str {
        &self.settings.installation.controller_name
    }

    pub fn beside_ingress_operator(&self) -> bool {
        self.ingress_operator.count() > 0 || self.definitions.get(&Key::cluster(INGRESS_OPERATOR_CRD)).is_some()
    }

    pub fn manages_crds(&self) -> bool {
        self.settings.manage_gateway_api_crds && !self.beside_ingress_operator() && self.openshift.allows_crds()
    }

    /// While this is false every controller but that of the CRDs is idle, and what runs stays as it is.
    pub fn serves_classes(&self) -> bool {
        self.settings.class_controller && self.openshift.allows_controller()
    }

    /// The names to answer to. Of several installations, only the one with the default name stands in for OpenShift.
    pub fn controller_names(&self) -> Vec<&str> {
        let stands_in = self.settings.installation.has_default_name() && !self.beside_ingress_operator();
        [self.controller_name()].into_iter().chain(stands_in.then_some(OPENSHIFT_CONTROLLER_NAME)).collect()
    }

    pub fn our_class(&self, name: &str) -> Option<Arc<Class>> {
        let class = self.classes.get(&Key::cluster(name))?;
        self.controller_names().contains(&class.spec.controller_name.as_str()).then_some(class)
    }

    pub fn has_classes(&self) -> bool {
        self.classes.keys().iter().any(|class| self.our_class(&class.name).is_some())
    }

    pub fn is_ours(&self, gateway: &Gateway) -> bool {
        self.our_class(gateway.class_name()).is_some()
    }

    /// Whether the Gateway's class exists and is another controller's. While its class is missing, a Gateway is
    /// neither ours nor foreign, and what it has is left standing.
    pub fn is_foreign(&self, gateway: &Gateway) -> bool {
        self.classes.get(&Key::cluster(gateway.class_name())).is_some() && !self.is_ours(gateway)
    }

    pub fn is_single_node(&self) -> bool {
        self.openshift.is_single_replica().unwrap_or(self.nodes.count() <= 1)
    }

    pub(crate) fn cluster_facts(&self) -> ClusterFacts {
        let platform = self.openshift.platform().or_else(|| self.nodes.find_map(|node| node.platform));
        ClusterFacts { single_node: self.is_single_node(), platform }
    }

    /// The ListenerSets in watched namespaces that name the Gateway.
    pub fn listener_sets_of(&self, gateway: &Gateway) -> Vec<Arc<ListenerSet>> {
        let parent = Some(gateway.api.metadata.key());
        let mut sets =
            self.listener_sets.filter(|set| set.spec.parent_ref.name == gateway.key.name && set.gateway() == parent);
        sets.retain(|set| self.check_watched(&set.metadata.namespace).is_ok());
        sets
    }
}
