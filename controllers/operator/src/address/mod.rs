//! A Gateway's `status.addresses` and its `LoadBalancerReady` condition.

mod failure;
mod reach;
pub mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

pub(super) use failure::ServiceWarning;
use portico_crds::Condition;
use portico_routing::status::Problem;
use portico_runtime::apply::Writer;
use portico_runtime::{Key, Queue, Requeue, conditions, lock, reference};
use serde_json::Value;
pub(super) use sources::load_balancer_addresses;

use super::objects::{GATEWAY, Gateway, GatewayStatus};
use super::owned::Live;
use super::parameters::Resolved;
use super::{Context, proxy};

/// On a Service: addresses in its status that belong to the scope that it had before.
pub(super) const FORMER_ADDRESSES: &str = "portico.dev/former-addresses";
pub(super) const PENDING: &str = "LoadBalancerPending";
const CONDITION: &str = "LoadBalancerReady";

/// How provisioning each Gateway went, as the proxy controller tells this one.
#[derive(Clone, Default)]
pub(super) struct Reports {
    latest: Arc<Mutex<BTreeMap<Key, Report>>>,
    queue: Queue<Key>,
}

#[derive(Clone)]
struct Report {
    uid: String,
    generation: Option<i64>,
    problem: Option<Problem>,
    /// The last that was valid, since a Gateway with a mistake goes on running as it was.
    plan: Option<Arc<Plan>>,
}

/// What a Gateway was provisioned for.
pub(super) struct Plan {
    pub parameters: Resolved,
    pub expected: BTreeSet<IpAddr>,
}

impl Reports {
    pub(super) fn record(&self, gateway: &Gateway, plan: Option<Plan>, problem: Option<Problem>) {
        let mut latest = lock(&self.latest);
        let earlier = latest.remove(&gateway.key).filter(|report| report.uid == gateway.uid);
        let plan = plan.map(Arc::new).or(earlier.and_then(|report| report.plan));
        latest.insert(
            gateway.key.clone(),
            Report { uid: gateway.uid.clone(), generation: gateway.generation(), problem, plan },
        );
        self.queue.push(gateway.key.clone());
    }

    /// The Gateway is gone, or no longer ours.
    pub(super) fn forget(&self, key: &Key) {
        if lock(&self.latest).remove(key).is_some() {
            self.queue.push(key.clone());
        }
    }
}

pub(super) fn start(context: &Arc<Context>) -> Reports {
    let reports = Reports::default();
    let pending = reports.queue.clone();
    let owner_changed = move |key: &Key, owned: Option<&Live>| {
        let owner = owned.and_then(|owned| owned.owner_name(&GATEWAY.kind));
        pending.extend(owner.map(|name| Key::new(&key.namespace, name)));
    };
    for kind in [&context.owned.services, &context.owned.deployments, &context.owned.daemon_sets] {
        let owner_changed = owner_changed.clone();
        kind.cache.on_change(move |key, old, new| owner_changed(key, new.or(old)));
    }
    let services = context.owned.services.cache.clone();
    context.service_warnings.on_change(move |key, _, new| {
        let service = new.and_then(|warning| services.get(&Key::new(&key.namespace, &warning.service_name)));
        owner_changed(key, service.as_deref());
    });
    let (pending, gateways) = (reports.queue.clone(), context.gateways.clone());
    context.nodes.on_any_change(move || pending.extend(gateways.keys()));
    let (pending, gateways) = (reports.queue.clone(), context.gateways.clone());
    context.proxy_nodes.on_change(move |key, old, new| {
        let uid = new.or(old).map(|slice| &slice.gateway_uid);
        let nearby = gateways.in_namespace(&key.namespace);
        pending.extend(nearby.iter().filter(|gateway| Some(&gateway.uid) == uid).map(|gateway| gateway.key.clone()));
    });

    // A new leader's proxy controller reports on every Gateway, and what an earlier term reported is out of date.
    let (stale, latest) = (reports.latest.clone(), reports.latest.clone());
    let mut active = context.active.clone();
    context.runtime.spawn("address reports", async move {
        while active.changed().await.is_ok() {
            if !*active.borrow_and_update() {
                lock(&stale).clear();
            }
        }
        Ok(())
    });
    context.control(
        "address",
        &reports.queue,
        |context| context.gateways.keys(),
        move |context, key| {
            let report = lock(&latest).get(&key).cloned();
            reconcile(context, report, key)
        },
    );
    reports
}

