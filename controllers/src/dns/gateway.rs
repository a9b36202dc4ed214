//! The gateway-DNS controller: a Gateway's DNSRecords, and its `DNSReady`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use portico_crds::{
    Condition, ConditionStatus, DNS_FINALIZER, DNSRecord, DNSRecordSpec, DnsParameters, ManagementPolicy,
};
use portico_routing::api::ListenerSet;
use portico_routing::{GATEWAY_GROUP, Kind};
use serde_json::json;

use super::hostnames::{Hostname, RouteHostnames, hostnames};
use super::objects::{DNS_RECORD, Record};
use super::readiness::{DNS_READY, gateway_dns_ready, listener_dns_ready};
use super::release::{interim_name, interim_wishes};
use super::visibility::visibilities;
use super::wishes::Situation;
use super::{Dns, reduce};
use crate::operator::address::has_written;
use crate::operator::objects::{GATEWAY, Gateway, GatewayStatus};
use crate::runtime::{Cache, Key, Requeue, Source, api_resource, apply, conditions, names, reference};

const NO_ADDRESS: &str = "NoAddress";

pub(super) async fn reconcile(dns: Arc<Dns>, key: Key) -> anyhow::Result<Requeue> {
    dns.synced().await;
    let context = &dns.context;
    // The records of a deleted Gateway are left to the garbage collector, which goes by the API server, not a cache.
    let mut all = dns.records.in_namespace(&key.namespace);
    all.retain(|record| record.gateway.as_ref().is_some_and(|(name, _)| *name == key.name));
    let Some(gateway) = context.gateways.get(&key).filter(|gateway| !gateway.deleting) else {
        dns.release(&key, &all);
        return Ok(None);
    };
    let own: Vec<_> = all.iter().filter(|record| belongs(record, &gateway)).cloned().collect();
    let records: Vec<_> = own.iter().filter(|record| !record.is_deleting()).cloned().collect();
    let is_withdrawn = context.our_class(gateway.class_name()).is_some_and(|class| class.uninstalling);
    if is_withdrawn || context.is_foreign(&gateway) {
        for record in &records {
            dns.writer.delete(&DNS_RECORD, &record.key, &record.uid).await?;
        }
        if has_written(&dns.writer, &gateway, DNS_READY).await? {
            dns.writer.apply_status(&GATEWAY, &key, &GatewayStatus::default()).await?;
        }
    }
    if is_withdrawn || !context.is_ours(&gateway) {
        dns.release(&key, &all);
        return Ok(None);
    }

    let existing = records.iter().map(|record| (record.key.name.as_str(), &**record)).collect();
    let resolved = context.resolve_parameters(&gateway).ok();
    let service = match resolved.as_ref().map(|it| context.service_behind_addresses(&gateway, it)) {
        // The Gateway's status is about to change, which leads back here.
        Some(None) => return Ok(None),
        known => known.flatten().unwrap_or_default(),
    };
    let parameters = resolved.map(|resolved| resolved.dns);
    let hostnames = find_hostnames(&dns, &gateway, &parameters.clone().unwrap_or_default()).await;
    let situation = Situation {
        controller_name: context.controller_name(),
        gateway_name: &key.name,
        addresses: &gateway.status.addresses,
        zones: &dns.zones(),
        existing: &existing,
    };
    let mut wishes = match &parameters {
        Some(parameters) => {
            let visibilities = visibilities(parameters, &service, &gateway.status);
            situation.wishes(&hostnames, parameters, visibilities)
        }
        None => situation.wishes_without_parameters(),
    };
    wishes.extend(interim_wishes(&wishes, &own));

    let mut failure = None;
    let mut has_changed = false;
    let is_stale = |(name, spec): &&(String, DNSRecordSpec)| {
        situation.existing.get(name.as_str()).is_none_or(|record| !is_as_wanted(record, &gateway, spec))
    };
    for (name, spec) in wishes.iter().filter(is_stale) {
        match ensure(&dns, &gateway, name, spec).await {
            Ok(changed) => has_changed |= changed,
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    let wanted: BTreeSet<&str> = wishes.iter().map(|(name, _)| name.as_str()).collect();
    let is_wanted = |record: &Record| belongs(record, &gateway) && wanted.contains(record.key.name.as_str());
    let has_interim = |record: &Record| {
        let interim = dns.records.get(&Key::new(&key.namespace, interim_name(&record.key.name)));
        record.is_deleting() && interim.is_some_and(|interim| is_wanted(&interim))
    };
    dns.release(&key, all.iter().filter(|record| !is_wanted(record) || has_interim(record)));
    for record in records.iter().filter(|record| !is_wanted(record)) {
        dns.writer.delete(&DNS_RECORD, &record.key, &record.uid).await?;
        has_changed = true;
    }
    let ready = match &failure {
        Some(error) => Condition::new(DNS_READY, false, "RecordNotWritten", error.to_string()),
        // The cache does not have the new records yet, so a status from it could be green too early.
        None if has_changed => return Ok(Some(Duration::from_secs(1))),
        None => readiness(&gateway, &hostnames, &records),
    };
    write_status(&dns, &gateway, ready, !records.is_empty()).await?;
    failure.map_or(Ok(None), Err)
}

fn belongs(record: &Record, gateway: &Gateway) -> bool {
    record.gateway.as_ref().is_some_and(|(_, uid)| *uid == gateway.uid)
}

fn is_as_wanted(record: &Record, gateway: &Gateway, spec: &DNSRecordSpec) -> bool {
    belongs(record, gateway) && record.api.spec == *spec && record.labelled_for.as_ref() == Some(&gateway.uid)
}

async fn find_hostnames(dns: &Dns, gateway: &Gateway, parameters: &DnsParameters) -> BTreeMap<String, Hostname> {
    let context = &dns.context;
    let sets = context.listener_sets_of(gateway);
    let is_member = |name: &str| name == gateway.key.name || sets.iter().any(|set| set.metadata.name == name);
    let mut routes = Vec::new();
    if parameters.route_hostnames == Some(true) {
        for cache in dns.routes.get_or_init(|| watch_routes(dns)) {
            cache.synced().await;
            routes.extend(cache.filter(|route| route.parents.iter().any(|parent| is_member(&parent.name))));
        }
        routes.retain(|route| context.check_watched(&route.namespace).is_ok());
    }
    let homes = sets.iter().map(|set| set.metadata.namespace.as_str()).chain(routes.iter().map(|it| &*it.namespace));
    let namespaces: BTreeMap<&str, _> =
        homes.filter_map(|name| Some((name, context.namespaces.get(&Key::cluster(name))?))).collect();
    let labels = |name: &str| namespaces.get(name).map(|namespace| &namespace.metadata.labels);
    let sets: Vec<&ListenerSet> = sets.iter().map(AsRef::as_ref).collect();
    let routes: Vec<&RouteHostnames> = routes.iter().map(AsRef::as_ref).collect();
    hostnames(&gateway.api, &sets, &routes, parameters, labels)
}

/// Routes are many, so they are watched only from the time that a Gateway asks for their hostnames.
fn watch_routes(dns: &Dns) -> [Cache<RouteHostnames>; 3] {
    [(Kind::HttpRoute, "httproutes"), (Kind::GrpcRoute, "grpcroutes"), (Kind::TlsRoute, "tlsroutes")].map(
        |(kind, plural)| {
            let source = Source::new(api_resource(GATEWAY_GROUP, "v1", kind.name(), plural)).any_version();
            let cache =
                Cache::watch_with(&dns.context.runtime, source, move |object| RouteHostnames::reduce(kind, &object));
            let (queue, sets) = (dns.gateway_queue.clone(), dns.context.listener_sets.clone());
            cache.on_change(move |route, old, new| {
                for parent in old.into_iter().chain(new).flat_map(|route| &route.parents) {
                    let key = Key::new(parent.namespace.as_deref().unwrap_or(&route.namespace), parent.name.as_str());
                    let of_set = sets.get(&key).and_then(|set| set.gateway());
                    queue.extend(of_set.map(|gateway| Key::new(gateway.namespace(), gateway.name())));
                    queue.push(key);
                }
            });
            cache
        },
    )
}

/// Returns whether the record is now as wanted, and not waiting for its predecessor to go.
async fn ensure(dns: &Dns, gateway: &Gateway, name: &str, spec: &DNSRecordSpec) -> anyhow::Result<bool> {
    let key = Key::new(&gateway.key.namespace, name);
    let failed = |error: kube::Error| anyhow!("cannot write DNSRecord {key}: {}", apply::describe(&error));
    let live = match dns.records.get(&key) {
        Some(live) => Some(live),
        // The cache may lag, and holds no other installation's records.
        None => {
            let found = dns.writer.api(&DNS_RECORD, &key).get_opt(name).await.map_err(failed)?;
            found.and_then(reduce::<DNSRecord>).map(|record| Arc::new(Record::new(record)))
        }
    };
    if let Some(live) = &live {
        let is_ours = belongs(live, gateway);
        // One that we made and that has lost its owner, as in a restore from a backup, is taken back.
        let is_stray = live.gateway.is_none() && live.labelled_for.is_some();
        if live.is_deleting() || (!is_ours && live.gateway.as_ref().is_some_and(|(name, _)| *name == gateway.key.name))
        {
            return Ok(false);
        }
        if !(is_ours || is_stray) {
            bail!("DNSRecord {key} already exists and does not belong to this Gateway");
        }
        if is_as_wanted(live, gateway, spec) {
            return Ok(true);
        }
    }
    let mut metadata = json!({
        "labels": names::gateway_labels(&gateway.key.name, &gateway.uid),
        "ownerReferences": [apply::owner_reference(&GATEWAY, &gateway.key.name, &gateway.uid)],
    });
    if spec.dns_management_policy == ManagementPolicy::Managed {
        metadata["finalizers"] = json!([DNS_FINALIZER]);
    }
    dns.writer.apply(&DNS_RECORD, &key, json!({"metadata": metadata, "spec": spec})).await.map_err(failed)?;
    Ok(true)
}

fn readiness(gateway: &Gateway, hostnames: &BTreeMap<String, Hostname>, records: &[Arc<Record>]) -> Condition {
    let mut by_hostname: BTreeMap<&str, Vec<&DNSRecord>> =
        hostnames.iter().filter(|(_, it)| it.is_served).map(|(name, _)| (name.as_str(), Vec::new())).collect();
    for record in records {
        by_hostname.entry(record.api.spec.dns_name.trim_end_matches('.')).or_default().push(&record.api);
    }
    if gateway.status.addresses.is_empty() && !by_hostname.is_empty() {
        let message = match records {
            [] => "The Gateway has no address to publish yet",
            _ => "The Gateway has lost its address; its records keep their last targets until it has another",
        };
        return Condition::new(DNS_READY, false, NO_ADDRESS, message);
    }
    let each: Vec<_> = by_hostname.iter().map(|(name, records)| (*name, listener_dns_ready(name, records))).collect();
    gateway_dns_ready(&each)
}

async fn write_status(dns: &Dns, gateway: &Gateway, ready: Condition, has_records: bool) -> anyhow::Result<()> {
    let stored = &gateway.status.conditions;
    let ready = conditions::stamp(stored, ready, gateway.generation());
    if stored.contains(&ready) {
        return Ok(());
    }
    let status = GatewayStatus { addresses: Vec::new(), conditions: vec![ready.clone()] };
    dns.writer.apply_current_status(&GATEWAY, &gateway.key, gateway.generation(), &status).await?;
    let is_trouble = ready.status == ConditionStatus::False && (has_records || ready.reason != NO_ADDRESS);
    if is_trouble && conditions::is_news(stored, &ready) {
        let about = reference(&GATEWAY, &gateway.key, &gateway.uid);
        dns.context.runtime.events().warning(about, &ready.reason, &ready.message);
    }
    Ok(())
}
