//! Single questions to the API server, beside the watches.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use kube::api::{ApiResource, ListParams};
use portico_routing::Kind;
use portico_runtime::api_resource;
use portico_runtime::watch::{Collection, Version, parse_version};

pub fn resource(kind: Kind, version: &str) -> ApiResource {
    api_resource(kind.group(), version, kind.name(), kind.plural())
}

/// The kind at its newest version.
pub fn newest_resource(kind: Kind) -> ApiResource {
    resource(kind, kind.versions().first().copied().unwrap_or("v1"))
}

/// Whether an object can have this name. A reference may hold any text, which must not become part of a URL.
pub fn is_name(text: &str) -> bool {
    let is_alphanumeric = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let bytes = text.as_bytes();
    bytes.len() <= 253
        && bytes.first().is_some_and(is_alphanumeric)
        && bytes.iter().all(|byte| is_alphanumeric(byte) || matches!(byte, b'-' | b'.'))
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
