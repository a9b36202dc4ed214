//! Where snapshots meet the proxies' streams.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use portico_routing::{Key, Rejection};
use tokio::sync::watch;

use super::identity::Incarnation;
use crate::snapshot::Snapshot;

/// Far more proxies than a Gateway has, with room for the streams of those that have vanished.
pub(super) const STREAMS_PER_GATEWAY: usize = 2048;

/// Publishing never waits for a proxy: one that is slow skips to the newest snapshot when it is ready for more.
#[derive(Clone, Default)]
pub struct Hub(Arc<Shared>);

type Gateways = HashMap<Key, watch::Sender<Option<Published>>>;

#[derive(Clone)]
pub(super) struct Published {
    pub snapshot: Snapshot,
    /// Whose it is. A Gateway that comes from a file has only its name.
    pub incarnation: Option<Incarnation>,
    /// When the change that led to it was read.
    pub since: Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a proxy keeps a cluster after its last route, for the requests that began with that route.
    pub cluster_grace: Duration,
    /// How long a silent proxy is given to ask for a resource that it was told of. Only a proxy that has rejected
    /// something stays silent; it must not be left without later updates.
    pub request_patience: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self { cluster_grace: Duration::from_mins(5), request_patience: Duration::from_secs(15) }
    }
}

#[derive(Default)]
struct Shared {
    timing: Timing,
    gateways: Mutex<Gateways>,
    on_delivery: OnceLock<Box<dyn Fn(Duration) + Send + Sync>>,
    confirm: OnceLock<Box<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>>,
    outdated: watch::Sender<bool>,
    proxies: watch::Sender<BTreeMap<u64, ProxyState>>,
    rejections: watch::Sender<BTreeMap<Key, Vec<Rejection>>>,
    next_stream: AtomicU64,
    counters: Counters,
}

/// Totals since the start.
#[derive(Debug, Default)]
pub struct Counters {
    pub resources_sent: AtomicU64,
    pub responses_rejected: AtomicU64,
    pub streams_refused: AtomicU64,
}

#[derive(Clone, Debug)]
pub struct ProxyState {
    pub gateway: Key,
    pub node: String,
    /// The last snapshot that it has answered for in full, whether by taking or by rejecting each part.
    pub acknowledged: Option<Snapshot>,
    pub rejections: Vec<Rejection>,
}

impl Hub {
    pub fn new(timing: Timing) -> Self {
        Self(Arc::new(Shared { timing, ..Shared::default() }))
    }

    pub(super) fn timing(&self) -> Timing {
        self.0.timing
    }

    /// `None` withdraws the Gateway. Its connected proxies keep what they have, so that they can finish their requests.
    pub fn publish(&self, gateway: Key, snapshot: Option<Snapshot>) {
        self.publish_for(gateway, None, snapshot, Instant::now());
    }

    /// As [`publish`](Self::publish), for the proxies of one `incarnation` alone, and for a change read at `since`.
    pub fn publish_for(
        &self,
        gateway: Key,
        incarnation: Option<Incarnation>,
        snapshot: Option<Snapshot>,
        since: Instant,
    ) {
        let mut gateways = self.gateways();
        gateways.entry(gateway.clone()).or_default().send_replace(snapshot.map(|snapshot| Published {
            snapshot,
            incarnation,
            since,
        }));
        forget_if_unused(&mut gateways, &gateway);
    }

    /// Has `observer` told how long after a change each connected proxy has answered for it. There is room for one.
    pub fn on_delivery(&self, observer: impl Fn(Duration) + Send + Sync + 'static) {
        let _ = self.0.on_delivery.set(Box::new(observer));
    }

    pub(super) fn delivered(&self, since: Instant) {
        self.0.on_delivery.get().inspect(|observer| observer(since.elapsed()));
    }

    /// While the snapshots may be outdated, only proxies that have no configuration are served, and only until they
    /// have one. The others keep theirs, and look for another replica.
    pub fn set_outdated(&self, outdated: bool) {
        self.0.outdated.send_if_modified(|was| std::mem::replace(was, outdated) != outdated);
    }

    /// Has `confirm` asked, for each new stream, whether the snapshots are still being kept current. There is room for one.
    pub fn confirm_with(&self, confirm: impl Fn() -> BoxFuture<'static, bool> + Send + Sync + 'static) {
        let _ = self.0.confirm.set(Box::new(confirm));
    }

    pub(super) async fn is_current(&self) -> bool {
        let is_outdated = || *self.0.outdated.borrow();
        match self.0.confirm.get() {
            Some(confirm) if !is_outdated() => confirm().await && !is_outdated(),
            _ => !is_outdated(),
        }
    }

