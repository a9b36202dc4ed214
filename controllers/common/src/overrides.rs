//! The fields of GatewayParameters that a class lets its Gateways set.

use portico_crds::GatewayParametersSpec;
use serde_json::{Value, json};

use crate::json::remove_nulls;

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

/// Each field that `spec` sets, as section, name and value.
pub fn fields(spec: &GatewayParametersSpec) -> Vec<(String, String, Value)> {
    let mut sections = json!(spec);
    remove_nulls(&mut sections);
    let entries = |object: &Value| object.as_object().cloned().unwrap_or_default();
    let of_section = |(section, fields): (String, Value)| {
        entries(&fields).into_iter().map(move |(name, value)| (section.clone(), name, value))
    };
    entries(&sections).into_iter().flat_map(of_section).collect()
}

pub fn field_names(spec: &GatewayParametersSpec) -> impl Iterator<Item = String> {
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

/// A pattern that ends in `*` matches by prefix.
pub fn any_matches(patterns: &[impl AsRef<str>], name: &str) -> bool {
    let mut patterns = patterns.iter().map(AsRef::as_ref);
    patterns.any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix)))
}
