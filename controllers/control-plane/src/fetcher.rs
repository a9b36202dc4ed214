//! Reads Secrets and ConfigMaps in the background. Namespaces take turns, so that one with thousands delays no other.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use futures::future::{AbortHandle, Aborted, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::{Api, Client};
use portico_routing::ObjectId;
use portico_routing::api::Object;
use portico_runtime::watch::Raw;
use tokio::time::{Instant, sleep_until, timeout};

use super::requests::{is_name, newest_resource};

const CONCURRENT_READS: usize = 24;
const CONCURRENT_READS_PER_NAMESPACE: usize = 8;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// Each delivery may recompile a large Gateway, so results are gathered for this long while more are coming.
const GATHERING: Duration = Duration::from_millis(100);

pub struct Fetched {
    pub id: ObjectId,
    pub began: Instant,
    /// With its version; `None` if it does not exist.
    pub found: Option<(String, Object)>,
}

type ReadResult = anyhow::Result<Option<(String, Object)>>;
type Read = BoxFuture<'static, (ObjectId, Result<ReadResult, Aborted>)>;

pub struct Fetcher {
    client: Client,
    /// By namespace.
    waiting: BTreeMap<String, BTreeSet<ObjectId>>,
    /// The namespaces in `waiting`, the next first.
    turns: VecDeque<String>,
    /// When each read began, until its result is taken.
    began: HashMap<ObjectId, (Instant, AbortHandle)>,
    reads_per_namespace: HashMap<String, usize>,
    reads: FuturesUnordered<Read>,
    failed: BTreeSet<ObjectId>,
    retry_at: Instant,
    results: Vec<Fetched>,
    deliver_at: Instant,
    /// Those to read once more, since the read under way began too early.
    repeats: BTreeSet<ObjectId>,
}

impl Fetcher {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            waiting: BTreeMap::new(),
            turns: VecDeque::new(),
            began: HashMap::new(),
            reads_per_namespace: HashMap::new(),
            reads: FuturesUnordered::new(),
            failed: BTreeSet::new(),
            retry_at: Instant::now(),
            results: Vec::new(),
            deliver_at: Instant::now(),
            repeats: BTreeSet::new(),
        }
    }

    /// Sees to it that a read of the object begins, or has begun, no earlier than `time`.
    pub fn request(&mut self, id: &ObjectId, time: Instant) {
        match self.began.get(id) {
            Some((began, _)) if *began >= time => {}
            Some(_) => {
                self.repeats.insert(id.clone());
            }
            None if self.failed.contains(id) => {}
            None => self.enqueue(id.clone()),
        }
    }

    pub fn cancel(&mut self, id: &ObjectId) {
        self.failed.remove(id);
        self.repeats.remove(id);
        self.results.retain(|result| result.id != *id);
        if let Some((_, abort)) = self.began.remove(id) {
            abort.abort();
        }
        if let Some(ids) = self.waiting.get_mut(id.key.namespace()) {
            ids.remove(id);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.waiting.values().any(|ids| !ids.is_empty()) || !self.began.is_empty() || !self.failed.is_empty()
    }

    /// Resolves when results are due. Reads advance only while it is polled, and it can be cancelled without loss.
    pub async fn progress(&mut self) {
        loop {
            self.start_reads();
            if self.are_results_due() {
                return;
            }
            tokio::select! {
                Some((id, result)) = self.reads.next() => self.finish(id, result),
                () = sleep_until(self.retry_at), if !self.failed.is_empty() => {
                    for id in std::mem::take(&mut self.failed) {
                        self.enqueue(id);
                    }
                }
                () = sleep_until(self.deliver_at), if !self.results.is_empty() => {}
                () = std::future::pending() => {}
            }
        }
    }

    pub fn take_results(&mut self) -> Vec<Fetched> {
        if !self.are_results_due() {
            return Vec::new();
        }
        let results = std::mem::take(&mut self.results);
        for Fetched { id, .. } in &results {
            self.began.remove(id);
            if self.repeats.remove(id) {
                self.enqueue(id.clone());
            }
        }
        results
    }

    fn are_results_due(&self) -> bool {
        !self.results.is_empty() && (self.reads.is_empty() || self.deliver_at <= Instant::now())
    }

    fn enqueue(&mut self, id: ObjectId) {
        let namespace = id.key.namespace().to_owned();
        if !self.waiting.contains_key(&namespace) {
            self.turns.push_back(namespace.clone());
        }
        self.waiting.entry(namespace).or_default().insert(id);
    }

    fn start_reads(&mut self) {
        let mut passed_over = 0;
        while self.reads.len() < CONCURRENT_READS && passed_over < self.turns.len() {
            let Some(namespace) = self.turns.pop_front() else { return };
            let Some(mut ids) = self.waiting.remove(&namespace) else { continue };
            if self.reads_per_namespace.get(&namespace) >= Some(&CONCURRENT_READS_PER_NAMESPACE) {
                passed_over += 1;
            } else if let Some(id) = ids.pop_first() {
                *self.reads_per_namespace.entry(namespace.clone()).or_default() += 1;
                passed_over = 0;
                let (read, abort) = abortable(read(self.client.clone(), id.clone()));
                self.began.insert(id.clone(), (Instant::now(), abort));
                self.reads.push(read.map(|result| (id, result)).boxed());
            }
            if !ids.is_empty() {
                self.waiting.insert(namespace.clone(), ids);
                self.turns.push_back(namespace);
            }
        }
    }

    fn finish(&mut self, id: ObjectId, result: Result<ReadResult, Aborted>) {
        if let Some(under_way) = self.reads_per_namespace.get_mut(id.key.namespace()) {
            *under_way -= 1;
        }
        self.reads_per_namespace.retain(|_, under_way| *under_way > 0);
        let (Ok(result), Some(&(began, _))) = (result, self.began.get(&id)) else { return };
        match result {
            Ok(found) => {
                if self.results.is_empty() {
                    self.deliver_at = Instant::now() + GATHERING;
                }
                self.results.push(Fetched { id, began, found });
            }
            Err(error) => {
                tracing::warn!(object = %id, "cannot read it; trying again: {error:#}");
                if self.failed.is_empty() {
                    self.retry_at = Instant::now() + RETRY;
                }
                self.began.remove(&id);
                self.repeats.remove(&id);
                self.failed.insert(id);
            }
        }
    }
}

async fn read(client: Client, id: ObjectId) -> ReadResult {
    if !is_name(id.key.name()) || !is_name(id.key.namespace()) {
        return Ok(None);
    }
    let api = Api::<Raw>::namespaced_with(client, id.key.namespace(), &newest_resource(id.kind));
    let Some(raw) = timeout(READ_TIMEOUT, api.get_opt(id.key.name())).await?? else { return Ok(None) };
    // The parser's message could quote a value.
    let object = Object::read(id.kind, &*raw.text).map_err(|_| anyhow::anyhow!("it is malformed"))?;
    Ok(Some((raw.version().to_owned(), object)))
}
