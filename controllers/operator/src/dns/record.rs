//! The DNSRecord controller: the finalizer, and status from what the zones' workers found.

use std::sync::Arc;

use portico_common::dns_ready::{PUBLISHED, UNMANAGED};
use portico_crds::{Condition, ConditionStatus, DNS_FINALIZER, DNSRecordStatus, RecordZoneStatus, ZoneReference};
use portico_dns::{ErrorKind, Intent, Name, Outcome, ProviderError, RecordSet, Refusal};
use portico_runtime::{Key, Requeue, conditions, lock, reference};

use super::Dns;
use super::built_in::zone_file_lines;
use super::objects::{DNS_RECORD, Record, Zone};

const PENDING: &str = "Pending";

pub(super) async fn reconcile(dns: Arc<Dns>, key: Key) -> anyhow::Result<Requeue> {
    dns.caches.synced().await;
    let Some(record) = dns.records.get(&key) else { return Ok(None) };
    let all_zones = dns.zones();
    let mut zones = all_zones.of(&record);
    if record.is_deleting() {
        // A parent zone may have the name from before its child was there. Most never had, so one that cannot be read
        // holds nothing up.
        zones.extend(all_zones.0.iter().filter(|zone| {
            all_zones.is_above(&record, zone)
                && !matches!(outcome(&dns, zone, &record, Intent::Release), Some(Outcome::Unread(_)))
        }));
        zones.retain(|zone| {
            zone.cleans_up(&record)
                && !zone.spec.dry_run
                && outcome(&dns, zone, &record, Intent::Release) != Some(Outcome::Absent)
        });
    }
    let needs_finalizer =
        if record.is_deleting() { record.has_finalizer && !zones.is_empty() } else { record.is_managed() };
    if needs_finalizer != record.has_finalizer {
        dns.context.writer.set_finalizer(&DNS_RECORD, &key, DNS_FINALIZER, needs_finalizer).await?;
        return Ok(None);
    }
    if record.is_deleting() && !record.has_finalizer {
        return Ok(None);
    }

    // `publishedFor` has another writer.
    let stored = DNSRecordStatus { published_for: None, ..record.api.status.clone().unwrap_or_default() };
    let generation = record.api.metadata.generation;
    let mut entries = Vec::new();
    for zone in zones {
        let earlier = stored.zones.iter().find(|entry| entry.dns_zone.id == zone.key.name);
        let earlier = earlier.map_or(&[][..], |entry| &entry.conditions);
        // The zone's worker calls again when it has looked at this version of the record.
        let Some(published) = in_zone(&dns, zone, &record, earlier) else { return Ok(None) };
        let conditions = conditions::merge(earlier, [published], generation);
        entries.push(RecordZoneStatus { dns_zone: ZoneReference { id: zone.key.name.clone() }, conditions });
    }
    let overall = overall(&record, &entries);
    let conditions = conditions::merge(&stored.conditions, [overall.clone()], generation);
    let status = DNSRecordStatus { observed_generation: generation, conditions, zones: entries, published_for: None };
    if status == stored {
        return Ok(None);
    }
    dns.context.writer.apply_status(&DNS_RECORD, &key, &status).await?;
    if overall.reason != PENDING && conditions::is_news(&stored.conditions, &overall) {
        let (events, about) = (dns.context.runtime.events(), reference(&DNS_RECORD, &key, &record.uid));
        match overall.status {
            ConditionStatus::False => events.warning(about, &overall.reason, &overall.message),
            ConditionStatus::True | ConditionStatus::Unknown => events.normal(about, &overall.reason, &overall.message),
        }
    }
    Ok(None)
}

pub(super) fn outcome(dns: &Dns, zone: &Zone, record: &Record, intent: Intent) -> Option<Outcome> {
    let findings = lock(&dns.findings);
    let finding = findings.get(&zone.key)?.get(&record.key)?;
    let is_current = finding.record_uid == record.uid && finding.generation == record.api.metadata.generation;
    (is_current && finding.intent == intent).then(|| finding.outcome.clone())
}

