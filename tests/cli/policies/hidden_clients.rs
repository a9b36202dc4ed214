//! Address filters that cannot see the client's address.

use super::*;

fn filtered_site(parameters: Value) -> Value {
    let mut gateway = plain_gateway();
    gateway["spec"]["infrastructure"] =
        json!({"parametersRef": {"group": "portico.dev", "kind": "GatewayParameters", "name": "own"}});
    list([
        gateway,
        with(object("GatewayParameters", "own", parameters), "apiVersion", "portico.dev/v1"),
        route("site", &[], [rule("/", "app")]),
        on_route("SecurityPolicy", "office", "site", json!({"ipFilter": {"allow": ["127.0.0.0/8"]}})),
    ])
}

#[test]
fn an_ip_filter_warns_while_the_service_hides_clients() {
    let warning = |objects: &[Value]| describe(&check(objects).status("office")["ancestors"][0], "ClientAddressHidden");
    let by_default = [filtered_site(json!({})), local_service("app", 1)];
    assert_contains(&warning(&by_default), "True/ExternalTrafficPolicyCluster");
    assert_contains(&warning(&by_default), "service.externalTrafficPolicy: Local");
    let url = format!("a.test:{HTTP}");
    let explained = finish(portico().args(["explain", &url, "-f", "-"]), documents(&by_default));
    assert_eq!(explained.code, 0);
    assert_contains(&explained.stdout, "service.externalTrafficPolicy: Local");

    for parameters in [
        json!({"service": {"externalTrafficPolicy": "Local"}}),
        json!({"service": {"type": "ClusterIP"}}),
        json!({"proxy": {"hostAccess": "HostNetwork"}}),
        json!({"loadBalancer": {"proxyProtocol": "Required"}}),
    ] {
        assert_eq!(warning(&[filtered_site(parameters.clone())]), "absent", "{parameters}");
    }
    for spec in [json!({"proxyProtocol": "Required"}), json!({"forwardedFor": {"trustedHops": 1}})] {
        assert_eq!(warning(&[filtered_site(json!({})), on_gateway("ClientPolicy", "clients", spec)]), "absent");
    }
}

/// Without its `forwardedFor`, the filter would judge the load balancer's address, and so admit everyone.
#[tokio::test]
async fn a_protected_route_fails_while_the_client_policy_that_it_relies_on_is_invalid() {
    let base =
        list([filtered_site(json!({})), route("public", &["public.test"], [rule("/", "app")]), backend("app").await]);
    let valid = json!({"forwardedFor": {"trustedHops": 1}});
    let invalid = with(valid.clone(), "tls", json!({"ciphers": ["ROT13"]}));
    let from_outside = |host| request(host, "/").header("x-forwarded-for", "192.0.2.7");

    let mut run = Run::start(&[base.clone(), on_gateway("ClientPolicy", "clients", valid)]).await;
    assert_eq!(run.send(from_outside("a.test")).await.answer(), "403");
    run.apply(&[base, on_gateway("ClientPolicy", "clients", invalid)]).await;
    assert_eq!(run.send(from_outside("a.test")).await.answer(), "500");
    assert_eq!(run.send(from_outside("public.test")).await.answer(), "app");
}
