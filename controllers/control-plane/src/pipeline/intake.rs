//! From the watches' updates to the engine.

use portico_routing::api::Object;
use portico_routing::{Kind, ObjectId};
use portico_runtime::watch::Raw;
use tokio::time::Instant;

use super::{Pipeline, read};
use crate::order::{Event, is_ordered};
use crate::startup::Input;
use crate::watch::Update;

impl Pipeline {
    pub(super) fn take_update(&mut self, update: Update) {
        match update {
            Update::Interrupted(kind) => self.catch_up.interrupted(kind),
            Update::Listing(kind, resource) => {
                self.catch_up.listing(kind);
                self.catching_up.remove(&kind);
                if is_ordered(kind) {
                    self.order.listing(kind, resource.clone());
                } else {
                    let held = self.engine.ids().filter(|id| id.kind == kind).map(|id| id.key.clone());
                    self.unconfirmed.insert(kind, held.collect());
                }
                self.statuses.set_served(kind, resource);
                if kind == Kind::ListenerSet {
                    self.statuses.touch_where(|kind| kind == Kind::Gateway);
                }
            }
            Update::Listed(kind, list) => {
                let unconfirmed = self.unconfirmed.remove(&kind).into_iter().flatten();
                for id in unconfirmed.map(|key| ObjectId::new(kind, key)).chain(self.order.unlisted(kind)) {
                    self.take_event(id, Event::Deleted(None));
                }
                if is_ordered(kind) {
                    self.order.listed(kind, list);
                }
                if !self.startup.has_published() {
                    self.startup.listed(Input::Kind(kind));
                }
                self.catching_up.insert(kind);
            }
            Update::Applied(kind, raw) => {
                self.startup.note_object(kind);
                self.take_event(raw.id(kind), Event::Applied(&raw));
            }
            Update::Deleted(id, version) => self.take_event(id, Event::Deleted(version)),
            Update::Reached(kind, version) => self.order.reached(kind, version),
        }
    }

    /// A list counts once the engine has taken all that it brought.
    pub(super) fn finish_lists(&mut self) {
        let is_finished = |kind: &Kind| {
            !(self.order.is_catching_up(*kind) || (kind.is_credential() && self.credentials.is_reading()))
        };
        for kind in self.catching_up.extract_if(is_finished) {
            self.catch_up.listed(kind);
            self.startup.listed(Input::Kind(kind));
        }
    }

    fn take_event(&mut self, id: ObjectId, event: Event<'_>) {
        let is_listed = self.unconfirmed.get_mut(&id.kind).map(|keys| keys.remove(&id.key)).is_some()
            || self.order.is_listing(id.kind);
        let raw = event.raw();
        let object = if id.kind.is_credential() { None } else { raw.and_then(|raw| read(&id, raw)) };
        self.observe_status(&id, raw, object.as_ref(), is_listed);

        if is_ordered(id.kind) {
            if let Some((id, object)) = self.order.observe(&self.engine, id, event, object, Instant::now()) {
                self.set(id, object);
            }
        } else if let Some(raw) = raw {
            self.order.cancel_deletion(&id);
            if id.kind.is_credential() {
                self.credentials.observe(&id, Some(raw.version()));
            } else {
                self.set(id, object);
            }
        } else if self.engine.is_referenced(&id) {
            self.order.hold_deletion(&self.engine, id, Instant::now());
        } else {
            self.set(id, None);
        }
    }

    /// What only bears on status does not wait for its turn.
    fn observe_status(&mut self, id: &ObjectId, raw: Option<&Raw>, object: Option<&Object>, is_listed: bool) {
        if id.kind == Kind::Gateway {
            self.gateways.observe_gateway(&id.key, raw);
            self.ownership.observe_gateway(&id.key, raw);
        }
        if id.kind == Kind::EndpointSlice {
            let slice = if let Some(Object::EndpointSlice(slice)) = object { Some(&**slice) } else { None };
            self.gateways.observe_slice(&id.key, slice);
        }
        match (raw, object) {
            (Some(raw), Some(_)) if id.kind.has_status() => self.statuses.observe(id, raw, is_listed),
            _ => self.statuses.forget(id),
        }
    }

    pub(super) fn set(&mut self, id: ObjectId, object: Option<Object>) {
        if id.kind.is_credential() {
            return self.credentials.delete(&id, &mut self.engine);
        }
        self.renderer.touch(&id);
        for other in self.dns.observe(&id, self.engine.get(&id), object.as_ref()) {
            self.statuses.touch(other);
        }
        match object {
            Some(object) => self.engine.apply(object),
            None => self.engine.remove(&id),
        }
    }
}