fn in_zone(dns: &Dns, zone: &Zone, record: &Record, earlier: &[Condition]) -> Option<Condition> {
    let no = |reason: &str, message: String| Condition::new(PUBLISHED, false, reason, message);
    let unknown = |reason: &str, message: String| Condition::new(PUBLISHED, ConditionStatus::Unknown, reason, message);
    let name = record.name.as_ref().ok()?;
    if !record.is_managed() {
        return Some(unknown(UNMANAGED, format!("The record is Unmanaged. {}", by_hand(record))));
    }
    if record.is_deleting() {
        let (Outcome::Failed(error) | Outcome::Unread(error)) = outcome(dns, zone, record, Intent::Release)? else {
            return None;
        };
        let way_out = "To give up and leave it there, set spec.deletionPolicy to Retain.";
        return Some(no("ProviderError", format!("Cannot delete the record. {}. {way_out}", failure(zone, &error))));
    }
    if !record.is_tenant_confirmed() {
        let refusal = no("InvalidRecord", "spec.publishedFor: only the operator can set it".to_owned());
        return record.gateway.is_none().then_some(refusal);
    }
    if let Some(denial) = dns.with_labels(record.tenant(), |labels| zone.denial(record, labels)) {
        return Some(no(denial.reason, denial.message));
    }
    let is_confirmed =
        |condition: &&Condition| condition.is_true() && condition.observed_generation == record.api.metadata.generation;
    Some(match outcome(dns, zone, record, Intent::Publish)? {
        Outcome::Published if zone.spec.provider.external_dns.is_some() => {
            unknown("Delegated", format!("{name} is handed to external-dns, which does not confirm publication"))
        }
        Outcome::Published => {
            let targets = record.api.spec.targets.join(", ");
            Condition::new(
                PUBLISHED,
                true,
                "ProviderSuccess",
                format!("{name} points at {targets}{}", gaps(dns, zone, record)),
            )
        }
        Outcome::Pending | Outcome::Absent => {
            unknown(PENDING, format!("Waiting for DNSZone {} to confirm {name}", zone.key))
        }
        Outcome::Planned(changes) => {
            no("DryRun", format!("DNSZone {} is a dry run; it would {}", zone.key, changes.join("; ")))
        }
        Outcome::Refused(Refusal::InUse(cause)) => no("DomainAlreadyInUse", cause),
        Outcome::Refused(Refusal::UnderWildcard(cause)) => no("UnderForeignWildcard", cause),
        Outcome::Refused(Refusal::Invalid(cause)) => no("InvalidRecord", cause),
        Outcome::Failed(error) => no("ProviderError", failure(zone, &error)),
        // A published record does not stop working because its zone cannot be read. The zone's status tells of that.
        Outcome::Unread(error) => match Condition::find(earlier, PUBLISHED).filter(is_confirmed) {
            Some(confirmed) => confirmed.clone(),
            None => no("ProviderError", failure(zone, &error)),
        },
    })
}

fn gaps(dns: &Dns, zone: &Zone, record: &Record) -> String {
    let findings = lock(&dns.findings);
    let finding = findings.get(&zone.key).and_then(|findings| findings.get(&record.key));
    let names: Vec<&str> = finding.iter().flat_map(|finding| &finding.gaps).map(Name::as_str).collect();
    if names.is_empty() {
        return String::new();
    }
    format!(
        ". It does not answer at or below {}, since deeper names have records; list each such name and its wildcard \
         as hostnames to have them answered",
        names.join(", ")
    )
}

fn failure(zone: &Zone, error: &ProviderError) -> String {
    let what = if error.kind == ErrorKind::Credentials { " has invalid credentials" } else { "" };
    format!("DNSZone {}{what}: {error}", zone.key)
}

/// The worst of the zones' conditions.
fn overall(record: &Record, zones: &[RecordZoneStatus]) -> Condition {
    let rank = |condition: &&Condition| (condition.status != ConditionStatus::False, condition.is_true());
    match (zones.iter().flat_map(|zone| &zone.conditions).min_by_key(rank), &record.name) {
        (Some(worst), _) => worst.clone(),
        (None, Err(error)) => Condition::new(PUBLISHED, false, "InvalidRecord", format!("dnsName: {error}")),
        (None, Ok(name)) => {
            let visibility = format!("{:?}", record.api.spec.visibility).to_lowercase();
            let message = format!("No {visibility} DNSZone covers {name}. {}", by_hand(record));
            Condition::new(PUBLISHED, ConditionStatus::Unknown, UNMANAGED, message)
        }
    }
}

fn by_hand(record: &Record) -> String {
    let set = record
        .name
        .iter()
        .map(|name| RecordSet::new(name.clone(), record.record_type(), record.ttl(), &record.api.spec.targets));
    format!("Create this by hand: {}", set.flat_map(|set| zone_file_lines(&set)).collect::<Vec<_>>().join(", "))
}
