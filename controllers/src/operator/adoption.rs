//! Taking back what was generated for a Gateway and has lost its owner, as after `kubectl delete --cascade=orphan` or a
//! restore from a backup.

use kube::api::ApiResource;
use serde_json::json;
use tracing::info;

use super::Context;
use super::objects::{GATEWAY, Gateway};
use crate::runtime::Key;
use crate::runtime::apply::{self, Writer};

/// An object that the operator made for a Gateway of the same name, and that has no controlling owner.
pub struct Orphan<'a> {
    pub resource: &'a ApiResource,
    pub key: Key,
    pub uid: String,
}

/// Makes the Gateway the owner of `orphans`, and changes nothing else about them.
pub async fn adopt(context: &Context, gateway: &Gateway, orphans: &[Orphan<'_>]) -> kube::Result<()> {
    // The cache may not know yet that the Gateway is being deleted. Taken back, its orphans would go with it.
    let live = context.writer.api(&GATEWAY, &gateway.key).get_metadata_opt(&gateway.key.name).await?;
    let is_alive = live.is_some_and(|live| {
        live.metadata.uid.as_ref() == Some(&gateway.uid) && live.metadata.deletion_timestamp.is_none()
    });
    if !is_alive {
        return Ok(());
    }
    let writer = Writer::new(context.runtime.client(), "portico-adoption");
    let owner = apply::owner_reference(&GATEWAY, &gateway.key.name, &gateway.uid);
    for Orphan { resource, key, uid } in orphans {
        writer.apply(resource, key, json!({"metadata": {"uid": uid, "ownerReferences": [owner]}})).await?;
        info!(kind = resource.kind, object = %key, "taken back");
    }
    Ok(())
}
