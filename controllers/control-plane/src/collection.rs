//! The list and watch requests for one kind.
//!
//! kube's watcher cannot list at a chosen resource version, and does not tell how far it has come. [`super::order`]
//! needs both.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{ApiResource, GetParams, ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Client, Resource};
use portico_routing::Kind;
use portico_runtime::apply;
use serde::Deserialize;

use super::watch::Raw;

/// The API server ends a watch after this time.
const WATCH_SECONDS: u32 = 290;
/// A watch that has been silent for longer has lost its connection.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);

/// A resource version as a number. Those of custom resources are comparable across kinds, since an API server keeps
/// them all in one store.
pub type Version = u64;

pub fn parse_version(text: &str) -> Version {
    text.parse().unwrap_or_default()
}

/// Whether an object can have this name. A reference may hold any text, which must not become part of a URL.
pub fn is_name(text: &str) -> bool {
    let is_alphanumeric = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let bytes = text.as_bytes();
    bytes.len() <= 253
        && bytes.first().is_some_and(is_alphanumeric)
        && bytes.iter().all(|byte| is_alphanumeric(byte) || matches!(byte, b'-' | b'.'))
}

pub struct Collection {
    client: Client,
    request: Request,
    metadata_only: bool,
}

#[derive(Deserialize)]
pub struct Page {
    metadata: ListMeta,
    items: Option<Vec<Raw>>,
}

impl Page {
    pub fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }

    /// `None` on the last page.
    pub fn continue_token(&self) -> Option<String> {
        self.metadata.continue_.clone().filter(|token| !token.is_empty())
    }

    pub fn take_items(&mut self) -> Vec<Raw> {
        self.items.take().unwrap_or_default()
    }
}

/// Lists what existed at `version`, or with `None` what exists now.
pub fn list_params(page_size: u32, version: Option<Version>) -> ListParams {
    let params = ListParams::default().limit(page_size);
    match version {
        Some(version @ 1..) => params.at(&version.to_string()).matching(VersionMatch::Exact),
        _ => params,
    }
}

impl Collection {
    pub fn whole(client: Client, resource: &ApiResource) -> Self {
        Self { client, request: Request::new(Raw::url_path(resource, None)), metadata_only: false }
    }

    pub fn metadata(client: Client, resource: &ApiResource, namespace: Option<&str>) -> Self {
        Self { client, request: Request::new(Raw::url_path(resource, namespace)), metadata_only: true }
    }

    pub async fn page(&self, params: &ListParams) -> kube::Result<Page> {
        let request = if self.metadata_only { self.request.list_metadata(params) } else { self.request.list(params) };
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }

    pub async fn watch(&self, version: &str) -> kube::Result<BoxStream<'static, kube::Result<WatchEvent<Raw>>>> {
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let request = if self.metadata_only {
            self.request.watch_metadata(&params, version)
        } else {
            self.request.watch(&params, version)
        };
        let events = self.client.request_events::<Raw>(request.map_err(kube::Error::BuildRequest)?).await?;
        Ok(events.boxed())
    }

    /// The object's UID, unless it is gone or being deleted.
    pub async fn live_uid(&self, name: &str) -> kube::Result<Option<String>> {
        #[derive(Deserialize)]
        struct Head {
            metadata: kube::api::ObjectMeta,
        }
        let request = self.request.get_metadata(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        match self.client.request::<Head>(request).await {
            Ok(head) if head.metadata.deletion_timestamp.is_some() => Ok(None),
            Ok(head) => Ok(Some(head.metadata.uid.unwrap_or_default())),
            Err(error) if apply::code(&error) == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn definitions(client: Client) -> Collection {
    Collection::metadata(client, &ApiResource::erase::<CustomResourceDefinition>(&()), None)
}

/// The UID of the kind's CRD, unless that is gone or being deleted.
pub async fn live_definition(client: Client, kind: Kind) -> kube::Result<Option<String>> {
    definitions(client).live_uid(&kind.crd_name()).await
}

/// The version that the store of custom resources has now. Every list tells it, and the cheapest is an empty one.
pub async fn current_version(client: Client) -> kube::Result<Version> {
    let page = definitions(client).page(&ListParams::default().fields("metadata.name=none")).await?;
    Ok(parse_version(page.version()))
}
