//! Taking back what was generated for a Gateway and has lost its owner, as after `kubectl delete --cascade=orphan` or a
//! restore from a backup.

use kube::api::{ApiResource, ObjectMeta};
use portico_runtime::Key;
use portico_runtime::apply::{self, Writer};
use tracing::info;

use super::Context;
use crate::objects::patch::MetadataPatch;
use crate::objects::{GATEWAY, Gateway};

/// An object that the operator made for a Gateway of the same name, and that has no controlling owner.
pub struct Orphan<'a> {
    pub resource: &'a ApiResource,
    pub key: Key,
    pub uid: String,
}

/// Makes the Gateway the owner of `orphans`, and changes nothing else about them.
pub async fn adopt(context: &Context, gateway: &Gateway, orphans: &[Orphan<'_>]) -> kube::Result<()> {
    if !is_alive(&context.writer, &GATEWAY, &gateway.key, &gateway.uid).await? {
        return Ok(());
    }
    let writer = Writer::new(context.runtime.client(), "portico-adoption");
    let owner = apply::owner_reference(&GATEWAY, &gateway.key.name, &gateway.uid);
    for Orphan { resource, key, uid } in orphans {
        let metadata =
            ObjectMeta { uid: Some(uid.clone()), owner_references: Some(vec![owner.clone()]), ..Default::default() };
        writer.apply(resource, key, MetadataPatch { metadata }).await?;
        info!(kind = resource.kind, object = %key, "taken back");
    }
    Ok(())
}

/// Asks the API server, since a cache may not know yet that the owner is being deleted. Taken back, its orphans would
/// go with it.
pub async fn is_alive(writer: &Writer, owner: &ApiResource, key: &Key, uid: &str) -> kube::Result<bool> {
    let live = writer.api(owner, key).get_metadata_opt(&key.name).await?;
    Ok(live.is_some_and(|it| it.metadata.uid.as_deref() == Some(uid) && it.metadata.deletion_timestamp.is_none()))
}
