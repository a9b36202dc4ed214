//! Hides the routes and backends of namespaces that the ControlPlane does not watch.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::future::{AbortHandle, abortable};
use futures::stream::{BoxStream, FuturesUnordered, SelectAll};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, ListParams};
use kube::{Api, ResourceExt};
use portico_common::watched;
use portico_crds::WatchedNamespaces;
use portico_routing::kind::{self, Role, Startup};
use portico_routing::{Kind, ObjectId};
use portico_runtime::watch::{Raw, parse_version};
use portico_runtime::{Cache, Key, Runtime, Source, apply};
use tokio::sync::mpsc;

use super::watch::Update;

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

fn is_limited(kind: Kind) -> bool {
    kind.scope() == kind::Scope::WatchedNamespaces
}

/// Whether a namespace's routes wait for this kind's list. An optional kind's list may never succeed.
fn precedes_routes(kind: Kind) -> bool {
    let is_used_by_routes = kind.is_backend() || [Role::Endpoints, Role::Grant].contains(&kind.role());
    is_used_by_routes && kind.startup() != Startup::Optional
}

/// Where the watches should send their updates, for `output` to get those within `watched`.
pub fn limit(
    runtime: &Runtime,
    watched: Option<&WatchedNamespaces>,
    output: mpsc::Sender<Update>,
) -> mpsc::Sender<Update> {
    let Some(watched) = watched.cloned() else { return output };
    let namespaces = Cache::watch_with(runtime, Source::of::<Namespace>().metadata_only(), move |namespace| {
        watched::includes(&watched, &namespace.name_any(), Some(namespace.labels())).then_some(())
    });
    let (input, updates) = mpsc::channel(output.max_capacity());
    let scope = Scope {
        runtime: runtime.clone(),
        output,
        inside: HashSet::new(),
        served: HashMap::new(),
        passed: HashSet::new(),
        admissions: HashMap::new(),
    };
    runtime.spawn("watched namespaces", scope.run(namespaces, updates));
    input
}

struct Scope {
    runtime: Runtime,
    output: mpsc::Sender<Update>,
    inside: HashSet<String>,
    served: HashMap<Kind, ApiResource>,
    passed: HashSet<ObjectId>,
    admissions: HashMap<(String, Kind), Admission>,
}

/// The list of one kind in a namespace that has just come inside.
struct Admission {
    list: AbortHandle,
    /// What the watch has said of each object meanwhile; `None` is a deletion.
    events: HashMap<ObjectId, Option<Raw>>,
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.list.abort();
    }
}

/// `None` for a list that is no longer wanted.
type Listed = Option<(String, Kind, Vec<Raw>)>;

impl Scope {
    async fn run(mut self, namespaces: Cache<()>, mut updates: mpsc::Receiver<Update>) -> anyhow::Result<()> {
        let (notify, mut changes) = mpsc::unbounded_channel();
        namespaces.on_change(move |key, _, _| {
            let _ = notify.send(key.clone());
        });
        namespaces.synced().await;
        self.inside = namespaces.keys().into_iter().map(|key| key.name).collect();
        let mut lists = SelectAll::new();
        loop {
            tokio::select! {
                Some(listed) = lists.next(), if !lists.is_empty() => self.finish_admission(listed).await?,
                Some(update) = updates.recv() => self.pass(update).await?,
                Some::<Key>(key) = changes.recv() => match namespaces.get(&key) {
                    Some(_) if self.inside.insert(key.name.clone()) => lists.push(self.admit(&key.name)),
                    None if self.inside.remove(&key.name) => self.expel(&key.name).await?,
                    _ => {}
                },
                else => return Ok(()),
            }
        }
    }

