//! The gateway-DNS controller: a Gateway's DNSRecords, and its `DNSReady`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use kube::api::{Patch, PatchParams};
use portico_common::dns_ready::{DNS_READY, gateway_dns_ready, listener_dns_ready};
use portico_common::names;
use portico_crds::{
    Condition, ConditionStatus, DNS_FINALIZER, DNSRecord, DNSRecordSpec, DnsParameters, ManagementPolicy,
};
use portico_runtime::{Key, Requeue, apply, conditions, reference};
use serde_json::json;

use super::hostnames::{Hostname, hostnames};
use super::objects::{DNS_RECORD, Record};
use super::release::{interim_name, interim_wishes};
use super::visibility::visibilities;
use super::wishes::{Situation, record_names};
use super::{Dns, handover, reduce, tenants};
use crate::context::addresses::has_written;
use crate::context::adoption::{Orphan, adopt};
use crate::objects::{GATEWAY, Gateway, GatewayStatus};

const NO_ADDRESS: &str = "NoAddress";
const CACHE_LAG: Duration = Duration::from_secs(1);

/// What a Gateway should have in DNS.
pub(super) struct Desired {
    pub hostnames: BTreeMap<String, Hostname>,
    /// By name, in the order in which to write them.
    pub records: Vec<(String, DNSRecordSpec)>,
    /// False too while the Gateway's parameters are invalid.
    pub is_managed: bool,
}

pub(super) async fn reconcile(dns: Arc<Dns>, key: Key) -> anyhow::Result<Requeue> {
    dns.caches.synced().await;
    let context = &dns.context;
    // The records of a deleted Gateway are left to the garbage collector, which goes by the API server, not a cache.
    let all = records_of(&dns, &key);
    let Some(gateway) = context.gateways.get(&key).filter(|gateway| !gateway.deleting) else {
        return Ok(handover::release(&dns, &key, &all, &BTreeSet::new()).await);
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
        return Ok(handover::release(&dns, &key, &all, &BTreeSet::new()).await);
    }

    // Until it has an address, a restored Gateway may still lack the routes that its orphans are for.
    let orphans = orphans(&dns, &gateway);
    if !orphans.is_empty() && !gateway.status.addresses.is_empty() {
        adopt(context, &gateway, &orphans).await?;
        return Ok(Some(CACHE_LAG));
    }

    // The Gateway's status is about to change, which leads back here.
    let Some(Desired { hostnames, records: mut wishes, .. }) = desired(&dns, &gateway, &all).await else {
        return Ok(None);
    };
    wishes.extend(interim_wishes(&wishes, &own));

    let existing: BTreeMap<_, _> = records.iter().map(|record| (record.key.name.as_str(), record)).collect();
    let mut failure = None;
    let mut has_changed = false;
    let is_stale = |(name, spec): &&(String, DNSRecordSpec)| {
        existing.get(name.as_str()).is_none_or(|record| !is_as_wanted(record, &gateway, spec))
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
    let unwanted: Vec<_> = all.iter().filter(|record| !is_wanted(record) || has_interim(record)).cloned().collect();
    let staying = wishes.iter().map(|(_, spec)| spec.dns_name.trim_end_matches('.')).collect();
    let requeue = handover::release(&dns, &key, &unwanted, &staying).await;
    for record in records.iter().filter(|record| !is_wanted(record)) {
        dns.writer.delete(&DNS_RECORD, &record.key, &record.uid).await?;
        has_changed = true;
    }
    let ready = match &failure {
        Some(error) => Condition::new(DNS_READY, false, "RecordNotWritten", error.to_string()),
        // The cache does not have the new records yet, so a status from it could be green too early.
        None if has_changed => return Ok(Some(CACHE_LAG)),
        None => readiness(&gateway, &hostnames, &records),
    };
    write_status(&dns, &gateway, ready, !records.is_empty()).await?;
    failure.map_or(Ok(requeue), Err)
}

/// The records of the Gateway, and of any earlier one of the same name.
pub(super) fn records_of(dns: &Dns, gateway: &Key) -> Vec<Arc<Record>> {
    let mut all = dns.records.in_namespace(&gateway.namespace);
    all.retain(|record| record.gateway.as_ref().is_some_and(|(name, _)| *name == gateway.name));
    all
}

fn orphans(dns: &Dns, gateway: &Gateway) -> Vec<Orphan<'static>> {
    let label = names::label_value(&gateway.key.name);
    let mut records = dns.records.in_namespace(&gateway.key.namespace);
    records.retain(|record| record.orphan_of.as_ref() == Some(&label) && !record.is_deleting());
    // One with the Gateway's own UID under another name is somebody's copy.
    records.retain(|record| {
        record.labelled_for.as_ref() != Some(&gateway.uid)
            || record_names(&gateway.key.name, &record.api.spec).contains(&record.key.name)
    });
    records.iter().map(|it| Orphan { resource: &DNS_RECORD, key: it.key.clone(), uid: it.uid.clone() }).collect()
}

