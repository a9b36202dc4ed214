//! What must stay in place of a stored object that does not parse, since its absence would open something.

use serde::Deserialize;
use serde_json::Value;

use super::{
    BackendTlsPolicy, BackendTlsPolicySpec, BackendValidation, GatewayParameters, Labels, Listener, ListenerFilters,
    ListenerSet, ListenerSetSpec, Metadata, Object, Policy, PolicyTarget, Route,
};
use crate::key::Kind;

#[derive(Deserialize)]
struct Outline {
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
}

pub(super) fn salvage(kind: Kind, manifest: &str, cause: &str) -> Option<Object> {
    if kind.is_route() {
        return Some(Object::Route(kind, Box::new(Route::salvage(manifest)?)));
    }
    if kind.is_attached_policy() {
        return Some(Object::Policy(Box::new(Policy::salvage(kind, manifest, cause)?)));
    }
    let Outline { metadata, spec } = serde_json::from_str(manifest).ok()?;
    let unreadable = Some(cause.to_owned());
    match kind {
        Kind::GatewayParameters => {
            let parameters = GatewayParameters { metadata, spec: Default::default(), unreadable, unknown_field: None };
            Some(Object::GatewayParameters(parameters.into()))
        }
        Kind::BackendTlsPolicy => {
            let targets = spec["targetRefs"].as_array()?.iter();
            let spec = BackendTlsPolicySpec {
                target_refs: targets.filter_map(|target| PolicyTarget::deserialize(target).ok()).collect(),
                validation: BackendValidation::default(),
                options: Labels::default(),
            };
            Some(Object::BackendTlsPolicy(BackendTlsPolicy { metadata, spec, unreadable }.into()))
        }
        Kind::ListenerSet => {
            let listeners = spec["listeners"].as_array()?.iter();
            let spec = ListenerSetSpec {
                parent_ref: Deserialize::deserialize(&spec["parentRef"]).ok()?,
                listeners: listeners.filter_map(|listener| closed_listener(listener, cause)).collect(),
            };
            Some(Object::ListenerSet(ListenerSet { metadata, spec }.into()))
        }
        _ => None,
    }
}

/// A listener that keeps its port and hostname from broader ones, and serves nothing. `None` if those cannot be read.
fn closed_listener(written: &Value, cause: &str) -> Option<Listener> {
    Some(Listener {
        name: Deserialize::deserialize(&written["name"]).ok()?,
        hostname: Deserialize::deserialize(&written["hostname"]).ok()?,
        port: Deserialize::deserialize(&written["port"]).ok()?,
        protocol: Deserialize::deserialize(&written["protocol"]).ok()?,
        tls: Deserialize::deserialize(&written["tls"]).ok(),
        allowed_routes: Deserialize::deserialize(&written["allowedRoutes"]).unwrap_or_default(),
        filters: ListenerFilters::default(),
        unreadable: Some(cause.into()),
    })
}
