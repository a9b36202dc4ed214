//! Reads the Secrets and ConfigMaps that a change refers to before the change takes effect.

use std::collections::BTreeSet;

use portico_routing::api::{FrontendTlsConfig, Listener, Object, PolicySpec};
use portico_routing::{Engine, Kind, ObjectId};
use serde_json::{Value, json};

use super::change::{Objects, Summary};
use super::needs::{gateway_of, namespace_id, settings_of};
use super::view::Scope;
use crate::credentials::Credentials;

#[derive(Clone, Default)]
pub struct Prefetch {
    pub ids: BTreeSet<ObjectId>,
    /// Compiling stops at the first reference that does not resolve, so the list grows with each read.
    is_complete: bool,
}

impl Prefetch {
    /// Starts the reads that `object` needs, and says whether all are done.
    pub fn advance(
        &mut self,
        object: &Object,
        summary: &Summary,
        objects: Objects<'_>,
        credentials: &mut Credentials,
    ) -> bool {
        loop {
            let unread = self.ids.iter().filter(|id| !credentials.ensure_read(id)).count();
            if unread > 0 || self.is_complete {
                return unread == 0;
            }
            let found = references(object, summary, objects, &self.ids);
            self.is_complete = found.is_subset(&self.ids);
            self.ids.extend(found);
        }
    }
}

/// An engine of its own compiles the object, so that only what it may use is read.
fn references(
    object: &Object,
    summary: &Summary,
    objects: Objects<'_>,
    read: &BTreeSet<ObjectId>,
) -> BTreeSet<ObjectId> {
    let id = object.id();
    if !id.kind.is_policy() && !id.kind.is_parent() {
        return BTreeSet::new();
    }
    let mut context = read.clone();
    context.insert(namespace_id(id.key.namespace()));
    if let Some(gateway) = gateway_of(object) {
        context.extend(settings_of(objects, &gateway));
        context.insert(gateway);
    }
    for namespace in &summary.foreign_namespaces {
        context.extend(objects.view.ids(&Scope::Namespace(Kind::ReferenceGrant, namespace.clone())));
    }
    let mut trial = Engine::new(objects.controller_names);
    trial.enable_extensions(objects.engine.extensions_enabled());
    for known in context.iter().filter_map(|id| objects.newest(id)).chain([object]) {
        trial.apply(known.clone());
    }
    trial.settle();
    trial.take_reference_changes()
}

/// An object that was deleted and made again may be another team's, and inherits nothing.
pub fn is_same_object(old: &Object, new: &Object) -> bool {
    let uid = |object: &Object| match object {
        Object::Gateway(it) => it.metadata.uid.clone(),
        Object::ListenerSet(it) => it.metadata.uid.clone(),
        Object::BackendTlsPolicy(it) => it.metadata.uid.clone(),
        Object::Policy(it) => it.metadata.uid.clone(),
        _ => None,
    };
    uid(old) == uid(new)
}

/// What to serve while some of the references of `new` cannot be read. `None` leaves the engine as it is.
pub fn stand_in(old: Option<&Object>, new: &Object) -> Option<Object> {
    let mut stand_in = new.clone();
    match (old.filter(|old| is_same_object(old, new)), &mut stand_in) {
        (Some(Object::Gateway(old)), Object::Gateway(new)) => {
            keep_certificates(&old.spec.listeners, &mut new.spec.listeners);
            if old.spec.tls.backend.is_some() && new.spec.tls.backend.is_some() {
                new.spec.tls.backend = old.spec.tls.backend.clone();
            }
            if let (Some(old), Some(new)) = (&old.spec.tls.frontend, &mut new.spec.tls.frontend) {
                keep_authorities(&old.default, &mut new.default);
                for port in &mut new.per_port {
                    if let Some(before) = old.per_port.iter().find(|it| it.port == port.port) {
                        keep_authorities(&before.tls, &mut port.tls);
                    }
                }
            }
        }
        (Some(Object::ListenerSet(old)), Object::ListenerSet(new)) => {
            keep_certificates(&old.spec.listeners, &mut new.spec.listeners);
        }
        // Its listeners would take their hostnames from those that serve them now.
        (None, Object::ListenerSet(_)) if old.is_none() => return None,
        (Some(Object::BackendTlsPolicy(old)), Object::BackendTlsPolicy(new))
            if old.spec.target_refs == new.spec.target_refs =>
        {
            return None;
        }
        // Any other edit may add a restriction, so the policy's targets answer 500 meanwhile.
        (Some(Object::Policy(old)), Object::Policy(new)) if only_references_differ(&old.spec, &new.spec) => {
            return None;
        }
        _ => {}
    }
    Some(stand_in)
}

fn keep_certificates(old: &[Listener], new: &mut [Listener]) {
    for listener in new {
        let before = old.iter().find(|it| it.name == listener.name).and_then(|it| it.tls.as_ref());
        if let (Some(before), Some(tls)) = (before, &mut listener.tls)
            && before.mode == tls.mode
        {
            tls.certificate_refs.clone_from(&before.certificate_refs);
        }
    }
}

fn keep_authorities(old: &FrontendTlsConfig, new: &mut FrontendTlsConfig) {
    if let (Some(old), Some(new)) = (&old.validation, &mut new.validation) {
        new.ca_certificate_refs.clone_from(&old.ca_certificate_refs);
    }
}

fn only_references_differ(old: &PolicySpec, new: &PolicySpec) -> bool {
    match (old, new) {
        (PolicySpec::Security(old), PolicySpec::Security(new)) => equal_but_for_references(&json!(old), &json!(new)),
        (PolicySpec::Traffic(old), PolicySpec::Traffic(new)) => equal_but_for_references(&json!(old), &json!(new)),
        _ => false,
    }
}

fn equal_but_for_references(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| equal_but_for_references(old, new))
        }
        (Value::Object(old), Value::Object(new)) => {
            let is_same = |(name, old): (&String, &Value)| {
                new.get(name).is_some_and(|new| name.ends_with("Ref") || equal_but_for_references(old, new))
            };
            old.len() == new.len() && old.iter().all(is_same)
        }
        _ => old == new,
    }
}
