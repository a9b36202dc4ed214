//! What a class lets its Gateways decide.

use portico_crds::GatewayParametersSpec;

use super::fields;
use crate::operator::objects::{Gateway, SERVICE_TYPE_ANNOTATION};
use crate::runtime::names;

/// A field that is added later is refused until it is listed here.
const ALLOWED_BY_DEFAULT: [&str; 13] = [
    "proxy.replicas",
    "proxy.autoscaling",
    "proxy.resources",
    "proxy.drain",
    "proxy.disruptionBudget",
    "proxy.spread",
    "proxy.logLevel",
    "proxy.concurrency",
    "service.externalTrafficPolicy",
    "dns.*",
    "hostnames.*",
    "listenerSets.*",
    "telemetry.*",
];
/// Once a class sets any of these, another type of Service would be a way around it.
const EXPOSURE: [&str; 4] = ["service.*", "loadBalancer.*", "addresses.*", "proxy.hostAccess"];
/// Once a class sets either, the choice of zones is made.
const SCOPE: [&str; 2] = ["loadBalancer.scope", "dns.visibility"];
const RESERVED_KEYS: [&str; 4] =
    ["portico.dev/*", names::GATEWAY_NAME_LABEL, names::GATEWAY_CLASS_LABEL, names::MANAGED_BY_LABEL];

fn field_names(spec: &GatewayParametersSpec) -> impl Iterator<Item = String> {
    fields(spec).into_iter().map(|(section, name, _)| format!("{section}.{name}"))
}

pub fn allows(class: &GatewayParametersSpec, field: &str) -> bool {
    match class.allowed_overrides.as_ref().and_then(|allowed| allowed.fields.as_ref()) {
        Some(list) => any_matches(list, field),
        None if field == "service.type" => !field_names(class).any(|set| any_matches(&EXPOSURE, &set)),
        None if field == "dns.visibility" => !field_names(class).any(|set| any_matches(&SCOPE, &set)),
        None => any_matches(&ALLOWED_BY_DEFAULT, field),
    }
}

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

fn any_matches(patterns: &[impl AsRef<str>], name: &str) -> bool {
    let mut patterns = patterns.iter().map(AsRef::as_ref);
    patterns.any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix)))
}
