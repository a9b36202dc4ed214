//! Whose each name of a shared Gateway is, and what follows from that for DNS.

use std::collections::BTreeMap;
use std::sync::Arc;

use portico_crds::DNSRecordSpec;
use portico_routing::{Kind, ObjectId};
use portico_runtime::Key;

use super::hostnames::Hostname;
use crate::dns::objects::{Record, Zones};
use crate::dns::state::Dns;
use crate::objects::Gateway;

/// The objects that have a say in the name: the Gateway alone if it has a listener for it, or else the holder's.
fn deciding_sources(hostname: &Hostname) -> Vec<&ObjectId> {
    if let Some(gateway) = hostname.sources.iter().find(|source| source.kind == Kind::Gateway) {
        return vec![gateway];
    }
    let is_holders = |source: &&ObjectId| hostname.holder.as_ref().is_none_or(|it| it == source.key.namespace());
    hostname.sources.iter().filter(is_holders).collect()
}

/// Whether only namespaces other than the Gateway's answer for the name.
pub(super) fn is_tenants(gateway: &Gateway, hostname: &Hostname) -> bool {
    deciding_sources(hostname).iter().all(|source| source.key.namespace() != gateway.key.namespace)
}

/// Whether the Gateway leaves the name out of DNS, or else every namespace that has a say in it does.
pub(super) fn is_excluded(dns: &Dns, gateway: &Gateway, name: &str, hostname: &Hostname) -> bool {
    if gateway.api.metadata.annotations.excludes_from_dns(name) {
        return true;
    }
    let mut by_namespace: BTreeMap<&str, bool> = BTreeMap::new();
    for source in deciding_sources(hostname) {
        *by_namespace.entry(source.key.namespace()).or_default() |= excludes(dns, source, name);
    }
    !by_namespace.is_empty() && by_namespace.values().all(|excludes| *excludes)
}

fn excludes(dns: &Dns, source: &ObjectId, name: &str) -> bool {
    let key = Key::new(source.key.namespace(), source.key.name());
    if source.kind == Kind::ListenerSet {
        return dns.context.listener_sets.get(&key).is_some_and(|set| set.metadata.annotations.excludes_from_dns(name));
    }
    let mut routes = dns.context.watched_routes().iter().filter_map(|cache| cache.get(&key));
    routes.any(|it| it.kind == source.kind && it.route.metadata.annotations.excludes_from_dns(name))
}

/// Sets `publishedFor` in each of the records that the Gateway should have. `own` are those that it has.
pub(super) fn assign_holders(
    dns: &Dns,
    gateway: &Gateway,
    hostnames: &BTreeMap<String, Hostname>,
    own: &[Arc<Record>],
    desired: &mut [(String, DNSRecordSpec)],
) {
    let zones = dns.zones();
    let mut existing = BTreeMap::new();
    for record in own {
        existing.entry((record.api.spec.dns_name.as_str(), record.api.spec.visibility)).or_insert(record);
    }
    for (_, spec) in desired {
        let record = existing.get(&(spec.dns_name.as_str(), spec.visibility)).copied();
        let served = hostnames.get(spec.dns_name.trim_end_matches('.')).filter(|hostname| hostname.is_served);
        let holder = match served {
            // A broken listener or route changes nothing about a record.
            None => record.and_then(|record| record.published_for()),
            Some(hostname) => hostname.holder.as_deref().filter(|holder| {
                *holder != gateway.key.namespace
                    && !record.is_some_and(|it| stays_with_gateway(dns, &zones, it, holder))
            }),
        };
        spec.published_for = holder.map(str::to_owned);
    }
}

/// A record from before its Gateway's names were exclusive stays the Gateway's while a zone would refuse the holder,
/// or has rules that cannot be read.
fn stays_with_gateway(dns: &Dns, zones: &Zones, record: &Record, holder: &str) -> bool {
    if record.api.spec.published_for.is_some() {
        return false;
    }
    zones.of(record).iter().any(|zone| {
        let allows = |namespace: &str| dns.with_labels(namespace, |labels| zone.allows(labels));
        zone.fault.is_some() || (allows(&record.key.namespace) && !allows(holder))
    })
}
