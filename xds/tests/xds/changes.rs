//! Edits that could leave a route open, or lose a request, while they are on their way to Envoy.

use portico_routing::Kind;
use portico_routing::api::Object;
use serde_json::{Value, json};

use crate::client::*;
use crate::proxy::soon;
use crate::rig::*;
use crate::support::*;

const STAFF: &str = "staff.example.com";
const WILDCARD: &str = "*.example.com";

fn site(listeners: Value, parts: &[&[Object]]) -> Vec<Object> {
    [&gateway(listeners)[..], &parts.concat()].concat()
}

#[tokio::test]
async fn a_new_port_never_serves_a_protected_name_from_the_wildcards_table() {
    let mut objects = backends().await;
    objects.extend((0..1000).map(|n| route(&format!("r{n}"), &format!("r{n}.example.com"), "blue")));
    objects.extend([route("all", WILDCARD, "blue"), route("staff", STAFF, "green"), Guard::Password.on("staff")]);
    let one_port = site(json!([http(HTTP)]), &[&objects]);
    let two_ports = site(json!([http(HTTP), http(OTHER_HTTP)]), &[&objects]);
    let mut rig = Rig::start(&one_port).await;
    let request = get(OTHER_HTTP, STAFF, "/");
    let load = Load::start(rig.address, &[request]).await;

    rig.apply(&two_ports).await;
    rig.wait_for_answer(request, "401").await;
    // The client's connection outlives the listener, and is there when the port comes back.
    rig.apply(&one_port).await;
    rig.apply_while_away(&two_ports).await;
    rig.wait_for_answer(request, "401").await;

    let mut answers = load.finish().await[&request].clone();
    answers.retain(|answer| !["401", "404", NO_ANSWER].contains(&answer.as_str()));
    assert_eq!(answers, [""; 0]);
}

#[tokio::test]
async fn protected_paths_that_trade_places_between_a_name_and_its_wildcard_stay_protected() {
    let backends = backends().await;
    let objects = |[admin, api]: [&str; 2]| {
        let routes = [
            route("all", WILDCARD, "blue"),
            path_route("admin", Some(admin), "/admin", "green"),
            path_route("api", Some(api), "/api", "green"),
            Guard::Password.on("admin"),
            Guard::Password.on("api"),
        ];
        site(json!([http(HTTP)]), &[&backends, &routes])
    };
    let mut rig = Rig::start(&objects([STAFF, WILDCARD])).await;
    let requests = ["/", "/admin", "/api"].map(|path| get(HTTP, STAFF, path));
    let load = Load::start(rig.address, &requests).await;

    for _ in 0..10 {
        rig.apply(&objects([WILDCARD, STAFF])).await;
        rig.apply_while_away(&objects([STAFF, WILDCARD])).await;
    }

    assert_eq!(Vec::from_iter(load.finish().await.into_values()), [["blue"], ["401"], ["401"]]);
}

#[tokio::test]
async fn a_name_that_gets_its_own_table_while_the_proxy_is_away_stays_protected() {
    let backends = backends().await;
    let objects = |admin| {
        let routes = [route("all", WILDCARD, "blue"), path_route("admin", Some(admin), "/admin", "green")];
        site(json!([http(HTTP)]), &[&backends, &routes, &[Guard::Password.on("admin")]])
    };
    let mut rig = Rig::start(&objects(WILDCARD)).await;
    let request = get(HTTP, STAFF, "/admin");
    let load = Load::start(rig.address, &[request]).await;

    for hostname in [STAFF, WILDCARD].repeat(3) {
        rig.apply_while_away(&objects(hostname)).await;
    }

    assert_eq!(load.finish().await[&request], ["401"]);
}

#[tokio::test]
async fn a_name_whose_first_table_envoy_rejects_answers_500_until_it_is_mended() {
    let backends = backends().await;
    let objects = |parts: &[Object]| site(json!([http(HTTP)]), &[&backends, &[route("all", WILDCARD, "blue")], parts]);
    let staff = [route("staff", STAFF, "green"), Guard::Password.on("staff")];
    let header = json!([{"header": {"key": "x-bad", "value": "%NO_SUCH_OPERATOR%"}}]);
    let flaw = patch("RouteConfiguration", &format!("{HTTP}/{STAFF}"), "/response_headers_to_add", header);
    let mut rig = Rig::start(&objects(&[])).await;

    rig.publish(&objects(&[&staff[..], &[flaw]].concat()));
    for host in [STAFF, "STAFF.example.com"] {
        rig.wait_for_answer(get(HTTP, host, "/"), "500").await;
    }

    rig.apply(&objects(&staff)).await;
    rig.wait_for_answer(get(HTTP, STAFF, "/"), "401").await;
}

/// An exception in the security model: Envoy says only which table it rejects, and keeps the version that it has.
#[tokio::test]
async fn a_rejected_change_leaves_the_previous_rules_and_is_reported_until_it_is_mended() {
    let backends = backends().await;
    let objects = |parts: &[Object]| site(json!([http(HTTP)]), &[&backends, &[route("staff", STAFF, "green")], parts]);
    let table = format!("{HTTP}/{STAFF}");
    let header = json!([{"header": {"key": "x-bad", "value": "%NO_SUCH_OPERATOR%"}}]);
    let flaw = patch("RouteConfiguration", &table, "/response_headers_to_add", header);
    let mut rig = Rig::start(&objects(&[])).await;
    let request = get(HTTP, STAFF, "/");

    rig.publish(&objects(&[Guard::Password.on("staff"), flaw]));
    let rejections = soon(rig.hub.in_sync(&gateway_key())).await;
    assert_eq!(Vec::from_iter(rejections.iter().map(|rejection| &rejection.part)), [&table]);
    assert_eq!(request.send(rig.address).await, "green");

    rig.apply(&objects(&[Guard::Password.on("staff")])).await;
    rig.wait_for_answer(request, "401").await;
}

