//! Builds the objects that the operator wants to exist. Nothing here reads a cache or calls the API server.
//!
//! Any change to what is built is applied on upgrade, and a change to a Pod template restarts its Pods. An empty map or
//! list is not the same as an absent one.

pub mod control_plane;
pub mod openshift;
pub mod pki;
pub mod pod;
pub mod proxy;
pub mod rate_limit;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use portico_common::names;
use portico_routing::api::Labels;
use serde::Serialize;
use serde_json::Value;

use crate::objects::live::APPLIED_HASH;

/// The labels that tell an installation's objects from all others.
pub fn installation_labels(controller_name: &str) -> Labels {
    pod::labels([
        (names::MANAGED_BY_LABEL, names::MANAGED_BY),
        (names::CONTROLLER_LABEL, &names::controller_label(controller_name)),
    ])
}

/// Gives `object` its owner, the installation's labels, and then the hash of all that it holds.
pub fn stamp<K: Resource + Serialize>(mut object: K, owner: OwnerReference, labels: &Labels) -> K {
    let metadata = object.meta_mut();
    metadata.owner_references = Some(vec![owner]);
    metadata.labels.get_or_insert_default().extend(labels.clone());
    let hash = names::hash(&[&fields(&object).to_string()]);
    object.meta_mut().annotations.get_or_insert_default().insert(APPLIED_HASH.to_owned(), hash);
    object
}

/// An object without its `apiVersion` and `kind`, which is how the caches hold it and how it is hashed.
pub fn fields(object: &impl Serialize) -> Value {
    let mut object = serde_json::to_value(object).unwrap_or_default();
    if let Value::Object(fields) = &mut object {
        fields.remove("apiVersion");
        fields.remove("kind");
    }
    object
}