/// `None` while the Gateway's addresses are about to change. `all` are its [records](records_of).
pub(super) async fn desired(dns: &Dns, gateway: &Gateway, all: &[Arc<Record>]) -> Option<Desired> {
    let context = &dns.context;
    let resolved = context.resolve_parameters(gateway).ok();
    let service = match &resolved {
        Some(resolved) => context.service_behind_addresses(gateway, resolved)?,
        None => Default::default(),
    };
    let parameters = resolved.map(|resolved| resolved.dns);
    let mut hostnames = find_hostnames(dns, gateway, &parameters.clone().unwrap_or_default()).await;
    hostnames.retain(|name, hostname| !tenants::is_excluded(dns, gateway, name, hostname));

    let own: Vec<_> = all.iter().filter(|record| belongs(record, gateway)).cloned().collect();
    let existing = own.iter().filter(|it| !it.is_deleting()).map(|it| (it.key.name.as_str(), &**it)).collect();
    let situation = Situation {
        controller_name: context.controller_name(),
        gateway_name: &gateway.key.name,
        addresses: &gateway.status.addresses,
        zones: &dns.zones(),
        existing: &existing,
    };
    let mut records = match &parameters {
        Some(parameters) => {
            situation.wishes(&hostnames, parameters, visibilities(parameters, &service, &gateway.status))
        }
        None => situation.wishes_without_parameters(),
    };
    tenants::assign_holders(dns, gateway, &hostnames, &own, &mut records);
    let is_managed = parameters.is_some_and(|it| it.management_policy != Some(ManagementPolicy::Unmanaged));
    Some(Desired { hostnames, records, is_managed })
}

fn belongs(record: &Record, gateway: &Gateway) -> bool {
    record.gateway.as_ref().is_some_and(|(_, uid)| *uid == gateway.uid)
}

pub(super) fn is_as_wanted(record: &Record, gateway: &Gateway, spec: &DNSRecordSpec) -> bool {
    belongs(record, gateway)
        && record.api.spec == *spec
        && record.labelled_for.as_ref() == Some(&gateway.uid)
        && record.is_tenant_confirmed()
}

async fn find_hostnames(dns: &Dns, gateway: &Gateway, parameters: &DnsParameters) -> BTreeMap<String, Hostname> {
    let context = &dns.context;
    let needs_routes = parameters.route_hostnames == Some(true) || context.is_exclusive(gateway);
    let routes = if needs_routes { context.routes_of(gateway).await } else { Vec::new() };
    hostnames(&context.exposure(gateway, &routes), &gateway.key.namespace, parameters)
}

/// Returns whether the record is now as wanted, and not waiting for its predecessor to go or to be taken back.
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
        let is_predecessors = !is_ours && live.gateway_key().as_ref() == Some(&gateway.key);
        let is_orphan = live.orphan_of == Some(names::label_value(&gateway.key.name));
        if live.is_deleting() || is_predecessors || is_orphan {
            return Ok(false);
        }
        if !is_ours {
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
    if live.as_ref().and_then(|live| live.published_for()) != spec.published_for.as_deref() {
        let confirmation = Patch::Merge(json!({"status": {"publishedFor": spec.published_for}}));
        let api = dns.writer.api(&DNS_RECORD, &key);
        api.patch_status(name, &PatchParams::default(), &confirmation).await.map_err(failed)?;
    }
    Ok(true)
}

fn readiness(gateway: &Gateway, hostnames: &BTreeMap<String, Hostname>, records: &[Arc<Record>]) -> Condition {
    let mut by_hostname: BTreeMap<&str, Vec<&DNSRecord>> =
        hostnames.iter().filter(|(_, it)| it.is_served).map(|(name, _)| (name.as_str(), Vec::new())).collect();
    for record in records {
        by_hostname.entry(record.hostname()).or_default().push(&record.api);
    }
    if gateway.status.addresses.is_empty() && !by_hostname.is_empty() {
        let message = match records {
            [] => "The Gateway has no address to publish yet",
            _ => "The Gateway has lost its address; its records keep their last targets until it has another",
        };
        return Condition::new(DNS_READY, false, NO_ADDRESS, message);
    }
    let each = by_hostname.iter().map(|(name, records)| (*name, listener_dns_ready(name, records)));
    let (of_tenants, own): (Vec<_>, Vec<_>) =
        each.partition(|(name, _)| hostnames.get(*name).is_some_and(|it| tenants::is_tenants(gateway, it)));
    gateway_dns_ready(&own, &of_tenants)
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
