//! Objects that the operator must read exactly as the control plane does, since both decide from them whom to admit.

use kube::api::DynamicObject;
use portico_crds::GatewayParametersStatus;
use portico_routing::Kind;
use portico_routing::api::{GatewayParameters, ListenerSet, Object};
use portico_runtime::Key;
use serde::Deserialize;
use tracing::warn;

#[derive(Debug, PartialEq)]
pub struct Parameters {
    pub api: GatewayParameters,
    pub status: GatewayParametersStatus,
}

impl Parameters {
    pub fn reduce(object: DynamicObject) -> Option<Self> {
        let status = GatewayParametersStatus::deserialize(&object.data["status"]).unwrap_or_default();
        let Object::GatewayParameters(api) = read(Kind::GatewayParameters, object)? else { return None };
        Some(Self { api: *api, status })
    }
}

pub fn listener_set(object: DynamicObject) -> Option<ListenerSet> {
    let Object::ListenerSet(set) = read(Kind::ListenerSet, object)? else { return None };
    Some(*set)
}

fn read(kind: Kind, object: DynamicObject) -> Option<Object> {
    let key = Key::of(&object.metadata);
    let read = serde_json::to_value(object).and_then(|manifest| Object::read_stored(kind, &manifest.to_string()));
    read.inspect_err(|error| warn!(%kind, object = %key, %error, "cannot read an object")).ok()
}
