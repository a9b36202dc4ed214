//! Hostnames that a shared Gateway keeps for some namespaces.

use super::*;

fn shared_gateway(reserved: Value) -> Value {
    gateway_with(json!({"hostnames": {"reserved": reserved}}))
}

fn reserved() -> Value {
    json!([
        {"hostname": "pay.example.com", "namespaces": ["bank"]},
        {"hostname": "*.bank.example.com", "namespaces": ["bank"]},
        {"hostname": "guest.bank.example.com", "namespaces": ["other"]},
    ])
}

#[tokio::test]
async fn no_route_of_another_namespace_gets_a_request_for_a_reserved_hostname() {
    let routes = list([
        claim("bank", "pay", &["pay.example.com", "*.bank.example.com"], "/pay"),
        claim("other", "exact", &["pay.example.com"], "/pay/longer"),
        claim("other", "below", &["x.bank.example.com"], "/"),
        claim("other", "wide", &["*.example.com"], "/"),
        claim("other", "any", &[], "/pay/longest"),
        claim("other", "guest", &["guest.bank.example.com"], "/guest"),
    ]);
    let tenants = list([tenant("bank").await, tenant("other").await]);
    let objects = |reserved| [shared_gateway(reserved), routes.clone(), tenants.clone()];
    let checked = check(&objects(reserved()));
    let refusal = "False/HostnameReserved: spec.hostnames[0]: pay.example.com is reserved on this Gateway";
    assert_contains(&checked.route("exact", "Accepted"), refusal);
    assert_contains(&checked.route("below", "Accepted"), "False/HostnameReserved");
    assert_contains(&checked.route("wide", "Accepted"), "True/");

    let mut run = Run::start(&objects(json!([]))).await;
    assert_eq!(run.get("pay.example.com", "/pay/longer").await.answer(), "other");
    run.apply(&objects(reserved())).await;
    for host in ["pay.example.com", "PAY.example.com.:80", "x.bank.example.com", "a.b.Bank.example.com"] {
        for (path, expected) in [("/pay/longer", "bank"), ("/pay/longest", "bank"), ("/", "404")] {
            assert_eq!(run.get(host, path).await.answer(), expected, "{host}{path}");
        }
    }
    for (host, path) in
        [("www.example.com", "/"), ("guest.bank.example.com", "/guest"), ("guest.bank.example.com", "/pay")]
    {
        assert_eq!(run.get(host, path).await.answer(), "other", "{host}{path}");
    }
    run.apply(&objects(json!([]))).await;
    assert_eq!(run.get("pay.example.com", "/").await.answer(), "other");
}

#[tokio::test]
async fn a_broader_tls_route_does_not_get_a_reserved_name() {
    let pki = Pki::new();
    pki.usual_leaf("pod");
    let port = crate::policies::serve_tls(echo_app("other"), pki.server_config("pod")).await;
    let listener = json!({
        "name": "tls", "protocol": "TLS", "port": HTTPS, "tls": {"mode": "Passthrough"},
        "allowedRoutes": {"namespaces": {"from": "All"}},
    });
    let mut base = shared_gateway(reserved());
    base["items"][2]["spec"]["listeners"] = json!([listener]);
    let mut route = with(claim("other", "wide", &["*.example.com"], "/"), "kind", "TLSRoute");
    route["spec"]["rules"] = json!([{"backendRefs": [{"name": "other", "port": 80}]}]);
    let [service, slice] = [0, 1].map(|at| in_namespace("other", local_service("other", port)["items"][at].take()));
    let run = Run::start(&[base, route, service, slice]).await;

    for (name, is_served) in [("www.example.com", true), ("pay.example.com", false), ("x.bank.example.com", false)] {
        assert_eq!(!served_chain(run.port(HTTPS), name).await.is_empty(), is_served, "{name}");
    }
}

