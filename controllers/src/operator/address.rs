//! A Gateway's `status.addresses` and its `LoadBalancerReady` condition.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::{Event, ServiceStatus};
use kube::api::DynamicObject;
use portico_crds::Condition;
use portico_routing::status::Problem;
use serde::Deserialize;
use serde_json::Value;

use super::objects::{Address, GATEWAY, Gateway, GatewayStatus};
use super::owned::Live;
use super::{Context, proxy};
use crate::runtime::apply::Writer;
use crate::runtime::{Key, Queue, Requeue, conditions, lock, reference};

const CONDITION: &str = "LoadBalancerReady";
const PENDING: &str = "LoadBalancerPending";
/// Gateway API's limit.
const MAX_ADDRESSES: usize = 16;
/// Kubernetes itself warns about Services for reasons with these words, which are not about load balancers.
const UNRELATED_WARNINGS: [&str; 6] = ["Endpoint", "Topology", "ClusterIP", "IPAddress", "PortNot", "OwnerRef"];

/// A warning Event on a Service, which is how load-balancer controllers say what went wrong.
#[derive(PartialEq)]
pub(super) struct ServiceWarning {
    service_name: String,
    service_uid: String,
    time: Option<jiff::Timestamp>,
    reason: String,
    message: String,
}

impl ServiceWarning {
    pub(super) fn reduce(object: DynamicObject) -> Option<Self> {
        let event = Event::deserialize(&object.data).ok()?;
        let repeated = event.series.and_then(|series| series.last_observed_time).map(|time| time.0);
        Some(Self {
            service_name: event.involved_object.name?,
            service_uid: event.involved_object.uid?,
            time: repeated.or(event.last_timestamp.map(|time| time.0)).or(event.event_time.map(|time| time.0)),
            reason: event.reason.filter(|reason| !UNRELATED_WARNINGS.iter().any(|word| reason.contains(word)))?,
            message: event.message.unwrap_or_default(),
        })
    }
}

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
}

