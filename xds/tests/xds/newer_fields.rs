//! Objects from CRDs that have fields which this release does not know.

use portico_routing::api::Object;
use portico_routing::model::Target;
use portico_routing::trace::{Handling, Request};
use portico_routing::{GATEWAY_GROUP, Kind};
use serde_json::{Value, json};

use crate::support::{CONTROLLER, World, gateway, gateway_key, service, slice};

/// A shared Gateway on which `/admin` of staff.test, and `/` of any hostname, go to a Service of another namespace.
fn site() -> Vec<(Kind, &'static str, Value)> {
    let all = json!({"namespaces": {"from": "All"}});
    let listeners = json!([
        {"name": "any", "protocol": "HTTP", "port": 80, "allowedRoutes": all},
        {"name": "staff", "protocol": "HTTP", "port": 80, "hostname": "staff.test", "allowedRoutes": all},
    ]);
    let parameters = json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": "own"}});
    let app = json!([{"name": "app", "port": 80}]);
    let admin = json!({
        "name": "admin", "matches": [{"path": {"value": "/admin"}}], "sessionPersistence": {},
        "backendRefs": [{"name": "admin", "namespace": "back", "port": 80}],
    });
    let parents = json!([{"name": "edge", "namespace": "default"}]);
    let on_admin = json!([{"kind": "HTTPRoute", "name": "site", "sectionName": "admin"}]);
    let on_staff = json!([{"kind": "Gateway", "name": "edge", "sectionName": "staff"}]);
    let from = json!([{"group": GATEWAY_GROUP, "kind": "HTTPRoute", "namespace": "team"}]);
    let backend_tls = json!({
        "targetRefs": [{"group": "", "kind": "Service", "name": "admin"}],
        "validation": {"hostname": "admin.test", "wellKnownCACertificates": "System"},
    });
    vec![
        (Kind::GatewayClass, "/portico", json!({"controllerName": CONTROLLER})),
        (Kind::GatewayParameters, "default/own", json!({"hostnames": {}, "proxy": {}})),
        (
            Kind::Gateway,
            "default/edge",
            json!({"gatewayClassName": "portico", "listeners": listeners, "infrastructure": parameters}),
        ),
        (Kind::HttpRoute, "team/site", json!({"parentRefs": parents, "rules": [{"backendRefs": app}, admin]})),
        (Kind::SecurityPolicy, "team/office", json!({"targetRefs": on_admin, "ipFilter": {"deny": ["192.0.2.0/24"]}})),
        (Kind::TrafficPolicy, "team/tuning", json!({"targetRefs": on_admin, "compression": {}})),
        (Kind::ClientPolicy, "default/clients", json!({"targetRefs": on_staff, "hsts": {}})),
        (Kind::ReferenceGrant, "back/grant", json!({"from": from, "to": [{"group": "", "kind": "Service"}]})),
        (Kind::BackendTlsPolicy, "back/tls", backend_tls),
        (Kind::Service, "team/app", json!({"ports": [{"port": 80}]})),
        (Kind::Service, "back/admin", json!({"ports": [{"port": 80}]})),
    ]
}

/// The site, with `value` in a field `novel` at `place` in the spec of its object of this kind.
fn site_with(changed: Kind, place: &str, value: &Value) -> World {
    World::new(site().into_iter().map(|(kind, key, mut spec)| {
        if kind == changed {
            spec.pointer_mut(place).unwrap().as_object_mut().unwrap().insert("novel".into(), value.clone());
        }
        let (namespace, name) = key.split_once('/').unwrap();
        let metadata = json!({"namespace": namespace, "name": name, "uid": "1", "labels": {"a": "b"}});
        Object::read_stored(kind, &json!({"metadata": metadata, "spec": spec, "status": {"a": 1}}).to_string()).unwrap()
    }))
}

