//! Istio's VirtualServices.

use super::*;

fn virtual_service(gateway: &str, http: &str) -> Value {
    let spec = format!("{{hosts: [shop.example.com], gateways: [{gateway}], http: [{http}]}}");
    object("networking.istio.io/v1", "VirtualService", "name: app", &spec)
}

#[test]
fn what_a_rule_cannot_hold_goes_into_a_policy_for_that_rule() {
    let http = "{route: [{destination: {host: app}}], timeout: 2.5s, retries: {attempts: 3, retryOn: gateway-error}}";
    let conversion = convert([virtual_service("front", http)]);

    let rules = "
        - name: http-0
          matches: [{path: {type: PathPrefix, value: /}}]
          backendRefs: [{name: app, port: 80}]
          timeouts: {request: 2s500ms}";
    assert_eq!(spec(&conversion, "HTTPRoute", "app")["rules"], yaml(rules));
    let policy = "
        targetRefs: [{kind: HTTPRoute, name: app, sectionName: http-0}]
        retry: {attempts: 3, codes: [502, 503, 504]}";
    assert_eq!(*spec(&conversion, "TrafficPolicy", "app-http-0"), yaml(policy));
}

#[test]
fn a_backend_in_another_namespace_gets_a_grant() {
    let route = "{route: [{destination: {host: api.billing.svc.cluster.local, port: {number: 80}}}]}";
    let conversion = convert([virtual_service("front", route)]);

    assert_eq!(kinds(&conversion), ["ReferenceGrant", "HTTPRoute"]);
    assert_eq!(conversion.objects[0]["metadata"]["namespace"], "billing");
    let grant = "
        from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: shop}]
        to: [{group: '', kind: Service, name: api}]";
    assert_eq!(conversion.objects[0]["spec"], yaml(grant));
}

#[test]
fn a_match_is_left_out_rather_than_widened() {
    let http = "{match: [{uri: {prefix: /beta/}, sourceLabels: {team: qa}}], route: [{destination: {host: app}}]}";
    let conversion = convert([virtual_service("front", http)]);

    assert!(conversion.objects.is_empty(), "{:?}", conversion.objects);
    assert!(noted_fields(&conversion).contains(&(Severity::Lost, "spec.http[0].match[0]")), "{:?}", conversion.notes);
}

#[test]
fn a_rule_that_would_overtake_an_earlier_refusal_closes_the_route() {
    let http = "{match: [{uri: {prefix: /admin/}}], directResponse: {status: 403}}, \
                {match: [{uri: {exact: /admin/users}}], route: [{destination: {host: app}}]}";

    assert_refuses_everyone(&convert([virtual_service("front", http)]), "app");
}

#[test]
fn traffic_inside_the_mesh_is_not_exposed() {
    let conversion = convert([virtual_service("mesh", "{route: [{destination: {host: app}}]}")]);

    assert!(conversion.objects.is_empty(), "{:?}", conversion.objects);
    assert_eq!(noted_fields(&conversion), [(Severity::Lost, "spec")]);
}

/// A passthrough Gateway for `listener_host`, and a VirtualService for `host` with one `tls` route.
fn passthrough(listener_host: &str, host: &str, condition: &str) -> Conversion {
    let port = "{number: 443, protocol: TLS}";
    let servers = format!("servers: [{{port: {port}, tls: {{mode: PASSTHROUGH}}, hosts: ['{listener_host}']}}]");
    let route = format!("{{match: [{condition}], route: [{{destination: {{host: app}}}}]}}");
    let spec = format!("{{hosts: ['{host}'], gateways: [front], tls: [{route}]}}");
    convert([
        object("networking.istio.io/v1", "Gateway", "name: front", &servers),
        object("networking.istio.io/v1", "VirtualService", "name: app", &spec),
    ])
}

#[test]
fn a_tls_route_without_server_names_gets_those_of_its_hosts_or_listeners() {
    let cases = [
        ("*", "*", "{sniHosts: [db.example.com]}", "db.example.com"),
        ("*", "shop.example.com", "{port: 443}", "shop.example.com"),
        ("*", "shop.example.com", "", "shop.example.com"),
        ("*.example.com", "*", "{sniHosts: ['*']}", "*.example.com"),
    ];
    for (listener_host, host, condition, expected) in cases {
        let conversion = passthrough(listener_host, host, condition);
        assert_eq!(spec(&conversion, "TLSRoute", "app")["hostnames"], json!([expected]), "{condition}");
        assert!(conversion.notes.is_empty(), "{:?}", conversion.notes);
    }
}

#[test]
fn a_tls_route_for_every_server_name_is_reported_as_lost() {
    let conversion = passthrough("*", "*", "{sniHosts: ['*']}");

    assert_eq!(kinds(&conversion), ["Gateway"]);
    assert_eq!(noted_fields(&conversion), [(Severity::Lost, "spec.tls[0]")]);
}
