//! The list and watch requests for one kind.

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{ApiResource, GetParams, ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Client, Resource};
use portico_routing::{GATEWAY_GROUP, PORTICO_GROUP};
use serde::Deserialize;

use super::Raw;
use crate::apply;

/// The API server ends a watch after this time.
pub(super) const WATCH_SECONDS: u32 = 290;

/// A resource version as a number. Those of custom resources are comparable across kinds, since an API server keeps
/// them all in one store.
pub type Version = u64;

pub fn parse_version(text: &str) -> Version {
    text.parse().unwrap_or_default()
}

/// The objects of one kind, in one namespace or in all.
pub struct Collection {
    client: Client,
    request: Request,
    metadata_only: bool,
    /// Whether a CRD's schema decides which fields the objects come with.
    pub(super) is_pruned: bool,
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
    pub fn whole(client: Client, resource: &ApiResource, namespace: Option<&str>) -> Self {
        let is_pruned = [GATEWAY_GROUP, PORTICO_GROUP].contains(&resource.group.as_str());
        Self { client, request: Request::new(Raw::url_path(resource, namespace)), metadata_only: false, is_pruned }
    }

    pub fn metadata(client: Client, resource: &ApiResource, namespace: Option<&str>) -> Self {
        Self {
            client,
            request: Request::new(Raw::url_path(resource, namespace)),
            metadata_only: true,
            is_pruned: false,
        }
    }

    pub async fn page(&self, params: &ListParams) -> kube::Result<Page> {
        let request = if self.metadata_only { self.request.list_metadata(params) } else { self.request.list(params) };
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }

    /// The changes after `version` of the objects that `list` selects.
    pub(super) async fn watch(
        &self,
        list: &ListParams,
        version: &str,
    ) -> kube::Result<BoxStream<'static, kube::Result<WatchEvent<Raw>>>> {
        let params = WatchParams {
            label_selector: list.label_selector.clone(),
            field_selector: list.field_selector.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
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
