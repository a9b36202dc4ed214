//! GatewayClasses, the control plane that they bring up, and the Gateway API CRDs.

use serde_json::{Value, json};

use crate::harness::*;

const FINALIZER: &str = "gateway-exists-finalizer.gateway.networking.k8s.io";

fn supports(class: &Value, feature: &str) -> bool {
    class["status"]["supportedFeatures"].as_array().is_some_and(|all| all.contains(&json!({"name": feature})))
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_control_plane_comes_with_the_first_class_and_goes_with_the_last() {
    let (test, portico) = Test::start_with_own_portico("lifecycle").await;
    test.wait_condition("GatewayClass", "$CLASS", "Accepted=True/Accepted").await;
    let plane = portico.control_plane(&test).await;
    let deployment = portico.control_plane_deployment(&test).await;
    test.wait_condition("ControlPlane", &plane, "Ready=True").await;
    test.wait_condition("ControlPlaneRevision", &plane, "Ready=True").await;
    assert_eq!(test.get("ControlPlane", &plane).await["status"]["activeRevision"], plane);

    test.patch("ControlPlane", &plane, json!({"spec": {"replicas": 2}})).await;
    test.wait("Deployment", &deployment, "two replicas", |it| it["status"]["readyReplicas"] == 2).await;

    // A class in use outlives its deletion, and its parameters still count.
    let address = test.serving_gateway("web", json!({})).await;
    test.wait("GatewayClass", "$CLASS", "the finalizer", |it| it["metadata"]["finalizers"] == json!([FINALIZER])).await;
    test.delete("GatewayClass", "$CLASS").await;
    test.patch("GatewayParameters", "class", json!({"spec": {"proxy": {"replicas": 2}}})).await;
    test.wait("Deployment", &test.proxy_name("web"), "two replicas", |it| it["status"]["readyReplicas"] == 2).await;
    assert_eq!(answer(&url(&address, 80, "/")).await, "app");

    test.delete("Gateway", "web").await;
    test.wait_gone("GatewayClass", "$CLASS").await;
    test.wait_gone("ControlPlane", &plane).await;
    test.wait_gone("ControlPlaneRevision", &plane).await;
    for kind in ["Deployment", "Service", "Secret", "PodDisruptionBudget"] {
        test.wait_gone(kind, &deployment).await;
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn invalid_parameters_name_the_field_and_leave_the_proxies_running() {
    let test = Test::start("parameters").await;
    let address = test.serving_gateway("web", json!({})).await;
    let name = test.proxy_name("web");
    let generation = test.get("Deployment", &name).await["metadata"]["generation"].take();

    let contradictory = json!({"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "512Mi"}}});
    test.patch("GatewayParameters", "class", json!({"spec": {"proxy": contradictory}})).await;
    for (kind, name, wanted) in [
        ("GatewayParameters", "class", "Accepted=False/Invalid"),
        ("GatewayClass", "$CLASS", "Accepted=False/InvalidParameters"),
        ("Gateway", "web", "Accepted=False/InvalidParameters"),
    ] {
        let message = test.wait_condition(kind, name, wanted).await;
        assert!(message.contains("spec.proxy.resources.requests.memory"), "{kind}: {message}");
    }
    test.delete("GatewayParameters", "class").await;
    let missing =
        |class: &Value| condition(&class["status"], "Accepted")["message"].to_string().contains("does not exist");
    test.wait("GatewayClass", "$CLASS", "the parameters to be missed", missing).await;
    assert_eq!(test.get("Deployment", &name).await["metadata"]["generation"], generation);
    assert_eq!(answer(&url(&address, 80, "/")).await, "app");

    test.parameters("class", json!({"proxy": {"replicas": 1, "drain": {"delaySeconds": 0}}})).await;
    test.wait_condition("GatewayClass", "$CLASS", "Accepted=True").await;
    test.wait_condition("Gateway", "web", "Accepted=True").await;

    let both = json!({"proxy": {"replicas": 1, "autoscaling": {}}});
    let both = json!({"apiVersion": "portico.dev/v1", "kind": "GatewayParameters", "metadata": {"name": "both"}, "spec": both});
    let refusal = test.try_apply(&both).await.unwrap_err().to_string();
    assert!(refusal.contains("replicas or autoscaling"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_gateway_that_moves_to_another_controller_is_let_go() {
    let test = Test::start("moved").await;
    test.defer("delete gatewayclass other-$CLASS");
    test.apply(
        "{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: other-$CLASS}, spec: {controllerName: example.com/other}}",
    )
    .await;
    test.gateway("web", json!({})).await;
    test.wait_programmed("web").await;

    test.gateway("web", json!({"gatewayClassName": "other-$CLASS"})).await;
    test.wait_gone("Service", &test.proxy_name("web")).await;
    test.wait_gone("Deployment", &test.proxy_name("web")).await;
    let released = |gateway: &Value| {
        gateway["metadata"]["labels"]["portico.dev/revision"].is_null()
            && gateway["status"]["addresses"].is_null()
            && condition(&gateway["status"], "LoadBalancerReady").is_null()
    };
    test.wait("Gateway", "web", "no label and no address", released).await;
    test.wait("GatewayClass", "$CLASS", "no finalizer", |class| class["metadata"]["finalizers"].is_null()).await;
    let other = test.get("GatewayClass", "other-$CLASS").await;
    assert!(other["metadata"]["finalizers"].is_null());
    assert_eq!(condition(&other["status"], "Accepted")["status"], "Unknown");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn openshifts_classes_are_served_only_where_its_ingress_operator_is_not() {
    let test = Test::start_alone("openshift").await;
    let control_plane = Installation::shared().control_plane_deployment(&test).await;
    let answers_to_openshift = |it: &Value| it["spec"].to_string().contains("openshift.io/gateway-controller/v1");
    test.defer("delete gatewayclass os-$CLASS");
    test.defer("delete namespace openshift-ingress-operator --wait=false");
    test.wait_gone("Namespace", "openshift-ingress-operator").await;
    test.apply(
        "
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-ingress-operator}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingress-operator, namespace: openshift-ingress-operator}
spec:
  replicas: 0
  selector: {matchLabels: {name: ingress-operator}}
  template: {metadata: {labels: {name: ingress-operator}}, spec: {containers: [{name: none, image: localhost/echo:dev}]}}
",
    )
    .await;
    test.wait("Deployment", &control_plane, "to give up the name", |it| !answers_to_openshift(it)).await;
    test.apply(
        "{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: os-$CLASS}, spec: {controllerName: openshift.io/gateway-controller/v1}}",
    )
    .await;
    // Once a later change to a class has been seen to, the one above has been seen too.
    test.patch("GatewayClass", "$CLASS", json!({"spec": {"description": "later"}})).await;
    test.wait_condition("GatewayClass", "$CLASS", "Accepted=True").await;
    assert_eq!(condition(&test.get("GatewayClass", "os-$CLASS").await["status"], "Accepted")["status"], "Unknown");

    test.delete("Deployment", "openshift-ingress-operator/ingress-operator").await;
    test.wait_condition("GatewayClass", "os-$CLASS", "Accepted=True").await;
    test.wait("Deployment", &control_plane, "to take the name", answers_to_openshift).await;
    test.wait_rolled_out(&control_plane).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn absent_crds_are_installed_and_newer_ones_left_alone() {
    const KIND: &str = "CustomResourceDefinition";
    const UDP: &str = "udproutes.gateway.networking.k8s.io";
    const TCP: &str = "tcproutes.gateway.networking.k8s.io";
    const VERSION: &str = "gateway.networking.k8s.io/bundle-version";
    const CHANNEL: &str = "gateway.networking.k8s.io/channel";
    let test = Test::start_alone("crds").await;
    let original = test.get(KIND, TCP).await["metadata"]["annotations"].take();
    let version = original[VERSION].as_str().unwrap();
    // After a conformance run the cluster has the experimental channel, which Portico never adds to.
    if original[CHANNEL] == "experimental" {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/gateway-api/experimental");
        test.defer(&format!(
            "apply --server-side --force-conflicts -f {folder}/gateway.networking.k8s.io_udproutes.yaml"
        ));
        for crd in test.list(KIND, "").await.iter().filter(|crd| crd["spec"]["group"] == "gateway.networking.k8s.io") {
            let name = crd["metadata"]["name"].as_str().unwrap();
            test.defer(&format!("annotate --overwrite crd/{name} {CHANNEL}=experimental"));
            test.annotate(KIND, name, CHANNEL, Some("standard")).await;
        }
    }
    test.defer(&format!("annotate --overwrite crd/{TCP} {VERSION}={version}"));
    test.wait("GatewayClass", "$CLASS", "UDPRoute", |class| supports(class, "UDPRoute")).await;

    test.annotate(KIND, TCP, VERSION, Some("v1.99.0")).await;
    let message = test.wait_condition("GatewayClass", "$CLASS", "SupportedVersion=False/UnsupportedVersion").await;
    assert!(message.contains("v1.99.0"), "{message}");
    test.delete(KIND, UDP).await;
    test.wait("GatewayClass", "$CLASS", "no UDPRoute", |it| supports(it, "TCPRoute") && !supports(it, "UDPRoute"))
        .await;
    Installation::shared().restart_operator(&test).await;
    test.gateway("web", json!({})).await;
    test.wait_programmed("web").await;
    assert_eq!(test.get(KIND, TCP).await["metadata"]["annotations"][VERSION], "v1.99.0");
    assert!(test.get(KIND, UDP).await.is_null());

    test.annotate(KIND, TCP, VERSION, Some(version)).await;
    assert_eq!(test.wait_exists(KIND, UDP).await["metadata"]["annotations"][VERSION], version);
    test.wait("GatewayClass", "$CLASS", "UDPRoute", |class| supports(class, "UDPRoute")).await;
    test.wait_condition("GatewayClass", "$CLASS", "SupportedVersion=True").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_built_in_roles_cover_the_gateway_api() {
    let test = Test::start("roles").await;
    for role in ["view", "edit"] {
        kubectl(&test.expand(&format!("create rolebinding {role} --clusterrole {role} --user {role} -n $NS")), "")
            .unwrap();
    }
    let may = |user: &str, action: &str| {
        kubectl(&test.expand(&format!("auth can-i {action} --as {user} -n $NS")), "").is_ok()
    };
    eventually("the roles", async || {
        check(may("edit", "create httproutes") && may("view", "list gateways"), |may| *may)
    })
    .await;
    assert!(may("edit", "create gatewayparameters"));
    assert!(!may("view", "create httproutes"));
    assert!(!may("edit", "patch gateways --subresource status"));
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_gateway_that_moves_to_another_class_keeps_its_service_and_address() {
    let test = Test::start("other-class").await;
    let address = test.serving_gateway("web", json!({})).await;
    let service = test.get("Service", &test.proxy_name("web")).await;
    let spec = test.get("GatewayClass", "$CLASS").await["spec"].take();
    test.defer("delete gatewayclass next-$CLASS --wait=false");
    test.apply(&format!(
        "{{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {{name: next-$CLASS}}, spec: {spec}}}"
    ))
    .await;

    test.gateway("web", json!({"gatewayClassName": "next-$CLASS"})).await;
    let moved = |it: &Value| it["metadata"]["labels"].to_string().contains("next-");
    test.wait("Deployment", &test.proxy_name("web"), "the new class's label", moved).await;
    test.wait_rolled_out(&test.proxy_name("web")).await;
    assert_eq!(test.wait_programmed("web").await, address);
    let services = test.generated("Service", "web").await;
    assert_eq!(services.iter().map(|it| &it["metadata"]["uid"]).collect::<Vec<_>>(), [&service["metadata"]["uid"]]);
    // The old Pod does not drain, and the Node may not have heard of the new one yet.
    wait_served(&url(&address, 80, "/"), "app").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn parameters_that_only_the_api_server_refuses_leave_the_service_as_it_is() {
    let test = Test::start("half-applied").await;
    let address = test.serving_gateway("web", json!({})).await;
    let refused = json!({"proxy": {"priorityClassName": "Not_A_Name"}, "service": {"type": "ClusterIP"}});
    test.configure_class(refused).await;
    let message = test.wait_condition("Gateway", "web", "LoadBalancerReady=False/InvalidParameters").await;
    assert!(message.contains("priorityClassName"), "{message}");
    assert_eq!(test.get("Service", &test.proxy_name("web")).await["spec"]["type"], "LoadBalancer");
    assert_eq!(answer(&url(&address, 80, "/")).await, "app");
}
