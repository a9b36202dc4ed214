//! Kubernetes Events. Callers report transitions, so there is nothing to deduplicate here.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ApiResource, ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::mpsc;
use tracing::{debug, info, warn};

use portico_common::names;

use super::Key;

const BACKLOG: usize = 256;
/// The API server's limits.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_REASON_BYTES: usize = 128;

pub fn reference(resource: &ApiResource, key: &Key, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(resource.api_version.clone()),
        kind: Some(resource.kind.clone()),
        namespace: Some(key.namespace.clone()).filter(|namespace| !namespace.is_empty()),
        name: Some(key.name.clone()),
        uid: Some(uid.to_owned()),
        ..ObjectReference::default()
    }
}

/// Logs each Event and publishes it in the background, so reporting never delays or fails the caller.
#[derive(Clone)]
pub struct Events {
    sender: mpsc::Sender<Event>,
    controller: String,
    instance: String,
}

impl Events {
    pub(super) fn new(
        client: Client,
        role: &str,
        identity: &str,
    ) -> (Self, impl Future<Output = anyhow::Result<()>> + use<>) {
        let (sender, mut receiver) = mpsc::channel::<Event>(BACKLOG);
        let publish = async move {
            while let Some(event) = receiver.recv().await {
                let api = Api::namespaced(client.clone(), event.metadata.namespace.as_deref().unwrap_or("default"));
                if let Err(error) = api.create(&PostParams::default(), &event).await {
                    debug!(%error, "cannot publish an Event");
                }
            }
            Ok(())
        };
        (Self { sender, controller: format!("portico.dev/{role}"), instance: identity.to_owned() }, publish)
    }

    pub fn normal(&self, about: ObjectReference, reason: &str, note: &str) {
        info!(kind = about.kind, namespace = about.namespace, name = about.name, reason, "{note}");
        self.publish("Normal", about, reason, note);
    }

    pub fn warning(&self, about: ObjectReference, reason: &str, note: &str) {
        warn!(kind = about.kind, namespace = about.namespace, name = about.name, reason, "{note}");
        self.publish("Warning", about, reason, note);
    }

    fn publish(&self, type_: &str, about: ObjectReference, reason: &str, note: &str) {
        let prefix = names::dns_label(&[about.name.as_deref().unwrap_or_default()]);
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{prefix}.{:016x}", fastrand::u64(..))),
                namespace: Some(about.namespace.clone().unwrap_or_else(|| "default".to_owned())),
                ..ObjectMeta::default()
            },
            type_: Some(type_.to_owned()),
            action: Some("Reconcile".to_owned()),
            reason: Some(reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned()),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned()),
            regarding: Some(about),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            reporting_controller: Some(self.controller.clone()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        };
        if self.sender.try_send(event).is_err() {
            debug!("dropped an Event: too many are waiting");
        }
    }
}
