//! Watches the kinds that routing reads, each at whichever version the cluster serves.
//!
//! Objects stay raw text until they are reduced, so one that does not parse never stops its watch.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta, WatchEvent};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use portico_routing::kind::Startup;
use portico_routing::{Key, Kind, ObjectId};
use portico_runtime::{Cache, Runtime, Source, api_resource, apply, served};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{OnceCell, mpsc, watch};
use tokio::time::timeout;

use super::collection::{self, Collection, LONGEST_SILENCE, Version, parse_version};
use super::order::has_shared_versions;

const PAGE_SIZE: u32 = 250;
/// `kubectl apply` keeps a copy of a whole Secret in its metadata.
const CREDENTIALS_PAGE_SIZE: u32 = 50;
/// An API server may report an edit of a CRD before it serves by it.
const TIME_TO_LOAD_SCHEMA: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
pub const LAST_RETRY: Duration = Duration::from_secs(5);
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

#[derive(Default)]
pub struct List {
    pub version: Version,
    /// The UID of the CRD, for a kind that guards routes.
    pub definition: Option<String>,
}

/// An object's text, and the little that a watch must know of it.
#[derive(Clone)]
pub struct Raw {
    pub metadata: ObjectMeta,
    pub status: Option<Box<RawValue>>,
    pub text: Box<RawValue>,
}

impl Raw {
    pub fn id(&self, kind: Kind) -> ObjectId {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        ObjectId::new(kind, Key::new(namespace.as_deref().unwrap_or_default(), name.as_deref().unwrap_or_default()))
    }

    pub fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
            status: Option<Box<RawValue>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata: Identity { name, namespace, uid, resource_version }, status } =
            serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;
        Ok(Self {
            metadata: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() },
            status,
            text,
        })
    }
}

// The text may be a Secret's.
impl std::fmt::Debug for Raw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.metadata.fmt(f)
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub fn resource(kind: Kind, version: &str) -> ApiResource {
    api_resource(kind.group(), version, kind.name(), kind.plural())
}

/// Makes a kind's watch start over with a list.
#[derive(Clone)]
pub struct Restarts(Arc<HashMap<Kind, watch::Sender<()>>>);

impl Restarts {
    pub fn restart(&self, kind: Kind) {
        self.0.get(&kind).inspect(|sender| sender.send_replace(()));
    }
}

