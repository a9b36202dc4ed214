//! Refuses a Gateway that sets what its class does not allow.

use portico_common::names;
use portico_common::overrides::{allows, any_matches, field_names};
use portico_crds::GatewayParametersSpec;
use portico_routing::FieldError;

use crate::objects::{Gateway, SERVICE_TYPE_ANNOTATION};

pub const PARAMETERS_REF: &str = "spec.infrastructure.parametersRef";
const RESERVED_KEYS: [&str; 4] =
    ["portico.dev/*", names::GATEWAY_NAME_LABEL, names::GATEWAY_CLASS_LABEL, names::MANAGED_BY_LABEL];

pub fn check(gateway: &Gateway, class: &GatewayParametersSpec, own: &GatewayParametersSpec) -> Result<(), FieldError> {
    let allowed = class.allowed_overrides.clone().unwrap_or_default();
    let refused = |what: &str| FieldError::new(format!("GatewayClass {} does not allow {what}", gateway.class_name()));
    if own.allowed_overrides.is_some() {
        return Err(FieldError::new("only a class's parameters may set allowedOverrides").at(PARAMETERS_REF));
    }
    if let Some(field) = field_names(own).find(|field| !allows(class, field)) {
        return Err(refused(&format!("a Gateway to set {field}")).at(PARAMETERS_REF));
    }
    if gateway.service_type.is_some() && !allows(class, "service.type") {
        return Err(refused("a Gateway to set service.type").at(service_type_field()));
    }
    let infrastructure = &gateway.api.spec.infrastructure;
    for (field, entries, list) in [
        ("spec.infrastructure.labels", &infrastructure.labels, &allowed.labels),
        ("spec.infrastructure.annotations", &infrastructure.annotations, &allowed.annotations),
    ] {
        check_reserved(field, entries.keys())?;
        if let Some(key) = entries.keys().find(|key| list.as_ref().is_some_and(|list| !any_matches(list, key))) {
            return Err(refused(&format!("the key {key}")).at(field));
        }
    }
    Ok(())
}

pub fn check_reserved<'a>(field: &str, mut keys: impl Iterator<Item = &'a String>) -> Result<(), FieldError> {
    match keys.find(|key| any_matches(&RESERVED_KEYS, key)) {
        Some(key) => Err(FieldError::new(format!("the key {key} is reserved for Portico")).at(field)),
        None => Ok(()),
    }
}

pub fn service_type_field() -> String {
    format!("metadata.annotations[{SERVICE_TYPE_ANNOTATION}]")
}
