//! Holds only those Secrets and ConfigMaps that something refers to.
//!
//! Their watches carry names and versions alone. An object is read when it is first referred to, and when its version
//! changes after that.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::StreamExt;
use kube::{Api, Client};
use portico_routing::api::Object;
use portico_routing::{Engine, ObjectId};
use tokio::time::{Instant, timeout};

use super::watch::{self, Raw};

const CONCURRENT_READS: usize = 16;
/// A namespace that refers to thousands at once must not keep the others' changes waiting.
const READS_PER_NAMESPACE: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

pub struct Credentials {
    client: Client,
    /// The version held of each referenced object; `None` for one that does not exist.
    held: HashMap<ObjectId, Option<String>>,
    outdated: BTreeSet<ObjectId>,
    failed: BTreeSet<ObjectId>,
    retry_at: Option<Instant>,
}

impl Credentials {
    pub fn new(client: Client) -> Self {
        Self { client, held: HashMap::new(), outdated: BTreeSet::new(), failed: BTreeSet::new(), retry_at: None }
    }

    /// The watch saw this version, or with `None` the object's deletion.
    pub fn observe(&mut self, id: ObjectId, version: Option<&str>) {
        if self.held.get(&id).is_some_and(|held| held.as_deref() != version) {
            self.outdated.insert(id);
        }
    }

    /// When to call [`settle`](Self::settle) again, if a read has failed or been put off.
    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// Settles the engine with all that it refers to. An object that cannot be read stays as it was.
    /// Unless it is `thorough`, it leaves part of a namespace's long backlog for the next call.
    pub async fn settle(&mut self, engine: &mut Engine, thorough: bool) {
        if self.retry_at.take_if(|due| *due <= Instant::now()).is_some() {
            self.outdated.append(&mut self.failed);
        }
        let mut reads: HashMap<String, usize> = HashMap::new();
        loop {
            engine.settle();
            for id in engine.take_reference_changes() {
                if !engine.is_referenced(&id) {
                    self.held.remove(&id);
                    engine.remove(&id);
                } else if !self.held.contains_key(&id) {
                    self.outdated.insert(id);
                }
            }
            self.outdated.retain(|id| engine.is_referenced(id));
            let has_turn = |id: &ObjectId| {
                let count = reads.entry(id.key.namespace().to_owned()).or_default();
                *count += 1;
                thorough || *count <= READS_PER_NAMESPACE
            };
            let due: Vec<ObjectId> = self.outdated.extract_if(.., has_turn).collect();
            if due.is_empty() {
                if !self.outdated.is_empty() {
                    self.retry_at = Some(Instant::now());
                }
                return;
            }
            self.read_all(due, engine).await;
        }
    }

    async fn read_all(&mut self, due: Vec<ObjectId>, engine: &mut Engine) {
        let client = self.client.clone();
        let reads = futures::stream::iter(due).map(|id| read(client.clone(), id));
        let mut reads = reads.buffer_unordered(CONCURRENT_READS);
        while let Some((id, outcome)) = reads.next().await {
            match outcome {
                Ok(Some((version, object))) => {
                    self.held.insert(id, Some(version));
                    engine.apply(object);
                }
                Ok(None) => {
                    engine.remove(&id);
                    self.held.insert(id, None);
                }
                Err(error) => {
                    tracing::warn!(object = %id, "cannot read it; trying again: {error:#}");
                    self.failed.insert(id);
                    self.retry_at = Some(Instant::now() + RETRY);
                }
            }
        }
    }
}

async fn read(client: Client, id: ObjectId) -> (ObjectId, anyhow::Result<Option<(String, Object)>>) {
    let outcome = async {
        // No object has such a name, and it must not become part of a URL.
        let is_name = |text: &str| portico_routing::hostname::is_valid(text) && !text.starts_with('*');
        if !is_name(id.key.name()) || !is_name(id.key.namespace()) {
            return Ok(None);
        }
        let api = Api::<Raw>::namespaced_with(client, id.key.namespace(), &watch::resource(id.kind, "v1"));
        let Some(raw) = timeout(READ_TIMEOUT, api.get_opt(id.key.name())).await?? else { return Ok(None) };
        // The parser's message could quote a value.
        let object = Object::read(id.kind, &*raw.text).map_err(|_| anyhow::anyhow!("it is malformed"))?;
        Ok(Some((raw.version().to_owned(), object)))
    }
    .await;
    (id, outcome)
}
