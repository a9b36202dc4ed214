//! Runs each ControlPlaneRevision: its Deployment, Service, certificate and disruption budget.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentCondition};
use kube::ResourceExt;
use kube::api::ApiResource;
use portico_common::endpoints::XDS_PORT;
use portico_crds::{Condition, ConditionType, ControlPlaneRevision, ControlPlaneRevisionStatus, Reason};
use portico_runtime::{Key, Queue, Requeue, conditions, reference};

use crate::context::owned::{self, Owner};
use crate::context::{Context, certificates};
use crate::desired::control_plane::{ControlPlanePods, object_name, selector, xds_host};
use crate::desired::pki::Identity;
use crate::desired::pod;
use crate::objects::live::Live;
use crate::objects::workload::is_replica_failure;

pub(super) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let (pending, revisions) = (queue.clone(), context.revisions.clone());
    let all = move || pending.extend(revisions.keys());
    context.revisions.on_any_change(all.clone());
    context.on_controller_names_change(all.clone());
    context.on_cluster_facts_change(all.clone());
    context.on_use_change(all.clone());
    for kind in context.owned.all() {
        let (all, namespace) = (all.clone(), context.runtime.namespace().to_owned());
        kind.cache.on_change(move |key, _, _| {
            if key.namespace == namespace {
                all();
            }
        });
    }
    context.control("revision", &queue, |context| context.revisions.keys(), reconcile);
}

async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let Some(revision) = context.our_revision(&key.name) else { return Ok(None) };
    let resource = ApiResource::erase::<ControlPlaneRevision>(&());
    let uid = revision.uid().unwrap_or_default();
    let deployed = deploy(&context, &revision, &Owner { resource: &resource, name: &key.name, uid: &uid }).await;
    let ready = match &deployed {
        Ok(deployment) => readiness(deployment.as_ref()),
        Err(error) => match error.downcast_ref() {
            Some(owned::Error::Terminating { .. }) => {
                Condition::new(ConditionType::Ready, false, Reason::Progressing, error.to_string())
            }
            Some(owned::Error::Collision { .. }) => {
                Condition::new(ConditionType::Ready, false, Reason::NameCollision, error.to_string())
            }
            _ => Condition::new(ConditionType::Ready, false, Reason::ProvisioningFailed, error.to_string()),
        },
    };
    let stored = revision.status.clone().unwrap_or_default();
    let in_use = if context.is_in_use(&key.name) {
        Condition::new(ConditionType::InUse, true, Reason::InUse, "The ControlPlane or a Gateway needs this revision")
    } else {
        Condition::new(
            ConditionType::InUse,
            false,
            Reason::Unused,
            "It is removed after the ControlPlane's pruneAfterSeconds",
        )
    };
    let conditions = conditions::merge(&stored.conditions, [ready.clone(), in_use], revision.metadata.generation);
    let status = ControlPlaneRevisionStatus { conditions };
    if status != stored {
        context.writer.apply_status(&resource, &key, &status).await?;
        if ready.reason != Reason::Progressing && conditions::is_news(&stored.conditions, &ready) {
            let (events, about) = (context.runtime.events(), reference(&resource, &key, &uid));
            if ready.is_true() {
                events.normal(about, &ready.reason, &ready.message);
            } else {
                events.warning(about, &ready.reason, &ready.message);
            }
        }
    }
    deployed?;
    Ok(Some(certificates::CHECK_PERIOD))
}

/// Returns the Deployment if it was already as wanted.
async fn deploy(
    context: &Context,
    revision: &ControlPlaneRevision,
    owner: &Owner<'_>,
) -> anyhow::Result<Option<Live<Deployment>>> {
    let key = Key::new(context.runtime.namespace(), object_name(owner.name));
    let (owned, selector) = (&context.owned, selector(owner.name));
    let identity = Identity::ControlPlane { host: xds_host(owner.name, &key.namespace) };
    if !certificates::ensure(context, &key, owner, &identity, pod::metadata(&selector)).await? {
        return Ok(None);
    }
    owned.services.ensure(&key, owner, pod::service(&selector, "xds", XDS_PORT)).await?;
    owned.budgets.ensure(&key, owner, pod::budget(&selector)).await?;

    let plane = context.control_plane();
    let pods = ControlPlanePods {
        revision,
        settings: &context.settings,
        controller_names: context.controller_names(),
        watched_namespaces: plane.as_ref().and_then(|plane| plane.spec.watched_namespaces.as_ref()),
        tls_variables: context.openshift.tls_variables(),
        single_node: context.is_single_node(),
    };
    let live = owned.deployments.find(&key, owner).await?;
    let changed = owned.deployments.write(&key, owner, live.as_ref(), pods.deployment()).await?;
    Ok(if changed { None } else { live })
}

fn readiness(deployment: Option<&Live<Deployment>>) -> Condition {
    let not_ready = |reason: Reason, message: &str| Condition::new(ConditionType::Ready, false, reason, message);
    let progressing = not_ready(Reason::Progressing, "Waiting for the control plane's Pods");
    let Some(deployment) = deployment else { return progressing };
    if deployment.spec().replicas == Some(0) {
        return not_ready(Reason::ScaledToZero, "spec.replicas is 0");
    }
    let status = deployment.status();
    if status.observed_generation.is_none() || status.observed_generation != deployment.metadata().generation {
        return progressing;
    }
    let all_updated = status.updated_replicas.unwrap_or(0) == status.replicas.unwrap_or(0);
    if all_updated && status.available_replicas.unwrap_or(0) > 0 {
        return Condition::new(ConditionType::Ready, true, Reason::Ready, "The control plane is serving");
    }
    let is_failure = |condition: &DeploymentCondition| {
        is_replica_failure(condition) || condition.reason.as_deref() == Some("ProgressDeadlineExceeded")
    };
    match status.conditions.into_iter().flatten().find(is_failure) {
        Some(failure) => not_ready(Reason::RolloutFailed, &failure.message.unwrap_or_default()),
        None => progressing,
    }
}
