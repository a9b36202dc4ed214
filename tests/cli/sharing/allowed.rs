//! `hostnames.allowed` and `listenerSets.allowedPorts`.

use super::*;

fn hostnames() -> Value {
    json!({
        "allowed": ["*.{namespace}.apps.example.com", "{namespace}.apps.example.com"],
        "reserved": [{"hostname": "www.customer.test", "namespaces": ["shop"]}],
    })
}

#[test]
fn a_namespace_uses_only_its_own_patterns_and_what_is_reserved_for_it() {
    for (namespace, hostname, expected) in [
        ("shop", Some("shop.apps.example.com"), "True/"),
        ("shop", Some("a.b.shop.apps.example.com"), "True/"),
        ("shop", Some("*.shop.apps.example.com"), "True/"),
        ("shop", Some("www.customer.test"), "True/"),
        ("default", Some("anything.test"), "True/"),
        ("blog", Some("www.customer.test"), "False/HostnameReserved"),
        ("blog", Some("www.shop.apps.example.com"), "False/HostnameNotAllowed"),
        ("hop", Some("www.shop.apps.example.com"), "False/HostnameNotAllowed"),
        ("blog", Some("*.apps.example.com"), "False/HostnameNotAllowed"),
        ("blog", None, "False/HostnameNotAllowed"),
    ] {
        let checked = check(&[
            gateway_with(json!({"hostnames": hostnames()})),
            claim(namespace, "route", hostname.as_slice(), "/"),
            listener_set(namespace, "set", with(http_listener("own", hostname), "port", 8080)),
        ]);
        for verdict in [checked.route("route", "Accepted"), first_listener(&checked, "set")] {
            assert!(verdict.starts_with(expected), "{namespace}, {hostname:?}: {verdict}");
            if expected.ends_with("NotAllowed") {
                assert_contains(&verdict, &format!("*.{namespace}.apps.example.com"));
            }
        }
    }
}

#[test]
fn a_listener_set_opens_only_the_allowed_ports_and_protocols() {
    let ports = json!([{"port": 443, "protocol": "HTTPS"}, {"port": 9000}]);
    for (namespace, port, protocol, expected) in [
        ("shop", 443, "HTTPS", "True/"),
        ("shop", 9000, "UDP", "True/"),
        ("default", 5432, "TCP", "True/"),
        ("shop", 5432, "TCP", "False/PortNotAllowed: port: ListenerSets may open only HTTPS/443, 9000"),
        ("shop", 443, "TCP", "False/PortNotAllowed"),
        ("shop", 80, "HTTP", "False/PortNotAllowed"),
    ] {
        let mut listener = json!({"name": "own", "port": port, "protocol": protocol});
        if protocol == "HTTPS" {
            listener = with(https_listener("own", "shop.example.com", "site"), "port", port);
        }
        let base = gateway_with(json!({"listenerSets": {"allowedPorts": ports}}));
        assert_contains(&first_listener(&check(&[base, listener_set(namespace, "set", listener)]), "set"), expected);
    }
}

#[test]
fn a_gateway_narrows_the_rules_of_its_class_and_cannot_widen_them() {
    let of_class = json!({"ownership": "Exclusive", "allowed": ["*.example.com"]});
    let mut base = gateway_with(json!({"hostnames": of_class}));
    base["items"][2]["spec"]["infrastructure"] =
        json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": "own"}});
    let own = json!({"hostnames": {"ownership": "Shared", "allowed": ["*.apps.example.com", "*.test"]}});
    let checked = check(&[
        base,
        parameters("own", own),
        created_on(1, claim("shop", "both", &["a.apps.example.com"], "/")),
        created_on(2, claim("blog", "second", &["a.apps.example.com"], "/")),
        claim("shop", "class-only", &["a.example.com"], "/"),
        claim("shop", "own-only", &["a.test"], "/"),
    ]);

    assert_contains(&checked.route("both", "Accepted"), "True/");
    assert_contains(&checked.route("second", "Accepted"), "False/HostnameTaken");
    for route in ["class-only", "own-only"] {
        assert_contains(&checked.route(route, "Accepted"), "False/HostnameNotAllowed");
    }
}

#[test]
fn a_pattern_that_is_no_hostname_is_named() {
    let checked = check(&[gateway_with(json!({"hostnames": {"allowed": ["*.{team}.example.com"]}}))]);
    assert_contains(&describe(checked.status("portico"), "Accepted"), "spec.hostnames.allowed[0]");
}
