//! Asks routing for a Gateway's ports, hostnames and their holders.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use portico_routing::exposure::{self, Exposure, GatewayObjects};
use portico_routing::{GATEWAY_GROUP, Kind};
use portico_runtime::{Cache, Key, Queue, Source, api_resource, lock};

use super::Context;
use crate::objects::{Gateway, RouteOutline};

const KINDS_WITH_HOSTNAMES: [Kind; 3] = [Kind::HttpRoute, Kind::GrpcRoute, Kind::TlsRoute];

/// Routes are many, so they are watched only from the time that a Gateway needs them.
#[derive(Default)]
pub(super) struct Routes {
    caches: OnceLock<[Cache<RouteOutline>; 3]>,
    /// Each gets the Gateways whose routes have changed.
    queues: Arc<Mutex<Vec<Queue<Key>>>>,
}

impl Context {
    /// Has `queue` get each Gateway whose [`exposure`](Self::exposure) may have changed with its routes.
    pub fn on_routes_change(self: &Arc<Self>, queue: &Queue<Key>) {
        lock(&self.routes.queues).push(queue.clone());
        let (context, queue) = (self.clone(), queue.clone());
        self.namespaces.on_change(move |_, _, _| {
            if context.routes.caches.get().is_some() {
                queue.extend(context.gateways.keys());
            }
        });
    }

    /// The routes in watched namespaces that may attach to the Gateway or to one of its ListenerSets.
    pub async fn routes_of(&self, gateway: &Gateway) -> Vec<Arc<RouteOutline>> {
        let sets = self.listener_sets_of(gateway);
        let mut members: Vec<&str> = sets.iter().map(|set| set.metadata.name.as_str()).collect();
        members.push(&gateway.key.name);
        members.sort_unstable();
        let may_attach = |RouteOutline { route, .. }: &RouteOutline| {
            route.spec.use_default_gateways.is_some()
                || route.spec.parent_refs.iter().any(|parent| members.binary_search(&parent.name.as_str()).is_ok())
        };
        let mut routes = Vec::new();
        for cache in self.routes.caches.get_or_init(|| KINDS_WITH_HOSTNAMES.map(|kind| self.watch_routes(kind))) {
            cache.synced().await;
            routes.extend(cache.filter(may_attach));
        }
        routes.retain(|outline| self.check_watched(&outline.route.metadata.namespace).is_ok());
        routes
    }

    /// One cache for each kind, or none while no Gateway needs them.
    pub fn watched_routes(&self) -> &[Cache<RouteOutline>] {
        self.routes.caches.get().map_or(&[], |caches| caches)
    }

    fn watch_routes(&self, kind: Kind) -> Cache<RouteOutline> {
        let resource = api_resource(GATEWAY_GROUP, "v1", kind.name(), kind.plural());
        let source = Source::new(resource).any_version();
        let cache = Cache::watch_with(&self.runtime, source, move |object| RouteOutline::reduce(kind, object));
        let (queues, sets, gateways) = (self.routes.queues.clone(), self.listener_sets.clone(), self.gateways.clone());
        cache.on_change(move |route, old, new| {
            let mut changed = Vec::new();
            for spec in old.into_iter().chain(new).map(|outline| &outline.route.spec) {
                for parent in &spec.parent_refs {
                    let key = Key::new(parent.namespace.as_deref().unwrap_or(&route.namespace), parent.name.as_str());
                    let of_set = sets.get(&key).and_then(|set| set.gateway());
                    changed.extend(of_set.map(|gateway| Key::new(gateway.namespace(), gateway.name())));
                    changed.push(key);
                }
                if spec.use_default_gateways.is_some() {
                    let defaults = gateways.filter(|gateway| gateway.api.spec.default_scope.is_some());
                    changed.extend(defaults.iter().map(|gateway| gateway.key.clone()));
                }
            }
            for queue in lock(&queues).iter() {
                queue.extend(changed.iter().cloned());
            }
        });
        cache
    }

    pub fn is_exclusive(&self, gateway: &Gateway) -> bool {
        self.with_objects(gateway, &[], |objects| objects.is_exclusive())
    }

    /// Without `routes`, the hostnames that only routes use are known from their HostnameClaims alone.
    pub fn exposure(&self, gateway: &Gateway, routes: &[Arc<RouteOutline>]) -> Exposure {
        self.with_objects(gateway, routes, exposure::expose)
    }

    fn with_objects<T>(
        &self,
        gateway: &Gateway,
        routes: &[Arc<RouteOutline>],
        then: impl FnOnce(&GatewayObjects<'_>) -> T,
    ) -> T {
        let class = self.classes.get(&Key::cluster(gateway.class_name()));
        let parameters = self.parameters_of(gateway, class.as_deref());

        let sets = self.listener_sets_of(gateway);
        let mut namespaces = BTreeMap::new();
        for metadata in sets.iter().map(|set| &set.metadata).chain(routes.iter().map(|it| &it.route.metadata)) {
            let name = metadata.namespace.as_str();
            namespaces.entry(name).or_insert_with(|| self.namespaces.get(&Key::cluster(name)));
        }
        let claims = self.hostname_claims.in_namespace(&gateway.key.namespace);
        let policies = self.http3_policies.all();
        then(&GatewayObjects {
            gateway: &gateway.api,
            class: class.as_ref().map(|class| &class.spec),
            parameters: parameters.iter().map(|stored| &stored.api).collect(),
            sets: sets.iter().map(AsRef::as_ref).collect(),
            routes: routes.iter().map(|outline| (outline.kind, &outline.route)).collect(),
            claims: claims.iter().map(|claim| &claim.spec).collect(),
            client_policies: policies.iter().map(|policy| &***policy).collect(),
            namespace_labels: &|name| Some(&namespaces.get(name)?.as_ref()?.metadata.labels),
        })
    }
}
