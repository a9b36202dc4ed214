//! The name and version under which the cluster serves a kind.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, GetParams};
use kube::core::Request;
use kube::{Client, Resource};
use portico_routing::kind::is_built_in_group;
use serde::Deserialize;

use super::apply;

/// Most wanted first.
pub const VERSIONS: [&str; 5] = ["v1", "v1beta1", "v1alpha3", "v1alpha2", "v1alpha1"];

/// A kind's name in API paths.
pub fn plural(kind: &str) -> String {
    let singular = kind.to_ascii_lowercase();
    match singular.strip_suffix('y').filter(|stem| !stem.ends_with('a')) {
        Some(stem) => format!("{stem}ies"),
        None if singular.ends_with("ss") => format!("{singular}es"),
        None if singular.ends_with('s') => singular,
        None => format!("{singular}s"),
    }
}

/// The first of `wanted` that is served. It asks the CRD itself: only its absence, and never a failed list, may be
/// taken to mean that there are no objects.
pub async fn served_version<'v>(
    client: &Client,
    resource: &ApiResource,
    wanted: &[&'v str],
) -> kube::Result<Option<&'v str>> {
    #[derive(Deserialize)]
    struct Definition {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        name: String,
        served: bool,
    }
    let ApiResource { group, plural, .. } = resource;
    if is_built_in_group(group) {
        return Ok(wanted.first().copied());
    }
    let request = Request::new(CustomResourceDefinition::url_path(&(), None));
    let request =
        request.get(&format!("{plural}.{group}"), &GetParams::default()).map_err(kube::Error::BuildRequest)?;
    match client.request::<Definition>(request).await {
        Ok(Definition { spec }) => {
            Ok(wanted.iter().copied().find(|name| spec.versions.iter().any(|it| it.served && it.name == *name)))
        }
        Err(error) if apply::code(&error) == Some(404) => Ok(None),
        Err(error) => Err(error),
    }
}
