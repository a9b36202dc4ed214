//! What cannot be honoured fails, and never falls through to a broader route.

use portico_crds::{ConditionType, Reason};
use portico_routing::Kind;

use crate::support::*;

const ON_ROUTE: &str = "kind: HTTPRoute, name: admin";
const ALLOW_LIST: &str = "ipFilter: {allow: [10.0.0.0/8]}";

fn admin_route() -> Manifest {
    let rule = "{name: main, matches: [{path: {value: /admin}}], backendRefs: [{name: backend, port: 8080}]}";
    route_with("red/admin", &format!("hostnames: [red.test], rules: [{rule}]"))
}

/// `red/admin` has `/admin`, and `red/web` would take its requests if it were left out.
fn world(more: impl IntoIterator<Item = Manifest>) -> World {
    World::new([gateway(&[HTTP]), route("red/web", "red.test"), admin_route()].into_iter().chain(more))
}

#[test]
fn a_security_policy_without_its_secret_fails_only_its_target() {
    let world = world([policy(Kind::SecurityPolicy, "red/login", ON_ROUTE, "basicAuth: {secretRef: {name: gone}}")]);
    assert_eq!(world.get("red.test/admin"), "500");
    assert_eq!(world.get("red.test/"), "red/web");
    assert_eq!(world.failures(Kind::HttpRoute, "red/admin"), [Reason::InvalidPolicy]);
    assert_eq!(world.failures(Kind::SecurityPolicy, "red/login"), [Reason::Invalid, Reason::InvalidReference]);
}

#[test]
fn a_security_policy_that_sets_nothing_fails_its_target() {
    let world = world([policy(Kind::SecurityPolicy, "red/empty", ON_ROUTE, "locked: false")]);
    assert_eq!(world.get("red.test/admin"), "500");
}

#[test]
fn a_security_policy_on_a_missing_rule_fails_the_whole_route() {
    let target = "kind: HTTPRoute, name: admin, sectionName: renamed";
    let world = world([policy(Kind::SecurityPolicy, "red/office", target, ALLOW_LIST)]);
    assert_eq!(world.get("red.test/admin"), "500");
}

#[test]
fn an_invalid_traffic_policy_is_skipped_and_names_the_field() {
    let world = world([policy(Kind::TrafficPolicy, "red/retry", ON_ROUTE, "retry: {codes: [503, 200]}")]);
    assert_eq!(world.get("red.test/admin"), "red/admin");
    let accepted = world.condition(Kind::TrafficPolicy, "red/retry", ConditionType::Accepted);
    assert_eq!(accepted.message, "spec.retry: codes[1]: 200 is not between 400 and 599");
}

#[test]
fn a_script_that_may_not_run_fails_its_target() {
    let mut world = world([policy(Kind::TrafficPolicy, "red/script", ON_ROUTE, "lua: {inline: 'return'}")]);
    assert_eq!(world.get("red.test/admin"), "500");
    assert_eq!(world.failures(Kind::TrafficPolicy, "red/script"), [Reason::Disabled]);

    world.engine.enable_extensions(true);
    world.engine.settle();
    assert_eq!(world.get("red.test/admin"), "red/admin");
}

#[test]
fn an_unknown_field_fails_the_target_unless_its_feature_only_tunes() {
    for (kind, fields, expected) in [
        (Kind::SecurityPolicy, "ipFilter: {allow: [10.0.0.0/8], newer: true}", "500"),
        (Kind::TrafficPolicy, "retry: {}, newer: true", "500"),
        (Kind::TrafficPolicy, "directResponse: {status: 403, newer: true}", "500"),
        (Kind::TrafficPolicy, "retry: {newer: true}", "red/admin"),
    ] {
        assert_eq!(world([policy(kind, "red/newer", ON_ROUTE, fields)]).get("red.test/admin"), expected, "{fields}");
    }
}

