//! A Gateway's `status.addresses` and its `LoadBalancerReady` condition.

mod failure;
mod reach;
pub mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use portico_crds::{Condition, ConditionType, Reason};
use portico_routing::status::Problem;
use portico_runtime::{Key, Queue, Requeue, conditions, lock, reference};

use crate::context::Context;
use crate::context::addresses::has_written;
use crate::objects::live::CachedObject;
use crate::objects::{GATEWAY, Gateway, GatewayStatus};
use crate::parameters::Resolved;

/// How provisioning each Gateway went, as the proxy controller tells this one.
#[derive(Clone, Default)]
pub(crate) struct Reports {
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

pub(crate) fn start(context: &Arc<Context>) -> Reports {
    let reports = Reports::default();
    let pending = reports.queue.clone();
    let owner_changed = move |key: &Key, owned: Option<&CachedObject>| {
        let owner = owned.and_then(|owned| owned.owner_name(&GATEWAY.kind));
        pending.extend(owner.map(|name| Key::new(&key.namespace, name)));
    };
    for kind in [context.owned.services.kind(), &context.owned.deployments, &context.owned.daemon_sets] {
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
        if has_written(&context.writer, &gateway, ConditionType::LoadBalancerReady).await? {
            context.writer.apply_status(&GATEWAY, &key, &GatewayStatus::default()).await?;
        }
        return Ok(None);
    }
    let current = |report: &Report| report.uid == gateway.uid && report.generation == gateway.generation();
    let Some(report) = report.filter(current) else { return Ok(None) };

    let service = context.live_service(&gateway);
    let (addresses, ready, requeue) = match (&service, &report.plan) {
        (Some(service), Some(plan)) => reach::Reachability::new(&context, &gateway, service, plan).assess(),
        // After a restart nothing says where the addresses of a Gateway with a mistake came from.
        (Some(_), None) => (stored.addresses.clone(), reach::pending(&context, &gateway), None),
        (None, _) => (Vec::new(), reach::pending(&context, &gateway), None),
    };
    let ready = report.problem.map_or(ready, |problem| {
        Condition::new(ConditionType::LoadBalancerReady, false, problem.reason, problem.message())
    });
    let ready = conditions::stamp(&stored.conditions, ready, gateway.generation());
    if addresses == stored.addresses && stored.conditions.contains(&ready) {
        return Ok(requeue);
    }
    let status = GatewayStatus { addresses, conditions: vec![ready.clone()] };
    context.writer.apply_current_status(&GATEWAY, &key, gateway.generation(), &status).await?;
    if ready.reason != Reason::LoadBalancerPending && conditions::is_news(&stored.conditions, &ready) {
        let (events, about) = (context.runtime.events(), reference(&GATEWAY, &key, &gateway.uid));
        if ready.is_true() {
            events.normal(about, &ready.reason, &ready.message);
        } else {
            events.warning(about, &ready.reason, &ready.message);
        }
    }
    Ok(requeue)
}
