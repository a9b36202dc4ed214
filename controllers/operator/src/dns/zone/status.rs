//! A DNSZone's status, from what a pass over it found.

use portico_crds::{Condition, ConditionType, DNSZoneStatus, Reason};
use portico_dns::{ErrorKind, OwnerId, Report};
use portico_runtime::conditions;

use crate::dns::objects::Zone;
use crate::dns::providers::Servers;

const LISTED_IN_STATUS: usize = 50;

pub(super) fn zone_status(
    zone: &Zone,
    stored: &DNSZoneStatus,
    default_owner: &OwnerId,
    report: &Report,
    servers: Option<&Servers>,
) -> DNSZoneStatus {
    let spec = &zone.spec;
    let mut status = DNSZoneStatus {
        conditions: conditions::merge(&stored.conditions, [readiness(zone, report, servers)], zone.generation),
        owner_id: Some(spec.owner_id.clone().unwrap_or_else(|| zone.default_owner(default_owner).to_string())),
        ..stored.clone()
    };
    if report.is_read {
        status.unconfirmed_change = report.unconfirmed.clone();
        status.orphan_count = report.orphans.len().try_into().unwrap_or(i32::MAX);
        status.orphans = report.orphans.iter().take(LISTED_IN_STATUS).map(|it| it.name.to_string()).collect();
        status.planned_changes =
            if spec.dry_run { report.planned.iter().take(LISTED_IN_STATUS).cloned().collect() } else { Vec::new() };
    }
    if report.error.is_none() {
        status.delegation = servers.map(|servers| servers.delegation.clone()).unwrap_or_default();
    }
    status
}

fn readiness(zone: &Zone, report: &Report, servers: Option<&Servers>) -> Condition {
    let ready = |is: bool, reason: Reason, message: &str| Condition::new(ConditionType::Ready, is, reason, message);
    if let Some(error) = &report.error {
        let reason = match error.kind {
            ErrorKind::Credentials => Reason::InvalidCredentials,
            ErrorKind::Settings => Reason::InvalidSettings,
            ErrorKind::Conflict | ErrorKind::Throttled { .. } | ErrorKind::Retryable | ErrorKind::Permanent => {
                Reason::ProviderError
            }
        };
        ready(false, reason, &error.message)
    } else if !report.is_read {
        ready(false, Reason::Progressing, "The zone has not been read yet")
    } else if servers.is_some_and(|servers| !servers.any_ready) {
        ready(false, Reason::Progressing, "No server of the zone is ready")
    } else if servers.is_some_and(|servers| !servers.are_located) {
        let message =
            "The servers' Service has no address; without a load balancer, set service.externalIPs or addresses";
        ready(false, Reason::AddressNotAssigned, message)
    } else if zone.spec.dry_run {
        ready(true, Reason::DryRun, "The zone can be read; nothing is written to it")
    } else if let Some(delegate) = zone.provider().delegate() {
        ready(true, Reason::Delegated, &format!("Records are handed to {delegate}"))
    } else {
        ready(true, Reason::Ready, "The zone answers")
    }
}
