//! Watches the kinds that routing reads, each at whichever version the cluster serves.
//!
//! Objects stay raw text until they are reduced, so one that does not parse never stops its watch.

use std::borrow::Cow;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use portico_routing::{Key, Kind, ObjectId};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use crate::runtime::{Runtime, api_resource, map_event, served, status_code};

const PAGE_SIZE: u32 = 250;
/// `kubectl apply` keeps a copy of a whole Secret in its metadata.
const CREDENTIALS_PAGE_SIZE: u32 = 50;
const FIRST_RETRY: Duration = Duration::from_millis(100);
pub const LAST_RETRY: Duration = Duration::from_secs(5);

pub enum Update {
    /// A list begins; `None` where the cluster does not serve the kind.
    Listing(Kind, Option<ApiResource>),
    Listed(Kind),
    /// A list or watch has failed, and is about to be tried again.
    Interrupted(Kind),
    Applied(Kind, Box<Raw>),
    Deleted(ObjectId),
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

/// Only their names and versions are watched; see [`super::credentials`].
pub fn is_credential(kind: Kind) -> bool {
    matches!(kind, Kind::Secret | Kind::ConfigMap)
}

pub fn resource(kind: Kind, version: &str) -> ApiResource {
    api_resource(kind.group(), version, kind.name(), &served::plural(kind.name()))
}

pub fn start(runtime: &Runtime, updates: &mpsc::Sender<Update>) {
    for &kind in Kind::ALL {
        let watch = Watch { runtime: runtime.clone(), kind, updates: updates.clone(), retry: FIRST_RETRY };
        runtime.spawn(&format!("{kind} watch"), watch.run());
    }
}

struct Watch {
    runtime: Runtime,
    kind: Kind,
    updates: mpsc::Sender<Update>,
    retry: Duration,
}

impl Watch {
    async fn run(mut self) -> anyhow::Result<()> {
        loop {
            let returned = self.runtime.contact().returned();
            tokio::select! {
                failure = self.follow_served() => return failure,
                () = returned => self.retry = FIRST_RETRY,
            }
        }
    }

    async fn follow_served(&mut self) -> anyhow::Result<()> {
        let client = self.runtime.client();
        loop {
            match served_version(&client, self.kind).await {
                Ok(Some(version)) => self.follow(resource(self.kind, version)).await?,
                Ok(None) => {
                    self.send(Update::Listing(self.kind, None)).await?;
                    self.send(Update::Listed(self.kind)).await?;
                    if let Err(error) = definition_appears(&client, self.kind).await {
                        self.back_off(&error).await;
                    }
                }
                Err(error) => self.back_off(&error).await,
            }
        }
    }

    /// Returns when this version is no longer served.
    async fn follow(&mut self, resource: ApiResource) -> anyhow::Result<()> {
        let (client, kind) = (self.runtime.client(), self.kind);
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = if is_credential(kind) {
            let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &resource);
            watcher::watcher(api, config.page_size(CREDENTIALS_PAGE_SIZE))
                .map_ok(move |event| map_event(event, without_text))
                .boxed()
        } else {
            watcher::watcher(Api::<Raw>::all_with(client, &resource), config).boxed()
        };
        while let Some(event) = events.next().await {
            let update = match event {
                Ok(Event::Init) => Update::Listing(kind, Some(resource.clone())),
                Ok(Event::InitDone) => Update::Listed(kind),
                Ok(Event::InitApply(raw) | Event::Apply(raw)) => Update::Applied(kind, Box::new(raw)),
                Ok(Event::Delete(raw)) => Update::Deleted(raw.id(kind)),
                Err(error) => {
                    self.back_off(&error).await;
                    if status_code(&error) == Some(404) { break } else { continue }
                }
            };
            if !matches!(update, Update::Listing(..)) {
                self.retry = FIRST_RETRY;
            }
            self.send(update).await?;
        }
        Ok(())
    }

    async fn send(&self, update: Update) -> anyhow::Result<()> {
        self.updates.send(update).await.map_err(|_| anyhow::anyhow!("translation has stopped"))
    }

    async fn back_off(&mut self, error: &(dyn std::error::Error + Sync)) {
        tracing::warn!(kind = %self.kind, %error, "cannot list or watch; trying again");
        self.runtime.count_watch_error(self.kind.name());
        let _ = self.send(Update::Interrupted(self.kind)).await;
        tokio::time::sleep(self.retry.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.retry = (self.retry * 2).min(LAST_RETRY);
    }
}

fn without_text(partial: PartialObjectMeta<DynamicObject>) -> Raw {
    let ObjectMeta { name, namespace, resource_version, .. } = partial.metadata;
    let metadata = ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() };
    Raw { metadata, status: None, text: RawValue::NULL.to_owned() }
}

fn definition_name(kind: Kind) -> String {
    format!("{}.{}", resource(kind, "").plural, kind.group())
}

async fn served_version(client: &Client, kind: Kind) -> kube::Result<Option<&'static str>> {
    served::served_version(client, &resource(kind, ""), &served::VERSIONS).await
}

/// Resolves when the kind's CRD serves a version that Portico reads.
async fn definition_appears(client: &Client, kind: Kind) -> Result<(), watcher::Error> {
    let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client.clone());
    let config = watcher::Config::default().fields(&format!("metadata.name={}", definition_name(kind)));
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
