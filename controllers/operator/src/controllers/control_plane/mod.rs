//! The ControlPlane, which exists while a class does, and all that runs for it.

mod authority;
mod labeler;
pub mod moves;
mod rate_limit;
mod revision;
mod rollout;

use std::sync::{Arc, Mutex};

use kube::api::{ApiResource, PostParams};
use kube::{Api, ResourceExt};
use portico_common::names;
use portico_crds::{
    Condition, ConditionType, ControlPlane, ControlPlanePods, ControlPlaneRevision, ControlPlaneRevisionSpec,
    ControlPlaneSpec, ControlPlaneStatus, Reason, UpdateStrategy, UpdateType,
};
use portico_runtime::{Key, Queue, Requeue, apply, conditions, reference};
use tracing::info;

use self::rollout::MoveTimes;
use crate::context::{Context, revisions};

/// Marks the ControlPlane that the operator made, and so may delete.
const AUTOMATIC: &str = "portico.dev/automatic";

pub(crate) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let key = || Key::cluster("control-plane");
    let pending = queue.clone();
    let changed = move || pending.push(key());
    context.classes.on_any_change(changed.clone());
    context.control_planes.on_any_change(changed.clone());
    context.revisions.on_any_change(changed.clone());
    context.gateways.on_any_change(changed.clone());
    context.owned.deployments.cache.on_any_change(changed.clone());
    context.owned.daemon_sets.cache.on_any_change(changed.clone());
    context.on_controller_names_change(changed);
    let move_times = Arc::new(Mutex::default());
    let reconcile = move |context, _| reconcile(context, move_times.clone());
    context.control("control-plane", &queue, move |_| vec![key()], reconcile);

    authority::start(context);
    revision::start(context);
    rate_limit::start(context);
    labeler::start(context);
}

async fn reconcile(context: Arc<Context>, move_times: Arc<Mutex<MoveTimes>>) -> anyhow::Result<Requeue> {
    let planes = context.our_control_planes();
    let wanted = context.has_classes();
    let Some(plane) = planes.first() else {
        if wanted {
            create(&context).await?;
        }
        return Ok(None);
    };
    let idle = |reason: Reason, message: &str| ControlPlaneStatus {
        conditions: vec![Condition::new(ConditionType::Ready, false, reason, message)],
        ..ControlPlaneStatus::default()
    };
    for duplicate in &planes[1..] {
        let message = format!("ControlPlane {} is older and has the same controllerName", plane.name_any());
        report(&context, duplicate, idle(Reason::Duplicate, &message)).await?;
    }
    if wanted {
        return update(&context, &move_times, plane).await;
    }
    for revision in context.our_revisions() {
        rollout::delete(&context, &revision).await?;
    }
    if plane.annotations().contains_key(AUTOMATIC) {
        let resource = ApiResource::erase::<ControlPlane>(&());
        context.writer.delete(&resource, &Key::of(&plane.metadata), &plane.uid().unwrap_or_default()).await?;
        info!(name = plane.name_any(), "removed the control plane with the last GatewayClass");
    } else {
        report(&context, plane, idle(Reason::NoGatewayClass, "No GatewayClass names this controller")).await?;
    }
    Ok(None)
}

async fn update(context: &Context, move_times: &Mutex<MoveTimes>, plane: &ControlPlane) -> anyhow::Result<Requeue> {
    let strategy = plane.spec.update_strategy.clone().unwrap_or_default();
    let (target, target_ready) = match wanted_revision(context, plane, &strategy) {
        Ok((name, spec)) => (name.clone(), ensure_revision(context, plane, &name, spec).await?),
        Err(name) => (name, Condition::new(ConditionType::Ready, false, Reason::RevisionNotFound, "it does not exist")),
    };
    let (updated, moving) = rollout::advance(context, move_times, &strategy, &target, &target_ready).await?;
    let former = context.active_revision().filter(|name| *name != target && !updated.is_true());
    let ready = match former.as_ref().and_then(|name| context.our_revision(name)) {
        Some(former) => readiness(&former),
        None => target_ready,
    };
    let existing = context.our_revision(&target).map(|_| target.clone());
    let (active_revision, conditions) = (former.or(existing.clone()), vec![ready, updated]);
    report(context, plane, ControlPlaneStatus { active_revision, target_revision: existing, conditions }).await?;
    let pruning = rollout::prune(context, &strategy, &target).await?;
    Ok(moving.into_iter().chain(pruning).min())
}

