//! The objects that are generated for a Gateway.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::*;

fn ports(service: &Value) -> Vec<String> {
    let ports = service["spec"]["ports"].as_array().unwrap().iter();
    let mut ports: Vec<_> =
        ports.map(|port| format!("{}/{}", port["port"], port["protocol"].as_str().unwrap())).collect();
    ports.sort();
    ports
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn deleted_objects_come_back() {
    let test = Test::start("recreate").await;
    let infrastructure = test.parameters("scaled", json!({"proxy": {"autoscaling": {}}})).await;
    test.serving_gateway("web", json!({"infrastructure": infrastructure})).await;
    for kind in ["ServiceAccount", "Secret", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Service", "Deployment"]
    {
        let old = test.generated(kind, "web").await.remove(0)["metadata"].take();
        let name = old["name"].as_str().unwrap();
        test.delete(kind, name).await;
        test.wait(kind, name, "a successor", |new| new["metadata"]["uid"] != old["uid"]).await;
    }
    test.wait_rolled_out(&test.proxy_name("web")).await;
    let served = async || match test.addresses("web").await.first() {
        Some(address) => check(answer(&url(address, 80, "/")).await, |got| got == "app"),
        None => Err("no address".to_owned()),
    };
    eventually("the new Service to answer", served).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn edits_are_undone() {
    let test = Test::start("repair").await;
    let address = test.serving_gateway("web", json!({})).await;
    let name = test.proxy_name("web");
    let secret = format!("{name}-xds");
    let renumbered = json!([{"name": "tcp-80", "port": 81, "protocol": "TCP", "targetPort": 81}]);
    let unlabelled = json!({"labels": {"portico.dev/controller": null, "portico.dev/gateway-uid": null}});
    for (kind, name, patch, pointer) in [
        ("Service", &name, json!({"spec": {"ports": renumbered}}), "/spec/ports/0/port"),
        ("Service", &name, json!({"spec": {"selector": {"also": "this"}}}), "/spec/selector"),
        ("Service", &name, json!({"metadata": unlabelled}), "/metadata/labels"),
        ("Service", &name, json!({"metadata": {"ownerReferences": null}}), "/metadata/ownerReferences"),
        ("ServiceAccount", &name, json!({"automountServiceAccountToken": true}), "/automountServiceAccountToken"),
        ("PodDisruptionBudget", &name, json!({"spec": {"maxUnavailable": 0}}), "/spec/maxUnavailable"),
        ("Secret", &secret, json!({"stringData": {"ca.crt": "damaged"}}), "/data/ca.crt"),
        ("Deployment", &name, json!({"spec": {"replicas": 0}}), "/spec/replicas"),
        (
            "Deployment",
            &name,
            json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}}),
            "/spec/template",
        ),
    ] {
        let before = test.get(kind, name).await;
        test.patch(kind, name, patch).await;
        test.wait(kind, name, pointer, |object| object.pointer(pointer) == before.pointer(pointer)).await;
    }
    test.wait_rolled_out(&name).await;
    wait_served(&url(&address, 80, "/"), "app").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn awkward_names_give_valid_and_distinct_objects() {
    let test = Test::start("names").await;
    let longest = format!("{0}.{0}.{0}.{1}", "a".repeat(63), "a".repeat(60));
    let names = ["a".repeat(62), format!("{longest}b"), format!("{longest}c"), "1.edge.example.com".to_owned()];
    assert_eq!(names[1].len(), 253);
    test.backend("app").await;
    for (index, name) in names.iter().enumerate() {
        test.gateway(name, json!({})).await;
        test.route(&format!("route-{index}"), name, &format!("/{index}"), "app").await;
    }
    let mut labels = BTreeSet::new();
    for (index, name) in names.iter().enumerate() {
        let address = test.wait_programmed(name).await;
        wait_served(&url(&address, 80, &format!("/{index}")), "app").await;
        assert_eq!(answer(&url(&address, 80, &format!("/{}", (index + 1) % names.len()))).await, "404");
        let service = test.generated("Service", name).await.remove(0);
        labels.insert(
            service["metadata"]["labels"]["gateway.networking.k8s.io/gateway-name"].as_str().unwrap().to_owned(),
        );
    }
    assert_eq!(labels.len(), 4);
    assert!(labels.contains(&names[0]) && labels.contains(&names[3]), "{labels:?}");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn foreign_objects_are_neither_adopted_nor_deleted() {
    let test = Test::start("foreign").await;
    test.apply(
        "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web-$CLASS}}
---
{apiVersion: v1, kind: Service, metadata: {name: web-$CLASS}, spec: {ports: [{port: 1234}]}}
",
    )
    .await;
    let name = test.proxy_name("web");
    let (account, service) = (test.get("ServiceAccount", &name).await, test.get("Service", &name).await);

    test.gateway("web", json!({})).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=False/NameCollision").await;
    let names_it = |kind: &str| {
        let text = test.expand(&format!("{kind} $NS/{name} already exists"));
        move |gateway: &Value| {
            let programmed = condition(&gateway["status"], "Programmed");
            programmed["status"] == "False" && programmed["message"].as_str().is_some_and(|it| it.contains(&text))
        }
    };
    test.wait("Gateway", "web", "Programmed to name the ServiceAccount", names_it("ServiceAccount")).await;
    test.delete("Gateway", "web").await;
    test.wait_gone("Secret", &format!("{name}-xds")).await;
    assert_eq!(test.get("ServiceAccount", &name).await, account);
    assert_eq!(test.get("Service", &name).await, service);

    test.delete("ServiceAccount", &name).await;
    test.gateway("web", json!({})).await;
    test.wait("Gateway", "web", "Programmed to name the Service", names_it("Service")).await;
    assert_eq!(test.get("Service", &name).await, service);
    test.delete("Service", &name).await;
    test.wait_programmed("web").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn of_two_gateways_with_one_generated_name_the_second_waits() {
    let test = Test::start("twins").await;
    test.defer("delete gatewayclass b-$CLASS --wait=false");
    let mut class = test.get("GatewayClass", "$CLASS").await;
    class["metadata"] = json!({"name": test.expand("b-$CLASS")});
    test.try_apply(&class).await.unwrap();

    let address = test.serving_gateway("a-b", json!({})).await;
    test.gateway("a", json!({"gatewayClassName": "b-$CLASS"})).await;
    let message = test.wait_condition("Gateway", "a", "LoadBalancerReady=False/NameCollision").await;
    assert!(message.contains(&test.proxy_name("a-b")), "{message}");
    test.wait_condition("Gateway", "a", "Programmed=False").await;
    assert_eq!(test.addresses("a").await, [""; 0]);
    assert_eq!(answer(&url(&address, 80, "/")).await, "app");

    test.delete("Gateway", "a-b").await;
    test.wait_programmed("a").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_new_listener_adds_its_port_and_changes_nothing_else() {
    let test = Test::start("ports").await;
    let name = test.proxy_name("web");
    // A load balancer's class can be set only when a Service is made a LoadBalancer.
    test.gateway("web", json!({})).await;
    let became = json!({"spec": {"type": "LoadBalancer", "loadBalancerClass": "example.com/webhook"}});
    test.annotate("Gateway", "web", "networking.istio.io/service-type", Some("NodePort")).await;
    test.wait("Service", &name, "NodePort", |service| service["spec"]["type"] == "NodePort").await;
    test.annotate("Gateway", "web", "networking.istio.io/service-type", Some("paused")).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=False/InvalidParameters").await;
    test.patch("Service", &name, became).await;
    test.annotate("Service", &name, "example.com/foreign", Some("kept")).await;
    test.annotate("Gateway", "web", "networking.istio.io/service-type", None).await;
    let generation = test.wait_rolled_out(&name).await["metadata"]["generation"].take();
    let before = test.get("Service", &name).await;

    let listener = |name: &str, protocol: &str, port: u16| json!({"name": name, "protocol": protocol, "port": port});
    let listeners = [listener("http", "HTTP", 80), listener("tcp", "TCP", 8443), listener("udp", "UDP", 8443)];
    test.gateway("web", json!({"listeners": listeners, "allowedListeners": {"namespaces": {"from": "Same"}}})).await;
    test.apply(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: extra}
spec: {parentRef: {name: web}, listeners: [{name: extra, protocol: HTTP, port: 9000}]}
",
    )
    .await;
    let all = ["80/TCP", "8443/TCP", "8443/UDP", "9000/TCP"];
    let mut after = test.wait("Service", &name, "four ports", |service| ports(service) == all).await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["metadata"]["annotations"]["example.com/foreign"], "kept");
    assert_eq!(after["spec"]["loadBalancerClass"], "example.com/webhook");
    after["spec"]["ports"].as_array_mut().unwrap().retain(|port| port["port"] == 80);
    assert_eq!(after["spec"], before["spec"]);
    assert!(before["spec"]["ports"][0]["nodePort"].is_number());

    test.delete("ListenerSet", "extra").await;
    test.wait("Service", &name, "three ports", |service| ports(service) == all[..3]).await;
    assert_eq!(test.get("Deployment", &name).await["metadata"]["generation"], generation);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_gateway_without_a_usable_port_has_no_pods_and_no_service() {
    let test = Test::start("portless").await;
    test.gateway("web", json!({})).await;
    test.wait_programmed("web").await;
    test.gateway("web", json!({"listeners": [{"name": "odd", "protocol": "example.com/odd", "port": 80}]})).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=False/ServiceNotFound").await;
    for kind in ["Service", "Deployment", "Secret"] {
        eventually(kind, async || check(test.generated(kind, "web").await, Vec::is_empty)).await;
    }
    eventually("no address", async || check(test.addresses("web").await, Vec::is_empty)).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn infrastructure_metadata_is_passed_on_as_far_as_the_class_allows() {
    let test = Test::start("metadata").await;
    let infrastructure = json!({"labels": {"team": "blue"}, "annotations": {"example.com/note": "a: $(b) \"c\""}});
    test.gateway("web", json!({"infrastructure": infrastructure})).await;
    test.patch("Gateway", "web", json!({"metadata": {"labels": {"own": "x"}, "annotations": {"own": "x"}}})).await;
    test.wait_programmed("web").await;
    for kind in ["Pod", "Deployment", "Service", "ServiceAccount"] {
        let metadata = test.generated(kind, "web").await.remove(0)["metadata"].take();
        assert_eq!(metadata["labels"]["team"], "blue", "{kind}");
        assert_eq!(metadata["annotations"]["example.com/note"], "a: $(b) \"c\"", "{kind}");
        assert!(metadata["labels"]["own"].is_null() && metadata["annotations"]["own"].is_null(), "{kind}");
    }

    let name = test.proxy_name("web");
    test.patch("GatewayParameters", "class", json!({"spec": {"allowedOverrides": {"labels": ["example.com/*"]}}}))
        .await;
    let message = test.wait_condition("Gateway", "web", "Accepted=False/InvalidParameters").await;
    assert!(message.contains("spec.infrastructure.labels") && message.contains("team"), "{message}");
    assert_eq!(test.get("Service", &name).await["metadata"]["labels"]["team"], "blue");

    test.gateway("web", json!({"infrastructure": {"labels": {"example.com/team": "blue"}}})).await;
    let service = test.wait("Service", &name, "the label to go", |it| it["metadata"]["labels"]["team"].is_null()).await;
    assert_eq!(service["metadata"]["labels"]["example.com/team"], "blue");
    test.wait_condition("Gateway", "web", "Accepted=True").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn switching_to_autoscaling_keeps_the_running_pods() {
    let test = Test::start("scaling").await;
    let name = test.proxy_name("web");
    let infrastructure = test.parameters("own", json!({"proxy": {"replicas": 2}})).await;
    test.gateway("web", json!({"infrastructure": infrastructure})).await;
    assert_eq!(test.wait_rolled_out(&name).await["spec"]["replicas"], 2);
    assert!(test.get("HorizontalPodAutoscaler", &name).await.is_null());

    test.parameters("own", json!({"proxy": {"autoscaling": {"minReplicas": 1, "maxReplicas": 3}}})).await;
    test.wait_exists("HorizontalPodAutoscaler", &name).await;
    assert_eq!(test.get("Deployment", &name).await["spec"]["replicas"], 2);

    test.parameters("own", json!({"proxy": {"replicas": 1}})).await;
    test.wait_gone("HorizontalPodAutoscaler", &name).await;
    test.wait("Deployment", &name, "one replica", |deployment| deployment["spec"]["replicas"] == 1).await;
}
