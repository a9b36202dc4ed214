//! What a cache watches.

use kube::Client;
use kube::api::{ApiResource, DynamicObject, ListParams};
use serde_json::Value;

use crate::served::{VERSIONS, served_version};
use crate::watch::{Collection, Raw};
use crate::{Runtime, api_resource};

/// Lists are read in small pages, since a page is held whole before it is reduced.
const PAGE_SIZE: u32 = 50;

#[derive(Clone)]
pub struct Source {
    pub(super) resource: ApiResource,
    namespace: String,
    params: ListParams,
    metadata_only: bool,
    any_version: bool,
    pub(super) is_optional: bool,
}

impl Source {
    pub fn new(resource: ApiResource) -> Self {
        let params = ListParams::default().limit(PAGE_SIZE);
        Self {
            resource,
            namespace: String::new(),
            params,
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
        Self { params: self.params.labels(selector), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { params: self.params.fields(selector), ..self }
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

    pub(super) fn collection(&self, client: Client) -> Collection {
        let namespace = if self.namespace.is_empty() { None } else { Some(self.namespace.as_str()) };
        if self.metadata_only {
            Collection::metadata(client, &self.resource, namespace)
        } else {
            Collection::whole(client, &self.resource, namespace)
        }
    }

    pub(super) fn list_params(&self) -> ListParams {
        self.params.clone()
    }

    pub(super) fn parse(&self, raw: &Raw) -> serde_json::Result<DynamicObject> {
        let object: DynamicObject = serde_json::from_str(raw.text.get())?;
        if self.metadata_only {
            // The text's own type is PartialObjectMetadata.
            return Ok(DynamicObject {
                types: None,
                metadata: object.metadata,
                data: Value::Object(Default::default()),
            });
        }
        Ok(object)
    }
}
