//! Runs the rate limit service while any TrafficPolicy has a global limit.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ApiResource;
use portico_common::endpoints::rate_limit::{NAME, PORT, host};
use portico_crds::ControlPlane;
use portico_runtime::{Cache, Key, Queue, Requeue, Source, api_resource};

use crate::context::owned::Owner;
use crate::context::{Context, certificates};
use crate::desired::pki::Identity;
use crate::desired::{pod, rate_limit};

pub(super) fn start(context: &Arc<Context>) {
    let source = Source::new(api_resource(portico_crds::GROUP, "v1", "TrafficPolicy", "trafficpolicies"));
    let policies = Cache::watch_with(&context.runtime, source, |policy| {
        // Only this field is read, so that a policy with a mistake elsewhere still counts.
        policy.data.pointer("/spec/rateLimit/global")?.is_object().then_some(())
    });
    let (queue, key) = (Queue::default(), Key::new(context.runtime.namespace(), NAME));
    let (pending, own) = (queue.clone(), key.clone());
    let changed = move || pending.push(own.clone());
    policies.on_any_change(changed.clone());
    context.classes.on_any_change(changed.clone());
    context.control_planes.on_any_change(changed.clone());
    context.on_cluster_facts_change(changed.clone());
    certificates::on_authority_change(context, changed.clone());
    for kind in context.owned.all() {
        let (changed, own) = (changed.clone(), key.clone());
        kind.cache.on_change(move |key, _, _| {
            if *key == own {
                changed();
            }
        });
    }
    let reconcile = move |context, key| reconcile(context, policies.clone(), key);
    context.control("rate-limit", &queue, move |_| vec![key.clone()], reconcile);
}

async fn reconcile(context: Arc<Context>, policies: Cache<()>, key: Key) -> anyhow::Result<Requeue> {
    policies.synced().await;
    // What a deleted ControlPlane owned is for the garbage collector.
    let Some(plane) = context.control_plane() else { return Ok(None) };
    let (resource, name, uid) = (ApiResource::erase::<ControlPlane>(&()), plane.name_any(), plane.uid());
    let owner = Owner { resource: &resource, name: &name, uid: uid.as_deref().unwrap_or_default() };
    let owned = &context.owned;
    if policies.count() == 0 || !context.has_classes() {
        for kind in [owned.deployments.kind(), &owned.services, &owned.budgets, &owned.secrets] {
            kind.prune(&key.namespace, owner.uid).await?;
        }
        return Ok(None);
    }

    let selector = rate_limit::selector();
    let identity = Identity::ControlPlane { host: host(&key.namespace) };
    if !certificates::ensure(&context, &key, &owner, &identity, pod::metadata(&selector)).await? {
        return Ok(None);
    }
    let service = plane.spec.rate_limit.clone().unwrap_or_default();
    let deployment = rate_limit::deployment(&service, &context.settings, context.is_single_node());
    owned.services.ensure(&key, &owner, pod::service(&selector, "grpc", PORT)).await?;
    owned.budgets.ensure(&key, &owner, pod::budget(&selector)).await?;
    owned.deployments.ensure(&key, &owner, deployment).await?;
    Ok(Some(certificates::CHECK_PERIOD))
}
