//! The gateway-DNS controller: a Gateway's DNSRecords, and its `DNSReady`.

mod desired;
mod handover;
pub mod hostnames;
pub mod records;
mod status;
mod tenants;
pub mod visibility;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::StreamExt;
use kube::api::{ObjectMeta, Patch, PatchParams};
use portico_common::names;
use portico_crds::{Condition, ConditionType, DNS_FINALIZER, DNSRecord, DNSRecordSpec, ManagementPolicy, Reason};
use portico_runtime::{Key, Requeue, apply};
use serde::Serialize;

use self::desired::{Desired, belongs, desired, is_up_to_date, records_of};
use self::records::{needs_current_parameters, record_names};
use self::status::{readiness, write_status};
use super::objects::{DNS_RECORD, Record};
use super::state::Dns;
use super::state::release::{interim_name, interim_records};
use crate::context::addresses::has_written;
use crate::context::adoption::{Orphan, adopt};
use crate::objects::{GATEWAY, Gateway, GatewayStatus};

const CACHE_LAG: Duration = Duration::from_secs(1);
const CALLS_AT_ONCE: usize = 16;

#[derive(Debug, Serialize)]
struct StatusPatch<'a> {
    status: TenantConfirmation<'a>,
}

/// The one field of a DNSRecord's status that this controller writes. `None` is sent as null, which removes it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct TenantConfirmation<'a> {
    published_for: Option<&'a str>,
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
        if has_written(&dns.writer, &gateway, ConditionType::DNSReady.as_str()).await? {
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

    let versions = context.versions(&gateway);
    // The Gateway's status is about to change, which leads back here.
    let Some(Desired { hostnames, records: mut desired_records, is_managed, is_internal }) =
        desired(&dns, &gateway, &all).await
    else {
        return Ok(None);
    };
    desired_records.extend(interim_records(&desired_records, &own));

    let existing: BTreeMap<_, _> = records.iter().map(|record| (record.key.name.as_str(), record)).collect();
    let needs_current = |(name, spec): &(String, DNSRecordSpec)| {
        needs_current_parameters(name, spec, existing.get(name.as_str()).map(|it| &it.api.spec), is_internal)
    };
    let is_outdated =
        is_managed && desired_records.iter().any(needs_current) && !context.are_current(&gateway, &versions).await?;
    if is_outdated {
        desired_records.retain(|record| !needs_current(record));
    }
    let mut failure = None;
    let mut has_changed = false;
    let is_stale = |(name, spec): &&(String, DNSRecordSpec)| {
        existing.get(name.as_str()).is_none_or(|record| !is_up_to_date(record, &gateway, spec))
    };
    // Wildcards go first. A zone leaves out a name that a wildcard covers, but only if it knows the wildcard by then.
    let (wildcards, others): (Vec<_>, Vec<_>) =
        desired_records.iter().filter(is_stale).partition(|(_, spec)| spec.dns_name.starts_with("*."));
    for stale in [wildcards, others] {
        let writes = stale.into_iter().map(|(name, spec)| ensure(&dns, &gateway, name, spec));
        for result in concurrently(writes.collect()).await {
            match result {
                Ok(changed) => has_changed |= changed,
                Err(error) => failure = failure.or(Some(error)),
            }
        }
    }
    // Deletions wait too, since a record's successor may be among those left out.
    if is_outdated {
        return failure.map_or(Ok(Some(CACHE_LAG)), Err);
    }
    let wanted: BTreeSet<&str> = desired_records.iter().map(|(name, _)| name.as_str()).collect();
    let is_wanted = |record: &Record| belongs(record, &gateway) && wanted.contains(record.key.name.as_str());
    let has_interim = |record: &Record| {
        let interim = dns.records.get(&Key::new(&key.namespace, interim_name(&record.key.name)));
        record.is_deleting() && interim.is_some_and(|interim| is_wanted(&interim))
    };
    let unwanted: Vec<_> = all.iter().filter(|record| !is_wanted(record) || has_interim(record)).cloned().collect();
    let staying = desired_records.iter().map(|(_, spec)| spec.dns_name.trim_end_matches('.')).collect();
    let requeue = handover::release(&dns, &key, &unwanted, &staying).await;
    let obsolete = records.iter().filter(|record| !is_wanted(record) && record.fault.is_none());
    let deletions = obsolete.map(|record| dns.writer.delete(&DNS_RECORD, &record.key, &record.uid));
    for result in concurrently(deletions.collect()).await {
        result?;
        has_changed = true;
    }
    let ready = match &failure {
        Some(error) => Condition::new(ConditionType::DNSReady, false, Reason::RecordNotWritten, error.to_string()),
        // The cache does not have the new records yet, so a status from it could be green too early.
        None if has_changed => return Ok(Some(CACHE_LAG)),
        None => readiness(&gateway, &hostnames, &records),
    };
    write_status(&dns, &gateway, ready, !records.is_empty()).await?;
    failure.map_or(Ok(requeue), Err)
}

/// The results, in order. One at a time, a shared Gateway's writes would fall ever further behind its tenants' edits.
async fn concurrently<T>(calls: Vec<impl Future<Output = T>>) -> Vec<T> {
    futures::stream::iter(calls).buffered(CALLS_AT_ONCE).collect().await
}

fn orphans(dns: &Dns, gateway: &Gateway) -> Vec<Orphan<'static>> {
    let label = names::label_value(&gateway.key.name);
    let mut records = dns.records.in_namespace(&gateway.key.namespace);
    records.retain(|record| record.orphan_of.as_ref() == Some(&label) && !record.is_deleting());
    // A record with the Gateway's own UID under another name is somebody's copy.
    records.retain(|record| {
        record.labelled_for.as_ref() != Some(&gateway.uid)
            || record_names(&gateway.key.name, &record.api.spec).contains(&record.key.name)
    });
    records.iter().map(|it| Orphan { resource: &DNS_RECORD, key: it.key.clone(), uid: it.uid.clone() }).collect()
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
            found.and_then(Record::read).map(Arc::new)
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
        // An apply would remove the field that could not be read, and whatever it restricts.
        if live.fault.is_some() {
            return Ok(false);
        }
        if is_up_to_date(live, gateway, spec) {
            return Ok(true);
        }
    }
    let is_managed = spec.dns_management_policy == ManagementPolicy::Managed;
    let metadata = ObjectMeta {
        labels: Some(names::gateway_labels(&gateway.key.name, &gateway.uid)),
        owner_references: Some(vec![apply::owner_reference(&GATEWAY, &gateway.key.name, &gateway.uid)]),
        finalizers: is_managed.then(|| vec![DNS_FINALIZER.to_owned()]),
        ..ObjectMeta::default()
    };
    let record = DNSRecord { metadata, spec: spec.clone(), status: None };
    dns.writer.apply(&DNS_RECORD, &key, record).await.map_err(failed)?;
    let published_for = spec.published_for.as_deref();
    if live.as_ref().and_then(|live| live.published_for()) != published_for {
        let confirmation = Patch::Merge(StatusPatch { status: TenantConfirmation { published_for } });
        let api = dns.writer.api(&DNS_RECORD, &key);
        api.patch_status(name, &PatchParams::default(), &confirmation).await.map_err(failed)?;
    }
    Ok(true)
}
