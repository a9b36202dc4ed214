//! Which policy decides, and what the others are told.

use super::*;

/// A TrafficPolicy that answers with `status`, so that a response shows which one decided.
fn answering(name: &str, target: Value, status: u16) -> Value {
    policy("TrafficPolicy", name, [target], json!({"directResponse": {"status": status}}))
}

fn created(mut object: Value, day: u8) -> Value {
    object["metadata"]["creationTimestamp"] = json!(format!("2026-01-0{day}T00:00:00Z"));
    object
}

fn in_namespace(mut object: Value, namespace: &str) -> Value {
    object["metadata"]["namespace"] = json!(namespace);
    object
}

#[tokio::test]
async fn the_most_specific_policy_decides_and_the_oldest_on_a_tie() {
    let listeners = [
        http_listener("wild", Some("*.test")),
        http_listener("exact", Some("exact.test")),
        http_listener("rest", None),
    ];
    let objects = [
        gateway(listeners),
        route("plain", &[], [rule("/", "app")]),
        route("own", &[], [rule("/route", "app"), named_rule("rule", "app"), named_rule("free", "app")]),
        answering("gateway", target("Gateway", GATEWAY, None), 201),
        answering("listener", target("Gateway", GATEWAY, Some("wild")), 202),
        created(answering("a-younger", target("HTTPRoute", "own", None), 299), 2),
        created(answering("route", target("HTTPRoute", "own", None), 203), 1),
        answering("rule", target("HTTPRoute", "own", Some("rule")), 206),
        policy(
            "TrafficPolicy",
            "free",
            [target("HTTPRoute", "own", Some("free"))],
            json!({"disable": ["directResponse"]}),
        ),
        backend("app").await,
    ];
    let run = Run::start(&objects).await;

    for (host, inherited) in [("exact.test", "201"), ("any.test", "202"), ("other.example", "201")] {
        for (path, expected) in [("/", inherited), ("/route", "203"), ("/rule", "206"), ("/free", "app")] {
            assert_eq!(run.get(host, path).await.answer(), expected, "{host}{path}");
        }
    }
    let checked = check(&objects);
    assert_eq!(checked.status("rule")["ancestors"][0]["ancestorRef"]["name"], GATEWAY);
    assert_eq!(verdict(&checked, "rule", "Overridden"), "absent");
    let younger = verdict(&checked, "a-younger", "Accepted");
    assert_contains(
        &younger,
        "False/Conflicted: spec.directResponse: TrafficPolicy default/route takes precedence, since it is older",
    );
    assert_contains(&verdict(&checked, "gateway", "Accepted"), "True/Accepted");
    let overridden = verdict(&checked, "gateway", "Overridden");
    assert_contains(&overridden, "True/MoreSpecificPolicy");
    assert_contains(&overridden, "TrafficPolicy default/listener takes precedence");
}

#[tokio::test]
async fn routes_can_add_to_a_locked_policy_but_not_weaken_it() {
    let everyone = json!({"ipFilter": {"allow": ["0.0.0.0/0"]}});
    let policies = [
        ("replace", everyone.clone()),
        ("disable", json!({"disable": ["ipFilter"]})),
        ("lock", with(everyone.clone(), "locked", true)),
        ("add", with(basic_auth(), "ipFilter", everyone["ipFilter"].clone())),
    ];
    let office = on_gateway("SecurityPolicy", "office", json!({"locked": true, "ipFilter": {"allow": ["127.0.0.8"]}}));
    let objects = [site("SecurityPolicy", &policies), office, users(), backend("app").await];
    let run = Run::start(&objects).await;

    for host in HOSTS {
        for (path, from_office) in [("/replace", "app"), ("/disable", "app"), ("/lock", "app"), ("/add", "401")] {
            assert_eq!(send_from(8, &run, request(host, path)).await.answer(), from_office, "{host}{path}");
            assert_eq!(send_from(9, &run, request(host, path)).await.answer(), "403", "{host}{path}");
        }
    }
    let checked = check(&objects);
    let loss = "spec.ipFilter: SecurityPolicy default/office takes precedence, since it is locked";
    for name in ["replace", "disable", "lock"] {
        assert_eq!(verdict(&checked, name, "Accepted"), format!("False/Conflicted: {loss}"));
    }
    assert_eq!(verdict(&checked, "add", "Overridden"), format!("True/LockedPolicy: {loss}"));
}

