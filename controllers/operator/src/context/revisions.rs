//! This installation's ControlPlane and its revisions.

use std::sync::Arc;

use kube::ResourceExt;
use portico_crds::{Condition, ConditionType, ControlPlane, ControlPlaneRevision};
use portico_runtime::Key;

use super::Context;
use crate::objects::live::CachedObject;
use crate::objects::{GATEWAY, Gateway};

/// The revision's `Ready`, unless it is about an earlier spec.
pub fn readiness(revision: &ControlPlaneRevision) -> Option<&Condition> {
    let ready = Condition::find(&revision.status.as_ref()?.conditions, ConditionType::Ready);
    ready.filter(|ready| ready.observed_generation == revision.metadata.generation)
}

impl Context {
    /// This installation's ControlPlanes. The first one, which is the oldest, is in force.
    pub(crate) fn our_control_planes(&self) -> Vec<Arc<ControlPlane>> {
        let mut ours = self.control_planes.filter(|plane| {
            plane.spec.controller_name == self.controller_name() && plane.metadata.deletion_timestamp.is_none()
        });
        ours.sort_by_key(|plane| plane.creation_timestamp());
        ours
    }

    pub(crate) fn control_plane(&self) -> Option<Arc<ControlPlane>> {
        self.our_control_planes().into_iter().next()
    }

    fn owns(&self, revision: &ControlPlaneRevision) -> bool {
        revision.spec.controller_name == self.controller_name() && revision.metadata.deletion_timestamp.is_none()
    }

    pub(crate) fn our_revisions(&self) -> Vec<Arc<ControlPlaneRevision>> {
        self.revisions.filter(|revision| self.owns(revision))
    }

    pub(crate) fn our_revision(&self, name: &str) -> Option<Arc<ControlPlaneRevision>> {
        self.revisions.get(&Key::cluster(name)).filter(|revision| self.owns(revision))
    }

    /// The revision that new Gateways are given to, once it exists.
    pub(crate) fn active_revision(&self) -> Option<String> {
        self.control_plane()?.status.as_ref()?.active_revision.clone().filter(|name| self.our_revision(name).is_some())
    }

    /// Whether the ControlPlane wants the revision, or any proxy may be connected to it.
    pub(crate) fn is_in_use(&self, revision: &str) -> bool {
        let is_it = |name: &Option<String>| name.as_deref() == Some(revision);
        let status = self.control_plane().and_then(|plane| plane.status.clone()).unwrap_or_default();
        let by_gateway = |gateway: &Gateway| {
            let placement = &gateway.placement;
            let has_left = placement.last_move.as_ref().is_some_and(|last| last.from.contains(revision));
            (is_it(&placement.revision) || is_it(&placement.pin) || has_left).then_some(())
        };
        // A Gateway with invalid parameters keeps its Pods, whatever its label says.
        let by_proxies =
            |workload: &CachedObject| workload.owner_name(&GATEWAY.kind).and(workload.revision()) == Some(revision);
        is_it(&status.active_revision)
            || is_it(&status.target_revision)
            || self.gateways.find_map(by_gateway).is_some()
            || !self.owned.workloads(|cache| cache.filter(by_proxies)).is_empty()
    }

    /// Calls `changed` when [`Context::is_in_use`] may have changed.
    pub(crate) fn on_use_change(&self, changed: impl Fn() + Clone + Send + 'static) {
        self.control_planes.on_any_change(changed.clone());
        for kind in self.owned.workload_kinds() {
            let changed = changed.clone();
            kind.cache.on_change(move |_, old, new| {
                if old.map(CachedObject::revision) != new.map(CachedObject::revision) {
                    changed();
                }
            });
        }
        self.gateways.on_change(move |_, old, new| {
            if old.map(|it| &it.placement) != new.map(|it| &it.placement) {
                changed();
            }
        });
    }
}