async fn reconcile(context: Arc<Context>, report: Option<Report>, key: Key) -> anyhow::Result<Requeue> {
    let Some(gateway) = context.gateways.get(&key).filter(|gateway| !gateway.deleting) else { return Ok(None) };
    let stored = &gateway.status;
    if context.is_foreign(&gateway) {
        if has_written(&context.writer, &gateway, CONDITION).await? {
            context.writer.apply_status(&GATEWAY, &key, &GatewayStatus::default()).await?;
        }
        return Ok(None);
    }
    let current = |report: &Report| report.uid == gateway.uid && report.generation == gateway.generation();
    let Some(report) = report.filter(current) else { return Ok(None) };

    let service = context.live_service(&gateway);
    let (addresses, ready, requeue) = match (&service, &report.plan) {
        (Some(service), Some(plan)) => reach::Situation::new(&context, &gateway, service, plan).assess(),
        // After a restart nothing says where the addresses of a Gateway with a mistake came from.
        (Some(_), None) => (stored.addresses.clone(), reach::pending(&context, &gateway), None),
        (None, _) => (Vec::new(), reach::pending(&context, &gateway), None),
    };
    let ready =
        report.problem.map_or(ready, |problem| Condition::new(CONDITION, false, problem.reason, problem.message()));
    let ready = conditions::stamp(&stored.conditions, ready, gateway.generation());
    if addresses == stored.addresses && stored.conditions.contains(&ready) {
        return Ok(requeue);
    }
    let status = GatewayStatus { addresses, conditions: vec![ready.clone()] };
    context.writer.apply_current_status(&GATEWAY, &key, gateway.generation(), &status).await?;
    if ready.reason != PENDING && conditions::is_news(&stored.conditions, &ready) {
        let (events, about) = (context.runtime.events(), reference(&GATEWAY, &key, &gateway.uid));
        if ready.is_true() {
            events.normal(about, &ready.reason, &ready.message);
        } else {
            events.warning(about, &ready.reason, &ready.message);
        }
    }
    Ok(requeue)
}

/// Other controllers write a condition of the same type, so only the field managers can tell.
pub(crate) async fn has_written(writer: &Writer, gateway: &Gateway, condition: &str) -> kube::Result<bool> {
    if Condition::find(&gateway.status.conditions, condition).is_none() {
        return Ok(false);
    }
    let live = writer.api(&GATEWAY, &gateway.key).get_metadata_opt(&gateway.key.name).await?;
    let mut managers = live.into_iter().flat_map(|live| live.metadata.managed_fields).flatten();
    Ok(managers.any(|entry| {
        entry.manager.as_deref() == Some(writer.manager()) && entry.subresource.as_deref() == Some("status")
    }))
}

impl Context {
    fn live_service(&self, gateway: &Gateway) -> Option<Arc<Live>> {
        let service = self.owned.services.cache.get(&proxy::object_key(self, gateway));
        service.filter(|service| service.is_owned_by(&gateway.uid) && !service.is_deleting())
    }

    /// The Service that a Gateway's addresses belong to, which tells whether they are internal; null if there is none.
    /// `None` for the moment in which the Gateway's status still shows those of an earlier Service or scope.
    pub fn service_behind_addresses(&self, gateway: &Gateway, parameters: &Resolved) -> Option<Value> {
        let published = &gateway.status.addresses;
        let Some(service) = self.live_service(gateway) else { return published.is_empty().then_some(Value::Null) };
        let body = service.body();
        let reason = Condition::find(&gateway.status.conditions, CONDITION).map_or("", |it| it.reason.as_str());
        let is_balanced = body["spec"]["type"] == "LoadBalancer" && reason != reach::FALLBACK;
        let from_load_balancer =
            reason == "LoadBalancerProvisioned" || (is_balanced && parameters.addresses.advertised.is_none());
        let current = reach::current_addresses(&service);
        let outdated = from_load_balancer && published.iter().any(|address| !current.contains(&address.value));
        (!outdated).then_some(body)
    }
}
