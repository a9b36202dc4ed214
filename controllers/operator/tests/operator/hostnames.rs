//! Which hostnames a Gateway publishes, and for whom.

use portico_operator::dns::gateway::hostnames::hostnames;
use portico_operator::objects::RouteOutline;
use portico_operator::objects::stored::Parameters;
use portico_routing::Kind;
use portico_routing::api::{Gateway, ListenerSet};
use portico_routing::exposure::{Exposure, GatewayObjects, expose};

use crate::dns::yaml;

/// `spec` is that of the class's parameters.
fn exposure(gateway: &Gateway, spec: &str, sets: &[ListenerSet], routes: &[RouteOutline]) -> Exposure {
    let reference = "{group: portico.dev, kind: GatewayParameters, name: class, namespace: shop}";
    let stored = yaml(&format!("{{metadata: {{name: class, namespace: shop}}, spec: {spec}}}"));
    let parameters = Parameters::reduce(stored).unwrap();
    expose(&GatewayObjects {
        gateway,
        class: Some(&yaml(&format!("{{controllerName: portico, parametersRef: {reference}}}"))),
        parameters: vec![&parameters.api],
        sets: sets.iter().collect(),
        routes: routes.iter().map(|outline| (outline.kind, &outline.route)).collect(),
        claims: Vec::new(),
        client_policies: Vec::new(),
        namespace_labels: &|_| None,
    })
}

#[test]
fn only_attached_routes_and_sets_add_hostnames_and_only_on_request() {
    let gateway = yaml(
        "
metadata: {name: web, namespace: shop}
spec:
  gatewayClassName: portico
  allowedListeners: {namespaces: {from: Same}}
  listeners:
    - {name: any, protocol: HTTP, port: 80}
    - {name: open, protocol: HTTP, port: 8080, hostname: '*.apps.example.com', allowedRoutes: {namespaces: {from: All}}}
    - {name: broken, protocol: GOPHER, port: 70, hostname: broken.example.com}",
    );
    let set = |namespace: &str| {
        yaml(&format!(
            "{{metadata: {{name: set, namespace: {namespace}}}, spec: {{parentRef: {{name: web, namespace: shop}}, \
             listeners: [{{name: l, protocol: HTTP, port: 80, hostname: {namespace}.example.com}}]}}}}"
        ))
    };
    let route = |kind, namespace: &str, parent: &str, names: &str| {
        let object = format!(
            "{{metadata: {{name: app, namespace: {namespace}}}, spec: {{parentRefs: [{parent}], hostnames: [{names}]}}}}"
        );
        RouteOutline::reduce(kind, yaml(&object)).unwrap()
    };
    let routes = [
        route(Kind::HttpRoute, "shop", "{name: web}", "own.example.com"),
        route(Kind::GrpcRoute, "guest", "{name: web, namespace: shop}", "guest.apps.example.com, no.example.com"),
        route(Kind::HttpRoute, "shop", "{name: web, sectionName: open}", "section.example.com, '*.example.com'"),
        route(Kind::HttpRoute, "shop", "{name: web, port: 81}", "port.example.com"),
        route(Kind::HttpRoute, "guest", "{name: web}", "elsewhere.apps.example.com"),
        route(Kind::TlsRoute, "shop", "{name: web}", "tls.example.com"),
    ];
    let find = |parameters: &str| {
        let exposure = exposure(&gateway, "{}", &[set("shop"), set("guest")], &routes);
        let found = hostnames(&exposure, "shop", &yaml(parameters));
        assert!(!found["broken.example.com"].is_served);
        found.into_iter().filter(|(_, it)| it.is_served).map(|(name, _)| name).collect::<Vec<_>>()
    };
    assert_eq!(find("{}"), ["*.apps.example.com"]);
    assert_eq!(find("{listenerSetHostnames: true}"), ["*.apps.example.com", "shop.example.com"]);
    assert_eq!(find("{routeHostnames: true}"), ["*.apps.example.com", "guest.apps.example.com", "own.example.com"]);
}

#[test]
fn a_route_that_fails_to_attach_keeps_its_hostname_until_its_namespace_is_shut_out() {
    let open = "allowedRoutes: {namespaces: {from: All}}";
    for (listener, parent, expected) in [
        (open, "name: web, sectionName: http", Some(true)),
        (open, "name: web, sectionName: htp", Some(false)),
        (open, "name: web, port: 81", Some(false)),
        (&format!("{open}, hostname: '*.exampel.com'"), "name: web", Some(false)),
        (&format!("{open}, tls: {{}}"), "name: web", Some(false)),
        ("allowedRoutes: {namespaces: {from: All}, kinds: [{kind: HttpRoute}]}", "name: web", Some(false)),
        ("allowedRoutes: {}", "name: web", None),
        ("allowedRoutes: {}", "name: web, sectionName: htp", None),
        (open, "name: other", None),
    ] {
        let gateway = yaml(&format!(
            "{{metadata: {{name: web, namespace: shop}}, spec: {{gatewayClassName: portico, \
             listeners: [{{name: http, protocol: HTTP, port: 80, {listener}}}]}}}}"
        ));
        let route = yaml(&format!(
            "{{metadata: {{name: app, namespace: guest}}, \
             spec: {{parentRefs: [{{namespace: shop, {parent}}}], hostnames: [www.example.com]}}}}"
        ));
        let route = RouteOutline::reduce(Kind::HttpRoute, route).unwrap();
        let found = hostnames(&exposure(&gateway, "{}", &[], &[route]), "shop", &yaml("{routeHostnames: true}"));
        assert_eq!(found.get("www.example.com").map(|it| it.is_served), expected, "{listener} {parent}");
    }
}

