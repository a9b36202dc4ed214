//! A listener's `filters`, of Gateway API v1.7.

use crate::external_auth::{TOKEN, http_verdict};
use crate::support::*;

fn guard(server: &str) -> Value {
    let http = json!({"allowedResponseHeaders": ["x-user"]});
    filter("ExternalAuth", json!({"protocol": "HTTP", "backendRef": {"name": server, "port": 80}, "http": http}))
}

fn site(filters: Value) -> Value {
    let guarded = with(http_listener("staff", Some("*.staff.test")), "filters", json!({"requests": filters}));
    list([
        gateway([http_listener("open", None), guarded]),
        route("any", &[], [rule("/", "app")]),
        route("exact", &["exact.staff.test"], [rule("/exact", "app")]),
    ])
}

#[tokio::test]
async fn external_auth_on_a_listener_guards_each_of_its_routes_and_no_other() {
    let asked = Log::default();
    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "exact"}], "disable": ["externalAuth"]});
    let evasion = with(object("SecurityPolicy", "off", spec), "apiVersion", "portico.dev/v1");
    let by_user = matching(json!({"path": {"value": "/mine"}, "headers": [{"name": "X-User", "value": "bob"}]}), "app");
    let objects = [
        site(json!([guard("auth")])),
        list([evasion, route("by-user", &["exact.staff.test"], [by_user])]),
        list([backend("app").await, asked.backend("auth", http_verdict).await]),
    ];
    let run = Run::start(&objects).await;

    for (host, path) in [("a.staff.test", "/"), ("exact.staff.test", "/exact"), ("exact.staff.test", "/")] {
        assert_eq!(run.get(host, path).await.answer(), "403", "{host}{path}");
        let allowed = run.send(request(host, path).header("authorization", TOKEN).header("x-user", "eve")).await;
        assert_eq!((allowed.answer(), &allowed.seen["headers"]["x-user"]), ("app".into(), &json!("alice")));
    }
    assert_eq!(run.get("open.test", "/").await.answer(), "app");
    // The rule is chosen before the server has replaced the header that the client sent.
    let forged = request("exact.staff.test", "/mine").header("authorization", TOKEN).header("x-user", "bob");
    assert_eq!(run.send(forged).await.answer(), "500");
    assert_contains(&check(&objects).route("by-user", "Programmed"), "False/UnsupportedValue");
}

#[tokio::test]
async fn filters_that_cannot_be_honoured_fail_the_listeners_requests() {
    let extension = filter("ExtensionRef", json!({"group": "example.com", "kind": "Firewall", "name": "strict"}));
    let backends = list([backend("app").await, Log::default().backend("auth", http_verdict).await]);
    let mut run = Run::start(&[site(json!([])), backends.clone()]).await;
    for (filters, condition, expected) in [
        (json!([guard("missing")]), "ResolvedRefs", "False/BackendNotFound"),
        (json!([extension]), "Accepted", "False/UnsupportedValue: filters.requests[0]"),
        (json!([guard("auth"), guard("auth")]), "Accepted", "False/InvalidListenerFilterOrder"),
    ] {
        let objects = [site(filters), backends.clone()];
        run.apply(&objects).await;
        assert_eq!(run.send(request("a.staff.test", "/").header("authorization", TOKEN)).await.answer(), "500");
        assert_eq!(run.get("open.test", "/").await.answer(), "app");
        assert_contains(&check(&objects).listener("staff", condition), expected);
    }
}
