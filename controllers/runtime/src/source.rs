//! What a cache watches.

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use serde_json::Value;

use super::served::{VERSIONS, served_version};
use super::{Runtime, api_resource, apply, map_event};

/// Lists are read in small pages, since a page is held whole before it is reduced.
const PAGE_SIZE: u32 = 50;

#[derive(Clone)]
pub struct Source {
    pub(super) resource: ApiResource,
    namespace: String,
    config: watcher::Config,
    metadata_only: bool,
    any_version: bool,
    pub(super) is_optional: bool,
}

impl Source {
    pub fn new(resource: ApiResource) -> Self {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        Self {
            resource,
            namespace: String::new(),
            config,
            metadata_only: false,
            any_version: false,
            is_optional: false,
        }
    }

    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self::new(ApiResource::erase::<K>(&()))
    }

    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { config: self.config.labels(selector), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { config: self.config.fields(selector), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Takes another version where the cluster does not serve this one.
    pub fn any_version(self) -> Self {
        Self { any_version: true, ..self }
    }

    /// The process can be ready without it.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// After a 404, moves to a version that is served. Returns false if there is none.
    pub(super) async fn relocate(&mut self, runtime: &Runtime) -> kube::Result<bool> {
        let ApiResource { group, version, kind, plural, .. } = &self.resource;
        let wanted: &[&str] = if self.any_version { &VERSIONS } else { &[version] };
        let Some(served) = served_version(&runtime.client(), &self.resource, wanted).await? else { return Ok(false) };
        self.resource = api_resource(group, served, kind, plural);
        Ok(true)
    }

    pub(super) fn events(&self, runtime: &Runtime) -> BoxStream<'static, watcher::Result<Event<DynamicObject>>> {
        if !self.metadata_only {
            let api = apply::api(runtime.client(), &self.resource, &self.namespace);
            return watcher::watcher(api, self.config.clone()).boxed();
        }
        let api: Api<PartialObjectMeta<DynamicObject>> = match self.namespace.as_str() {
            "" => Api::all_with(runtime.client(), &self.resource),
            namespace => Api::namespaced_with(runtime.client(), namespace, &self.resource),
        };
        let whole = |partial: PartialObjectMeta<DynamicObject>| DynamicObject {
            types: None,
            metadata: partial.metadata,
            data: Value::Object(serde_json::Map::new()),
        };
        watcher::watcher(api, self.config.clone()).map(move |event| event.map(|event| map_event(event, whole))).boxed()
    }
}
