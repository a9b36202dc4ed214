//! Which listener and route a hostname reaches.

use crate::support::*;

#[tokio::test]
async fn a_specific_hostname_does_not_hide_broader_routes() {
    let run = Run::start(&[
        plain_gateway(),
        list([backend("exact").await, backend("wildcard").await, backend("any").await]),
        route("a", &["www.example.com"], [rule("/api", "exact")]),
        route("b", &["*.example.com"], [rule("/home", "wildcard"), rule("/api/longer", "wildcard")]),
        route("c", &[], [rule("/", "any")]),
    ])
    .await;
    for (host, path, expected) in [
        ("www.example.com", "/api", "exact"),
        ("www.example.com", "/api/longer", "exact"),
        ("www.example.com", "/home", "wildcard"),
        ("www.example.com", "/other", "any"),
        ("a.b.example.com", "/home", "wildcard"),
        ("a.example.com", "/api", "any"),
        ("example.com", "/home", "any"),
        ("badexample.com", "/home", "any"),
        ("192.0.2.1:80", "/", "any"),
        ("[2001:db8::1]:80", "/", "any"),
        ("[2001:db8::1]", "/", "any"),
        ("WWW.Example.COM", "/api", "exact"),
        ("www.example.com:28080", "/api", "exact"),
        ("www.example.com.", "/api", "exact"),
        ("WWW.example.com.:443", "/api", "exact"),
        ("WWW.example.com.:443", "/home", "wildcard"),
        ("A.EXAMPLE.com.:1", "/home", "wildcard"),
    ] {
        assert_eq!(run.get(host, path).await.answer(), expected, "{host}{path}");
    }
}

fn on_listener(listener: &str, mut route: Value) -> Value {
    route["spec"]["parentRefs"][0]["sectionName"] = listener.into();
    route
}

#[tokio::test]
async fn listeners_are_isolated_whatever_headers_a_client_sends() {
    let internal = json!({"name": "internal", "port": HTTP + 1, "protocol": "HTTP"});
    let run = Run::start(&[
        gateway([
            http_listener("wildcard", Some("*.example.com")),
            http_listener("www", Some("www.example.com")),
            internal,
        ]),
        list([backend("wildcard").await, backend("www").await, backend("internal").await]),
        on_listener("wildcard", route("a", &[], [rule("/", "wildcard")])),
        on_listener("www", route("b", &[], [rule("/api", "www")])),
        on_listener("internal", route("c", &["www.example.com", "admin.test"], [rule("/", "internal")])),
    ])
    .await;
    assert_eq!(Connection::plain(run.port(HTTP + 1)).await.send(request("admin.test", "/")).await.answer(), "internal");

    let private_headers = private_headers();
    assert!(!private_headers.is_empty());
    for forged in ["28081/admin.test", "28081/www.example.com", "28080/*", "*", "a.example.com", "1"] {
        for (host, path, expected) in [
            ("www.example.com", "/api", "www"),
            ("www.example.com", "/home", "404"),
            ("a.example.com", "/api", "wildcard"),
            ("admin.test", "/", "404"),
        ] {
            let forge = |request: http::request::Builder, name| request.header(name, forged).header(name, forged);
            let reply = run.send(private_headers.iter().fold(request(host, path), forge)).await;
            assert_eq!(reply.answer(), expected, "{host}{path} with {forged}");
            assert!(!reply.seen.to_string().contains("x-portico"), "{}", reply.seen);
        }
    }
}

/// Taken from the configuration, so that a new one is tested too.
fn private_headers() -> std::collections::BTreeSet<String> {
    let objects =
        [gateway([http_listener("http", None)]), route("a", &["a.example.com", "*.example.com"], [json!({})])];
    let config = finish(portico().args(["translate", "-f", "-"]), documents(&objects)).stdout;
    let words = config.split(|character: char| !character.is_ascii_alphanumeric() && character != '-');
    words.filter(|word| word.starts_with("x-portico-")).map(str::to_owned).collect()
}

#[tokio::test]
async fn a_request_over_another_listeners_connection_is_misdirected() {
    let (chain, key) = Pki::new().usual_leaf("leaf");
    let objects = [
        gateway([
            https_listener("apex", "example.com", "tls"),
            https_listener("wildcard", "*.example.com", "tls"),
            https_listener("www", "www.example.com", "tls"),
        ]),
        tls_secret("tls", chain, key),
        backend("app").await,
        route("all", &[], [rule("/", "app")]),
        route("named", &["named.example.com"], [rule("/named", "app")]),
    ];
    let checked = check(&objects);
    for listener in ["apex", "wildcard", "www"] {
        assert_contains(&checked.listener(listener, "OverlappingTLSConfig"), "True/");
    }

    let run = Run::start(&objects).await;
    for (server_name, host, expected) in [
        ("a.example.com", "a.example.com", "app"),
        ("a.example.com", "b.example.com", "app"),
        ("a.example.com", "named.example.com", "app"),
        ("a.example.com", "example.com", "421"),
        ("a.example.com", "WWW.example.com:443", "421"),
        ("a.example.com", "other.test", "404"),
        ("example.com", "example.com", "app"),
        ("example.com", "a.example.com", "421"),
        ("www.example.com", "named.example.com", "421"),
        ("www.example.com", "other.test", "404"),
    ] {
        let mut connection = Connection::http2(run.port(HTTPS), server_name).await;
        let forge = |request: http::request::Builder, name| request.header(name, "apex");
        let reply = connection.send(private_headers().iter().fold(request(host, "/"), forge)).await;
        assert_eq!(reply.answer(), expected, "{host} over {server_name}");
    }
    assert!(served_chain(run.port(HTTPS), "other.test").await.is_empty());
}

#[tokio::test]
async fn a_route_can_ask_for_the_default_gateways() {
    let spec = json!({"useDefaultGateways": "All", "rules": [rule("/", "app")]});
    let mut objects = [plain_gateway(), backend("app").await, object("HTTPRoute", "app", spec)];
    let mut run = Run::start(&objects).await;
    assert_eq!(run.get("example.com", "/").await.answer(), "404");

    objects[0]["spec"]["defaultScope"] = "All".into();
    run.apply(&objects).await;
    assert_eq!(run.get("example.com", "/").await.answer(), "app");
    assert_eq!(check(&objects).status("app")["parents"][0]["parentRef"]["name"], GATEWAY);
}
