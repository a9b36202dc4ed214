//! Gives each Gateway to a revision of the control plane, by a label.

use std::sync::Arc;

use serde_json::json;

use super::Context;
use super::objects::GATEWAY;
use crate::runtime::{Key, Queue, Requeue, names};

pub(super) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let pending = queue.clone();
    context.on_gateway_change(move |key| pending.push(key));
    let (pending, gateways) = (queue.clone(), context.gateways.clone());
    let all = move || pending.extend(gateways.keys());
    context.revisions.on_any_change(all.clone());
    context.control_planes.on_any_change(all);
    context.control("labeler", &queue, |context| context.gateways.keys(), reconcile);
}

async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let Some(gateway) = context.gateways.get(&key).filter(|gateway| !gateway.deleting) else { return Ok(None) };
    let has_our_label = gateway.revision.as_ref().is_some_and(|name| context.our_revision(name).is_some());
    let label = match context.active_revision() {
        Some(active) if !has_our_label && context.is_ours(&gateway) => Some(active),
        _ if has_our_label && context.is_foreign(&gateway) => None,
        _ => return Ok(None),
    };
    context.writer.merge(&GATEWAY, &key, json!({"metadata": {"labels": {names::REVISION_LABEL: label}}})).await?;
    Ok(None)
}
