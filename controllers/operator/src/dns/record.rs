//! The DNSRecord controller: the finalizer, and status from what the zones' workers found.

use std::sync::Arc;

use portico_crds::{
    Condition, ConditionStatus, ConditionType, DNS_FINALIZER, DNSRecordStatus, Reason, RecordZoneStatus, ZoneReference,
};
use portico_dns::{ClaimState, ErrorKind, Intent, Name, ProviderError, RecordSet, Refusal};
use portico_routing::FieldError;
use portico_runtime::{Key, Requeue, conditions, lock, reference};

use super::objects::{DNS_RECORD, Record, Zone};
use super::state::Dns;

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
                && !matches!(dns.claim_state(zone, &record, Intent::Release), Some(ClaimState::Unread(_)))
        }));
        zones.retain(|zone| {
            zone.cleans_up(&record)
                && !zone.spec.dry_run
                && dns.claim_state(zone, &record, Intent::Release) != Some(ClaimState::Absent)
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
        let Some(published) = condition_in_zone(&dns, zone, &record, earlier) else { return Ok(None) };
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
    if overall.reason != Reason::Pending && conditions::is_news(&stored.conditions, &overall) {
        let (events, about) = (dns.context.runtime.events(), reference(&DNS_RECORD, &key, &record.uid));
        match overall.status {
            ConditionStatus::False => events.warning(about, &overall.reason, &overall.message),
            ConditionStatus::True | ConditionStatus::Unknown => events.normal(about, &overall.reason, &overall.message),
        }
    }
    Ok(None)
}

fn condition_in_zone(dns: &Dns, zone: &Zone, record: &Record, earlier: &[Condition]) -> Option<Condition> {
    let failed = |reason: Reason, message: String| Condition::new(ConditionType::Published, false, reason, message);
    let unknown = |reason: Reason, message: String| {
        Condition::new(ConditionType::Published, ConditionStatus::Unknown, reason, message)
    };
    let name = record.name.as_ref().ok()?;
    if let Some(fault) = &record.fault {
        return Some(invalid(fault));
    }
    if !record.is_managed() {
        return Some(unknown(
            Reason::UnmanagedDNS,
            format!("The record is Unmanaged. {}", manual_instructions(record)),
        ));
    }
    if record.is_deleting() {
        let (ClaimState::Failed(error) | ClaimState::Unread(error)) = dns.claim_state(zone, record, Intent::Release)?
        else {
            return None;
        };
        let remedy = "To give up and leave it there, set spec.deletionPolicy to Retain.";
        return Some(failed(
            Reason::ProviderError,
            format!("Cannot delete the record. {}. {remedy}", failure(zone, &error)),
        ));
    }
    if !record.is_tenant_confirmed() {
        let refusal = invalid(&FieldError::new("only the operator can set it").at("spec.publishedFor"));
        return record.gateway.is_none().then_some(refusal);
    }
    if let Some(denial) = dns.with_labels(record.tenant(), |labels| zone.denial(record, labels)) {
        return Some(failed(denial.reason, denial.message));
    }
    let is_confirmed =
        |condition: &&Condition| condition.is_true() && condition.observed_generation == record.api.metadata.generation;
    Some(match dns.claim_state(zone, record, Intent::Publish)? {
        ClaimState::Published => match zone.provider().delegate() {
            Some(delegate) => unknown(
                Reason::Delegated,
                format!("{name} is handed to {delegate}, which does not confirm publication"),
            ),
            None => {
                let targets = record.api.spec.targets.join(", ");
                let message = format!("{name} points at {targets}{}", gaps(dns, zone, record));
                Condition::new(ConditionType::Published, true, Reason::ProviderSuccess, message)
            }
        },
        ClaimState::Pending | ClaimState::Absent => {
            unknown(Reason::Pending, format!("Waiting for DNSZone {} to confirm {name}", zone.key))
        }
        ClaimState::Planned(changes) => {
            failed(Reason::DryRun, format!("DNSZone {} is a dry run; it would {}", zone.key, changes.join("; ")))
        }
        ClaimState::Refused(Refusal::InUse(cause)) => failed(Reason::DomainAlreadyInUse, cause),
        ClaimState::Refused(Refusal::UnderWildcard(cause)) => failed(Reason::UnderForeignWildcard, cause),
        ClaimState::Refused(Refusal::Invalid(cause)) => failed(Reason::InvalidRecord, cause),
        ClaimState::Failed(error) => failed(Reason::ProviderError, failure(zone, &error)),
        // A published record does not stop working because its zone cannot be read. The zone's status tells of that.
        ClaimState::Unread(error) => match Condition::find(earlier, ConditionType::Published).filter(is_confirmed) {
            Some(confirmed) => confirmed.clone(),
            None => failed(Reason::ProviderError, failure(zone, &error)),
        },
    })
}

fn invalid(error: &FieldError) -> Condition {
    Condition::new(ConditionType::Published, false, Reason::InvalidRecord, error.to_string())
}

fn gaps(dns: &Dns, zone: &Zone, record: &Record) -> String {
    let results = lock(&dns.results);
    let result = results.get(&zone.key).and_then(|results| results.get(&record.key));
    let names: Vec<&str> = result.iter().flat_map(|result| &result.gaps).map(Name::as_str).collect();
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
    if let Some(fault) = &record.fault {
        return invalid(fault);
    }
    let rank = |condition: &&Condition| (condition.status != ConditionStatus::False, condition.is_true());
    match (zones.iter().flat_map(|zone| &zone.conditions).min_by_key(rank), &record.name) {
        (Some(worst), _) => worst.clone(),
        (None, Err(error)) => invalid(&FieldError::new(error.to_string()).at("dnsName")),
        (None, Ok(name)) => {
            let visibility = format!("{:?}", record.api.spec.visibility).to_lowercase();
            let message = format!("No {visibility} DNSZone covers {name}. {}", manual_instructions(record));
            Condition::new(ConditionType::Published, ConditionStatus::Unknown, Reason::UnmanagedDNS, message)
        }
    }
}

fn manual_instructions(record: &Record) -> String {
    let lines = match &record.name {
        Ok(name) => RecordSet::new(name.clone(), record.record_type.clone(), record.ttl(), &record.api.spec.targets)
            .zone_file_lines(),
        Err(_) => Vec::new(),
    };
    format!("Create this by hand: {}", lines.join(", "))
}
