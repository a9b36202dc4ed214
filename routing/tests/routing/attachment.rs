//! Which listeners a route attaches to, and what its status says where it does not.

use portico_crds::{CONTROLLER_NAME, Reason};
use portico_routing::Kind;
use serde_json::json;

use crate::support::*;

#[test]
fn an_attached_route_serves_its_hostname_and_no_other() {
    let world = World::new([gateway(&[HTTP]), route("red/web", "red.example.com")]);
    assert_eq!(world.get("red.example.com/"), "red/web");
    assert_eq!(world.get("blue.example.com/"), "404");
}

#[test]
fn a_status_has_the_shape_that_the_api_server_takes() {
    let world = World::new([gateway(&[HTTP]), route("red/web", "red.example.com")]);
    let condition = |name: &str, message: &str| json!({"type": name, "status": "True", "reason": name, "message": message, "observedGeneration": 1});
    let parent = json!({
        "parentRef": {"group": "gateway.networking.k8s.io", "kind": "Gateway", "namespace": "infra", "name": "edge"},
        "controllerName": CONTROLLER_NAME,
        "conditions": [
            condition("Accepted", "The route is attached"),
            condition("ResolvedRefs", "All references are resolved"),
        ],
    });
    assert_eq!(json!(world.status(Kind::HttpRoute, "red/web")), json!({"parents": [parent]}));
}

#[test]
fn a_listener_admits_only_its_own_namespace_by_default() {
    let listener = "{name: http, protocol: HTTP, port: 80}";
    let world = World::new([gateway(&[listener]), route("red/web", "red.test"), route("infra/web", "infra.test")]);
    assert_eq!(world.failures(Kind::HttpRoute, "red/web"), [Reason::NotAllowedByListeners]);
    assert_eq!(world.get("red.test/"), "404");
    assert_eq!(world.get("infra.test/"), "infra/web");
}

#[test]
fn a_route_attaches_only_to_listeners_of_its_protocol() {
    let world = World::new([gateway(&["{name: tcp, protocol: TCP, port: 80}"]), route("infra/web", "infra.test")]);
    assert_eq!(world.failures(Kind::HttpRoute, "infra/web"), [Reason::NotAllowedByListeners]);
}

#[test]
fn a_section_name_must_name_a_listener() {
    let fields = format!("parentRefs: [{{name: edge, sectionName: https}}], {TO_BACKEND}");
    let world = World::new([gateway(&[HTTP]), Manifest::new(Kind::HttpRoute, "infra/web", &fields)]);
    assert_eq!(world.failures(Kind::HttpRoute, "infra/web"), [Reason::NoMatchingParent]);
    assert_eq!(world.get("infra.test/"), "404");
}

#[test]
fn a_hostname_must_lie_under_that_of_the_listener() {
    let listener = "{name: http, protocol: HTTP, port: 80, hostname: '*.example.com'}";
    let world = World::new([gateway(&[listener]), route("infra/in", "a.example.com"), route("infra/out", "a.test")]);
    assert_eq!(world.get("a.example.com/"), "infra/in");
    assert_eq!(world.failures(Kind::HttpRoute, "infra/out"), [Reason::NoMatchingListenerHostname]);
}

#[test]
fn an_exact_hostname_comes_before_a_wildcard_and_then_the_older_route() {
    let world = World::new([
        gateway(&[HTTP]),
        route("infra/wildcard", "*.example.com").older().older(),
        route("blue/younger", "shop.example.com"),
        route("red/older", "shop.example.com").older(),
    ]);
    assert_eq!(world.get("shop.example.com/"), "red/older");
    assert_eq!(world.get("other.example.com/"), "infra/wildcard");
}

#[test]
fn a_backend_in_another_namespace_needs_a_grant() {
    let rules = "rules: [{backendRefs: [{namespace: blue, name: backend, port: 8080}]}]";
    let mut world = World::new([gateway(&[HTTP]), route_with("red/web", rules)]);
    assert_eq!(world.failures(Kind::HttpRoute, "red/web"), [Reason::RefNotPermitted]);
    assert_eq!(world.get("red.test/"), "500");

    let grant = "from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: red}], \
                 to: [{group: '', kind: Service}]";
    world.apply([Manifest::new(Kind::ReferenceGrant, "blue/red", grant)]);
    assert_eq!(world.failures(Kind::HttpRoute, "red/web"), []);
    assert_eq!(world.get("red.test/"), "red/web");
}