/// The revision's name, which also serves as a label value, and its spec. The error is the name of a revision to roll
/// back to that does not exist.
fn wanted_revision(
    context: &Context,
    plane: &ControlPlane,
    strategy: &UpdateStrategy,
) -> Result<(String, ControlPlaneRevisionSpec), String> {
    let installation = &context.settings.installation;
    let mut spec = ControlPlaneRevisionSpec {
        controller_name: plane.spec.controller_name.clone(),
        image: plane.spec.version.as_ref().map_or_else(|| installation.image.clone(), |tag| installation.image_at(tag)),
        envoy_image: Some(installation.envoy_image.clone()),
        extensions: plane.spec.extensions.clone(),
        pods: plane.spec.pods.clone(),
    };
    let in_place = names::label_value(&plane.name_any());
    if let Some(name) = &strategy.rollback_to {
        let earlier = context.our_revision(name).ok_or_else(|| name.clone())?;
        (spec.image, spec.envoy_image) = (earlier.spec.image.clone(), earlier.spec.envoy_image.clone());
        return Ok((name.clone(), spec));
    }
    // A change of strategy alone moves nothing.
    let fits = |it: Arc<ControlPlaneRevision>| it.spec.image == spec.image && it.spec.envoy_image == spec.envoy_image;
    if strategy.type_ != Some(UpdateType::RevisionBased) || context.our_revision(&in_place).is_some_and(fits) {
        return Ok((in_place, spec));
    }
    let images = names::hash(&[&spec.image, &installation.envoy_image]);
    Ok((names::dns_label(&[&in_place, &images]), spec))
}

fn progressing(name: &str) -> Condition {
    Condition::new(ConditionType::Ready, false, Reason::Progressing, format!("Waiting for ControlPlaneRevision {name}"))
}

fn readiness(revision: &ControlPlaneRevision) -> Condition {
    revisions::readiness(revision).cloned().unwrap_or_else(|| progressing(&revision.name_any()))
}

async fn create(context: &Context) -> anyhow::Result<()> {
    let name = context.settings.installation.qualify("default");
    if let Some(other) = context.control_planes.get(&Key::cluster(&name)) {
        anyhow::ensure!(
            other.spec.controller_name == context.controller_name(),
            "ControlPlane {name} belongs to {}; create one of another name for this controller",
            other.spec.controller_name
        );
        // It is being deleted, and its end is a change that leads back here.
        return Ok(());
    }
    let spec = ControlPlaneSpec {
        controller_name: context.controller_name().to_owned(),
        version: None,
        update_strategy: None,
        watched_namespaces: None,
        rate_limit: None,
        extensions: None,
        pods: ControlPlanePods::default(),
    };
    let mut plane = ControlPlane::new(&name, spec);
    plane.annotations_mut().insert(AUTOMATIC.to_owned(), "true".to_owned());
    Api::all(context.runtime.client()).create(&PostParams::default(), &plane).await?;
    info!(name, "created a control plane for the first GatewayClass");
    Ok(())
}

/// Returns the revision's `Ready` condition.
async fn ensure_revision(
    context: &Context,
    plane: &ControlPlane,
    name: &str,
    spec: ControlPlaneRevisionSpec,
) -> anyhow::Result<Condition> {
    let (key, uid) = (Key::cluster(name), plane.uid().unwrap_or_default());
    let owners = vec![apply::owner_reference(&ApiResource::erase::<ControlPlane>(&()), &plane.name_any(), &uid)];
    let resource = ApiResource::erase::<ControlPlaneRevision>(&());
    let Some(revision) = context.revisions.get(&key) else {
        let mut revision = ControlPlaneRevision::new(name, spec);
        revision.metadata.owner_references = Some(owners);
        context.writer.apply(&resource, &key, revision).await?;
        return Ok(progressing(name));
    };
    if revision.spec.controller_name != spec.controller_name {
        let message = format!("ControlPlaneRevision {name} belongs to {}", revision.spec.controller_name);
        return Ok(Condition::new(ConditionType::Ready, false, Reason::NameCollision, message));
    }
    if revision.spec != spec || !revision.owner_references().iter().any(|owner| owner.uid == uid) {
        // Replaced whole, so that fields added by hand go too.
        let mut updated = ControlPlaneRevision { spec, ..(*revision).clone() };
        updated.metadata.owner_references = Some(owners);
        Api::all(context.runtime.client()).replace(name, &PostParams::default(), &updated).await?;
        return Ok(progressing(name));
    }
    Ok(readiness(&revision))
}

async fn report(context: &Context, plane: &ControlPlane, mut status: ControlPlaneStatus) -> kube::Result<()> {
    let stored = plane.status.clone().unwrap_or_default();
    status.conditions = conditions::merge(&stored.conditions, status.conditions, plane.metadata.generation);
    if status == stored {
        return Ok(());
    }
    let (resource, key) = (ApiResource::erase::<ControlPlane>(&()), Key::of(&plane.metadata));
    context.writer.apply_status(&resource, &key, &status).await?;
    let failure = Condition::find(&status.conditions, ConditionType::Updated)
        .filter(|it| !it.is_true() && it.reason != Reason::Progressing);
    if let Some(failure) = failure.filter(|it| conditions::is_news(&stored.conditions, it)) {
        let about = reference(&resource, &key, &plane.uid().unwrap_or_default());
        context.runtime.events().warning(about, &failure.reason, &failure.message);
    }
    Ok(())
}