#[tokio::test]
async fn a_listener_set_inherits_from_its_gateway_and_cannot_change_a_shared_port() {
    let mut edge = gateway([http_listener("own", Some("exact.test"))]);
    edge["spec"]["allowedListeners"] = json!({"namespaces": {"from": "Same"}});
    let set = json!({"parentRef": {"name": GATEWAY}, "listeners": [http_listener("wild", Some("*.test"))]});
    let mut app = route("app", &[], [rule("/", "app")]);
    app["spec"]["parentRefs"] = json!([{"name": GATEWAY}, {"kind": "ListenerSet", "name": "set"}]);
    let objects = [
        list([edge, object("ListenerSet", "set", set), app, backend("app").await]),
        on_gateway("SecurityPolicy", "office", json!({"ipFilter": {"allow": ["127.0.0.8"]}})),
        answering("teapot", target("ListenerSet", "set", None), 418),
        policy(
            "ClientPolicy",
            "trusting",
            [target("ListenerSet", "set", None)],
            json!({"forwardedFor": {"trustedHops": 1}}),
        ),
    ];
    let run = Run::start(&objects).await;

    for (host, expected) in [("exact.test", "app"), ("any.test", "418")] {
        assert_eq!(send_from(8, &run, request(host, "/")).await.answer(), expected);
        assert_eq!(send_from(9, &run, request(host, "/").header("x-forwarded-for", "127.0.0.8")).await.answer(), "403");
    }
    assert_contains(
        &verdict(&check(&objects), "trusting", "Accepted"),
        "False/NotApplicable: spec.forwardedFor: holds for all of port",
    );
}

#[tokio::test]
async fn a_secret_in_another_namespace_needs_a_grant() {
    let spec = json!({"basicAuth": {"secretRef": {"name": "users", "namespace": "vault"}}});
    let base =
        list([site("SecurityPolicy", &[("private", spec)]), in_namespace(users(), "vault"), backend("app").await]);
    let grant = |kind| {
        let from = json!([{"group": "portico.dev", "kind": kind, "namespace": "default"}]);
        in_namespace(
            object("ReferenceGrant", "grant", json!({"from": from, "to": [{"group": "", "kind": "Secret"}]})),
            "vault",
        )
    };
    let refused = [base.clone(), grant("TrafficPolicy")];
    assert_contains(&verdict(&check(&refused), "private", "ResolvedRefs"), "False/RefNotPermitted");
    let mut run = Run::start(&refused).await;

    for (kind, expected) in [(None, "500"), (Some("SecurityPolicy"), "app"), (Some("ClientPolicy"), "500")] {
        if let Some(kind) = kind {
            run.apply(&[base.clone(), grant(kind)]).await;
        }
        for host in HOSTS {
            let sent = || request(host, "/private").header("authorization", ALICE.1);
            eventually(expected, async || run.send(sent()).await.answer() == expected).await;
        }
    }
}

#[test]
fn a_target_that_does_not_exist_is_named() {
    let checked = check(&[
        site_with([]),
        answering("no-route", target("HTTPRoute", "gone", None), 200),
        answering("no-rule", target("HTTPRoute", "any", Some("gone")), 200),
        answering("no-listener", target("Gateway", GATEWAY, Some("gone")), 200),
    ]);

    for (name, cause) in [
        ("no-route", "HTTPRoute default/gone does not exist"),
        ("no-rule", "HTTPRoute default/any has no rule named \"gone\""),
        ("no-listener", "Gateway default/edge has no listener named \"gone\""),
    ] {
        assert_eq!(verdict(&checked, name, "Accepted"), format!("False/TargetNotFound: spec.targetRefs: {cause}"));
    }
}

#[test]
fn a_gateway_gets_nothing_of_another_gateways_policies() {
    let other = object("Gateway", "other", plain_gateway()["spec"].clone());
    let mut shared = route("shared", &[], [rule("/", "app")]);
    shared["spec"]["parentRefs"] = json!([{"name": GATEWAY}, {"name": "other"}]);
    let login = json!({"oidc": oidc::settings(json!({"url": "https://id.example.com/token"}))});
    let objects = [plain_gateway(), other, shared, on_gateway("SecurityPolicy", "login", login), oidc::client_secret()];

    let outcome = finish(portico().args(["translate", "-f", "-", "-o", "json"]), documents(&objects));

    let all: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let gateways = all["gateways"].as_array().unwrap().iter();
    let mentions = gateways.map(|config| config.to_string().contains("securitypolicy/default/login"));
    assert_eq!(Vec::from_iter(mentions), [true, false]);
}

#[tokio::test]
async fn a_security_policy_that_misses_its_rule_or_sets_nothing_leaves_nothing_open() {
    let renamed = policy("SecurityPolicy", "renamed", [target("HTTPRoute", "one", Some("old"))], basic_auth());
    let empty = on_route("SecurityPolicy", "empty", "two", json!({}));
    let routes = ["one", "two", "three"].map(|name| route(name, &[name], [named_rule("new", "app")]));
    let run = Run::start(&[plain_gateway(), list(routes), renamed, empty, users(), backend("app").await]).await;

    for (host, expected) in [("one", "500"), ("two", "500"), ("three", "app")] {
        assert_eq!(run.get(host, "/new").await.answer(), expected, "{host}");
    }
}
