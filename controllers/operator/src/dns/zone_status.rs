//! A DNSZone's status, from what a pass over it found.

use portico_crds::{Condition, DNSZoneStatus};
use portico_dns::{ErrorKind, OwnerId, Report};
use portico_runtime::conditions;

use super::built_in::Servers;
use super::objects::Zone;

const LISTED_IN_STATUS: usize = 50;

pub(super) fn zone_status(
    zone: &Zone,
    stored: &DNSZoneStatus,
    default_owner: &OwnerId,
    report: &Report,
    servers: Option<&Servers>,
) -> DNSZoneStatus {
    let spec = &zone.spec;
    let ready = |is: bool, reason: &str, message: &str| Condition::new("Ready", is, reason, message);
    let ready = match (&report.error, servers) {
        (Some(error), _) => match error.kind {
            ErrorKind::Credentials => ready(false, "InvalidCredentials", &error.message),
            ErrorKind::Settings => ready(false, "InvalidSettings", &error.message),
            _ => ready(false, "ProviderError", &error.message),
        },
        _ if !report.is_read => ready(false, "Progressing", "The zone has not been read yet"),
        (_, Some(servers)) if !servers.any_ready => ready(false, "Progressing", "No server of the zone is ready"),
        (_, Some(servers)) if !servers.are_located(&zone.domain) => ready(
            false,
            "AddressNotAssigned",
            "The servers' Service has no address; without a load balancer, set service.externalIPs or addresses",
        ),
        _ if spec.dry_run => ready(true, "DryRun", "The zone can be read; nothing is written to it"),
        _ if spec.provider.external_dns.is_some() => ready(true, "Delegated", "Records are handed to external-dns"),
        _ => ready(true, "Ready", "The zone answers"),
    };
    let mut status = DNSZoneStatus {
        conditions: conditions::merge(&stored.conditions, [ready], zone.generation),
        owner_id: Some(spec.owner_id.clone().unwrap_or_else(|| zone.default_owner(default_owner).to_string())),
        ..stored.clone()
    };
    if report.is_read {
        status.unconfirmed_change = report.unconfirmed.clone();
        status.orphan_count = report.orphans.len().try_into().unwrap_or(i32::MAX);
        status.orphans = report.orphans.iter().take(LISTED_IN_STATUS).map(|it| it.name.to_string()).collect();
        status.planned_changes =
            report.planned.iter().filter(|_| spec.dry_run).take(LISTED_IN_STATUS).cloned().collect();
    }
    if report.error.is_none() {
        status.delegation = servers.map(|servers| servers.delegation(&zone.domain)).unwrap_or_default();
    }
    status
}