#[tokio::test]
async fn a_rule_whose_header_pattern_becomes_too_slow_leaves_its_requests_to_no_broader_rule() {
    let backends = backends().await;
    let objects = |pattern: &str| {
        let matches = json!([{"headers": [{"type": "RegularExpression", "name": "authorization", "value": pattern}]}]);
        let rules = json!([{"matches": matches, "backendRefs": [{"name": "green", "port": 80}]}]);
        let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": [STAFF], "rules": rules});
        site(
            json!([http(HTTP)]),
            &[&backends, &[route("all", WILDCARD, "blue"), object(Kind::HttpRoute, "staff", spec)]],
        )
    };
    let mut rig = Rig::start(&objects("Basic .*")).await;
    let request = get(HTTP, STAFF, "/");
    rig.wait_for_answer(request.with_password(), "green").await;

    rig.apply(&objects("Basic .*|.*a.{300}")).await;

    rig.wait_for_answer(request.with_password(), "500").await;
    assert_eq!(request.send(rig.address).await, "blue");
}

#[tokio::test]
async fn requests_that_wait_for_a_global_rate_limit_reach_the_backend_that_their_route_has_left() {
    let backends = backends().await;
    let objects =
        |backend| site(json!([http(HTTP)]), &[&backends, &[route("staff", STAFF, backend), global_limit("staff")]]);
    let mut rig = Rig::start(&site(json!([http(HTTP)]), &[])).await;
    let request = get(HTTP, STAFF, "/");
    rig.use_slow_limiter();
    rig.apply(&objects("blue")).await;
    rig.wait_for_answer(request, "blue").await;
    let load = Load::start(rig.address, &[request; 8]).await;

    for backend in ["green", "blue"].repeat(10) {
        rig.apply(&objects(backend)).await;
        rig.wait_for_answer(request, backend).await;
    }

    assert_eq!(load.finish().await[&request], ["blue", "green"]);
}

#[tokio::test]
async fn requests_that_wait_for_authorization_reach_the_backend_that_their_route_has_left() {
    let backends = backends().await;
    let objects = |backend| {
        site(json!([http(HTTP)]), &[&backends, &[route("staff", STAFF, backend), Guard::SlowAuthorizer.on("staff")]])
    };
    let mut rig = Rig::start(&objects("blue")).await;
    let request = get(HTTP, STAFF, "/").with_password();
    let load = Load::start(rig.address, &[request; 8]).await;

    for backend in ["green", "blue"].repeat(10) {
        rig.apply(&objects(backend)).await;
        rig.wait_for_answer(request, backend).await;
    }

    assert_eq!(load.finish().await[&request], ["blue", "green"]);
}

#[tokio::test]
async fn one_login_policy_replaces_another_without_a_failure() {
    let backends = backends().await;
    let objects = |number| {
        let routes = [route("staff", STAFF, "blue"), route("all", WILDCARD, "blue")];
        let policies = ["staff", "all"].map(|route| Guard::Login(number).on(route));
        site(json!([http(HTTP)]), &[&backends, &routes, &policies])
    };
    let mut rig = Rig::start(&objects(0)).await;
    let load = Load::start(rig.address, &[get(HTTP, "any.example.com", "/"), get(HTTP, STAFF, "/")]).await;

    for number in 1..5 {
        rig.apply(&objects(number)).await;
        rig.apply_while_away(&objects(number + 100)).await;
    }

    assert_eq!(Vec::from_iter(load.finish().await.into_values()), [["302"], ["302"]]);
}

#[tokio::test]
async fn a_gateway_whose_only_certificate_was_away_serves_again_and_forwards_connections_meanwhile() {
    let (backends, secret) = (backends().await, [manifest(Kind::Secret, "tls", CERTIFICATE.clone())]);
    let (blue, green) = (named_server("blue").await, named_server("green").await);
    let objects = |secret: &[Object], database: u16| {
        let rules = json!([{"backendRefs": [{"name": "db", "port": 80}]}]);
        let forward = object(Kind::TcpRoute, "db", json!({"parentRefs": [{"name": "edge"}], "rules": rules}));
        let listeners = json!([https("https", None), {"name": "db", "protocol": "TCP", "port": HTTP}]);
        site(listeners, &[&backends, secret, &local_service("db", database), &[route("staff", STAFF, "blue"), forward]])
    };
    let mut rig = Rig::start_with(&objects(&secret, blue), &["--drain-time-s", "1"]).await;

    for reconnects in [false, true] {
        rig.apply(&objects(&[], blue)).await;
        rig.wait_for_admin("/config_dump", |dump| !dump.contains("dynamic_scoped_route_configs")).await;
        // The rig's server never stops waiting for a proxy to ask for tables, so a stall here would have no end.
        if reconnects {
            rig.apply_while_away(&objects(&[], green)).await;
        } else {
            rig.apply(&objects(&[], green)).await;
        }
        rig.wait_for_answer(get(HTTP, STAFF, "/"), "green").await;

        rig.apply(&objects(&secret, green)).await;
        rig.wait_for_answer(get(HTTPS, STAFF, "/"), "blue").await;
    }
}
