//! Refuses a Gateway that sets what its class does not allow.

use portico_common::names;
use portico_common::overrides::{allows, any_matches, field_names};
use portico_crds::GatewayParametersSpec;

use crate::objects::{Gateway, SERVICE_TYPE_ANNOTATION};

const RESERVED_KEYS: [&str; 4] =
    ["portico.dev/*", names::GATEWAY_NAME_LABEL, names::GATEWAY_CLASS_LABEL, names::MANAGED_BY_LABEL];

pub fn check(gateway: &Gateway, class: &GatewayParametersSpec, own: &GatewayParametersSpec) -> Result<(), String> {
    let allowed = class.allowed_overrides.clone().unwrap_or_default();
    let refused =
        |place: &str, what: &str| Err(format!("{place}: GatewayClass {} does not allow {what}", gateway.class_name()));
    let allows = |field: &str| allows(class, field);
    if own.allowed_overrides.is_some() {
        return Err("spec.infrastructure.parametersRef: only a class's parameters may set allowedOverrides".to_owned());
    }
    if let Some(field) = field_names(own).find(|field| !allows(field)) {
        return refused("spec.infrastructure.parametersRef", &format!("a Gateway to set {field}"));
    }
    if gateway.service_type.is_some() && !allows("service.type") {
        return refused(&format!("metadata.annotations[{SERVICE_TYPE_ANNOTATION}]"), "a Gateway to set service.type");
    }
    let infrastructure = &gateway.api.spec.infrastructure;
    for (place, entries, list) in [
        ("spec.infrastructure.labels", &infrastructure.labels, &allowed.labels),
        ("spec.infrastructure.annotations", &infrastructure.annotations, &allowed.annotations),
    ] {
        check_reserved(place, entries.keys())?;
        if let Some(key) = entries.keys().find(|key| list.as_ref().is_some_and(|list| !any_matches(list, key))) {
            return refused(place, &format!("the key {key}"));
        }
    }
    Ok(())
}

pub fn check_reserved<'a>(place: &str, mut keys: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let reserved = keys.find(|key| any_matches(&RESERVED_KEYS, key));
    reserved.map_or(Ok(()), |key| Err(format!("{place}: the key {key} is reserved for Portico")))
}
