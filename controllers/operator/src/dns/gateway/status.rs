//! A Gateway's `DNSReady`.

use std::collections::BTreeMap;
use std::sync::Arc;

use portico_common::dns_ready::{gateway_dns_ready, listener_dns_ready};
use portico_crds::{Condition, ConditionStatus, ConditionType, DNSRecord, Reason};
use portico_runtime::{conditions, reference};

use super::hostnames::Hostname;
use super::tenants;
use crate::dns::objects::Record;
use crate::dns::state::Dns;
use crate::objects::{GATEWAY, Gateway, GatewayStatus};

pub(super) fn readiness(
    gateway: &Gateway,
    hostnames: &BTreeMap<String, Hostname>,
    records: &[Arc<Record>],
) -> Condition {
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
        return Condition::new(ConditionType::DNSReady, false, Reason::NoAddress, message);
    }
    let each = by_hostname.iter().map(|(name, records)| (*name, listener_dns_ready(name, records)));
    let (of_tenants, own): (Vec<_>, Vec<_>) =
        each.partition(|(name, _)| hostnames.get(*name).is_some_and(|it| tenants::is_tenants(gateway, it)));
    gateway_dns_ready(&own, &of_tenants)
}

pub(super) async fn write_status(
    dns: &Dns,
    gateway: &Gateway,
    ready: Condition,
    has_records: bool,
) -> anyhow::Result<()> {
    let stored = &gateway.status.conditions;
    let ready = conditions::stamp(stored, ready, gateway.generation());
    if stored.contains(&ready) {
        return Ok(());
    }
    let status = GatewayStatus { addresses: Vec::new(), conditions: vec![ready.clone()] };
    dns.writer.apply_current_status(&GATEWAY, &gateway.key, gateway.generation(), &status).await?;
    let is_trouble = ready.status == ConditionStatus::False && (has_records || ready.reason != Reason::NoAddress);
    if is_trouble && conditions::is_news(stored, &ready) {
        let about = reference(&GATEWAY, &gateway.key, &gateway.uid);
        dns.context.runtime.events().warning(about, &ready.reason, &ready.message);
    }
    Ok(())
}
