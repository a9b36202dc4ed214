//! OpenShift's Routes.

use super::*;

/// A Route to the Service `app`, with `more` in its spec.
fn route(more: &str) -> Value {
    let spec = format!("{{host: shop.example.com, to: {{kind: Service, name: app}}, {more}}}");
    object("route.openshift.io/v1", "Route", "name: app", &spec)
}

#[test]
fn the_port_of_the_pods_is_translated_to_the_port_of_the_service() {
    for port in ["8080", "web"] {
        let conversion = convert([route(&format!("port: {{targetPort: {port}}}"))]);

        assert_eq!(conversion.notes, []);
        assert_eq!(spec(&conversion, "HTTPRoute", "app")["rules"][0]["backendRefs"], yaml("[{name: app, port: 80}]"));
    }
}

#[test]
fn each_termination_gets_its_listeners() {
    for (tls, kind, expected) in [
        ("null", "HTTPRoute", &["HTTP"][..]),
        ("{termination: edge}", "HTTPRoute", &["HTTPS"]),
        ("{termination: edge, insecureEdgeTerminationPolicy: Allow}", "HTTPRoute", &["HTTP", "HTTPS"]),
        ("{termination: passthrough}", "TLSRoute", &["TLS"]),
    ] {
        let conversion = convert([route(&format!("tls: {tls}"))]);

        let listeners = spec(&conversion, "Gateway", "router")["listeners"].as_array().unwrap();
        assert_eq!(listeners.iter().map(|it| it["protocol"].as_str().unwrap()).collect::<Vec<_>>(), expected, "{tls}");
        assert_eq!(spec(&conversion, kind, "app")["parentRefs"].as_array().unwrap().len(), expected.len(), "{tls}");
    }
}

#[test]
fn hsts_is_sent_only_over_tls() {
    for (tls, header) in [("null", Value::Null), ("{termination: edge}", json!("max-age=600"))] {
        let mut source = route(&format!("tls: {tls}"));
        source["metadata"]["annotations"] = json!({"haproxy.router.openshift.io/hsts_header": "max-age=600"});
        let conversion = convert([source]);

        let filter = &spec(&conversion, "HTTPRoute", "app")["rules"][0]["filters"][0];
        assert_eq!(filter["responseHeaderModifier"]["set"][0]["value"], header);
    }
}

#[test]
fn a_route_that_no_router_admitted_gains_no_hostname() {
    let mut source = route("path: /");
    source["status"] = yaml("ingress: [{conditions: [{type: Admitted, status: 'False'}]}]");
    let conversion = convert([source]);

    assert!(conversion.objects.is_empty(), "{:?}", conversion.objects);
    assert_eq!(conversion.notes[0].to_string(), "lost: Route shop/app: spec: no router has admitted it");
}

#[test]
fn a_route_of_an_internal_router_does_not_become_public() {
    let mut source = route("path: /");
    source["status"] = yaml("ingress: [{routerName: internal}]");
    let conversion = convert([source]);

    assert_eq!(spec(&conversion, "HTTPRoute", "app")["parentRefs"][0]["name"], "router-internal");
    assert_refuses_everyone(&conversion, "app");
}
