//! Patches and the extension server, as a ControlPlane enables them.

#[path = "../../../examples/extension-server/greeting.rs"]
pub mod greeting;

use std::net::{IpAddr, SocketAddr};

use serde_json::json;

use crate::harness::*;

const GREETINGS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: greetings.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Greeting, plural: greetings}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: $NS-greetings}
rules: [{apiGroups: [$NS.example.com], resources: [greetings], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS-greetings}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-greetings}
subjects: [{kind: ServiceAccount, name: portico-control-plane, namespace: $NS-system}]
";

fn patch_policy(name: &str, path: &str, value: &str) -> String {
    let header = json!([{"header": {"key": format!("x-{name}"), "value": value}}]);
    let patch = json!({"type": "RouteConfiguration", "name": "80/*", "op": "add", "path": format!("{path}/response_headers_to_add"), "value": header});
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "web"});
    let spec = json!({"targetRefs": [target], "patches": [patch]});
    json!({"apiVersion": "portico.dev/v1", "kind": "EnvoyPatchPolicy", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

async fn wait_header(address: &str, name: &str, wanted: &str) {
    let attempt = async || {
        let response = http().build().unwrap().get(url(address, 80, "/")).send().await;
        check(response, |it| it.as_ref().is_ok_and(|it| it.headers().get(name).is_some_and(|value| value == wanted)))
    };
    eventually(&format!("{name} to be {wanted}"), attempt).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_control_plane_switches_on_patches_and_an_extension_server() {
    let (test, portico) = Test::start_with_own_portico("extension").await;
    test.defer(
        "delete --wait=false crd/greetings.$NS.example.com clusterrole/$NS-greetings clusterrolebinding/$NS-greetings",
    );
    test.apply(GREETINGS).await;
    let address = test.serving_gateway("web", json!({})).await;
    test.apply(&patch_policy("good", "", "1")).await;
    test.wait_condition_at("EnvoyPatchPolicy", "good", "/status/ancestors/0", "Accepted=False/Disabled").await;

    let node: IpAddr = node_ip().parse().unwrap();
    let listener = tokio::net::TcpListener::bind(SocketAddr::new(node, 0)).await.unwrap();
    let kinds =
        [json!({"group": test.expand("$NS.example.com"), "version": "v1", "kind": "Greeting", "plural": "greetings"})];
    let server =
        json!({"url": format!("http://{}", listener.local_addr().unwrap()), "hooks": ["Route"], "kinds": kinds});
    tokio::spawn(axum::serve(listener, greeting::service()).into_future());
    // With two replicas, the one that learns of a rejection need not be the one that writes status.
    let spec = json!({"replicas": 2, "extensions": {"patchPolicies": true, "server": server}});
    test.patch("ControlPlane", &portico.control_plane(&test).await, json!({"spec": spec})).await;
    wait_header(&address, "x-good", "1").await;

    test.apply(&patch_policy("bad", "/virtual_hosts/0", "%NO_SUCH_OPERATOR%")).await;
    let message =
        test.wait_condition_at("EnvoyPatchPolicy", "bad", "/status/ancestors/0", "Accepted=False/ProxyRejected").await;
    assert!(message.contains("NO_SUCH_OPERATOR"), "{message}");
    test.wait_condition_at("EnvoyPatchPolicy", "good", "/status/ancestors/0", "Accepted=True").await;
    test.wait_programmed("web").await;

    let reference = json!({"group": kinds[0]["group"], "kind": "Greeting", "name": "hello"});
    let rule = json!({"filters": [{"type": "ExtensionRef", "extensionRef": reference}], "backendRefs": [{"name": "app", "port": 8080}]});
    test.patch("HTTPRoute", "web", json!({"spec": {"rules": [rule]}})).await;
    test.wait_condition_at("HTTPRoute", "web", "/status/parents/0", "ResolvedRefs=False/FilterNotFound").await;
    for text in ["hello", "welcome"] {
        let greeting = format!(
            "{{apiVersion: $NS.example.com/v1, kind: Greeting, metadata: {{name: hello}}, spec: {{text: {text}}}}}"
        );
        kubectl(&test.expand("apply --namespace $NS --filename -"), &format!("---\n{}", test.expand(&greeting)))
            .unwrap();
        wait_header(&address, "x-greeting", text).await;
    }
}
