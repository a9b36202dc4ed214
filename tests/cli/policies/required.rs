//! Routes, listeners and classes that require a SecurityPolicy.

use super::*;

fn requiring(sections: &str, mut object: Value) -> Value {
    object["metadata"]["annotations"] = json!({"portico.dev/require-security-policy": sections});
    object
}

fn login(target: Value) -> Value {
    let spec = json!({"apiKey": {"secretRefs": [{"name": "keys"}]}});
    list([policy("SecurityPolicy", "login", [target], spec), secret("keys", json!({"client": "key"}))])
}

#[tokio::test]
async fn a_route_fails_until_its_policy_is_in_force_and_again_without_it() {
    let admin = requiring("true", route("admin", &["exact.test", "*.wild.test"], [rule("/admin", "app")]));
    let base = list([plain_gateway(), backend("app").await, route("public", &[], [rule("/", "app")]), admin]);
    let office = on_gateway("SecurityPolicy", "office", json!({"ipFilter": {"allow": ["127.0.0.0/8"]}}));
    let disabled = on_route("SecurityPolicy", "off", "admin", json!({"disable": ["apiKey"]}));
    let on_gateway = login(target("Gateway", GATEWAY, None));

    let provider = json!({"name": "id", "issuer": "id", "jwks": {"remote": {"url": "https://id.invalid/keys"}}});
    let optional_token = json!({"jwt": {"providers": [provider], "optional": true}});
    let optional_token = policy("SecurityPolicy", "token", [target("Gateway", GATEWAY, None)], optional_token);
    assert_contains(&verdict(&check(&[base.clone(), optional_token.clone()]), "token", "Accepted"), "True/");

    let mut run = Run::start(std::slice::from_ref(&base)).await;
    for (policies, expected) in [
        (login(target("HTTPRoute", "amdin", None)), "500"),
        (login(target("HTTPRoute", "admin", None)), "401"),
        (office, "500"),
        (optional_token, "500"),
        (on_gateway.clone(), "401"),
        (list([on_gateway, disabled]), "500"),
        (on_route("SecurityPolicy", "office", "admin", json!({"ipFilter": {"allow": ["127.0.0.0/8"]}})), "app"),
        (on_route("TrafficPolicy", "page", "admin", json!({"directResponse": {"status": 200}})), "500"),
        (list([] as [Value; 0]), "500"),
    ] {
        run.apply(&[base.clone(), policies.clone()]).await;
        for host in TWO_HOSTS {
            assert_eq!(run.get(host, "/admin").await.answer(), expected, "{host}: {policies}");
        }
    }
    assert_eq!(run.get("exact.test", "/").await.answer(), "app");

    let cause = "False/SecurityPolicyRequired: HTTPRoute default/admin requires a SecurityPolicy";
    assert_contains(&check(std::slice::from_ref(&base)).route("admin", "Programmed"), cause);
    let url = format!("exact.test:{HTTP}/admin");
    let explained = finish(portico().args(["explain", &url, "-f", "-"]), documents(&[base]));
    assert_contains(&explained.stdout, "SecurityPolicyRequired");
}

#[tokio::test]
async fn the_annotation_names_rules_or_listeners_and_a_slip_in_it_means_all() {
    let listeners = || gateway([http_listener("open", Some("open.test")), http_listener("staff", Some("staff.test"))]);
    let site = || route("site", &[], [named_rule("admin", "app"), rule("/", "app")]);
    let class = object("GatewayClass", "portico", json!({"controllerName": "portico.dev/gateway-controller"}));
    let deny_list = on_gateway("SecurityPolicy", "bots", json!({"ipFilter": {"deny": ["192.0.2.0/24"]}}));
    let own_deny_list = on_route("SecurityPolicy", "bots", "site", json!({"ipFilter": {"deny": ["192.0.2.0/24"]}}));
    let app = backend("app").await;

    let mut run = Run::start(&[listeners(), site(), app.clone()]).await;
    for (objects, expected) in [
        (list([listeners(), requiring("admin", site())]), ["app", "500", "app"]),
        (list([listeners(), requiring("amdin", site())]), ["500", "500", "500"]),
        (list([listeners(), requiring("false", site())]), ["app", "app", "app"]),
        (list([requiring("staff", listeners()), site()]), ["app", "app", "500"]),
        (list([requiring("staff, open", listeners()), site()]), ["500", "500", "500"]),
        (
            list([requiring("staff", listeners()), site(), login(target("Gateway", GATEWAY, Some("staff")))]),
            ["app", "app", "401"],
        ),
        (list([requiring("true", listeners()), site(), own_deny_list]), ["500", "500", "500"]),
        (list([requiring("true", class), listeners(), site(), deny_list]), ["500", "500", "500"]),
    ] {
        run.apply(&[objects.clone(), app.clone()]).await;
        let mut answers = Vec::new();
        for (host, path) in [("open.test", "/"), ("open.test", "/admin"), ("staff.test", "/")] {
            answers.push(run.get(host, path).await.answer());
        }
        assert_eq!(answers, expected, "{objects}");
    }
}

#[tokio::test]
async fn a_tcp_route_forwards_nothing_without_its_policy() {
    let spec = json!({"parentRefs": [{"name": GATEWAY}], "rules": [{"backendRefs": [{"name": "app", "port": 80}]}]});
    let base = list([
        gateway([json!({"name": "tcp", "port": HTTP, "protocol": "TCP"})]),
        requiring("true", object("TCPRoute", "db", spec)),
        backend("app").await,
    ]);
    let office = json!({"ipFilter": {"allow": ["127.0.0.0/8"]}});
    let office = policy("SecurityPolicy", "office", [target("TCPRoute", "db", None)], office);

    let mut run = Run::start(&[base.clone(), office]).await;
    assert_eq!(run.get("a.test", "/").await.answer(), "app");
    run.apply(&[base]).await;
    let mut answer = Vec::new();
    if let Ok(mut stream) = TcpStream::connect(run.port(HTTP)).await {
        let _ = stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await;
        let _ = stream.read_to_end(&mut answer).await;
    }
    assert_eq!(answer, b"");
}