/// For `/admin` and `/` of staff.test, and `/` of another hostname.
fn answers(world: &World) -> [u16; 3] {
    [("staff.test", "/admin"), ("staff.test", "/"), ("www.test", "/")].map(|(host, path)| {
        let request = Request {
            port: 80,
            server_name: None,
            authority: host.into(),
            method: "GET".into(),
            target: path.into(),
            headers: Vec::new(),
        };
        match world.engine.trace(&gateway_key(), &request).unwrap().handling {
            Handling::Served(winner) if winner.branches[0].0.target == Target::Failure => 500,
            Handling::Served(_) => 200,
            Handling::Answered(status) => status,
            _ => panic!("{host}{path} is no request"),
        }
    })
}

#[test]
fn an_unknown_field_closes_what_it_is_part_of_and_status_names_it() {
    for (kind, place, expected, named) in [
        (Kind::SecurityPolicy, "", [500, 200, 200], "spec.novel"),
        (Kind::SecurityPolicy, "/ipFilter", [500, 200, 200], "spec.ipFilter.novel"),
        (Kind::TrafficPolicy, "", [500, 200, 200], "spec.novel"),
        (Kind::TrafficPolicy, "/compression", [200, 200, 200], "spec.compression.novel"),
        // Without TLS, a ClientPolicy holds for its whole port.
        (Kind::ClientPolicy, "", [500, 500, 500], "spec.novel"),
        (Kind::ClientPolicy, "/hsts", [200, 200, 200], "spec.hsts.novel"),
        (Kind::HttpRoute, "", [500, 500, 500], "spec.novel"),
        (Kind::HttpRoute, "/rules/1", [500, 200, 200], "spec.rules[1].novel"),
        (Kind::HttpRoute, "/rules/1/matches/0", [500, 200, 200], "spec.rules[1].matches[0].novel"),
        (Kind::HttpRoute, "/rules/1/backendRefs/0", [500, 200, 200], "spec.rules[1].backendRefs[0].novel"),
        (Kind::Gateway, "", [500, 500, 500], "spec.novel"),
        (Kind::Gateway, "/listeners/1", [500, 500, 200], "spec.listeners[1].novel"),
        (Kind::GatewayParameters, "/hostnames", [404, 404, 404], "spec.hostnames.novel"),
        (Kind::BackendTlsPolicy, "/validation", [500, 200, 200], "spec.validation.novel"),
        (Kind::ReferenceGrant, "/to/0", [500, 200, 200], "RefNotPermitted"),
    ] {
        let world = site_with(kind, place, &json!({"mode": "Strict"}));
        assert_eq!(answers(&world), expected, "{kind} {place}");
        assert!(statuses(&world).contains(named), "{kind} {place}: {}", statuses(&world));
    }
}

#[test]
fn an_unknown_field_that_cannot_restrict_or_is_empty_changes_nothing() {
    for (kind, place, value) in [
        (Kind::HttpRoute, "/rules/1/sessionPersistence", json!({"name": "id"})),
        (Kind::GatewayParameters, "/proxy", json!(3)),
        (Kind::GatewayClass, "", json!("text")),
        (Kind::Service, "", json!("text")),
        (Kind::SecurityPolicy, "", json!(false)),
        (Kind::SecurityPolicy, "/ipFilter", json!([])),
        (Kind::Gateway, "/listeners/1", json!("")),
    ] {
        assert_eq!(answers(&site_with(kind, place, &value)), [200; 3], "{kind} {place}");
    }
}

#[test]
fn parameters_that_do_not_parse_admit_nobody_new() {
    let mut world = site_with(Kind::GatewayClass, "", &Value::Null);
    let unreadable = json!({"metadata": {"name": "own"}, "spec": {"hostnames": {"ownership": "Leased"}}});
    world.apply([Object::read_stored(Kind::GatewayParameters, &unreadable.to_string()).unwrap()]);
    assert_eq!(answers(&world), [404; 3]);
}

fn stored(kind: Kind, namespace: &str, name: &str, spec: &Value) -> Object {
    let manifest = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
    Object::read_stored(kind, &manifest.to_string()).unwrap()
}

fn statuses(world: &World) -> String {
    json!(world.statuses.values().collect::<Vec<_>>()).to_string()
}

