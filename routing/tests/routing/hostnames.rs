//! Which namespace may serve a hostname.

use portico_crds::Reason;
use portico_routing::{Kind, ObjectId};

use crate::support::*;

const EXCLUSIVE: &str = "hostnames: {ownership: Exclusive}";

fn world(parameters: &str, more: impl IntoIterator<Item = Manifest>) -> World {
    World::new(gateway_with_parameters(parameters).into_iter().chain(more))
}

fn checkout(name: &str) -> Manifest {
    let rule = "{matches: [{path: {value: /checkout}}], backendRefs: [{name: backend, port: 8080}]}";
    route_with(name, &format!("hostnames: [shop.test], rules: [{rule}]"))
}

#[test]
fn namespaces_share_a_hostname_by_default() {
    let world = world("hostnames: {}", [route("red/shop", "shop.test").older(), checkout("blue/shop")]);
    assert_eq!(world.get("shop.test/"), "red/shop");
    assert_eq!(world.get("shop.test/checkout"), "blue/shop");
}

#[test]
fn under_exclusive_ownership_the_first_namespace_holds_every_path() {
    let world = world(EXCLUSIVE, [route("red/shop", "shop.test").older(), checkout("blue/shop")]);
    assert_eq!(world.get("shop.test/checkout"), "red/shop");
    assert_eq!(world.failures(Kind::HttpRoute, "blue/shop"), [Reason::HostnameTaken]);
}

#[test]
fn a_route_is_not_attached_under_the_one_name_that_it_was_refused() {
    let both = route_with("blue/both", &format!("hostnames: [shop.test, blog.test], {TO_BACKEND}"));
    let world = world(EXCLUSIVE, [route("red/shop", "shop.test").older(), both]);
    let id = ObjectId::new(Kind::HttpRoute, key("blue/both"));
    let is_attached = |name| world.engine.is_attached_under(&id, &key(GATEWAY), name);
    assert_eq!(["shop.test", "blog.test"].map(is_attached), [false, true]);
}

#[test]
fn a_claim_outranks_an_older_route_and_outlasts_its_own() {
    let claim =
        Manifest::new(Kind::HostnameClaim, "infra/shop", "gatewayName: edge, hostname: shop.test, holder: blue");
    let mut world = world(EXCLUSIVE, [claim, route("red/shop", "shop.test").older(), route("blue/shop", "shop.test")]);
    assert_eq!(world.get("shop.test/"), "blue/shop");

    world.remove(Kind::HttpRoute, "blue/shop");
    assert_eq!(world.get("shop.test/"), "404");
    world.remove(Kind::HostnameClaim, "infra/shop");
    assert_eq!(world.get("shop.test/"), "red/shop");
}

#[test]
fn a_wildcard_gets_no_request_for_a_name_that_another_namespace_holds() {
    let world = world(EXCLUSIVE, [checkout("red/shop").older(), route("blue/all", "*.test")]);
    assert_eq!(world.get("shop.test/"), "404");
    assert_eq!(world.get("other.test/"), "blue/all");
}

#[test]
fn a_reserved_hostname_is_only_for_the_namespaces_listed() {
    let parameters = "hostnames: {reserved: [{hostname: shop.test, namespaces: [blue]}]}";
    let world = world(parameters, [route("red/shop", "shop.test").older(), route("blue/shop", "shop.test")]);
    assert_eq!(world.get("shop.test/"), "blue/shop");
    assert_eq!(world.failures(Kind::HttpRoute, "red/shop"), [Reason::HostnameReserved]);
}

#[test]
fn allowed_patterns_keep_a_namespace_to_its_own_domain() {
    let routes = [route("red/own", "shop.red.test"), route("red/foreign", "shop.blue.test")];
    let world = world("hostnames: {allowed: ['*.{namespace}.test']}", routes);
    assert_eq!(world.get("shop.red.test/"), "red/own");
    assert_eq!(world.get("shop.blue.test/"), "404");
    assert_eq!(world.failures(Kind::HttpRoute, "red/foreign"), [Reason::HostnameNotAllowed]);
}

#[test]
fn without_its_parameters_a_gateway_admits_no_other_namespace() {
    let mut world = world(EXCLUSIVE, [route("red/shop", "shop.test")]);
    world.remove(Kind::GatewayParameters, GATEWAY);
    assert_eq!(world.get("shop.test/"), "404");
    assert_eq!(world.failures(Kind::HttpRoute, "red/shop"), [Reason::InvalidParameters]);
}
