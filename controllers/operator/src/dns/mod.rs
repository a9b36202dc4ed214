//! From a Gateway's hostnames to records in DNS zones.
//!
//! ```text
//! Gateway ─► gateway ─► DNSRecord ─► one worker for each DNSZone ─► provider
//!    ▲ DNSReady ┘          ▲ status, finalizer ─ record ◄─ findings ┘
//! ```

mod built_in;
mod child_zones;
mod connect;
pub mod endpoints;
mod external_dns;
mod gateway;
mod handover;
pub mod hostnames;
pub mod left_behind;
mod metrics;
pub mod objects;
pub mod preview;
mod record;
mod release;
mod store;
mod tenants;
mod vanished;
pub mod visibility;
pub mod wishes;
mod worker;
mod zone_deletion;
mod zone_status;
mod zones;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use kube::api::DynamicObject;
use portico_crds::{DNSRecord, DNSZone};
use portico_dns::{Claim, Intent};
use portico_routing::api::Labels;
use portico_runtime::apply::Writer;
use portico_runtime::{Cache, CacheGroup, Key, Queue, Source, lock};
use serde::de::DeserializeOwned;
pub use store::ZONE_LABEL;
use tokio::sync::watch;
use tracing::warn;

use self::objects::{DNS_ZONE, Record, Zone, Zones};
use crate::context::Context;

/// What the DNS controllers share.
struct Dns {
    context: Arc<Context>,
    /// A field manager of its own, since a Gateway's other conditions have other writers.
    writer: Writer,
    caches: CacheGroup,
    zones: Cache<Zone>,
    records: Cache<Record>,
    /// What the workers last found, by zone and record.
    findings: Mutex<BTreeMap<Key, BTreeMap<Key, worker::Finding>>>,
    released: Mutex<release::Released>,
    handovers: handover::Handovers,
    vanished: vanished::Vanished,
    zone_waits: zone_deletion::Waits,
    /// Wakes the workers.
    changes: watch::Sender<()>,
    gateway_queue: Queue<Key>,
    record_queue: Queue<Key>,
    zone_queue: Queue<Key>,
    metrics: metrics::Metrics,
}

impl Dns {
    fn zones(&self) -> Zones {
        Zones(self.zones.all())
    }

    fn with_labels<T>(&self, namespace: &str, then: impl FnOnce(Option<&Labels>) -> T) -> T {
        let namespace = self.context.namespaces.get(&Key::cluster(namespace));
        then(namespace.as_ref().map(|namespace| &namespace.metadata.labels))
    }

    fn claim(&self, zone: &Zone, record: &Record, released: &release::Released) -> Option<Claim> {
        let claim = self.with_labels(record.tenant(), |labels| zone.claim(record, labels))?;
        Some(if self.only_holds(record, released) { Claim { intent: Intent::Unmanaged, ..claim } } else { claim })
    }
}

fn reduce<K: kube::Resource + DeserializeOwned>(object: DynamicObject) -> Option<K> {
    let key = Key::of(&object.metadata);
    object.try_parse().inspect_err(|error| warn!(object = %key, %error, "cannot read a DNS object")).ok()
}

pub fn start(context: &Arc<Context>) {
    let caches = CacheGroup::new(&context.runtime);
    let runtime = caches.runtime();
    let (for_zones, for_records) = (context.controller_name().to_owned(), context.controller_name().to_owned());
    let dns = Arc::new(Dns {
        context: context.clone(),
        writer: Writer::new(runtime.client(), context.settings.installation.qualify("portico-dns")),
        zones: Cache::watch_with(runtime, Source::of::<DNSZone>(), move |object| {
            reduce::<DNSZone>(object).filter(|zone| zone.spec.controller_name == for_zones).map(Zone::new)
        }),
        records: Cache::watch_with(runtime, Source::of::<DNSRecord>(), move |object| {
            reduce::<DNSRecord>(object).filter(|record| record.spec.controller_name == for_records).map(Record::new)
        }),
        caches: caches.clone(),
        findings: Mutex::default(),
        released: Mutex::default(),
        handovers: Mutex::default(),
        vanished: vanished::Vanished::default(),
        zone_waits: Mutex::default(),
        changes: watch::Sender::default(),
        gateway_queue: Queue::default(),
        record_queue: Queue::default(),
        zone_queue: Queue::default(),
        metrics: metrics::Metrics::register(runtime),
    });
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
    let reconcile = move |_, key| zone_deletion::reconcile(shared.clone(), key);
    context.control("dns-zone", &dns.zone_queue, move |_| zones.keys(), reconcile);
    runtime.spawn("DNS zones", zones::run(dns));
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
