//! Listeners that cannot share a port.

use portico_crds::{ConditionType, Reason};
use portico_routing::Kind;
use portico_routing::status::Status;

use crate::support::*;

const SHOP: &str = "{name: shop, protocol: HTTP, port: 80, hostname: shop.test}";

/// The reason of each listener's `Accepted` condition.
fn accepted(world: &World, kind: Kind, name: &str) -> Vec<Reason> {
    let Status::Listeners(status) = world.status(kind, name) else { return Vec::new() };
    let conditions = status.listeners.iter().flat_map(|listener| &listener.conditions);
    conditions.filter(|it| it.r#type == ConditionType::Accepted).map(|it| it.reason).collect()
}

#[test]
fn two_listeners_of_one_gateway_with_one_hostname_both_lose() {
    let world = World::new([gateway(&[SHOP, "{name: again, protocol: HTTP, port: 80, hostname: shop.test}", HTTP])]);
    let conflict = Reason::HostnameConflict;
    assert_eq!(accepted(&world, Kind::Gateway, GATEWAY), [conflict, conflict, Reason::Accepted]);
    let conflicted = world.condition(Kind::Gateway, GATEWAY, ConditionType::Conflicted);
    assert!(conflicted.status);
    assert_eq!(conflicted.message, r#"hostname: listener "again" serves shop.test on port 80 too"#);
}

#[test]
fn http_conflicts_with_tcp_on_one_port_but_not_with_udp() {
    let others = ["{name: tcp, protocol: TCP, port: 80}", "{name: udp, protocol: UDP, port: 80}"];
    let world = World::new([gateway(&[HTTP, others[0], others[1]])]);
    let conflict = Reason::ProtocolConflict;
    assert_eq!(accepted(&world, Kind::Gateway, GATEWAY), [conflict, conflict, Reason::Accepted]);
    assert!(world.condition(Kind::Gateway, GATEWAY, ConditionType::Conflicted).status);
}

#[test]
fn a_port_of_the_proxy_is_refused_without_a_conflict() {
    let world = World::new([gateway(&["{name: admin, protocol: HTTP, port: 19001}"])]);
    assert_eq!(accepted(&world, Kind::Gateway, GATEWAY), [Reason::PortUnavailable]);
    assert_eq!(world.condition(Kind::Gateway, GATEWAY, ConditionType::Conflicted).reason, Reason::NoConflicts);
}

#[test]
fn the_gateway_comes_before_even_an_older_listener_set() {
    let world = World::new([gateway(&[SHOP]), listener_set("red/shop", SHOP).older()]);
    assert_eq!(accepted(&world, Kind::Gateway, GATEWAY), [Reason::Accepted]);
    assert_eq!(accepted(&world, Kind::ListenerSet, "red/shop"), [Reason::HostnameConflict]);
}

#[test]
fn the_older_listener_set_wins_until_it_is_deleted() {
    let sets = [listener_set("blue/shop", SHOP), listener_set("red/shop", SHOP).older()];
    let mut world = World::new(sets.into_iter().chain([gateway(&[HTTP])]));
    assert_eq!(accepted(&world, Kind::ListenerSet, "red/shop"), [Reason::Accepted]);
    assert_eq!(accepted(&world, Kind::ListenerSet, "blue/shop"), [Reason::HostnameConflict]);

    world.remove(Kind::ListenerSet, "red/shop");
    assert_eq!(accepted(&world, Kind::ListenerSet, "blue/shop"), [Reason::Accepted]);
}

#[test]
fn a_gateway_admits_no_listener_set_by_default() {
    let world = World::new([gateway_with(&[HTTP], "addresses: []"), listener_set("infra/shop", SHOP)]);
    assert_eq!(world.condition(Kind::ListenerSet, "infra/shop", ConditionType::Accepted).reason, Reason::NotAllowed);
}