    async fn pass(&mut self, update: Update) -> anyhow::Result<()> {
        match &update {
            Update::Listing(kind, resource) if is_limited(*kind) => {
                self.passed.retain(|id| id.kind != *kind);
                self.admissions.retain(|(_, other), _| other != kind);
                self.served.remove(kind);
                self.served.extend(resource.clone().map(|resource| (*kind, resource)));
            }
            Update::Applied(kind, raw) if is_limited(*kind) => {
                let id = raw.id(*kind);
                if !self.inside.contains(id.key.namespace()) {
                    return Ok(());
                }
                if let Some(admission) = self.admission(&id) {
                    admission.events.insert(id, Some((**raw).clone()));
                    return Ok(());
                }
                self.passed.insert(id);
            }
            Update::Deleted(id, _) => {
                self.passed.remove(id);
                if let Some(admission) = self.admission(id) {
                    admission.events.insert(id.clone(), None);
                }
            }
            _ => {}
        }
        self.output.send(update).await.map_err(|_| anyhow::anyhow!("translation has stopped"))
    }

    fn admission(&mut self, id: &ObjectId) -> Option<&mut Admission> {
        self.admissions.get_mut(&(id.key.namespace().to_owned(), id.kind))
    }

    /// The watches have already gone past what the namespace holds, so it is listed, backends first. Other namespaces'
    /// updates do not wait for that.
    fn admit(&mut self, namespace: &str) -> BoxStream<'static, Listed> {
        let (backends, others) = (FuturesUnordered::new(), FuturesUnordered::new());
        for (&kind, resource) in &self.served {
            let namespace = namespace.to_owned();
            let (objects, list) = abortable(list(self.runtime.clone(), namespace.clone(), resource.clone()));
            self.admissions.insert((namespace.clone(), kind), Admission { list, events: HashMap::new() });
            let stage = if precedes_routes(kind) { &backends } else { &others };
            stage.push(objects.map(move |objects| Some((namespace, kind, objects.ok()?))));
        }
        backends.chain(others).boxed()
    }

    async fn finish_admission(&mut self, listed: Listed) -> anyhow::Result<()> {
        let Some((namespace, kind, objects)) = listed else { return Ok(()) };
        let Some(mut admission) = self.admissions.remove(&(namespace, kind)) else { return Ok(()) };
        let mut newest = std::mem::take(&mut admission.events);
        for raw in objects {
            match newest.get(&raw.id(kind)) {
                Some(Some(seen)) if parse_version(seen.version()) >= parse_version(raw.version()) => {}
                // If it was made again since, the watch will say so.
                Some(None) => {}
                _ => {
                    newest.insert(raw.id(kind), Some(raw));
                }
            }
        }
        for raw in newest.into_values().flatten() {
            self.pass(Update::Applied(kind, Box::new(raw))).await?;
        }
        Ok(())
    }

    async fn expel(&mut self, namespace: &str) -> anyhow::Result<()> {
        self.admissions.retain(|(other, _), _| other != namespace);
        let mut ids: Vec<_> = self.passed.iter().filter(|id| id.key.namespace() == namespace).cloned().collect();
        ids.sort_by_key(|id| !id.kind.is_route());
        for id in ids {
            self.pass(Update::Deleted(id, None)).await?;
        }
        Ok(())
    }
}

async fn list(runtime: Runtime, namespace: String, resource: ApiResource) -> Vec<Raw> {
    let api = Api::<Raw>::namespaced_with(runtime.client(), &namespace, &resource);
    loop {
        let error = match tokio::time::timeout(LIST_TIMEOUT, api.list(&ListParams::default())).await {
            Ok(Ok(list)) => return list.items,
            // The kind's watch is about to start over, at another version or at none.
            Ok(Err(error)) if apply::code(&error) == Some(404) => return Vec::new(),
            Ok(Err(error)) => error.to_string(),
            Err(late) => late.to_string(),
        };
        tracing::warn!(kind = resource.kind, namespace, error, "cannot list; trying again");
        runtime.count_watch_error(&resource.kind);
        tokio::time::sleep(RETRY).await;
    }
}
