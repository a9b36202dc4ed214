//! Hides the routes and backends of namespaces that the ControlPlane does not watch.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, ListParams};
use kube::{Api, ResourceExt};
use portico_crds::WatchedNamespaces;
use portico_routing::{Kind, ObjectId};
use tokio::sync::mpsc;

use super::watch::{Raw, Update};
use crate::operator::watched;
use crate::runtime::{Cache, Key, Runtime, Source, apply};

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

/// Gateways stay, to be told why they are not served. So do policies, or what they protect could outlast them.
fn is_limited(kind: Kind) -> bool {
    use Kind::{EndpointSlice, ListenerSet, ReferenceGrant, Service, ServiceImport};
    kind.is_route() || matches!(kind, ListenerSet | ReferenceGrant | Service | ServiceImport | EndpointSlice)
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
    let (inside, served, passed) = Default::default();
    let scope = Scope { runtime: runtime.clone(), output, inside, served, passed };
    runtime.spawn("watched namespaces", scope.run(namespaces, updates));
    input
}

struct Scope {
    runtime: Runtime,
    output: mpsc::Sender<Update>,
    inside: HashSet<String>,
    served: HashMap<Kind, ApiResource>,
    passed: HashSet<ObjectId>,
}

impl Scope {
    async fn run(mut self, namespaces: Cache<()>, mut updates: mpsc::Receiver<Update>) -> anyhow::Result<()> {
        let (notify, mut changes) = mpsc::unbounded_channel();
        namespaces.on_change(move |key, _, _| drop(notify.send(key.clone())));
        namespaces.synced().await;
        self.inside = namespaces.keys().into_iter().map(|key| key.name).collect();
        loop {
            tokio::select! {
                Some(update) = updates.recv() => self.pass(update).await?,
                Some::<Key>(key) = changes.recv() => match namespaces.get(&key) {
                    Some(_) if self.inside.insert(key.name.clone()) => self.admit(&key.name).await?,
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
                self.served.remove(kind);
                self.served.extend(resource.clone().map(|resource| (*kind, resource)));
            }
            Update::Applied(kind, raw) if is_limited(*kind) => {
                let id = raw.id(*kind);
                if !self.inside.contains(id.key.namespace()) {
                    return Ok(());
                }
                self.passed.insert(id);
            }
            Update::Deleted(id) => drop(self.passed.remove(id)),
            _ => {}
        }
        self.output.send(update).await.map_err(|_| anyhow::anyhow!("translation has stopped"))
    }

    /// The watches have already gone past what the namespace holds, so it is listed here, backends first.
    async fn admit(&mut self, namespace: &str) -> anyhow::Result<()> {
        let mut kinds: Vec<_> = self.served.clone().into_iter().collect();
        kinds.sort_by_key(|(kind, _)| kind.is_route());
        for (kind, resource) in kinds {
            for raw in list(&self.runtime, namespace, &resource).await {
                self.pass(Update::Applied(kind, Box::new(raw))).await?;
            }
        }
        Ok(())
    }

    async fn expel(&mut self, namespace: &str) -> anyhow::Result<()> {
        let mut ids: Vec<_> = self.passed.iter().filter(|id| id.key.namespace() == namespace).cloned().collect();
        ids.sort_by_key(|id| !id.kind.is_route());
        for id in ids {
            self.pass(Update::Deleted(id)).await?;
        }
        Ok(())
    }
}

async fn list(runtime: &Runtime, namespace: &str, resource: &ApiResource) -> Vec<Raw> {
    let api = Api::<Raw>::namespaced_with(runtime.client(), namespace, resource);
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
