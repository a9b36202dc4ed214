//! The work queue behind each controller.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{Instrument, Span, debug, error_span, warn};

use super::{Runtime, apply, lock};

const CONCURRENCY: usize = 8;
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(15))
    .with_jitter()
    .without_max_times();
/// A request on a dead connection must not hold its key for ever.
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(120);

/// When to look at a key again even if nothing changes.
pub type Requeue = Option<Duration>;

/// The span of one reconcile. It has the highest level, so that every line that is logged at all names its object.
pub fn reconcile_span(controller: &str, object: &dyn Display) -> Span {
    error_span!("reconcile", controller, %object)
}

pub(super) struct Metrics {
    reconciles: Family<[(&'static str, &'static str); 2], Counter>,
    seconds: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.001, 4.0, 8))) as fn() -> _);
        Self { reconciles: Family::default(), seconds }
    }
}

impl Metrics {
    pub(super) fn register(&self, runtime: &Runtime) {
        runtime.register("reconciles", "Reconciliations by controller and result", self.reconciles.clone());
        runtime.register("reconcile_duration_seconds", "Time taken by reconciliations", self.seconds.clone());
    }
}

/// Keys that need attention. Each is held once, is never worked on twice at a time, and is retried with backoff.
#[derive(Clone)]
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    /// `None` while another replica leads: a new leader starts from all keys, so nothing needs remembering.
    pending: Mutex<Option<Pending<K>>>,
    pushed: Notify,
}

struct Pending<K> {
    order: VecDeque<K>,
    members: BTreeSet<K>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self(Arc::new(Shared { pending: Mutex::new(None), pushed: Notify::new() }))
    }
}

impl<K: Clone + Ord + Display + Send + Sync + 'static> Queue<K> {
    pub fn push(&self, key: K) {
        if let Some(pending) = lock(&self.0.pending).as_mut()
            && pending.members.insert(key.clone())
        {
            pending.order.push_back(key);
            self.0.pushed.notify_one();
        }
    }

    pub fn extend(&self, keys: impl IntoIterator<Item = K>) {
        keys.into_iter().for_each(|key| self.push(key));
    }

    fn pop(&self, busy: &BTreeSet<K>) -> Option<K> {
        let mut pending = lock(&self.0.pending);
        let pending = pending.as_mut()?;
        let key = pending.order.remove(pending.order.iter().position(|key| !busy.contains(key))?)?;
        pending.members.remove(&key);
        Some(key)
    }

    /// Spawns a controller that works while `active` is true. Each such period starts with `all_keys`, and work
    /// in progress is dropped when it ends.
    pub fn spawn<F>(
        &self,
        runtime: &Runtime,
        name: &'static str,
        mut active: watch::Receiver<bool>,
        all_keys: impl Fn() -> Vec<K> + Send + Sync + 'static,
        reconcile: impl Fn(K) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = anyhow::Result<Requeue>> + Send + 'static,
    {
        let (queue, handle) = (self.clone(), runtime.clone());
        runtime.spawn(name, async move {
            while active.wait_for(|active| *active).await.is_ok() {
                *lock(&queue.0.pending) = Some(Pending { order: VecDeque::new(), members: BTreeSet::new() });
                queue.extend(all_keys());
                tokio::select! {
                    biased;
                    _ = active.changed() => {}
                    () = handle.fence().guard(queue.work(&handle.shared.queue_metrics, name, &reconcile)) => {}
                }
                *lock(&queue.0.pending) = None;
            }
            Ok(())
        });
    }

    async fn work<F>(&self, metrics: &Metrics, controller: &'static str, reconcile: &impl Fn(K) -> F)
    where
        F: Future<Output = anyhow::Result<Requeue>>,
    {
        let mut running = FuturesUnordered::new();
        let mut busy = BTreeSet::new();
        let mut backoffs: BTreeMap<K, ExponentialBackoff> = BTreeMap::new();
        let mut timers = Timers { by_key: BTreeMap::new(), by_time: BTreeSet::new() };
        loop {
            while let Some(key) = timers.pop_due() {
                self.push(key);
            }
            while busy.len() < CONCURRENCY
                && let Some(key) = self.pop(&busy)
            {
                busy.insert(key.clone());
                let started = Instant::now();
                let span = reconcile_span(controller, &key);
                let work = span.in_scope(|| reconcile(key.clone()));
                let work = timeout(RECONCILE_TIMEOUT, work).instrument(span);
                running.push(async move { (key, started, work.await.unwrap_or_else(|late| Err(late.into()))) });
            }
            let next_timer = timers.by_time.first().map(|(time, _)| *time);
            let (key, started, result) = tokio::select! {
                Some(finished) = running.next() => finished,
                () = self.0.pushed.notified() => continue,
                () = sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => continue,
            };
            busy.remove(&key);
            let label = if result.is_ok() { "success" } else { "error" };
            metrics.reconciles.get_or_create(&[("controller", controller), ("result", label)]).inc();
            metrics.seconds.get_or_create(&[("controller", controller)]).observe(started.elapsed().as_secs_f64());
            let requeue = match result {
                Ok(requeue) => {
                    backoffs.remove(&key);
                    requeue
                }
                Err(error) => {
                    if error.downcast_ref().and_then(apply::code) == Some(409) {
                        debug!(controller, object = %key, "lost a race; will retry");
                    } else {
                        warn!(controller, object = %key, "will retry: {error:#}");
                    }
                    backoffs.entry(key.clone()).or_insert_with(|| BACKOFF.build()).next()
                }
            };
            timers.set(key, requeue.map(|delay| Instant::now() + delay));
        }
    }
}

struct Timers<K> {
    by_key: BTreeMap<K, Instant>,
    by_time: BTreeSet<(Instant, K)>,
}

impl<K: Clone + Ord> Timers<K> {
    fn set(&mut self, key: K, time: Option<Instant>) {
        if let Some(old) = self.by_key.remove(&key) {
            self.by_time.remove(&(old, key.clone()));
        }
        if let Some(time) = time {
            self.by_key.insert(key.clone(), time);
            self.by_time.insert((time, key));
        }
    }

    fn pop_due(&mut self) -> Option<K> {
        let key = self.by_time.first().filter(|(time, _)| *time <= Instant::now())?.1.clone();
        self.set(key.clone(), None);
        Some(key)
    }
}