#[test]
fn a_backend_tls_policy_that_does_not_parse_leaves_no_backend_in_plain_text() {
    let admin = json!({"group": "", "kind": "Service", "name": "admin"});
    let system = json!({"hostname": "admin.test", "wellKnownCACertificates": "System"});
    for (spec, cause) in [
        (json!({"targetRefs": [admin], "validation": {"hostnames": ["admin.test"]}}), "missing field `hostname`"),
        (json!({"targetRefs": [{"selector": {}}, admin], "validation": system}), "missing field `group`"),
    ] {
        let mut world = site_with(Kind::GatewayClass, "", &Value::Null);
        world.apply([stored(Kind::BackendTlsPolicy, "back", "tls", &spec)]);
        assert_eq!(answers(&world), [500, 200, 200], "{spec}");
        assert!(statuses(&world).contains(cause), "{}", statuses(&world));
    }
}

/// The site, with staff.test on a listener of a ListenerSet. Only the Gateway's own listener has the route.
fn site_with_set(listeners: &Value) -> World {
    let any = json!({"name": "any", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}});
    let sets = json!({"namespaces": {"from": "All"}});
    let gateway = json!({"gatewayClassName": "portico", "listeners": [any], "allowedListeners": sets});
    let parent = json!({"name": "edge", "namespace": "default"});
    let on_set = json!({"parentRefs": [{"kind": "ListenerSet", "name": "set"}], "rules": [{"backendRefs": [{"name": "app", "port": 80}]}]});
    let mut world = site_with(Kind::GatewayClass, "", &Value::Null);
    world.apply([
        stored(Kind::Gateway, "default", "edge", &gateway),
        stored(Kind::ListenerSet, "team", "set", &json!({"parentRef": parent, "listeners": listeners})),
        stored(Kind::HttpRoute, "team", "on-set", &on_set),
    ]);
    world
}

#[test]
fn a_listener_set_that_is_not_understood_leaves_its_names_to_no_broader_listener() {
    let staff = |field: &str, value: Value| json!({"name": "staff", "protocol": "HTTP", "port": 80, "hostname": "staff.test", field: value});
    assert_eq!(answers(&site_with_set(&json!([staff("novel", Value::Null)]))), [200; 3]);

    for (listeners, cause) in [
        (json!([staff("novel", json!(1))]), "spec.listeners[0].novel"),
        (json!([staff("allowedRoutes", json!({"kinds": "All"}))]), "invalid type"),
        (json!([staff("filters", json!({"requests": 1}))]), "invalid type"),
        (
            json!([{"name": "range", "protocol": "TCP", "ports": "1-9"}, staff("novel", Value::Null)]),
            "missing field `port`",
        ),
    ] {
        let world = site_with_set(&listeners);
        assert_eq!(answers(&world), [500, 500, 200], "{listeners}");
        assert!(statuses(&world).contains(cause), "{}", statuses(&world));
    }
}

#[test]
fn an_unknown_field_in_a_tcp_route_refuses_its_connections() {
    for (value, is_forwarded) in [(json!(false), true), (json!(true), false)] {
        let rule = json!({"backendRefs": [{"name": "db", "port": 80}], "novel": value});
        let route =
            stored(Kind::TcpRoute, "default", "db", &json!({"parentRefs": [{"name": "edge"}], "rules": [rule]}));
        let listeners = json!([{"name": "db", "protocol": "TCP", "port": 5432}]);
        let world = World::new(gateway(listeners).into_iter().chain([service("db"), slice("db", "192.0.2.1"), route]));

        let trace = world.engine.trace(&gateway_key(), &Request { port: 5432, ..Request::default() });
        let has_backend = match trace.map(|trace| trace.handling) {
            Some(Handling::Forwarded { backends, .. }) => backends.iter().any(|it| it.ready_endpoints > 0),
            _ => false,
        };
        assert_eq!(has_backend, is_forwarded);
        assert_eq!(statuses(&world).contains("spec.rules[0].novel"), !is_forwarded);
    }
}
