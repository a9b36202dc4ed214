//! Gives each Gateway its first revision of the control plane, by a label.

use std::sync::Arc;

use portico_runtime::{Key, Queue, Requeue};

use crate::context::Context;
use crate::objects::GATEWAY;
use crate::objects::placement::Placement;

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
    let if_ours = |name: &Option<String>| name.clone().filter(|name| context.our_revision(name).is_some());
    let has_our_label = if_ours(&gateway.placement.revision).is_some();
    if has_our_label {
        if context.is_foreign(&gateway) {
            context.writer.merge(&GATEWAY, &key, Placement::patch(None, None)).await?;
        }
    } else if context.is_ours(&gateway)
        && let Some(first) = if_ours(&gateway.placement.pin).or_else(|| context.active_revision())
    {
        context.writer.merge(&GATEWAY, &key, Placement::patch(Some(&first), None)).await?;
    }
    Ok(None)
}