#[test]
fn a_listener_set_may_neither_take_nor_cover_a_reserved_hostname() {
    for (namespace, hostname, expected) in [
        ("other", "pay.example.com", "False/HostnameReserved"),
        ("other", "*.example.com", "False/HostnameReserved"),
        ("other", "www.example.com", "True/"),
        ("bank", "pay.example.com", "True/"),
    ] {
        let parent = json!({"name": GATEWAY, "namespace": "default"});
        let spec = json!({"parentRef": parent, "listeners": [http_listener("own", Some(hostname))]});
        let checked = check(&[shared_gateway(reserved()), in_namespace(namespace, object("ListenerSet", "set", spec))]);
        assert_contains(&describe(&checked.status("set")["listeners"][0], "Accepted"), expected);
    }
}

#[test]
fn a_gateway_adds_reservations_but_cannot_undo_those_of_its_class() {
    let mut base = shared_gateway(reserved());
    base["items"][2]["spec"]["infrastructure"] =
        json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": "own"}});
    let own = json!([{"hostname": "pay.example.com", "namespaces": ["other"]}, {"hostname": "www.example.com"}]);
    let routes = ["pay", "www"].map(|name| claim("other", name, &[&format!("{name}.example.com")], "/"));
    let checked = check(&[base, parameters("own", json!({"hostnames": {"reserved": own}})), list(routes)]);

    for name in ["pay", "www"] {
        assert_contains(&checked.route(name, "Accepted"), "False/HostnameReserved");
    }
}

#[tokio::test]
async fn the_holder_of_a_wildcard_may_not_cover_a_name_that_is_reserved_for_another() {
    let reserved = json!([
        {"hostname": "pay.example.com", "namespaces": ["bank"]},
        {"hostname": "*.example.com", "namespaces": ["shop"]},
    ]);
    let objects = [
        shared_gateway(reserved),
        claim("bank", "pay", &["pay.example.com"], "/"),
        listener_set("shop", "wide", http_listener("own", Some("*.example.com"))),
        tenant("bank").await,
    ];

    assert_eq!(Run::start(&objects).await.get("pay.example.com", "/").await.answer(), "bank");
    assert_contains(&first_listener(&check(&objects), "wide"), "False/HostnameReserved: hostname: pay.example.com");
}

/// Were it refused whole, its paths on its own hostname would fall to a broader rule.
#[tokio::test]
async fn a_route_that_loses_one_hostname_goes_on_serving_the_others_and_says_so() {
    let objects = [
        shared_gateway(reserved()),
        claim("other", "admin", &["www.example.com", "pay.example.com"], "/admin"),
        claim("bank", "public", &["www.example.com"], "/"),
        list([tenant("bank").await, tenant("other").await]),
    ];
    let run = Run::start(&objects).await;
    assert_eq!(run.get("www.example.com", "/admin").await.answer(), "other");
    assert_eq!(run.get("pay.example.com", "/admin").await.answer(), "404");

    let checked = check(&objects);
    assert_eq!(checked.code, 1);
    assert_contains(&checked.route("admin", "Conflicted"), "True/HostnameReserved: spec.hostnames[1]: pay.example.com");
}

#[tokio::test]
async fn reservations_outlast_their_parameters() {
    let others = list([
        claim("bank", "pay", &["pay.example.com"], "/"),
        claim("other", "thief", &["pay.example.com"], "/login"),
        list([tenant("bank").await, tenant("other").await]),
    ]);
    let whole = shared_gateway(reserved());
    let mut deleted = whole.clone();
    deleted["items"].as_array_mut().unwrap().remove(1);
    let mut mistyped = whole.clone();
    mistyped["items"][0]["spec"]["parametersRef"]["kind"] = json!("GatewayParameter");

    for broken in [deleted, mistyped] {
        let mut run = Run::start(&[whole.clone(), others.clone()]).await;
        run.apply(&[broken.clone(), others.clone()]).await;
        assert_eq!(run.get("pay.example.com", "/login").await.answer(), "bank");

        // A process that never saw them cannot know what they refused.
        let checked = check(&[broken, others.clone(), route("home", &["www.example.com"], [json!({})])]);
        assert_contains(&checked.route("thief", "Accepted"), "False/InvalidParameters");
        assert_contains(&checked.route("home", "Accepted"), "True/");
    }
}
