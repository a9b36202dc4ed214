//! The DNSZone's finalizer. One `kubectl delete -f` removes a zone before the Gateways in the same file, and only the
//! zone can take their names out of DNS.

use std::sync::Arc;
use std::time::Duration;

use portico_crds::{DNS_FINALIZER, Reason};
use portico_dns::{ClaimState, ErrorKind, Intent};
use portico_runtime::{Key, Requeue, lock, reference};
use tokio::time::Instant;
use tracing::warn;

use super::left_behind;
use crate::dns::objects::{Record, Zone};
use crate::dns::providers::DNS_ZONE;
use crate::dns::state::{DeletionWait, Dns};

/// How long a zone waits for further deletions. Kubernetes starts to empty a deleted namespace after five seconds.
const QUIET_PERIOD: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_mins(5);
const CHECK_PERIOD: Duration = Duration::from_millis(500);

pub(crate) async fn reconcile(dns: Arc<Dns>, key: Key) -> anyhow::Result<Requeue> {
    dns.caches.synced().await;
    let Some(zone) = dns.zones.get(&key) else {
        lock(&dns.zone_waits).remove(&key);
        dns.vanished.forget(&key);
        return Ok(None);
    };
    let zones = dns.zones();
    let is_here = |record: &Record| record.is_managed() && zones.is_selected(record, &zone);
    let has_records = dns.records.find_map(|record| is_here(record).then_some(())).is_some();
    let leaves_names = has_records && zone.provider().is_external() && !zone.spec.dry_run;
    if zone.is_deleting && zone.has_finalizer && leaves_names {
        let records = dns.records.filter(is_here);
        if must_wait(&dns, &zone, records.iter().any(|record| is_being_removed(&dns, &zone, record))) {
            return Ok(Some(CHECK_PERIOD));
        }
        if let Err(error) = left_behind::note(&dns.context, &zone, &records).await {
            warn!(zone = %key, %error, "cannot note the names that the zone leaves in DNS");
        }
        let message = format!("DNSRecords whose names stay in DNS and no longer follow them: {}", records.len());
        dns.context.runtime.events().warning(
            reference(&DNS_ZONE, &key, &zone.uid),
            Reason::NamesLeftBehind.as_str(),
            &message,
        );
    }
    let needs_finalizer = leaves_names && !zone.is_deleting;
    if needs_finalizer != zone.has_finalizer {
        dns.context.writer.set_finalizer(&DNS_ZONE, &key, DNS_FINALIZER, needs_finalizer).await?;
    }
    Ok(None)
}

fn must_wait(dns: &Dns, zone: &Zone, has_deletions: bool) -> bool {
    let now = Instant::now();
    let mut waits = lock(&dns.zone_waits);
    let earlier = waits.remove(&zone.key).filter(|wait| wait.zone_uid == zone.uid);
    let mut wait = earlier.unwrap_or(DeletionWait { zone_uid: zone.uid.clone(), began: now, last_deletion: now });
    if has_deletions {
        wait.last_deletion = now;
    }
    let goes_on = wait.last_deletion.elapsed() < QUIET_PERIOD && wait.began.elapsed() < LONGEST_WAIT;
    waits.insert(zone.key.clone(), wait);
    goes_on
}

/// Whether the record's name is on its way out of the zone, and can get there.
fn is_being_removed(dns: &Dns, zone: &Zone, record: &Record) -> bool {
    if !zone.cleans_up(record) || !record.has_finalizer || record.fault.is_some() {
        return false;
    }
    if !record.is_deleting() {
        // The garbage collector has yet to get to it.
        return record.gateway.as_ref().is_some_and(|(name, uid)| {
            let gateway = dns.context.gateways.get(&Key::new(&record.key.namespace, name));
            gateway.is_none_or(|gateway| gateway.deleting || gateway.uid != *uid)
        });
    }
    match dns.claim_state(zone, record, Intent::Release) {
        Some(ClaimState::Absent) => false,
        Some(ClaimState::Failed(error) | ClaimState::Unread(error)) => {
            !matches!(error.kind, ErrorKind::Credentials | ErrorKind::Settings)
        }
        _ => true,
    }
}
