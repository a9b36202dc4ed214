//! From a Gateway's hostnames to records in DNS zones.
//!
//! ```text
//! Gateway ─► gateway ─► DNSRecord ─► one worker for each DNSZone ─► provider
//!    ▲ DNSReady ┘          ▲ status, finalizer ─ record ◄─ results ┘
//! ```
//!
//! The controllers are `gateway`, `record` and `zone`, and none imports another. Below them, each importing only those
//! after it, are `state`, `objects` and `providers`.

pub mod gateway;
pub mod objects;
pub mod providers;
mod record;
mod state;
mod zone;

use std::sync::Arc;

use portico_runtime::{Key, lock};

use self::objects::{Record, Zone};
use self::providers::DNS_ZONE;
pub use self::providers::ZONE_LABEL;
use self::state::Dns;
pub use self::zone::connect::options as zone_options;
pub use self::zone::rebuild::Rebuild;
pub use self::zone::{left_behind, preview};
use crate::context::Context;

pub fn start(context: &Arc<Context>) {
    let dns = Arc::new(Dns::watch(context));
    subscribe(&dns);

    let (shared, records) = (dns.clone(), dns.records.clone());
    context.control(
        "dns-record",
        &dns.record_queue,
        move |_| records.keys(),
        move |_, key| record::reconcile(shared.clone(), key),
    );
    let shared = dns.clone();
    let reconcile = move |_, key| gateway::reconcile(shared.clone(), key);
    let records = dns.records.clone();
    // The records of a deleted Gateway wait for its controller too.
    let gateways = move |context: &Context| {
        context.gateways.keys().into_iter().chain(records.all().iter().filter_map(|it| it.gateway_key())).collect()
    };
    context.control("gateway-dns", &dns.gateway_queue, gateways, reconcile);
    let (shared, zones) = (dns.clone(), dns.zones.clone());
    let reconcile = move |_, key| zone::deletion::reconcile(shared.clone(), key);
    context.control("dns-zone", &dns.zone_queue, move |_| zones.keys(), reconcile);
    context.runtime.spawn("DNS zones", zone::supervisor::run(dns));
}

fn subscribe(shared: &Arc<Dns>) {
    let context = &shared.context;
    let queue = shared.gateway_queue.clone();
    context.on_gateway_change(move |key| queue.push(key));
    context.on_routes_change(&shared.gateway_queue);

    let dns = shared.clone();
    shared.records.on_change(move |key, old, new| {
        dns.record_queue.push(key.clone());
        dns.gateway_queue.extend(old.into_iter().chain(new).filter_map(Record::gateway_key));
        let is_status_only = old.zip(new).is_some_and(|(old, new)| {
            (&old.uid, &old.gateway, old.has_finalizer, old.api.metadata.generation)
                == (&new.uid, &new.gateway, new.has_finalizer, new.api.metadata.generation)
                && old.published_for() == new.published_for()
                && old.fault == new.fault
        });
        if is_status_only {
            return;
        }
        let zones = dns.zones();
        if let Some(old) = old
            && new.is_none_or(|new| new.uid != old.uid)
            && *dns.context.active.borrow()
        {
            dns.vanished.note(old, &zones);
        }
        dns.changes.send_replace(());
        dns.gateway_queue.extend(lock(&dns.handovers).keys().cloned());
        dns.zone_queue.extend(old.into_iter().chain(new).flat_map(|it| zones.of(it)).map(|zone| zone.key.clone()));
    });
    let dns = shared.clone();
    shared.zones.on_change(move |key, old, new| {
        if old.map(|zone| zone.has_finalizer) != new.map(|zone| zone.has_finalizer) {
            dns.zone_queue.push(key.clone());
        }
        if old.map(Zone::version) != new.map(Zone::version) {
            dns.changes.send_replace(());
            dns.zone_queue.extend(dns.zones.keys());
            dns.record_queue.extend(dns.records.keys());
            dns.gateway_queue.extend(dns.context.gateways.keys());
        }
    });
    let dns = shared.clone();
    context.namespaces.on_change(move |namespace, _, _| {
        let records = dns.records.filter(|record| record.tenant() == namespace.name);
        if !records.is_empty() {
            dns.changes.send_replace(());
            dns.record_queue.extend(records.iter().map(|record| record.key.clone()));
        }
        let sets = dns.context.listener_sets.in_namespace(&namespace.name);
        let parents = sets.iter().filter_map(|set| set.gateway());
        dns.gateway_queue.extend(parents.map(|gateway| Key::new(gateway.namespace(), gateway.name())));
    });
    let changes = shared.changes.clone();
    context.openshift.on_change(move || changes.send_replace(()));
    for kind in [context.owned.services.kind(), &context.owned.deployments, &context.owned.budgets] {
        let changes = shared.changes.clone();
        kind.cache.on_change(move |_, old, new| {
            if old.into_iter().chain(new).any(|live| live.owner_name(&DNS_ZONE.kind).is_some()) {
                changes.send_replace(());
            }
        });
    }
}