#[test]
fn an_invalid_client_policy_fails_the_routes_whose_checks_rely_on_it() {
    let office = policy(Kind::SecurityPolicy, "red/office", ON_ROUTE, ALLOW_LIST);
    for (fields, expected) in [("forwardedFor: {trustedHops: 0}", "500"), ("maxConnections: 0", "red/admin")] {
        let clients = policy(Kind::ClientPolicy, "infra/clients", "kind: Gateway, name: edge", fields);
        let world = world([office.clone(), clients]);
        assert_eq!(world.failures(Kind::ClientPolicy, "infra/clients"), [Reason::Invalid]);
        assert_eq!(world.get("red.test/admin"), expected, "{fields}");
        assert_eq!(world.get("red.test/"), "red/web");
    }
}

#[test]
fn a_route_that_requires_a_policy_serves_only_while_it_has_one() {
    let mut world = world([admin_route().annotated("portico.dev/require-security-policy", "true")]);
    assert_eq!(world.get("red.test/admin"), "500");
    assert_eq!(world.failures(Kind::HttpRoute, "red/admin"), [Reason::SecurityPolicyRequired]);

    world.apply([policy(Kind::SecurityPolicy, "red/office", ON_ROUTE, ALLOW_LIST)]);
    assert_eq!(world.get("red.test/admin"), "red/admin");
    world.remove(Kind::SecurityPolicy, "red/office");
    assert_eq!(world.get("red.test/admin"), "500");
}

#[test]
fn an_invalid_rule_keeps_its_requests() {
    let rules = "hostnames: [red.test], rules: [{matches: [{path: {value: /admin}}], filters: [{type: Newer}]}]";
    let world = world([route_with("red/admin", rules)]);
    assert_eq!(world.get("red.test/admin"), "500");
    assert_eq!(
        world.condition(Kind::HttpRoute, "red/admin", ConditionType::Accepted).message,
        r#"spec.rules[0]: filters[0]: type: "Newer" is not a supported filter of HTTPRoute"#
    );
}

#[test]
fn a_header_or_query_pattern_that_is_too_slow_fails_the_requests_that_it_might_match() {
    let slow = "{type: RegularExpression, name: team, value: '.*a.{300}'}";
    let world_with = |conditions: &str| {
        let rule = format!("{{matches: [{{path: {{value: /admin}}, {conditions}}}]}}");
        world([route_with("red/admin", &format!("hostnames: [red.test], rules: [{rule}]"))])
    };

    let by_query = world_with(&format!("queryParams: [{slow}, {{name: v, value: '2'}}]"));
    for (url, expected) in [
        ("red.test/admin?team=a&v=2", "500"),
        ("red.test/admin?team=a&v=1", "red/web"),
        ("red.test/admin?v=2", "red/web"),
        ("red.test/?team=a&v=2", "red/web"),
    ] {
        assert_eq!(by_query.get(url), expected, "{url}");
    }

    let by_header = world_with(&format!("headers: [{slow}]"));
    assert_eq!(by_header.get_with("red.test/admin", &[("team", "a")]), "500");
    assert_eq!(by_header.get("red.test/admin"), "red/web");
    let accepted = by_header.condition(Kind::HttpRoute, "red/admin", ConditionType::Accepted);
    assert!(accepted.message.contains("too slow"), "{}", accepted.message);
}

#[test]
fn a_listener_set_or_its_gateway_can_require_a_policy_of_the_sets_routes() {
    let require = |manifest: Manifest, sections| manifest.annotated("portico.dev/require-security-policy", sections);
    let edge = gateway(&[HTTP]);
    let set = listener_set("red/set", "{name: own, protocol: HTTP, port: 80, hostname: set.test}");
    let on_set = format!("parentRefs: [{{kind: ListenerSet, name: set}}], {TO_BACKEND}");
    for (manifests, expected) in [
        ([edge.clone(), require(set.clone(), "true")], ["500", "red/web"]),
        ([edge.clone(), require(set.clone(), "own")], ["500", "red/web"]),
        ([require(edge.clone(), "true"), set.clone()], ["500", "500"]),
        ([require(edge, "http"), set], ["red/inner", "500"]),
    ] {
        let mut world = world(manifests.into_iter().chain([Manifest::new(Kind::HttpRoute, "red/inner", &on_set)]));
        assert_eq!([world.get("set.test/"), world.get("red.test/")], expected);

        world.apply([policy(Kind::SecurityPolicy, "red/office", "kind: ListenerSet, name: set", ALLOW_LIST)]);
        assert_eq!(world.get("set.test/"), "red/inner");
    }
}
