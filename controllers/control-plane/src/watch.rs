//! Watches the kinds that routing reads, each at whichever version the cluster serves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBuilder;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ListParams, ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher;
use kube::{Api, Client};
use portico_routing::kind::Startup;
use portico_routing::{Kind, ObjectId};
use portico_runtime::watch::{Collection, Event, Failure, Handler, Raw, Version, Watch, list_params, parse_version};
use portico_runtime::{Cache, Runtime, Source, served};
use serde_json::value::RawValue;
use tokio::sync::{OnceCell, mpsc};

use crate::order::{List, has_shared_versions};
use crate::requests::{self, newest_resource, resource};

const PAGE_SIZE: u32 = 250;
/// `kubectl apply` keeps a copy of a whole Secret in its metadata.
const CREDENTIALS_PAGE_SIZE: u32 = 50;
/// An API server may report an edit of a CRD before it serves by it.
const TIME_TO_LOAD_SCHEMA: Duration = Duration::from_secs(5);
/// A CRD comes back empty, and a replica that has never seen its objects would lift their protection at once.
const TIME_TO_RESTORE: Duration = Duration::from_secs(30);

pub enum Update {
    /// A list begins; `None` where the cluster does not serve the kind.
    Listing(Kind, Option<ApiResource>),
    Listed(Kind, List),
    /// A list or watch has failed, and is about to be tried again.
    Interrupted(Kind),
    Applied(Kind, Box<Raw>),
    /// With the version of the deletion, where that is known.
    Deleted(ObjectId, Option<Version>),
    /// Every change of the kind up to this version has been sent.
    Reached(Kind, Version),
}

/// Makes a kind's watch start over with a list.
#[derive(Clone)]
pub struct Restarts(Arc<HashMap<Kind, Watch>>);

impl Restarts {
    pub fn restart(&self, kind: Kind) {
        if let Some(watch) = self.0.get(&kind) {
            watch.restart();
        }
    }
}

pub fn start(runtime: &Runtime, updates: &mpsc::Sender<Update>) -> Restarts {
    let first_version = Arc::new(OnceCell::new());
    let mut watches = HashMap::new();
    for &kind in Kind::ALL {
        let forwarder = Forwarder {
            runtime: runtime.clone(),
            kind,
            updates: updates.clone(),
            first_version: has_shared_versions(kind).then(|| first_version.clone()),
            has_listed: false,
        };
        watches.insert(kind, Watch::spawn(runtime, &format!("{kind} watch"), forwarder));
    }
    let restarts = Restarts(Arc::new(watches));
    restart_with_definitions(runtime, restarts.clone());
    restarts
}

/// The API server can leave a watch open after its CRD is gone. It then stays silent even when the CRD is back. A
/// watch from before an edit of the CRD goes on with the old schema, and so drops the fields that the edit added.
fn restart_with_definitions(runtime: &Runtime, restarts: Restarts) {
    let source = Source::of::<CustomResourceDefinition>().metadata_only().optional();
    let definitions = Cache::watch_with(runtime, source, |object| {
        let ObjectMeta { name, uid, generation, .. } = object.metadata;
        let kind = Kind::ALL.iter().find(|kind| Some(kind.crd_name()) == name)?;
        Some((*kind, uid, generation))
    });
    definitions.on_change(move |_, old, _| {
        let Some(&(kind, ..)) = old else { return };
        restarts.restart(kind);
        let restarts = restarts.clone();
        tokio::spawn(async move {
            tokio::time::sleep(TIME_TO_LOAD_SCHEMA).await;
            restarts.restart(kind);
        });
    });
}

/// Passes on what one kind's watch finds.
struct Forwarder {
    runtime: Runtime,
    kind: Kind,
    updates: mpsc::Sender<Update>,
    /// The first attempt lists each kind at this one version, so that the lists fit together without a second look.
    first_version: Option<Arc<OnceCell<Version>>>,
    has_listed: bool,
}