impl Reports {
    pub(super) fn record(&self, gateway: &Gateway, problem: Option<Problem>) {
        let report = Report { uid: gateway.uid.clone(), generation: gateway.generation(), problem };
        lock(&self.latest).insert(gateway.key.clone(), report);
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
    let (pending, services) = (reports.queue.clone(), context.owned.services.cache.clone());
    let service_changed = move |key: &Key, service: Option<&Live>| {
        let owner = service.and_then(|service| service.owner_name(&GATEWAY.kind));
        pending.extend(owner.map(|name| Key::new(&key.namespace, name)));
    };
    let warned = service_changed.clone();
    services.on_change(move |key, old, new| service_changed(key, new.or(old)));
    context.service_warnings.on_change(move |key, _, new| {
        let service = new.and_then(|warning| services.get(&Key::new(&key.namespace, &warning.service_name)));
        warned(key, service.as_deref());
    });
    let (pending, gateways) = (reports.queue.clone(), context.gateways.clone());
    context.nodes.on_any_change(move || {
        let on_nodes = gateways.filter(|gateway| gateway.service_type.as_deref() == Some("NodePort"));
        pending.extend(on_nodes.iter().map(|gateway| gateway.key.clone()));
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

    let service = context.owned.services.cache.get(&proxy::object_key(&gateway));
    let service = service.filter(|service| service.is_owned_by(&gateway.uid) && !service.is_deleting());
    let addresses = service.as_ref().map(|service| addresses(&context, service)).unwrap_or_default();
    let ready = match report.problem {
        Some(problem) => Condition::new(CONDITION, false, problem.reason, problem.message),
        None => readiness(&gateway, &addresses, service.and_then(|service| failure(&context, &service))),
    };
    let ready = conditions::stamp(&stored.conditions, ready, gateway.generation());
    if addresses == stored.addresses && stored.conditions.contains(&ready) {
        return Ok(None);
    }
    context.writer.apply_status(&GATEWAY, &key, &GatewayStatus { addresses, conditions: vec![ready.clone()] }).await?;
    if ready.reason != PENDING && conditions::is_news(&stored.conditions, &ready) {
        let (events, about) = (context.runtime.events(), reference(&GATEWAY, &key, &gateway.uid));
        if ready.is_true() {
            events.normal(about, &ready.reason, &ready.message);
        } else {
            events.warning(about, &ready.reason, &ready.message);
        }
    }
    Ok(None)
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

fn addresses(context: &Context, service: &Live) -> Vec<Address> {
    let (body, status) = (service.body(), service.status());
    let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let values: Vec<Value> = match body["spec"]["type"].as_str() {
        Some("ClusterIP") => list(&body["spec"]["clusterIPs"]),
        Some("NodePort") => {
            let families = list(&body["spec"]["ipFamilies"]);
            let served = |ip: &String| families.contains(&Value::from(if ip.contains(':') { "IPv6" } else { "IPv4" }));
            context.nodes.all().iter().flat_map(|node| node.addresses.clone()).filter(served).map(Value::from).collect()
        }
        _ => {
            let ingress = list(&status["loadBalancer"]["ingress"]);
            ingress.into_iter().flat_map(|mut point| [point["ip"].take(), point["hostname"].take()]).collect()
        }
    };
    let mut seen = BTreeSet::new();
    let distinct = values.iter().filter_map(Value::as_str).filter(|value| !value.is_empty() && seen.insert(*value));
    let typed = distinct.take(MAX_ADDRESSES).map(|value| {
        let type_ = if value.parse::<IpAddr>().is_ok() { "IPAddress" } else { "Hostname" };
        Address { r#type: type_.to_owned(), value: value.to_owned() }
    });
    typed.collect()
}

/// The load-balancer controller's own reason and message: from the Service's conditions, or else its latest warning.
fn failure(context: &Context, service: &Live) -> Option<(String, String)> {
    let conditions = ServiceStatus::deserialize(service.status()).ok().and_then(|status| status.conditions);
    let bad = |type_: &str| if type_.ends_with("Error") { "True" } else { "False" };
    let failed = conditions.into_iter().flatten().find(|condition| condition.status == bad(&condition.type_));
    failed.map(|condition| (condition.reason, condition.message)).or_else(|| {
        let warnings = context.service_warnings.in_namespace(&service.key.namespace);
        let latest =
            warnings.iter().filter(|warning| warning.service_uid == service.uid).max_by_key(|warning| warning.time)?;
        Some((latest.reason.clone(), latest.message.clone()))
    })
}

/// `failure` counts only while something is missing, since Events outlast the faults that they report.
pub fn readiness(gateway: &Gateway, addresses: &[Address], failure: Option<(String, String)>) -> Condition {
    let not_ready = |reason: &str, message: String| Condition::new(CONDITION, false, reason, message);
    let assigned = addresses.iter().map(|address| address.value.as_str()).collect::<Vec<_>>().join(", ");
    let mut requested = proxy::requested_addresses(gateway).into_iter();
    let missing = requested.find(|wanted| !addresses.iter().any(|address| address.value.parse() == Ok(*wanted)));
    match (missing, failure) {
        (None, _) if !addresses.is_empty() => Condition::new(
            CONDITION,
            true,
            "LoadBalancerProvisioned",
            format!("The Service is reachable at {assigned}"),
        ),
        (Some(missing), Some((reason, message))) => {
            not_ready("AddressNotUsable", format!("spec.addresses: {missing} was not assigned: {reason}: {message}"))
        }
        (Some(missing), None) if !addresses.is_empty() => {
            not_ready("AddressNotUsable", format!("spec.addresses: the load balancer has {assigned}, not {missing}"))
        }
        // An Event's reason is free text, and a condition's is not.
        (None, Some((reason, message))) if is_plain_word(&reason) => not_ready(&reason, message),
        (None, Some((reason, message))) => not_ready("SyncLoadBalancerFailed", format!("{reason}: {message}")),
        (_, None) => {
            let service = proxy::object_key(gateway);
            not_ready(PENDING, format!("Waiting for a load-balancer controller to give Service {service} an address"))
        }
    }
}

fn is_plain_word(reason: &str) -> bool {
    let means_something_else = ["InvalidParameters", "NameCollision"].contains(&reason);
    !means_something_else
        && reason.len() <= 128
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && reason.chars().all(|c| c.is_ascii_alphanumeric())
}
