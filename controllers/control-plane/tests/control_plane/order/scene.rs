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
        parent: ObjectId,
    },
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
        (id(Kind::GatewayClass, "", "portico"), Spec::Class),
        (id(Kind::Namespace, "", "infra"), Spec::Namespace { is_admitted: false }),
        (team(), Spec::Namespace { is_admitted: true }),
        (gateway(0), Spec::Gateway { admits: Admits::All }),
    ])
}

/// `None` is a deletion. Routes and their policies change most often.
pub fn random_edit(random: &mut Rng) -> (ObjectId, Option<Spec>) {
    let (number, other) = (random.u8(..2), random.u8(..2));
    let (id, spec) = match random.u8(..20) {
        0 => return (team(), Some(Spec::Namespace { is_admitted: random.bool() })),
        1..3 => {
            let admits = random.choice([Admits::Same, Admits::All, Admits::Selector]).unwrap();
            (gateway(number), Spec::Gateway { admits })
        }
        3 => (listener_set(), Spec::ListenerSet { gateway: gateway(other) }),
        4..6 => (id(Kind::SecurityPolicy, "infra", number), Spec::Protection { target: gateway(other) }),
        6 => (route_policy(number), Spec::Exemption { target: route(other) }),
        7..13 => (route_policy(number), Spec::Protection { target: route(other) }),
        13..15 => (route(number), Spec::Route { parent: listener_set() }),
        _ => (route(number), Spec::Route { parent: gateway(other) }),
    };
    (id, (random.u8(..3) > 0).then_some(spec))
}

/// A route that is served without protection.
pub fn open_route(objects: &Objects) -> Option<&ObjectId> {
    let has = |wanted: Spec| objects.values().any(|spec| *spec == wanted);
    objects.keys().find(|route| {
        let Some(gateway) = serving_gateway(objects, route) else { return false };
        let target = || (*route).clone();
        let inherits = has(Spec::Protection { target: gateway.clone() }) && !has(Spec::Exemption { target: target() });
        !inherits && !has(Spec::Protection { target: target() })
    })
}

fn serving_gateway<'a>(objects: &'a Objects, route: &ObjectId) -> Option<&'a ObjectId> {
    let Spec::Route { parent } = objects.get(route)? else { return None };
    match objects.get(parent)? {
        Spec::ListenerSet { gateway } if objects.contains_key(gateway) => Some(gateway),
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
            "listeners": listeners(*admits),
            "allowedListeners": {"namespaces": {"from": "Same"}},
        }),
        Spec::ListenerSet { gateway } => json!({"parentRef": reference(gateway), "listeners": listeners(Admits::All)}),
        Spec::Route { parent } => {
            json!({"parentRefs": [{"kind": parent.kind.name(), "namespace": "infra", "name": parent.key.name()}]})
        }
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
