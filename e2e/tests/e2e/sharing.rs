//! One Gateway for many teams, and what keeps each team's names and protection.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

const PARENT: &str = "/status/parents/0";

fn route(team: &str, name: &str, gateway: &str, hostname: &str) -> String {
    let (namespace, gateway) = gateway.split_once('/').unwrap();
    format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: {name}, namespace: $NS-{team}}}
spec:
  parentRefs: [{{name: {gateway}, namespace: {namespace}}}]
  hostnames: [{hostname}]
  rules: [{{backendRefs: [{{name: idle, port: 8080}}]}}]
"
    )
}

async fn status_of(hostname: &str, path: &str) -> Result<u16, String> {
    page(&format!("http://{hostname}{path}")).await.map(|(status, _)| status).map_err(|error| error.to_string())
}

/// Each claim as `hostname holder`, with `unused` after it if it is.
async fn wait_claims(test: &Test, namespace: &str, wanted: &[&str]) {
    let wanted: Vec<_> = wanted.iter().map(|claim| test.expand(claim)).collect();
    let claims = async || {
        let describe = |claim: &Value| {
            let unused = if claim["spec"]["unusedSince"].is_null() { "" } else { " unused" };
            format!("{} {}{unused}", claim["spec"]["hostname"], claim["spec"]["holder"]).replace('"', "")
        };
        let mut claims: Vec<_> =
            test.list_in(&test.expand(namespace), "HostnameClaim", "").await.iter().map(describe).collect();
        claims.sort();
        check(claims, |claims| *claims == wanted)
    };
    eventually(&format!("the claims {wanted:?}"), claims).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_shared_gateway_example_serves_each_team_by_name_and_keeps_the_teams_apart() {
    let test = Test::start("example").await;
    let domain = test.expand("$NS.example.com");
    let own = |example: &str| example.replace("apps.example.com", &domain).replace(": gateways", ": $NS-gateways");
    test.defer("delete gatewayclass shared --wait=false");
    test.defer("delete namespace $NS-gateways $NS-shop $NS-blog --wait=false");
    test.defer("delete gateways --all --namespace $NS-gateways --timeout=30s");
    test.apply(&own(include_str!("../../../examples/shared-gateway/platform.yaml"))).await;
    for team in ["$NS-shop", "$NS-blog"] {
        test.apply(&own(include_str!("../../../examples/shared-gateway/team-shop.yaml")).replace("shop", team)).await;
    }
    let [shop, blog] = ["shop", "blog"].map(|team| test.expand(&format!("$NS-{team}.{domain}")));
    for (team, hostname) in [("$NS-shop", &shop), ("$NS-blog", &blog)] {
        test.wait_condition_at("HTTPRoute", &format!("{team}/site"), PARENT, "DNSReady=True").await;
        let namespace = test.expand(team);
        let is_the_teams = |answer: &Result<(u16, String), _>| {
            answer.as_ref().is_ok_and(|it| it.1.contains(&format!("\"{namespace}\"")))
        };
        eventually("the team's own site", async || check(page(&format!("http://{hostname}/")).await, is_the_teams))
            .await
            .unwrap();
        assert_eq!(status_of(hostname, "/admin").await, Ok(403));
    }
    wait_claims(&test, "$NS-gateways", &[&format!("{blog} $NS-blog"), &format!("{shop} $NS-shop")]).await;

    test.apply(&route("blog", "thief", "$NS-gateways/shared", &shop)).await;
    test.apply(&format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {{name: thief, namespace: $NS-blog}}
spec:
  parentRef: {{name: shared, namespace: $NS-gateways}}
  listeners:
    - {{name: site, protocol: HTTPS, port: 443, hostname: {shop}, tls: {{certificateRefs: [{{name: missing}}]}}}}
    - {{name: challenges, protocol: HTTP, port: 80, hostname: {shop}}}
    - {{name: database, protocol: TCP, port: 5432}}
"
    ))
    .await;
    test.wait_condition_at("HTTPRoute", "$NS-blog/thief", PARENT, "Accepted=False/HostnameNotAllowed").await;
    for (index, reason) in ["HostnameNotAllowed", "PortNotAllowed", "PortNotAllowed"].iter().enumerate() {
        let (listener, refused) = (format!("/status/listeners/{index}"), format!("Accepted=False/{reason}"));
        test.wait_condition_at("ListenerSet", "$NS-blog/thief", &listener, &refused).await;
    }
    // A port that comes after the ListenerSet shows that the operator has read it.
    let more =
        json!([{"op": "add", "path": "/spec/listeners/-", "value": {"name": "more", "protocol": "HTTP", "port": 81}}]);
    kubectl(&test.expand(&format!("patch gateway shared --namespace $NS-gateways --type json --patch {more}")), "")
        .unwrap();
    let ports =
        |it: &Value| Vec::from_iter(it["spec"]["ports"].as_array().unwrap().iter().map(|port| port["port"].clone()));
    let service = test.wait("Service", "$NS-gateways/shared-shared", "a second port", |it| ports(it).len() > 1).await;
    assert_eq!(ports(&service), [80, 81]);
    assert_eq!(status_of(&shop, "/").await, Ok(200));

    test.delete("SecurityPolicy", "$NS-shop/office").await;
    let closed = async || {
        let status = status_of(&shop, "/admin").await;
        assert!(matches!(status, Ok(403 | 500)), "{status:?}");
        check(status, |status| *status == Ok(500))
    };
    eventually("the rule to fail", closed).await.unwrap();
    test.wait_condition_at("HTTPRoute", "$NS-shop/site", PARENT, "Programmed=False/SecurityPolicyRequired").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_holder_outlasts_a_restart_its_route_and_the_parameters_until_it_is_released() {
    let (test, portico) = Test::start_with_own_portico("holder").await;
    for team in ["shop", "blog"] {
        test.defer(&format!("delete namespace $NS-{team} --wait=false"));
        test.apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: $NS-{team}}}}}")).await;
    }
    // Only blog has the Service, without endpoints: its routes answer 503, and shop's 500.
    test.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: idle, namespace: $NS-blog}, spec: {ports: [{port: 8080}]}}",
    )
    .await;
    let exclusive = json!({"hostnames": {"ownership": "Exclusive"}});
    let infrastructure = test.parameters("own", exclusive.clone()).await;
    let listener =
        json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}});
    test.apply(&route("blog", "old", "$NS/shared", "blog.test")).await;
    test.gateway("shared", json!({"listeners": [listener], "infrastructure": infrastructure})).await;
    let address = test.wait_programmed("shared").await;
    test.apply(&route("shop", "shop", "$NS/shared", "shop.test")).await;
    wait_claims(&test, "$NS", &["blog.test $NS-blog", "shop.test $NS-shop"]).await;

    test.delete("HTTPRoute", "$NS-shop/shop").await;
    wait_claims(&test, "$NS", &["blog.test $NS-blog", "shop.test $NS-shop unused"]).await;
    portico.scale(&test, "operator", 0).await;
    portico.scale(&test, "control-plane", 0).await;
    test.apply(&route("blog", "old", "$NS/shared", "blog.test, shop.test")).await;
    test.apply(&route("shop", "shop", "$NS/shared", "shop.test")).await;
    portico.scale(&test, "operator", 1).await;
    test.wait_condition_at("HTTPRoute", "$NS-blog/old", PARENT, "Conflicted=True/HostnameTaken").await;
    wait_served_at(&address, "shop.test", "500").await;
    wait_claims(&test, "$NS", &["blog.test $NS-blog", "shop.test $NS-shop"]).await;

    test.delete("GatewayParameters", "own").await;
    test.wait_condition("Gateway", "shared", "Accepted=False/InvalidParameters").await;
    test.apply(&route("blog", "old", "$NS/shared", "blog.test, shop.test, new.test")).await;
    wait_served_at(&address, "new.test", "503").await;
    test.wait_condition_at("HTTPRoute", "$NS-blog/old", PARENT, "Conflicted=True/HostnameTaken").await;
    wait_served_at(&address, "shop.test", "500").await;

    test.parameters("own", json!({"hostnames": {"ownership": "Exclusive", "releaseAfterSeconds": 2}})).await;
    test.delete("HTTPRoute", "$NS-shop/shop").await;
    wait_claims(&test, "$NS", &["blog.test $NS-blog", "new.test $NS-blog", "shop.test $NS-blog"]).await;
    wait_served_at(&address, "shop.test", "503").await;

    test.parameters("own", exclusive).await;
    test.delete("Namespace", "$NS-blog").await;
    wait_claims(&test, "$NS", &[]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_namespace_keeps_1024_hostnames_that_it_no_longer_uses() {
    const ROUTES: usize = 65;
    const HOSTNAMES_EACH: usize = 16;
    /// Listing this many claims at the usual pace would starve the operator.
    const POLL_PERIOD: Duration = Duration::from_secs(2);
    let test = Test::start("hoard").await;
    test.defer("delete namespace $NS-shop --wait=false");
    test.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-shop}}").await;
    let infrastructure = test.parameters("own", json!({"hostnames": {"ownership": "Exclusive"}})).await;
    let listener =
        json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}});
    test.gateway("shared", json!({"listeners": [listener], "infrastructure": infrastructure})).await;
    let wait_used_and_unused = async |wanted: [usize; 2]| {
        let mut polls = tokio::time::interval(POLL_PERIOD);
        polls.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let counts = async || {
            polls.tick().await;
            let claims = test.list("HostnameClaim", "").await;
            let used = claims.iter().filter(|claim| claim["spec"]["unusedSince"].is_null()).count();
            check([used, claims.len() - used], |counts| *counts == wanted)
        };
        eventually(&format!("{wanted:?} used and unused claims"), counts).await;
    };

    for number in 0..ROUTES {
        let hostnames = Vec::from_iter((0..HOSTNAMES_EACH).map(|index| format!("h{index}.r{number}.test")));
        test.apply(&route("shop", &format!("r{number}"), "$NS/shared", &hostnames.join(", "))).await;
    }
    wait_used_and_unused([ROUTES * HOSTNAMES_EACH, 0]).await;

    kubectl(&test.expand("delete httproutes --all --namespace $NS-shop --wait=false"), "").unwrap();
    wait_used_and_unused([0, 1024]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_policy_from_a_newer_crd_fails_closed_and_one_that_sees_no_client_warns() {
    let test = Test::start_alone("skew").await;
    let address = test.serving_gateway("web", json!({})).await;
    let route = test.list("HTTPRoute", "").await[0]["metadata"]["name"].clone();
    let edit_schema =
        |change: Value| format!("patch crd securitypolicies.portico.dev --type json --patch {}", json!([change]));
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/clientCertificate";
    kubectl(&edit_schema(json!({"op": "add", "path": field, "value": {"type": "string"}})), "").unwrap();
    test.defer(&edit_schema(json!({"op": "remove", "path": field})));

    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": route}], "ipFilter": {"deny": ["192.0.2.0/24"]}});
    let policy =
        json!({"apiVersion": "portico.dev/v1", "kind": "SecurityPolicy", "metadata": {"name": "new"}, "spec": spec});
    test.try_apply(&policy).await.unwrap();
    let warning = "ClientAddressHidden=True/ExternalTrafficPolicyCluster";
    test.wait_condition_at("SecurityPolicy", "new", "/status/ancestors/0", warning).await;
    let report = test.portico("doctor -n $NS");
    assert!(report.stdout.contains("service.externalTrafficPolicy: Local"), "{report:?}");

    let stored = async || {
        test.patch("SecurityPolicy", "new", json!({"spec": {"clientCertificate": "Required"}})).await;
        check(test.get("SecurityPolicy", "new").await, |it| it["spec"]["clientCertificate"].is_string())
    };
    eventually("the API server to know the field", stored).await;
    let message =
        test.wait_condition_at("SecurityPolicy", "new", "/status/ancestors/0", "Accepted=False/Invalid").await;
    assert!(message.contains("spec.clientCertificate"), "{message}");
    wait_served(&url(&address, 80, "/"), "500").await;
}
