//! `hostnames.ownership: Exclusive`.

use super::*;

const SHOP: &str = "shop.example.com";
const OTHER_PORT: u16 = 28081;

fn exclusive() -> Value {
    gateway_with(json!({"hostnames": {"ownership": "Exclusive"}}))
}

async fn tenants() -> Value {
    list([tenant("shop").await, tenant("blog").await, backend("default").await])
}

#[tokio::test]
async fn no_route_or_listener_of_another_namespace_gets_a_request_for_a_held_name() {
    let challenges = with(http_listener("own", Some(SHOP)), "port", OTHER_PORT);
    let intruders = [
        claim("blog", "path", &[SHOP], "/cart/login"),
        claim("blog", "wide", &["*.example.com"], "/"),
        claim("blog", "any", &[], "/cart/any"),
        listener_set("blog", "same-port", http_listener("own", Some(SHOP))),
        listener_set("blog", "no-secret", https_listener("own", SHOP, "missing")),
        listener_set("blog", "other-port", challenges),
        listener_set("blog", "covering", http_listener("own", Some("*.example.com"))),
        listener_set("blog", "nameless", with(http_listener("own", None), "port", OTHER_PORT)),
        on_set("same-port", claim("blog", "through-set", &[], "/")),
    ];
    let objects = [
        exclusive(),
        created_on(1, claim("shop", "shop", &[SHOP], "/cart")),
        list(intruders.map(|it| created_on(2, it))),
        created_on(3, claim("shop", "later", &["later.example.com"], "/cart")),
        tenants().await,
    ];

    let run = Run::start(&objects).await;
    for host in [SHOP, "SHOP.example.com.:80", "later.example.com"] {
        for (path, expected) in [("/cart/login", "shop"), ("/cart/any", "shop"), ("/", "404")] {
            assert_eq!(run.get(host, path).await.answer(), expected, "{host}{path}");
        }
    }
    assert_eq!(run.get("free.example.com", "/").await.answer(), "blog");
    assert!(tokio::net::TcpStream::connect(run.port(OTHER_PORT)).await.is_err());

    let checked = check(&objects);
    let refusal = checked.route("path", "Accepted");
    assert_contains(&refusal, "False/HostnameTaken: spec.hostnames[0]: shop.example.com is held by another namespace");
    for set in ["same-port", "no-secret", "other-port", "covering"] {
        assert_contains(&first_listener(&checked, set), "False/HostnameTaken");
    }
    assert_contains(&first_listener(&checked, "nameless"), "False/HostnameNotAllowed");
    assert_contains(&checked.route("through-set", "Accepted"), "False/HostnameTaken");
    assert_eq!(checked.status("shop")["parents"][0]["conditions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_listener_holds_its_name_and_a_wildcard_the_names_that_it_had_to_itself() {
    let checked = check(&[
        exclusive(),
        created_on(1, listener_set("shop", "set", https_listener("own", SHOP, "not-issued-yet"))),
        created_on(1, claim("shop", "previews", &["*.pr.example.com"], "/")),
        created_on(2, claim("blog", "plain", &[SHOP], "/")),
        created_on(2, claim("blog", "below", &["1.pr.example.com"], "/")),
        created_on(3, claim("shop", "own", &["2.pr.example.com"], "/")),
    ]);

    assert_contains(&checked.route("plain", "Accepted"), "False/HostnameTaken");
    assert_contains(&checked.route("below", "Accepted"), "False/HostnameTaken");
    assert_contains(&checked.route("own", "Accepted"), "True/");
}

#[test]
fn nobody_corners_what_the_gateway_offers_to_all() {
    for (listener, hostnames) in
        [(None, &[][..]), (Some("*.example.com"), &[]), (Some("*.example.com"), &["*.com"][..])]
    {
        let mut base = exclusive();
        base["items"][2]["spec"]["listeners"][0]["hostname"] = json!(listener);
        let first = created_on(1, claim("blog", "first", hostnames, "/"));
        let checked = check(&[base, first, created_on(2, claim("shop", "shop", &[SHOP], "/"))]);
        assert_contains(&checked.route("shop", "Accepted"), "True/");
    }
}

#[tokio::test]
async fn the_holder_outlasts_its_route_and_an_older_route_that_is_edited() {
    let base = list([exclusive(), tenants().await]);
    let old = |hostname| created_on(1, claim("blog", "old", &[hostname], "/"));
    let shop = |day| created_on(day, claim("shop", "shop", &[SHOP], "/"));

    let mut run = Run::start(&[base.clone(), old("blog.example.com"), shop(2)]).await;
    for (shop, expected) in [(vec![shop(2)], "shop"), (vec![], "404"), (vec![shop(3)], "shop")] {
        run.apply(&[base.clone(), old(SHOP), list(shop)]).await;
        assert_eq!(run.get(SHOP, "/").await.answer(), expected);
    }
}

#[tokio::test]
async fn the_gateways_own_namespace_serves_any_name_and_a_reservation_reassigns_or_shares_one() {
    let routes = list([
        created_on(1, claim("shop", "shop", &[SHOP], "/cart")),
        created_on(2, claim("blog", "blog", &[SHOP], "/blog")),
        created_on(3, claim("default", "fallback", &[], "/")),
        tenants().await,
    ]);
    let reserved_for = |namespaces: &[&str]| {
        let reserved = json!([{"hostname": SHOP, "namespaces": namespaces}]);
        gateway_with(json!({"hostnames": {"ownership": "Exclusive", "reserved": reserved}}))
    };

    let mut run = Run::start(&[gateway_with(json!({})), routes.clone()]).await;
    for (gateway, expected) in [
        (exclusive(), ["shop", "default"]),
        (reserved_for(&["blog"]), ["default", "blog"]),
        (reserved_for(&["shop", "blog"]), ["shop", "blog"]),
        (exclusive(), ["shop", "default"]),
        (gateway_with(json!({})), ["shop", "blog"]),
    ] {
        run.apply(&[gateway, routes.clone()]).await;
        assert_eq!([run.get(SHOP, "/cart").await.answer(), run.get(SHOP, "/blog").await.answer()], expected);
    }
}

#[test]
fn explain_names_a_route_that_is_refused_the_hostname() {
    let objects = [
        exclusive(),
        created_on(1, claim("shop", "shop", &[SHOP], "/cart")),
        created_on(2, claim("blog", "blog", &[SHOP, "blog.example.com"], "/blog")),
    ];
    let url = format!("{SHOP}:{HTTP}/blog");
    let outcome = finish(portico().args(["explain", &url, "-f", "-"]), documents(&objects));

    assert_eq!(outcome.code, 1);
    assert_contains(&outcome.stdout, "HTTPRoute blog/blog: spec.hostnames[0]: shop.example.com is held by another");
}

#[test]
fn no_name_is_held_through_a_refused_listener_or_by_the_administrators_catch_all() {
    let mut base = gateway_with(json!({"hostnames": {"ownership": "Exclusive"}, "listenerSets": {"allowedPorts": []}}));
    base["items"][2]["spec"]["listeners"][0]["hostname"] = json!(SHOP);
    let checked = check(&[
        base,
        created_on(1, claim("default", "fallback", &[], "/")),
        created_on(1, listener_set("blog", "set", with(http_listener("own", Some(SHOP)), "port", OTHER_PORT))),
        created_on(1, on_set("set", claim("blog", "blog", &[SHOP], "/"))),
        created_on(2, claim("shop", "shop", &[SHOP], "/")),
    ]);

    assert_contains(&checked.route("shop", "Accepted"), "True/");
    assert_contains(&checked.route("blog", "Programmed"), "False/ListenerNotAccepted");
}
