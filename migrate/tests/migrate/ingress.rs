//! Ingresses, with ingress-nginx's annotations.

use super::*;

const HOST: &str = "shop.example.com";

#[test]
fn a_plain_ingress_becomes_a_gateway_and_a_route_without_notes() {
    let conversion = convert([ingress("app", HOST, &[])]);

    assert_eq!(conversion.notes, []);
    assert_eq!(kinds(&conversion), ["Gateway", "HTTPRoute"]);
    let gateway = "
        gatewayClassName: portico
        listeners: [{name: http.shop.example.com, hostname: shop.example.com, protocol: HTTP, port: 80}]";
    assert_eq!(*spec(&conversion, "Gateway", "nginx"), yaml(gateway));
    let route = "
        parentRefs: [{name: nginx, sectionName: http.shop.example.com}]
        hostnames: [shop.example.com]
        rules: [{matches: [{path: {type: PathPrefix, value: /}}], backendRefs: [{name: app, port: 80}]}]";
    assert_eq!(*spec(&conversion, "HTTPRoute", "app"), yaml(route));
}

#[test]
fn tls_moves_the_route_to_https_and_redirects_http() {
    let mut source = ingress("app", HOST, &[]);
    source["spec"]["tls"] = yaml("[{hosts: ['*.example.com'], secretName: site}]");
    let conversion = convert([source]);

    assert_eq!(spec(&conversion, "Gateway", "nginx")["listeners"][1]["tls"], yaml("certificateRefs: [{name: site}]"));
    let parents = yaml("[{name: nginx, sectionName: https.shop.example.com}]");
    assert_eq!(spec(&conversion, "HTTPRoute", "app")["parentRefs"], parents);
    let filter = &spec(&conversion, "HTTPRoute", "app-to-https")["rules"][0]["filters"][0];
    assert_eq!(filter["requestRedirect"], yaml("{scheme: https, statusCode: 308}"));
}

#[test]
fn a_named_port_gets_its_number_or_a_note() {
    for (port, backends, notes) in [("web", yaml("[{name: app, port: 80}]"), 0), ("admin", Value::Null, 1)] {
        let mut source = ingress("app", HOST, &[]);
        source["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] = json!({"name": port});
        let conversion = convert([source]);

        assert_eq!(spec(&conversion, "HTTPRoute", "app")["rules"][0]["backendRefs"], backends);
        assert_eq!(conversion.notes.len(), notes, "{:?}", conversion.notes);
    }
}

#[test]
fn source_ranges_become_a_policy_that_is_applied_before_its_route() {
    let conversion =
        convert([ingress("app", HOST, &[("whitelist-source-range", "10.0.0.0/8, 192.0.2.1,2001:db8::/32")])]);

    assert_eq!(kinds(&conversion), ["SecurityPolicy", "Gateway", "HTTPRoute"]);
    let allowed = json!({"allow": ["10.0.0.0/8", "192.0.2.1", "2001:db8::/32"]});
    assert_eq!(spec(&conversion, "SecurityPolicy", "app")["ipFilter"], allowed);
}

#[test]
fn a_restriction_that_cannot_be_converted_closes_the_route() {
    for annotation in [
        ("whitelist-source-range", "10.0.0.0/33"),
        ("whitelist-source-range", "office"),
        ("auth-type", "digest"),
        ("configuration-snippet", "deny all;"),
    ] {
        assert_refuses_everyone(&convert([ingress("app", HOST, &[annotation])]), "app");
    }
}

#[test]
fn any_other_unknown_annotation_is_only_listed() {
    let conversion = convert([ingress("app", HOST, &[("novelty", "1")])]);

    assert_eq!(kinds(&conversion), ["Gateway", "HTTPRoute"]);
    let field = "metadata.annotations[nginx.ingress.kubernetes.io/novelty]";
    assert_eq!(noted_fields(&conversion), [(Severity::Lost, field)]);
}

#[test]
fn a_canary_joins_the_route_of_its_main_ingress() {
    let canary = ingress("next", HOST, &[("canary", "true"), ("canary-weight", "10"), ("canary-by-header", "X-Beta")]);
    let conversion = convert([ingress("app", HOST, &[]), canary]);

    assert_eq!(kinds(&conversion), ["Gateway", "HTTPRoute"]);
    let rules = &spec(&conversion, "HTTPRoute", "app")["rules"];
    for (index, value, backend) in [(0, "always", "next"), (1, "never", "app")] {
        assert_eq!(rules[index]["matches"][0]["headers"], json!([{"name": "X-Beta", "type": "Exact", "value": value}]));
        assert_eq!(rules[index]["backendRefs"], json!([{"name": backend, "port": 80}]));
    }
    assert_eq!(
        rules[2]["backendRefs"],
        yaml("[{name: app, port: 80, weight: 90}, {name: next, port: 80, weight: 10}]")
    );
}

#[test]
fn a_policy_has_only_the_fields_that_the_annotations_set() {
    let annotations = [
        ("limit-rps", "5"),
        ("limit-rpm", "100"),
        ("proxy-body-size", "1k"),
        ("proxy-read-timeout", "90"),
        ("proxy-connect-timeout", "2"),
        ("upstream-hash-by", "$http_x_user"),
        ("affinity", "cookie"),
    ];
    let plain = ingress("plain", "plain.example.com", &[("load-balance", "ewma")]);
    let conversion = convert([ingress("app", "shop.example.com", &annotations), plain]);

    let policy = "
        targetRefs: [{kind: HTTPRoute, name: app}]
        rateLimit:
          local:
            rules:
              - {requests: 5, unit: Second, per: [{type: ClientAddress}]}
              - {requests: 100, unit: Minute, per: [{type: ClientAddress}]}
        maxRequestBodyBytes: 1024
        timeouts: {idle: 1m30s}
        backend: {connectTimeout: 2s, loadBalancing: {algorithm: ConsistentHash, hashOn: {type: Header, name: x-user}}}
        stickyCookie: {name: INGRESSCOOKIE}";
    assert_eq!(*spec(&conversion, "TrafficPolicy", "app"), yaml(policy));
    assert_eq!(
        spec(&conversion, "TrafficPolicy", "plain")["backend"],
        yaml("loadBalancing: {algorithm: LeastRequest}")
    );
}

#[test]
fn a_redirect_keeps_its_url_as_written_or_is_reported() {
    let converted = |url| convert([ingress("app", "shop.example.com", &[("permanent-redirect", url)])]);
    let whole = |path| json!({"type": "ReplaceFullPath", "replaceFullPath": path});
    let kept = [
        ("/a/../b c", json!({"path": whole("/a/../b c"), "statusCode": 301})),
        ("http://example.com$request_uri", json!({"scheme": "http", "hostname": "example.com", "statusCode": 301})),
        (
            "https://Example.com:443",
            json!({"scheme": "https", "hostname": "example.com", "port": 443, "path": whole("/"), "statusCode": 301}),
        ),
    ];
    for (url, redirect) in kept {
        assert_eq!(spec(&converted(url), "HTTPRoute", "app")["rules"][0]["filters"][0]["requestRedirect"], redirect);
    }

    let field = "metadata.annotations[nginx.ingress.kubernetes.io/permanent-redirect]";
    for url in ["example.com/a", "ftp://example.com", "http://a@a/", "http://a:/", "http://a/?b", "/a$request_uri"] {
        assert!(noted_fields(&converted(url)).contains(&(Severity::Lost, field)), "{url}");
    }
}
