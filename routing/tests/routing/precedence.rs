//! Which policy decides a feature.

use portico_crds::{ConditionType, Reason};
use portico_routing::Kind;

use crate::support::*;

const ON_GATEWAY: &str = "kind: Gateway, name: edge";
const ON_ROUTE: &str = "kind: HTTPRoute, name: web";
const RETRY: &str = "retry: {attempts: 3}";

fn traffic(name: &str, target: &str, fields: &str) -> Manifest {
    policy(Kind::TrafficPolicy, name, target, fields)
}

fn world(policies: impl IntoIterator<Item = Manifest>) -> World {
    World::new([gateway(&[HTTP]), route("red/web", "red.test")].into_iter().chain(policies))
}

#[test]
fn the_most_specific_policy_decides_each_feature() {
    let mut world = world([
        traffic("infra/all", ON_GATEWAY, "retry: {attempts: 1}, compression: {}"),
        traffic("red/route", ON_ROUTE, RETRY),
    ]);
    assert_eq!(world.features("red.test/"), ["compression from infra/all", "retry from red/route"]);
    let overridden = world.condition(Kind::TrafficPolicy, "infra/all", ConditionType::Overridden);
    assert_eq!(overridden.reason, Reason::MoreSpecificPolicy);
    assert_eq!(overridden.message, "spec.retry: TrafficPolicy red/route takes precedence, since it is more specific");

    world.apply([traffic("red/rule", "kind: HTTPRoute, name: web, sectionName: main", RETRY)]);
    assert_eq!(world.features("red.test/"), ["compression from infra/all", "retry from red/rule"]);
}

#[test]
fn of_two_policies_on_one_target_the_older_decides() {
    let world = world([traffic("red/a", ON_ROUTE, RETRY), traffic("red/b", ON_ROUTE, RETRY).older()]);
    assert_eq!(world.features("red.test/"), ["retry from red/b"]);
    assert_eq!(world.failures(Kind::TrafficPolicy, "red/a"), [Reason::Conflicted]);
}

#[test]
fn a_route_can_disable_what_it_inherits() {
    let world = world([traffic("infra/all", ON_GATEWAY, RETRY), traffic("red/off", ON_ROUTE, "disable: [retry]")]);
    assert_eq!(world.features("red.test/"), [""; 0]);
}

#[test]
fn a_locked_policy_is_neither_replaced_nor_disabled() {
    let locked = traffic("infra/all", ON_GATEWAY, "locked: true, retry: {attempts: 1}");
    for fields in [RETRY, "disable: [retry]"] {
        let world = world([locked.clone(), traffic("red/own", ON_ROUTE, fields)]);
        assert_eq!(world.features("red.test/"), ["retry from infra/all"]);
        assert_eq!(world.failures(Kind::TrafficPolicy, "red/own"), [Reason::Conflicted]);
    }
}

#[test]
fn the_retry_of_a_rule_yields_only_to_a_locked_policy() {
    let rules = "rules: [{retry: {attempts: 7}, backendRefs: [{name: backend, port: 8080}]}]";
    for (locked, attempts) in [(false, 7), (true, 3)] {
        let policy = traffic("infra/all", ON_GATEWAY, &format!("locked: {locked}, {RETRY}"));
        let world = World::new([gateway(&[HTTP]), route_with("red/web", rules), policy]);
        let rule = world.winner("red.test/").unwrap().entry.rule;
        assert_eq!(rule.options.as_ref().unwrap().retry.as_ref().unwrap().attempts, attempts);
    }
}

#[test]
fn a_tcp_listener_takes_backend_settings_but_no_http_feature() {
    let on_listener = "kind: Gateway, name: edge, sectionName: tcp";
    let world = World::new([
        gateway(&["{name: tcp, protocol: TCP, port: 5432}"]),
        traffic("infra/retry", on_listener, RETRY),
        traffic("infra/backend", on_listener, "backend: {connectTimeout: 1s}"),
    ]);
    assert_eq!(world.failures(Kind::TrafficPolicy, "infra/retry"), [Reason::NotApplicable]);
    assert_eq!(world.failures(Kind::TrafficPolicy, "infra/backend"), []);
}

#[test]
fn a_policy_reports_a_target_that_does_not_exist() {
    let world = world([traffic("red/lost", "kind: HTTPRoute, name: gone", RETRY)]);
    assert_eq!(world.failures(Kind::TrafficPolicy, "red/lost"), [Reason::TargetNotFound]);
}
