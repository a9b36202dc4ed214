//! What a load-balancer controller says went wrong.

use k8s_openapi::api::core::v1::Service;
use portico_crds::Reason;

use crate::context::Context;
use crate::objects::live::Live;

/// The load-balancer controller's own reason and message: from the Service's conditions, or else its latest warning.
pub fn of(context: &Context, service: &Live<Service>) -> Option<(String, String)> {
    let conditions = service.status().conditions;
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
pub fn is_valid_reason(reason: &str) -> bool {
    let means_something_else = matches!(Reason::parse(reason), Some(Reason::InvalidParameters | Reason::NameCollision));
    !means_something_else
        && reason.len() <= 128
        && reason.starts_with(|c: char| c.is_ascii_alphabetic())
        && reason.chars().all(|c| c.is_ascii_alphanumeric())
}
