//! What a load-balancer controller says went wrong.

use k8s_openapi::api::core::v1::{Event, ServiceStatus};
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::Context;
use crate::owned::Live;

/// Kubernetes and MetalLB warn about Services for reasons with these words, which are no failure of a load balancer.
const UNRELATED_WARNINGS: [&str; 7] =
    ["Endpoint", "Topology", "ClusterIP", "IPAddress", "PortNot", "OwnerRef", "deprecated"];

/// A warning Event on a Service, which is how load-balancer controllers say what went wrong.
#[derive(PartialEq)]
pub struct ServiceWarning {
    pub service_name: String,
    service_uid: String,
    time: Option<jiff::Timestamp>,
    reason: String,
    message: String,
}

impl ServiceWarning {
    pub fn reduce(object: DynamicObject) -> Option<Self> {
        let event = Event::deserialize(&object.data).ok()?;
        let repeated = event.series.and_then(|series| series.last_observed_time).map(|time| time.0);
        Some(Self {
            service_name: event.involved_object.name?,
            service_uid: event.involved_object.uid?,
            time: repeated.or(event.last_timestamp.map(|time| time.0)).or(event.event_time.map(|time| time.0)),
            reason: event.reason.filter(|reason| !UNRELATED_WARNINGS.iter().any(|word| reason.contains(word)))?,
            message: event.message.unwrap_or_default(),
        })
    }
}

/// The load-balancer controller's own reason and message: from the Service's conditions, or else its latest warning.
pub fn of(context: &Context, service: &Live) -> Option<(String, String)> {
    let conditions = ServiceStatus::deserialize(service.status()).ok().and_then(|status| status.conditions);
    let bad = |type_: &str| if type_.ends_with("Error") { "True" } else { "False" };
    let failed = conditions.into_iter().flatten().find(|condition| condition.status == bad(&condition.type_));
    failed.map(|condition| (condition.reason, condition.message)).or_else(|| {
        let warnings = context.service_warnings.in_namespace(&service.key.namespace);
        let latest =
            warnings.iter().filter(|warning| warning.service_uid == service.uid).max_by_key(|warning| warning.time)?;
        Some((latest.reason.clone(), latest.message.clone()))
    })
}

/// Whether an Event's reason, which is free text, can be a condition's.
pub fn is_plain_word(reason: &str) -> bool {
    let means_something_else = ["InvalidParameters", "NameCollision"].contains(&reason);
    !means_something_else
        && reason.len() <= 128
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && reason.chars().all(|c| c.is_ascii_alphanumeric())
}
