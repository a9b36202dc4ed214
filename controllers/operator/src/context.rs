//! The caches that the operator's controllers share, and the questions that they ask of them.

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

use super::Settings;
use super::address::ServiceWarning;
use super::exposure::Routes;
use super::nodes::{Node, ProxyNodes};
use super::objects::{Class, Definition, GATEWAY, GATEWAY_CLASS, Gateway, LISTENER_SET};
use super::owned::OwnedKinds;
use super::parameters::ClusterFacts;
use crate::openshift;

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
    pub parameters: Cache<GatewayParameters>,
    pub nodes: Cache<Node>,
    pub owned: OwnedKinds,
    pub(super) control_planes: Cache<ControlPlane>,
    pub(super) revisions: Cache<ControlPlaneRevision>,
    pub(super) definitions: Cache<Definition>,
    pub(super) service_warnings: Cache<ServiceWarning>,
    pub(super) proxy_nodes: Cache<ProxyNodes>,
    pub openshift: openshift::Config,
    pub(super) move_times: std::sync::Mutex<super::rollout::MoveTimes>,
    ingress_operator: Cache<()>,
    /// The ClientPolicies that ask for HTTP/3, which needs UDP ports.
    pub(super) http3_policies: Cache<Box<Policy>>,
    pub(super) hostname_claims: Cache<HostnameClaim>,
    pub(super) routes: Routes,
}

impl Context {
    pub(super) fn new(process: &Runtime, settings: Settings, active: watch::Receiver<bool>) -> Self {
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
            listener_sets: Cache::watch(runtime, Source::new(LISTENER_SET.clone())),
            namespaces: Cache::watch(runtime, Source::of::<core::Namespace>().metadata_only()),
            parameters: Cache::watch(runtime, Source::of::<GatewayParameters>()),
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
                let Ok(Object::Policy(policy)) = Object::read(Kind::ClientPolicy, serde_json::json!(object)) else {
                    return None;
                };
                policy.asks_for_http3().then_some(policy)
            }),
            hostname_claims: Cache::watch(runtime, Source::of::<HostnameClaim>()),
            routes: Routes::default(),
            move_times: std::sync::Mutex::default(),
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

    pub(super) fn cluster_facts(&self) -> ClusterFacts {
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

    /// Calls `changed` when [`controller_names`](Self::controller_names) may have changed.
    pub fn on_controller_names_change(&self, changed: impl Fn() + Clone + Send + 'static) {
        self.openshift.on_change(changed.clone());
        let deployment_changed = changed.clone();
        self.ingress_operator.on_change(move |_, _, _| deployment_changed());
        self.definitions.on_change(move |key, _, _| {
            if key.name == INGRESS_OPERATOR_CRD {
                changed();
            }
        });
    }

    /// Calls `changed` when [`cluster_facts`](Self::cluster_facts) may have changed.
    pub(super) fn on_cluster_facts_change(&self, changed: impl Fn() + Clone + Send + 'static) {
        self.openshift.on_change(changed.clone());
        let nodes = self.nodes.clone();
        self.nodes.on_change(move |_, old, new| {
            let platform = |node: Option<&Node>| node.and_then(|node| node.platform);
            if (old.is_some() != new.is_some() && nodes.count() <= 2) || platform(old) != platform(new) {
                changed();
            }
        });
    }

    /// Calls `changed` with each Gateway that has changed, or whose class, parameters, ListenerSets, claims or
    /// Service have.
    pub fn on_gateway_change(&self, changed: impl Fn(Key) + Send + Sync + 'static) {
        let changed = Arc::new(changed);
        let each = {
            let (gateways, changed) = (self.gateways.clone(), changed.clone());
            move |affected: &dyn Fn(&Gateway) -> bool| {
                gateways.filter(affected).iter().for_each(|gateway| changed(gateway.key.clone()));
            }
        };
        let itself = changed.clone();
        self.gateways.on_change(move |key, _, _| itself(key.clone()));
        let served = changed.clone();
        self.owned.services.cache.on_change(move |key, old, new| {
            let owner = new.or(old).and_then(|service| service.owner_name(&GATEWAY.kind));
            owner.into_iter().for_each(|name| served(Key::new(&key.namespace, name)));
        });
        let claimed = changed.clone();
        self.hostname_claims.on_change(move |key, old, new| {
            for claim in old.into_iter().chain(new) {
                claimed(Key::new(&key.namespace, &claim.spec.gateway_name));
            }
        });
        self.listener_sets.on_change(move |_, old, new| {
            let parents = old.into_iter().chain(new).filter_map(ListenerSet::gateway);
            parents.for_each(|parent| changed(Key::new(parent.namespace(), parent.name())));
        });
        let all = each.clone();
        self.http3_policies.on_change(move |_, _, _| all(&|_| true));
        let of_class = each.clone();
        self.classes.on_change(move |key, _, _| of_class(&|gateway| gateway.class_name() == key.name));
        let with_selector = each.clone();
        self.namespaces.on_change(move |_, _, _| {
            with_selector(&|gateway| gateway.api.spec.allowed_listeners.namespaces.selector.is_some());
        });
        let (using, classes) = (each.clone(), self.classes.clone());
        self.parameters.on_change(move |key, _, _| {
            let classes =
                classes.filter(|class| class.spec.parameters_ref.as_ref().is_some_and(|to| to.name == key.name));
            using(&|gateway| {
                gateway.key.namespace == key.namespace
                    || classes.iter().any(|class| class.key.name == gateway.class_name())
            });
        });
        let all = move || each(&|_| true);
        self.on_watched_change(all.clone());
        self.on_controller_names_change(all);
    }
}
