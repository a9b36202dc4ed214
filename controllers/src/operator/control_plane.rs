//! The ControlPlane: there while a class is, with one revision that is updated in place.

use std::sync::Arc;

use kube::api::{ApiResource, PostParams};
use kube::{Api, ResourceExt};
use portico_crds::{
    Condition, ControlPlane, ControlPlanePods, ControlPlaneRevision, ControlPlaneRevisionSpec, ControlPlaneSpec,
    ControlPlaneStatus,
};
use serde_json::json;
use tracing::info;

use super::Context;
use crate::runtime::{Key, Queue, Requeue, apply, conditions, names};

/// Marks the ControlPlane that the operator made, and so may delete.
const AUTOMATIC: &str = "portico.dev/automatic";

pub(super) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let key = || Key::cluster("control-plane");
    let pending = queue.clone();
    let changed = move || pending.push(key());
    context.classes.on_any_change(changed.clone());
    context.control_planes.on_any_change(changed.clone());
    context.revisions.on_any_change(changed.clone());
    context.on_controller_names_change(changed);
    context.control("control-plane", &queue, move |_| vec![key()], |context, _| reconcile(context));
}

impl Context {
    /// This installation's ControlPlanes. The first one, which is the oldest, is in force.
    fn our_control_planes(&self) -> Vec<Arc<ControlPlane>> {
        let mut ours = self.control_planes.filter(|plane| {
            plane.spec.controller_name == self.controller_name() && plane.metadata.deletion_timestamp.is_none()
        });
        ours.sort_by_key(|plane| plane.creation_timestamp());
        ours
    }

    pub(super) fn our_revision(&self, name: &str) -> Option<Arc<ControlPlaneRevision>> {
        self.revisions.get(&Key::cluster(name)).filter(|revision| {
            revision.spec.controller_name == self.controller_name() && revision.metadata.deletion_timestamp.is_none()
        })
    }

    /// The revision that Gateways are given to, once it exists.
    pub(super) fn active_revision(&self) -> Option<String> {
        let name = revision_name(self.our_control_planes().first()?);
        self.our_revision(&name).map(|_| name)
    }
}

/// It also serves as a label value.
fn revision_name(plane: &ControlPlane) -> String {
    names::label_value(&plane.name_any())
}

async fn reconcile(context: Arc<Context>) -> anyhow::Result<Requeue> {
    let resource = ApiResource::erase::<ControlPlane>(&());
    let planes = context.our_control_planes();
    let wanted = context.has_classes();
    let Some(plane) = planes.first() else {
        return if wanted { create(&context).await.map(|()| None) } else { Ok(None) };
    };
    for duplicate in &planes[1..] {
        let message = format!("ControlPlane {} is older and has the same controllerName", plane.name_any());
        report(&context, duplicate, None, Condition::new("Ready", false, "Duplicate", message)).await?;
    }

    let name = revision_name(plane);
    for revision in context.revisions.filter(|revision| revision.spec.controller_name == context.controller_name()) {
        if !wanted || revision.name_any() != name {
            let resource = ApiResource::erase::<ControlPlaneRevision>(&());
            context.writer.delete(&resource, &Key::of(&revision.metadata), &revision.uid().unwrap_or_default()).await?;
        }
    }
    if wanted {
        let ready = ensure_revision(&context, plane, &name).await?;
        report(&context, plane, context.our_revision(&name).map(|_| name), ready).await?;
    } else if plane.annotations().contains_key(AUTOMATIC) {
        context.writer.delete(&resource, &Key::of(&plane.metadata), &plane.uid().unwrap_or_default()).await?;
        info!(name = plane.name_any(), "removed the control plane with the last GatewayClass");
    } else {
        let idle = Condition::new("Ready", false, "NoGatewayClass", "No GatewayClass names this controller");
        report(&context, plane, None, idle).await?;
    }
    Ok(None)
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
    let controller_name = context.controller_name().to_owned();
    let spec = ControlPlaneSpec { controller_name, version: None, pods: ControlPlanePods::default() };
    let mut plane = ControlPlane::new(&name, spec);
    plane.annotations_mut().insert(AUTOMATIC.to_owned(), "true".to_owned());
    Api::all(context.runtime.client()).create(&PostParams::default(), &plane).await?;
    info!(name, "created a control plane for the first GatewayClass");
    Ok(())
}

/// Returns the ControlPlane's `Ready` condition.
async fn ensure_revision(context: &Context, plane: &ControlPlane, name: &str) -> anyhow::Result<Condition> {
    let installation = &context.settings.installation;
    let spec = ControlPlaneRevisionSpec {
        controller_name: plane.spec.controller_name.clone(),
        image: plane.spec.version.as_ref().map_or_else(|| installation.image.clone(), |tag| installation.image_at(tag)),
        pods: plane.spec.pods.clone(),
    };
    let (key, uid) = (Key::cluster(name), plane.uid().unwrap_or_default());
    let progressing = Condition::new("Ready", false, "Progressing", format!("Waiting for ControlPlaneRevision {name}"));
    let owners = [apply::owner_reference(&ApiResource::erase::<ControlPlane>(&()), &plane.name_any(), &uid)];
    let resource = ApiResource::erase::<ControlPlaneRevision>(&());
    let Some(revision) = context.revisions.get(&key) else {
        context.writer.apply(&resource, &key, json!({"metadata": {"ownerReferences": owners}, "spec": spec})).await?;
        return Ok(progressing);
    };
    if revision.spec.controller_name != spec.controller_name {
        let message = format!("ControlPlaneRevision {name} belongs to {}", revision.spec.controller_name);
        return Ok(Condition::new("Ready", false, "NameCollision", message));
    }
    if revision.spec != spec || !revision.owner_references().iter().any(|owner| owner.uid == uid) {
        // Replaced whole, so that fields added by hand go too.
        let mut updated = ControlPlaneRevision { spec, ..(*revision).clone() };
        updated.metadata.owner_references = serde_json::from_value(json!(owners))?;
        Api::all(context.runtime.client()).replace(name, &PostParams::default(), &updated).await?;
        return Ok(progressing);
    }
    let ready = revision.status.as_ref().and_then(|status| Condition::find(&status.conditions, "Ready"));
    Ok(ready.filter(|ready| ready.observed_generation == revision.metadata.generation).cloned().unwrap_or(progressing))
}

async fn report(
    context: &Context,
    plane: &ControlPlane,
    revision: Option<String>,
    ready: Condition,
) -> kube::Result<()> {
    let stored = plane.status.clone().unwrap_or_default();
    let conditions = conditions::merge(&stored.conditions, [ready], plane.metadata.generation);
    let status = ControlPlaneStatus { active_revision: revision, conditions };
    if status == stored {
        return Ok(());
    }
    context.writer.apply_status(&ApiResource::erase::<ControlPlane>(&()), &Key::of(&plane.metadata), &status).await
}
