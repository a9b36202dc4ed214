//! An installation that is limited to some namespaces, or switched off.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn namespaces_count_only_while_they_are_listed_or_selected() {
    let (test, portico) = Test::start_with_own_portico("watched").await;
    let plane = portico.control_plane(&test).await;
    let watched = json!({"names": [test.namespace], "selector": {"matchLabels": {"team-of": test.namespace}}});
    test.patch("ControlPlane", &plane, json!({"spec": {"watchedNamespaces": watched}})).await;
    let is_limited = |pod: &serde_json::Value| pod["spec"].to_string().contains("WATCHED_NAMESPACES");
    let limited =
        async || check(portico.pods(&test, "control-plane").await, |pods| pods.len() == 1 && is_limited(&pods[0]));
    eventually("a limited control plane", limited).await;

    let listener =
        json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}});
    let address = test.serving_gateway("web", json!({"listeners": [listener]})).await;
    test.defer("delete namespace $NS-team --wait=false");
    test.defer("delete gateways --all --namespace $NS-team");
    test.apply(
        "
{apiVersion: v1, kind: Namespace, metadata: {name: $NS-team}}
---
{apiVersion: v1, kind: Service, metadata: {name: idle, namespace: $NS-team}, spec: {ports: [{port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: team, namespace: $NS-team}
spec:
  parentRefs: [{name: web, namespace: $NS}]
  rules: [{matches: [{path: {value: /team}}], backendRefs: [{name: idle, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: team, namespace: $NS-team}
spec: {gatewayClassName: $CLASS, listeners: [{name: http, protocol: HTTP, port: 80}]}
",
    )
    .await;
    let message = test.wait_condition("Gateway", "$NS-team/team", "Accepted=False/InvalidParameters").await;
    assert!(message.contains("watchedNamespaces"), "{message}");
    assert!(test.get("Service", "$NS-team/team-$CLASS").await.is_null());
    // Once a later route has been seen to, the one above has been seen too.
    test.route("later", "web", "/later", "missing").await;
    wait_served(&url(&address, 80, "/later"), "500").await;
    let team = url(&address, 80, "/team");
    assert_eq!(answer(&team).await, "app");
    assert!(test.get("HTTPRoute", "$NS-team/team").await["status"].is_null());
    let checked = test.portico("doctor web -n $NS --controller-name example.com/$NS");
    assert!(checked.code == 1 && checked.stdout.contains("NamespaceNotWatched"), "{checked:?}");

    let label =
        async |value| test.patch("Namespace", "$NS-team", json!({"metadata": {"labels": {"team-of": value}}})).await;
    label(Some(&test.namespace)).await;
    // The Service is known, or this would be 500.
    wait_served(&team, "503").await;
    test.wait_condition("Gateway", "$NS-team/team", "Programmed=True").await;
    label(None).await;
    wait_served(&team, "app").await;
    test.wait_condition("Gateway", "$NS-team/team", "Accepted=False/InvalidParameters").await;

    let bad = json!({"selector": {"matchExpressions": [{"key": "team", "operator": "Is", "values": ["a"]}]}});
    let bad = json!({"apiVersion": "portico.dev/v1", "kind": "ControlPlane", "metadata": {"name": plane}, "spec": {
        "controllerName": portico.controller_name, "watchedNamespaces": bad,
    }});
    let refusal = test.try_apply(&bad).await.unwrap_err().to_string();
    assert!(refusal.contains("the operator is In or NotIn"), "{refusal}");

    // With the class controller off, the leader runs that of the CRDs and no other.
    portico.configure(&test, None, &[("PORTICO_CLASS_CONTROLLER", "false")]).await;
    let metrics = url(portico.leader(&test).await["status"]["podIP"].as_str().unwrap(), 8080, "/metrics");
    let ran = async || check(page(&metrics).await.unwrap().1, |text| text.contains("controller=\"gateway-api-crds\""));
    let text = eventually("the CRDs to be checked", ran).await;
    assert!(text.lines().filter(|line| line.contains("controller=")).all(|line| line.contains("gateway-api-crds")));
    assert_eq!(answer(&team).await, "app");
    portico.configure(&test, None, &[("PORTICO_CLASS_CONTROLLER", "true")]).await;
}
