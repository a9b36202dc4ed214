//! The namespaces that a ControlPlane is limited to.

use kube::ResourceExt;
use portico_common::watched::includes;
use portico_crds::{ControlPlane, WatchedNamespaces};
use portico_routing::FieldError;
use portico_routing::api::{Labels, Namespace};
use portico_runtime::Key;

use super::Context;

fn limit(plane: &ControlPlane) -> Option<&WatchedNamespaces> {
    plane.spec.watched_namespaces.as_ref()
}

fn labels(namespace: Option<&Namespace>) -> Option<&Labels> {
    namespace.map(|namespace| &namespace.metadata.labels)
}

impl Context {
    /// The error says which ControlPlane leaves the namespace out.
    pub fn check_watched(&self, name: &str) -> Result<(), FieldError> {
        let Some(plane) = self.control_plane() else { return Ok(()) };
        let namespace = self.namespaces.get(&Key::cluster(name));
        if limit(&plane).is_none_or(|watched| includes(watched, name, labels(namespace.as_deref()))) {
            return Ok(());
        }
        let plane = plane.name_any();
        Err(FieldError::new(format!("ControlPlane {plane}: spec.watchedNamespaces leaves out namespace {name}")))
    }

    /// Calls `changed` when [`check_watched`](Self::check_watched) may have changed.
    pub(super) fn on_watched_change(&self, changed: impl Fn() + Clone + Send + 'static) {
        let (planes, namespace_changed) = (self.control_planes.clone(), changed.clone());
        self.namespaces.on_change(move |key, old, new| {
            let differs =
                |it: &WatchedNamespaces| includes(it, &key.name, labels(old)) != includes(it, &key.name, labels(new));
            if !planes.filter(|plane| limit(plane).is_some_and(differs)).is_empty() {
                namespace_changed();
            }
        });
        self.control_planes.on_change(move |_, old, new| {
            if old.map(limit) != new.map(limit) {
                changed();
            }
        });
    }
}
