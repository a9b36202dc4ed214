//! What the DNS controllers share.

pub mod metrics;
pub mod release;
mod vanished;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use portico_crds::{DNSRecord, DNSZone};
use portico_dns::{Claim, ClaimState, Intent, Name};
use portico_routing::api::Labels;
use portico_runtime::apply::Writer;
use portico_runtime::{Cache, CacheGroup, Key, Queue, Source, lock};
use tokio::sync::watch;
use tokio::time::Instant;

use super::objects::{Record, Zone, Zones};
use crate::context::Context;

/// Where one version of a record stands in one zone.
#[derive(Clone, PartialEq)]
pub struct RecordResult {
    pub record_uid: String,
    pub generation: Option<i64>,
    pub intent: Intent,
    pub state: ClaimState,
    /// Where a wildcard does not answer.
    pub gaps: Vec<Name>,
}

/// A deleted DNSZone's wait for its records to be deleted too.
pub struct DeletionWait {
    pub zone_uid: String,
    pub began: Instant,
    pub last_deletion: Instant,
}

pub struct Dns {
    pub context: Arc<Context>,
    /// A field manager of its own, since a Gateway's other conditions have other writers.
    pub writer: Writer,
    pub caches: CacheGroup,
    pub zones: Cache<Zone>,
    pub records: Cache<Record>,
    /// What the workers last found, by zone and record.
    pub results: Mutex<BTreeMap<Key, BTreeMap<Key, RecordResult>>>,
    pub released: Mutex<release::Released>,
    /// For each Gateway, the UIDs of the records that wait for a successor, and since when.
    pub handovers: Mutex<BTreeMap<Key, BTreeMap<String, Instant>>>,
    pub vanished: vanished::Vanished,
    pub zone_waits: Mutex<BTreeMap<Key, DeletionWait>>,
    /// Wakes the workers.
    pub changes: watch::Sender<()>,
    pub gateway_queue: Queue<Key>,
    pub record_queue: Queue<Key>,
    pub zone_queue: Queue<Key>,
    pub metrics: metrics::Metrics,
}

impl Dns {
    /// Starts to watch the installation's DNSZones and DNSRecords.
    pub fn watch(context: &Arc<Context>) -> Self {
        let caches = CacheGroup::new(&context.runtime);
        let runtime = caches.runtime();
        let for_zones = context.controller_name().to_owned();
        let for_records = for_zones.clone();
        Self {
            context: context.clone(),
            writer: Writer::new(runtime.client(), context.settings.installation.qualify("portico-dns")),
            zones: Cache::watch_with(runtime, Source::of::<DNSZone>(), move |object| {
                Zone::read(object).filter(|zone| zone.spec.controller_name == for_zones)
            }),
            records: Cache::watch_with(runtime, Source::of::<DNSRecord>(), move |object| {
                Record::read(object).filter(|record| record.api.spec.controller_name == for_records)
            }),
            caches: caches.clone(),
            results: Mutex::default(),
            released: Mutex::default(),
            handovers: Mutex::default(),
            vanished: vanished::Vanished::default(),
            zone_waits: Mutex::default(),
            changes: watch::Sender::default(),
            gateway_queue: Queue::default(),
            record_queue: Queue::default(),
            zone_queue: Queue::default(),
            metrics: metrics::Metrics::register(runtime),
        }
    }

    pub fn zones(&self) -> Zones {
        Zones(self.zones.all())
    }

    pub fn with_labels<T>(&self, namespace: &str, then: impl FnOnce(Option<&Labels>) -> T) -> T {
        let namespace = self.context.namespaces.get(&Key::cluster(namespace));
        then(namespace.as_ref().map(|namespace| &namespace.metadata.labels))
    }

    /// What the zone's worker last found, provided that it was for this version of the record and this intent.
    pub fn claim_state(&self, zone: &Zone, record: &Record, intent: Intent) -> Option<ClaimState> {
        let results = lock(&self.results);
        let result = results.get(&zone.key)?.get(&record.key)?;
        let is_current = result.record_uid == record.uid && result.generation == record.api.metadata.generation;
        (is_current && result.intent == intent).then(|| result.state.clone())
    }

    pub fn claim(&self, zone: &Zone, record: &Record, released: &release::Released) -> Option<Claim> {
        let claim = self.with_labels(record.tenant(), |labels| zone.claim(record, labels))?;
        Some(if self.only_holds(record, released) { Claim { intent: Intent::Unmanaged, ..claim } } else { claim })
    }
}