fn shared_gateway() -> Gateway {
    yaml(
        "
metadata: {name: web, namespace: shop}
spec:
  gatewayClassName: portico
  defaultScope: All
  allowedListeners: {namespaces: {from: All}}
  listeners: [{name: http, protocol: HTTP, port: 80, hostname: '*.test', allowedRoutes: {namespaces: {from: All}}}]",
    )
}

fn route_of(namespace: &str, day: u8, spec: &str) -> RouteOutline {
    let metadata = format!("{{name: app, namespace: {namespace}, creationTimestamp: '2026-01-0{day}T00:00:00Z'}}");
    RouteOutline::reduce(Kind::HttpRoute, yaml(&format!("{{metadata: {metadata}, spec: {{{spec}}}}}"))).unwrap()
}

#[test]
fn a_refused_listener_or_route_gets_no_port_and_no_record() {
    let set = yaml(
        "
metadata: {name: set, namespace: guest}
spec:
  parentRef: {name: web, namespace: shop}
  listeners:
    - {name: reserved, protocol: HTTP, port: 8080, hostname: pay.test}
    - {name: port, protocol: TCP, port: 5432}
    - {name: fine, protocol: HTTP, port: 8081, hostname: guest.test}",
    );
    let routes = [
        route_of("guest", 1, "parentRefs: [{name: web, namespace: shop}], hostnames: [pay.test, free.test]"),
        route_of("other", 1, "useDefaultGateways: All, hostnames: [default.test]"),
    ];
    let rules =
        "{hostnames: {reserved: [{hostname: pay.test}]}, listenerSets: {allowedPorts: [{port: 8080}, {port: 8081}]}}";
    let exposure = exposure(&shared_gateway(), rules, &[set], &routes);

    assert_eq!(Vec::from_iter(exposure.ports.iter().map(|port| port.number)), [80, 8081]);
    let found = hostnames(&exposure, "shop", &yaml("{routeHostnames: true, listenerSetHostnames: true}"));
    assert_eq!(Vec::from_iter(found.keys()), ["*.test", "default.test", "free.test", "guest.test"]);
}

#[test]
fn an_exclusive_name_is_published_for_its_holder_alone() {
    let parent = "parentRefs: [{name: web, namespace: shop}]";
    let routes = [
        route_of("late", 2, &format!("{parent}, hostnames: [a.test, pay.test]")),
        route_of("early", 1, &format!("{parent}, hostnames: [a.test, '*.test']")),
    ];
    let rules = "{hostnames: {ownership: Exclusive, reserved: [{hostname: pay.test, namespaces: [late]}]}}";
    let found = hostnames(&exposure(&shared_gateway(), rules, &[], &routes), "shop", &yaml("{routeHostnames: true}"));

    let holders: Vec<_> = found.iter().map(|(name, it)| (name.as_str(), it.holder.as_deref().unwrap())).collect();
    assert_eq!(holders, [("*.test", "shop"), ("a.test", "early"), ("pay.test", "late")]);
    assert_eq!(Vec::from_iter(found["a.test"].sources.iter().map(ToString::to_string)), ["HTTPRoute early/app"]);
}

#[test]
fn a_default_gateway_does_not_publish_in_the_name_of_a_namespace_that_never_chose_it() {
    let routes = [route_of("bank", 1, "useDefaultGateways: All, hostnames: [pay.test]")];
    let exposure = exposure(&shared_gateway(), "{hostnames: {ownership: Exclusive}}", &[], &routes);
    let found = hostnames(&exposure, "shop", &yaml("{routeHostnames: true}"));
    assert_eq!(found["pay.test"].holder.as_deref(), Some("shop"));
}

#[test]
fn an_unknown_rule_of_admission_opens_no_port_for_a_tenant() {
    let gateway = yaml(
        "
metadata: {name: web, namespace: shop}
spec:
  gatewayClassName: portico
  allowedListeners: {namespaces: {from: All}}
  listeners: [{name: any, protocol: HTTP, port: 80}]",
    );
    let sets = [yaml(
        "
metadata: {name: set, namespace: blog}
spec:
  parentRef: {name: web, namespace: shop}
  listeners: [{name: own, protocol: HTTP, port: 8080, hostname: blog.example.com}]",
    )];
    for (spec, ports) in [("{hostnames: {}}", 2), ("{hostnames: {novel: 1}}", 1), ("{listenerSets: {novel: 1}}", 1)] {
        assert_eq!(exposure(&gateway, spec, &sets, &[]).ports.len(), ports, "{spec}");
    }
}