pub fn start(runtime: &Runtime, updates: &mpsc::Sender<Update>) -> Restarts {
    let restarts = Restarts(Arc::new(Kind::ALL.iter().map(|kind| (*kind, watch::Sender::new(()))).collect()));
    restart_with_definitions(runtime, restarts.clone());
    let first_version = Arc::new(OnceCell::new());
    for (&kind, restart) in restarts.0.iter() {
        let watch = Watch {
            runtime: runtime.clone(),
            kind,
            updates: updates.clone(),
            retry: FIRST_RETRY,
            first_version: has_shared_versions(kind).then(|| first_version.clone()),
            has_listed: false,
            restart: restart.clone(),
        };
        runtime.spawn(&format!("{kind} watch"), watch.run());
    }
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

struct Watch {
    runtime: Runtime,
    kind: Kind,
    updates: mpsc::Sender<Update>,
    retry: Duration,
    /// The first attempt lists each kind at this one version, so that the lists fit together without a second look.
    first_version: Option<Arc<OnceCell<Version>>>,
    has_listed: bool,
    restart: watch::Sender<()>,
}

impl Watch {
    async fn run(mut self) -> anyhow::Result<()> {
        loop {
            let returned = self.runtime.contact().returned();
            tokio::select! {
                () = self.follow_for_ever() => {}
                () = returned => self.retry = FIRST_RETRY,
            }
        }
    }

    async fn follow_for_ever(&mut self) {
        loop {
            if let Err(error) = self.list_and_follow().await {
                self.back_off(&error).await;
            }
        }
    }

    /// Returns when the kind has to be listed again.
    async fn list_and_follow(&mut self) -> anyhow::Result<()> {
        let (client, kind) = (self.runtime.client(), self.kind);
        let mut restart = self.restart.subscribe();
        let list_at = match self.first_version.take() {
            Some(shared) => Some(*shared.get_or_try_init(|| collection::current_version(client.clone())).await?),
            None => None,
        };
        let Some(served) = served_version(&client, kind).await? else { return self.wait_for_definition().await };
        let resource = resource(kind, served);
        let objects = if kind.is_credential() {
            Collection::metadata(client, &resource, None)
        } else {
            Collection::whole(client, &resource)
        };
        self.send(Update::Listing(kind, Some(resource))).await;
        let mut version = self.list(&objects, list_at).await?;
        loop {
            let outcome = tokio::select! {
                outcome = self.watch(&objects, &mut version) => outcome,
                _ = restart.changed() => return Ok(()),
            };
            match outcome {
                Ok(()) => {}
                // The kind is no longer served so, or the API server does not have that version.
                Err(error) if matches!(apply::code(&error), Some(404 | 410 | 504)) => return Err(error.into()),
                Err(error) => self.back_off(&error.into()).await,
            }
        }
    }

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

    /// Returns the version to watch from.
    async fn list(&mut self, objects: &Collection, at: Option<Version>) -> anyhow::Result<String> {
        let kind = self.kind;
        let mut params =
            collection::list_params(if kind.is_credential() { CREDENTIALS_PAGE_SIZE } else { PAGE_SIZE }, at);
        let version = loop {
            let mut page = objects.page(&params).await?;
            for raw in page.take_items() {
                self.send_object(raw).await;
            }
            params.continue_token = page.continue_token();
            if params.continue_token.is_none() {
                break page.version().to_owned();
            }
        };
        let mut definition = None;
        if kind.is_guard() {
            definition = collection::live_definition(self.runtime.client(), kind).await?;
            anyhow::ensure!(definition.is_some(), "its CRD is being deleted, so the list may lack objects");
        }
        self.send(Update::Listed(kind, List { version: parse_version(&version), definition })).await;
        self.has_listed = true;
        self.retry = FIRST_RETRY;
        Ok(version)
    }

    /// Follows one request to its end, and leaves in `version` where the next resumes.
    async fn watch(&mut self, objects: &Collection, version: &mut String) -> kube::Result<()> {
        let kind = self.kind;
        let mut events = objects.watch(version).await?;
        while let Ok(Some(event)) = timeout(LONGEST_SILENCE, events.next()).await {
            match event? {
                WatchEvent::Added(raw) | WatchEvent::Modified(raw) => {
                    raw.version().clone_into(version);
                    self.send_object(raw).await;
                }
                WatchEvent::Deleted(raw) => {
                    raw.version().clone_into(version);
                    self.send(Update::Deleted(raw.id(kind), Some(parse_version(version)))).await;
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            }
            if has_shared_versions(kind) {
                self.send(Update::Reached(kind, parse_version(version))).await;
            }
            self.retry = FIRST_RETRY;
        }
        Ok(())
    }

    async fn send_object(&self, mut raw: Raw) {
        if self.kind.is_credential() {
            raw.text = RawValue::NULL.to_owned();
        }
        self.send(Update::Applied(self.kind, Box::new(raw))).await;
    }

    async fn send(&self, update: Update) {
        // Translation stops only with the process.
        let _ = self.updates.send(update).await;
    }

    async fn back_off(&mut self, error: &anyhow::Error) {
        tracing::warn!(kind = %self.kind, %error, "cannot list or watch; trying again");
        self.runtime.count_watch_error(self.kind.name());
        self.send(Update::Interrupted(self.kind)).await;
        tokio::time::sleep(self.retry.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.retry = (self.retry * 2).min(LAST_RETRY);
    }
}

async fn served_version(client: &Client, kind: Kind) -> kube::Result<Option<&'static str>> {
    served::served_version(client, &resource(kind, ""), &served::VERSIONS).await
}

/// Resolves when the kind's CRD serves a version that Portico reads.
async fn definition_appears(client: &Client, kind: Kind) -> Result<(), watcher::Error> {
    let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client.clone());
    let config = watcher::Config::default().fields(&format!("metadata.name={}", kind.crd_name()));
    let mut events = watcher::watcher(api, config).boxed();
    while let Some(event) = events.try_next().await? {
        if matches!(event, Event::InitApply(_) | Event::Apply(_))
            && served_version(client, kind).await.map_err(watcher::Error::WatchFailed)?.is_some()
        {
            break;
        }
    }
    Ok(())
}
