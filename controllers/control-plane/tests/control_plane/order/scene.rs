//! A few objects that can protect and expose each other, and what it means for a route among them to be open.

use std::collections::BTreeMap;

use fastrand::Rng;
use portico_routing::{Key, Kind, ObjectId};
use serde_json::{Value, json};

pub const CONTROLLER: &str = "portico.test/order";

#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    Class,
    Namespace {
        is_admitted: bool,
    },
    Gateway {
        admits: Admits,
    },
    ListenerSet {
        gateway: ObjectId,
    },
    Route {
        /// `None` asks for the default Gateway.
        parent: Option<ObjectId>,
        /// It is in another namespace, so it takes a grant. It must only be reached over TLS.
        has_backend: bool,
    },
    Grant,
    BackendTls,
    Protection {
        target: ObjectId,
    },
    /// Switches off the protection that a route inherits.
    Exemption {
        target: ObjectId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admits {
    Same,
    All,
    Selector,
}

pub type Objects = BTreeMap<ObjectId, Spec>;

fn id(kind: Kind, namespace: &str, name: impl ToString) -> ObjectId {
    ObjectId::new(kind, Key::new(namespace, &name.to_string()))
}

pub fn gateway(number: u8) -> ObjectId {
    id(Kind::Gateway, "infra", number)
}

pub fn default_gateway() -> ObjectId {
    gateway(1)
}

pub fn class() -> ObjectId {
    id(Kind::GatewayClass, "", "portico")
}

pub fn grant() -> ObjectId {
    id(Kind::ReferenceGrant, "backends", "team")
}

pub fn backend_tls() -> ObjectId {
    id(Kind::BackendTlsPolicy, "backends", "app")
}

pub fn route(number: u8) -> ObjectId {
    id(Kind::HttpRoute, "team", number)
}

pub fn route_policy(number: u8) -> ObjectId {
    id(Kind::SecurityPolicy, "team", number)
}

fn listener_set() -> ObjectId {
    id(Kind::ListenerSet, "infra", "more")
}

fn team() -> ObjectId {
    id(Kind::Namespace, "", "team")
}

pub fn first_objects() -> Objects {
    Objects::from([
        (class(), Spec::Class),
        (id(Kind::Namespace, "", "infra"), Spec::Namespace { is_admitted: false }),
        (team(), Spec::Namespace { is_admitted: true }),
        (gateway(0), Spec::Gateway { admits: Admits::All }),
    ])
}

/// `None` is a deletion. Routes and their policies change most often.
pub fn random_edit(random: &mut Rng) -> (ObjectId, Option<Spec>) {
    let (number, other) = (random.u8(..2), random.u8(..2));
    let (id, spec) = match random.u8(..24) {
        0 => return (team(), Some(Spec::Namespace { is_admitted: random.bool() })),
        1..3 => {
            let admits = random.choice([Admits::Same, Admits::All, Admits::Selector]).unwrap();
            (gateway(number), Spec::Gateway { admits })
        }
        3 => (listener_set(), Spec::ListenerSet { gateway: gateway(other) }),
        4..6 => (id(Kind::SecurityPolicy, "infra", number), Spec::Protection { target: gateway(other) }),
        6 => (route_policy(number), Spec::Exemption { target: route(other) }),
        7..13 => (route_policy(number), Spec::Protection { target: route(other) }),
        13..15 => (grant(), Spec::Grant),
        15..17 => (backend_tls(), Spec::BackendTls),
        17 => (route(number), Spec::Route { parent: None, has_backend: random.bool() }),
        18..20 => (route(number), Spec::Route { parent: Some(listener_set()), has_backend: random.bool() }),
        _ => (route(number), Spec::Route { parent: Some(gateway(other)), has_backend: random.bool() }),
    };
    (id, (random.u8(..3) > 0).then_some(spec))
}

/// A route that is served without protection, or that reaches its backend without TLS.
pub fn open_route(objects: &Objects) -> Option<&ObjectId> {
    let has = |wanted: Spec| objects.values().any(|spec| *spec == wanted);
    objects.keys().find(|route| {
        let Spec::Route { parent, has_backend } = &objects[route] else { return false };
        let Some(gateway) = serving_gateway(objects, parent.clone().unwrap_or_else(default_gateway)) else {
            return false;
        };
        if *has_backend && !has(Spec::Grant) {
            return false;
        }
        let target = || (*route).clone();
        let inherits = has(Spec::Protection { target: gateway }) && !has(Spec::Exemption { target: target() });
        let is_protected = inherits || has(Spec::Protection { target: target() });
        !is_protected || (*has_backend && !has(Spec::BackendTls))
    })
}

fn serving_gateway(objects: &Objects, parent: ObjectId) -> Option<ObjectId> {
    match objects.get(&parent)? {
        Spec::ListenerSet { gateway } if objects.contains_key(gateway) => Some(gateway.clone()),
        Spec::Gateway { admits: Admits::All } => Some(parent),
        Spec::Gateway { admits: Admits::Selector } if objects[&team()] == (Spec::Namespace { is_admitted: true }) => {
            Some(parent)
        }
        _ => None,
    }
}

pub fn manifest(id: &ObjectId, spec: &Spec, version: u64) -> Value {
    let reference = |id: &ObjectId| json!({"group": id.kind.group(), "kind": id.kind.name(), "name": id.key.name()});
    let listeners = |admits: Admits| {
        let namespaces = json!({"from": format!("{admits:?}"), "selector": {"matchLabels": {"admitted": "true"}}});
        json!([{"name": "http", "port": 80, "protocol": "HTTP", "allowedRoutes": {"namespaces": namespaces}}])
    };
    let is_admitted = *spec == Spec::Namespace { is_admitted: true };
    let spec = match spec {
        Spec::Class => json!({"controllerName": CONTROLLER}),
        Spec::Namespace { .. } => json!({}),
        Spec::Gateway { admits } => json!({
            "gatewayClassName": "portico",
            "defaultScope": (*id == default_gateway()).then_some("All"),
            "listeners": listeners(*admits),
            "allowedListeners": {"namespaces": {"from": "Same"}},
        }),
        Spec::ListenerSet { gateway } => json!({"parentRef": reference(gateway), "listeners": listeners(Admits::All)}),
        Spec::Route { parent, has_backend } => {
            let parent_ref =
                |id: &ObjectId| json!({"kind": id.kind.name(), "namespace": "infra", "name": id.key.name()});
            let backend_ref = has_backend.then(|| json!({"namespace": "backends", "name": "app", "port": 443}));
            json!({
                "parentRefs": Vec::from_iter(parent.as_ref().map(parent_ref)),
                "useDefaultGateways": parent.is_none().then_some("All"),
                "rules": [{"backendRefs": Vec::from_iter(backend_ref)}],
            })
        }
        Spec::Grant => json!({
            "from": [{"group": Kind::HttpRoute.group(), "kind": "HTTPRoute", "namespace": "team"}],
            "to": [{"group": "", "kind": "Service"}],
        }),
        Spec::BackendTls => json!({
            "targetRefs": [{"group": "", "kind": "Service", "name": "app"}],
            "validation": {"hostname": "app.example.com", "wellKnownCACertificates": "System"},
        }),
        Spec::Protection { target } => json!({"targetRefs": [reference(target)], "ipFilter": {"deny": ["0.0.0.0/0"]}}),
        Spec::Exemption { target } => json!({"targetRefs": [reference(target)], "disable": ["ipFilter"]}),
    };
    let metadata = json!({
        "namespace": id.key.namespace(),
        "name": id.key.name(),
        "labels": {"admitted": is_admitted.to_string()},
        "resourceVersion": version.to_string(),
        "generation": version,
    });
    json!({"metadata": metadata, "spec": spec})
}