impl Handler for Forwarder {
    /// With its jitter the longest pause is 5 s. [`portico_runtime::Freshness`] counts on a retry within 7 s.
    const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_millis(2500))
        .with_jitter()
        .without_max_times();

    async fn begin_list(&mut self) -> anyhow::Result<Option<(Collection, ListParams)>> {
        let (client, kind) = (self.runtime.client(), self.kind);
        let list_at = match self.first_version.take() {
            Some(shared) => Some(*shared.get_or_try_init(|| requests::current_version(client.clone())).await?),
            None => None,
        };
        let Some(served) = served_version(&client, kind).await? else {
            self.wait_for_definition().await?;
            return Ok(None);
        };
        let resource = resource(kind, served);
        let (objects, page_size) = if kind.is_credential() {
            (Collection::metadata(client, &resource, None), CREDENTIALS_PAGE_SIZE)
        } else {
            (Collection::whole(client, &resource, None), PAGE_SIZE)
        };
        self.send(Update::Listing(kind, Some(resource))).await;
        Ok(Some((objects, list_params(page_size, list_at))))
    }

    async fn end_list(&mut self, version: Version) -> anyhow::Result<()> {
        let mut definition = None;
        if self.kind.is_guard() {
            definition = requests::live_definition(self.runtime.client(), self.kind).await?;
            anyhow::ensure!(definition.is_some(), "its CRD is being deleted, so the list may lack objects");
        }
        self.send(Update::Listed(self.kind, List { version, definition })).await;
        self.has_listed = true;
        Ok(())
    }

    async fn take(&mut self, event: Event) {
        let kind = self.kind;
        match event {
            Event::Applied(mut raw) => {
                if kind.is_credential() {
                    raw.text = RawValue::NULL.to_owned();
                }
                self.send(Update::Applied(kind, Box::new(raw))).await;
            }
            Event::Deleted(raw) => self.send(Update::Deleted(raw.id(kind), Some(parse_version(raw.version())))).await,
            Event::Reached(version) => {
                if has_shared_versions(kind) {
                    self.send(Update::Reached(kind, version)).await;
                }
            }
        }
    }

    async fn failed(&mut self, error: &anyhow::Error) -> Failure {
        tracing::warn!(kind = %self.kind, %error, "cannot list or watch; trying again");
        self.runtime.count_watch_error(self.kind.name());
        self.send(Update::Interrupted(self.kind)).await;
        Failure::Interrupted
    }
}

impl Forwarder {
    async fn wait_for_definition(&mut self) -> anyhow::Result<()> {
        let kind = self.kind;
        if kind.startup() != Startup::RequiredWithCrd || self.has_listed {
            self.send(Update::Listing(kind, None)).await;
            self.send(Update::Listed(kind, List::default())).await;
            return Ok(definition_appears(&self.runtime.client(), kind).await?);
        }
        tracing::error!(crd = kind.crd_name(), "a CRD is missing; this replica serves nothing without it");
        definition_appears(&self.runtime.client(), kind).await?;
        tracing::info!(crd = kind.crd_name(), "the CRD is back; waiting for its objects to be applied again");
        tokio::time::sleep(TIME_TO_RESTORE).await;
        Ok(())
    }

    async fn send(&self, update: Update) {
        // Translation stops only with the process.
        let _ = self.updates.send(update).await;
    }
}

async fn served_version(client: &Client, kind: Kind) -> kube::Result<Option<&'static str>> {
    served::served_version(client, &newest_resource(kind), &served::VERSIONS).await
}

/// Resolves when the kind's CRD serves a version that Portico reads.
async fn definition_appears(client: &Client, kind: Kind) -> Result<(), watcher::Error> {
    let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client.clone());
    let config = watcher::Config::default().fields(&format!("metadata.name={}", kind.crd_name()));
    let mut events = watcher::watcher(api, config).boxed();
    while let Some(event) = events.try_next().await? {
        if matches!(event, watcher::Event::InitApply(_) | watcher::Event::Apply(_))
            && served_version(client, kind).await.map_err(watcher::Error::WatchFailed)?.is_some()
        {
            break;
        }
    }
    Ok(())
}
