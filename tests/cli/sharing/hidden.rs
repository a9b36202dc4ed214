//! A route whose requests go to another listener.

use super::*;

#[test]
fn a_route_says_which_of_its_names_another_listener_takes() {
    let checked = check(&[
        gateway_with(json!({})),
        claim("shop", "whole", &["shop.example.com"], "/"),
        claim("shop", "part", &["shop.example.com", "shop.example.org"], "/part"),
        claim("shop", "any", &[], "/any"),
        listener_set("blog", "set", http_listener("own", Some("*.example.com"))),
    ]);

    let cause = "HiddenByListener: another listener of Gateway default/edge takes the requests for shop.example.com";
    assert_contains(&checked.route("whole", "Programmed"), &format!("False/{cause} on port {HTTP}"));
    assert_contains(&checked.route("part", "Shadowed"), &format!("True/{cause}"));
    for (route, condition) in [("part", "Programmed"), ("any", "Programmed"), ("any", "Shadowed")] {
        assert_eq!(checked.route(route, condition), "absent");
    }
}

#[test]
fn a_route_that_attaches_to_both_listeners_is_not_hidden() {
    let listeners = [http_listener("any", None), http_listener("shop", Some("shop.example.com"))];
    let checked = check(&[gateway(listeners), route("shop", &["shop.example.com"], [json!({})])]);

    assert_eq!(checked.code, 0);
    assert_eq!(checked.route("shop", "Shadowed"), "absent");
}

#[test]
fn a_route_on_a_refused_listener_is_not_green() {
    let set = listener_set("blog", "set", json!({"name": "own", "port": 19001, "protocol": "HTTP"}));
    let checked = check(&[gateway_with(json!({})), set, on_set("set", claim("blog", "blog", &[], "/"))]);
    assert_contains(&checked.route("blog", "Programmed"), "False/ListenerNotAccepted");
}

#[test]
fn a_route_whose_only_listener_has_no_certificate_is_not_green() {
    let tls = json!({"certificateRefs": [{"name": "missing"}]});
    let listener =
        json!({"name": "own", "port": HTTPS, "protocol": "HTTPS", "hostname": "blog.example.com", "tls": tls});
    let set = listener_set("blog", "set", listener);
    let checked = check(&[gateway_with(json!({})), set, on_set("set", claim("blog", "blog", &[], "/"))]);
    assert_contains(&checked.route("blog", "Programmed"), "False/ListenerNotAccepted");
    assert_contains(&checked.route("blog", "Programmed"), "has no usable certificate");
}

#[tokio::test]
async fn a_slip_in_a_protected_pattern_fails_no_path_of_another_team() {
    let mut blog = claim("blog", "blog", &["www.example.com"], "/");
    blog["spec"]["rules"] = json!([regex_rule("/(?!x)blog/.*", "blog"), rule("/blog", "blog")]);
    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "blog"}], "ipFilter": {"deny": ["192.0.2.0/24"]}});
    let policy = in_namespace("blog", with(object("SecurityPolicy", "bots", spec), "apiVersion", "portico.dev/v1"));
    let shop = claim("shop", "shop", &["www.example.com"], "/shop");
    let tenants = list([tenant("shop").await, tenant("blog").await]);
    let run = Run::start(&[gateway_with(json!({})), blog, policy, shop, tenants]).await;

    assert_eq!(run.get("www.example.com", "/shop").await.answer(), "shop");
    assert_eq!(run.get("www.example.com", "/blog/1").await.answer(), "500");
}