    /// Resolves once the snapshots have been outdated for `time` on end.
    pub(super) async fn outdated_for(&self, time: Duration) {
        let mut outdated = self.0.outdated.subscribe();
        loop {
            // The sender lives as long as `self`.
            let _ = outdated.wait_for(|outdated| *outdated).await;
            if tokio::time::timeout(time, outdated.changed()).await.is_err() {
                return;
            }
        }
    }

    pub fn snapshots(&self) -> BTreeMap<Key, Snapshot> {
        let gateways = self.gateways();
        let newest = gateways.iter().filter_map(|(key, sender)| Some((key.clone(), sender.borrow().clone()?.snapshot)));
        newest.collect()
    }

    /// The connected proxies, by stream.
    pub fn proxies(&self) -> watch::Receiver<BTreeMap<u64, ProxyState>> {
        self.0.proxies.subscribe()
    }

    /// What connected proxies reject at present, for each Gateway that has any rejection.
    pub fn rejections(&self) -> watch::Receiver<BTreeMap<Key, Vec<Rejection>>> {
        self.0.rejections.subscribe()
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// Waits until a proxy of `gateway` has answered for its newest snapshot, and returns what that proxy rejected.
    pub async fn in_sync(&self, gateway: &Key) -> Vec<Rejection> {
        let mut proxies = self.proxies();
        loop {
            let newest = self.gateways().get(gateway).and_then(|sender| sender.borrow().clone());
            let is_current = |proxy: &&ProxyState| {
                proxy.gateway == *gateway
                    && proxy
                        .acknowledged
                        .as_ref()
                        .zip(newest.as_ref())
                        .is_some_and(|(held, newest)| held.is(&newest.snapshot))
            };
            if let Some(proxy) = proxies.borrow_and_update().values().find(is_current) {
                return proxy.rejections.clone();
            }
            // The sender lives as long as `self`.
            let _ = proxies.changed().await;
        }
    }

    /// `None` if the Gateway has too many streams already.
    pub(super) fn join(&self, gateway: Key, node: String) -> Option<Membership> {
        let snapshots = match self.gateways().entry(gateway.clone()).or_default() {
            sender if sender.receiver_count() >= STREAMS_PER_GATEWAY => return None,
            sender => sender.subscribe(),
        };
        let stream = self.0.next_stream.fetch_add(1, Ordering::Relaxed);
        let state = ProxyState { gateway: gateway.clone(), node, acknowledged: None, rejections: Vec::new() };
        self.0.proxies.send_modify(|proxies| {
            proxies.insert(stream, state);
        });
        Some(Membership { snapshots, registration: Registration { hub: self.clone(), gateway, stream } })
    }

    fn gateways(&self) -> MutexGuard<'_, Gateways> {
        self.0.gateways.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn collect_rejections(&self) {
        self.0.rejections.send_if_modified(|current| {
            let mut all: BTreeMap<Key, Vec<Rejection>> = BTreeMap::new();
            for proxy in self.0.proxies.borrow().values().filter(|proxy| !proxy.rejections.is_empty()) {
                let merged = all.entry(proxy.gateway.clone()).or_default();
                merged.extend(proxy.rejections.iter().cloned());
                merged.sort();
                merged.dedup_by(|later, earlier| later.part == earlier.part);
            }
            let has_changed = *current != all;
            *current = all;
            has_changed
        });
    }
}

fn forget_if_unused(gateways: &mut Gateways, gateway: &Key) {
    if gateways.get(gateway).is_some_and(|sender| sender.receiver_count() == 0 && sender.borrow().is_none()) {
        gateways.remove(gateway);
    }
}

/// A stream's place in the hub. The receiver is declared first so that it is gone when the registration is dropped.
pub(super) struct Membership {
    pub snapshots: watch::Receiver<Option<Published>>,
    pub registration: Registration,
}

pub(super) struct Registration {
    hub: Hub,
    gateway: Key,
    stream: u64,
}

impl Registration {
    pub fn report(&self, acknowledged: &Snapshot, rejections: Vec<Rejection>) {
        let mut rejections_changed = false;
        self.hub.0.proxies.send_modify(|proxies| {
            if let Some(proxy) = proxies.get_mut(&self.stream) {
                rejections_changed = proxy.rejections != rejections;
                proxy.acknowledged = Some(acknowledged.clone());
                proxy.rejections = rejections;
            }
        });
        if rejections_changed {
            self.hub.collect_rejections();
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut left = None;
        self.hub.0.proxies.send_modify(|proxies| left = proxies.remove(&self.stream));
        if left.is_some_and(|proxy| !proxy.rejections.is_empty()) {
            self.hub.collect_rejections();
        }
        forget_if_unused(&mut self.hub.gateways(), &self.gateway);
    }
}
