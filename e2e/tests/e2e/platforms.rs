//! Load balancers: their platform, scope and replacement, and the PROXY protocol.

use portico_e2e::load_balancer::ADDRESSES;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::exposure::{fake_node, named_gateway};
use crate::harness::*;

const AWS_INTERNAL: &str = "service.beta.kubernetes.io/aws-load-balancer-internal";

/// Waits until the Gateway's A records are these, each as its visibility and target.
async fn wait_records(test: &Test, wanted: &[(&str, &str)]) {
    let wanted: Vec<Value> = wanted.iter().map(|(visibility, target)| json!([visibility, [target]])).collect();
    let attempt = async || {
        let mut records = test.generated("DNSRecord", "web").await;
        records.retain(|record| record["spec"]["recordType"] == "A");
        let found = records.iter().map(|record| json!([record["spec"]["visibility"], record["spec"]["targets"]]));
        check(found.collect::<Vec<_>>(), |found| *found == wanted)
    };
    eventually("the DNSRecords", attempt).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_change_of_scope_on_aws_waits_for_approval_and_then_moves_dns() {
    let test = Test::start("replace").await;
    test.configure_class(json!({"loadBalancer": {"platform": "AWS", "scope": "Internal"}})).await;
    let hostname = named_gateway(&test, 80).await;
    let name = test.proxy_name("web");
    let first = test.wait_exists("Service", &name).await["metadata"].take();
    assert_eq!(first["annotations"][AWS_INTERNAL], "true");
    test.wait_programmed("web").await;
    let ipv4 = async || test.addresses("web").await.into_iter().find(|address| !address.contains(':')).unwrap();
    let internal = ipv4().await;
    wait_records(&test, &[("Private", &internal)]).await;
    assert_eq!(dig(&hostname, "A"), [""; 0]);

    test.patch("Gateway", "web", json!({"spec": {"infrastructure": {"annotations": {AWS_INTERNAL: "false"}}}})).await;
    let message = test.wait_condition("Gateway", "web", "Accepted=False/InvalidParameters").await;
    assert!(message.contains(AWS_INTERNAL), "{message}");
    test.patch("Gateway", "web", json!({"spec": {"infrastructure": null}})).await;

    test.configure_class(json!({"loadBalancer": {"scope": "External"}})).await;
    let message = test.wait_condition("Gateway", "web", "LoadBalancerReady=False/ReplacementPending").await;
    test.wait_programmed("web").await;
    assert_eq!(test.get("Service", &name).await["metadata"]["annotations"], first["annotations"]);
    wait_records(&test, &[("Private", &internal)]).await;
    wait_served_at(&internal, &hostname, "app").await;

    let (key, token) = message.rsplit(' ').next().unwrap().split_once('=').unwrap();
    test.annotate("Gateway", "web", key, Some(token)).await;
    let second = test.wait("Service", &name, "a successor", |it| it["metadata"]["uid"] != first["uid"]).await;
    assert!(second["metadata"]["annotations"][AWS_INTERNAL].is_null());
    test.wait_condition("Gateway", "web", "LoadBalancerReady=True").await;
    wait_records(&test, &[("Public", &ipv4().await)]).await;
    wait_served(&url(&hostname, 80, "/"), "app").await;

    // The old approval is still there, and is not good for another change.
    test.configure_class(json!({"loadBalancer": {"scope": "Internal"}})).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=False/ReplacementPending").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_change_of_scope_in_place_never_publishes_the_internal_address() {
    let test = Test::start("in-place").await;
    test.annotate("Namespace", "$NS", ADDRESSES, Some("192.0.2.1")).await;
    test.configure_class(json!({"loadBalancer": {"platform": "Azure", "scope": "Internal"}})).await;
    let hostname = named_gateway(&test, 80).await;
    wait_records(&test, &[("Private", "192.0.2.1")]).await;
    let uid = test.get("Service", &test.proxy_name("web")).await["metadata"]["uid"].take();

    test.configure_class(json!({"loadBalancer": {"scope": "External"}})).await;
    test.wait_addresses("web", &[]).await;
    wait_records(&test, &[]).await;
    test.annotate("Namespace", "$NS", ADDRESSES, Some("198.51.100.1")).await;
    wait_resolves(&hostname, "A", &["198.51.100.1"]).await;
    assert_eq!(test.get("Service", &test.proxy_name("web")).await["metadata"]["uid"], uid);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_platform_comes_from_openshift_or_else_from_the_nodes() {
    let test = Test::start_alone("platform").await;
    test.defer("delete nodes --selector test=$NS");
    test.configure_class(json!({"loadBalancer": {"scope": "Internal"}})).await;
    test.gateway("web", json!({})).await;
    let name = test.proxy_name("web");
    test.wait_message_at("Gateway", "web", "/status", "Accepted=False/InvalidParameters", "loadBalancer.platform")
        .await;
    assert!(test.get("Service", &name).await.is_null());

    fake_node(&test, 1, Some("gce://project/zone/node")).await;
    let service = test.wait_exists("Service", &name).await;
    assert_eq!(service["metadata"]["annotations"]["networking.gke.io/load-balancer-type"], "Internal");

    test.defer("delete crd infrastructures.config.openshift.io");
    test.apply(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: infrastructures.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Infrastructure, plural: infrastructures}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
",
    )
    .await;
    let azure = "apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata: {name: cluster}
status: {platformStatus: {type: Azure}}";
    eventually("the CRD", async || kubectl("apply --filename -", azure)).await;
    let key = "service.beta.kubernetes.io/azure-load-balancer-internal";
    test.wait("Service", &name, "Azure's annotation", |service| service["metadata"]["annotations"][key] == "true")
        .await;
}

/// The client's address as the backend is told it, or `None` if the request is refused.
async fn forwarded_for(address: &str, preamble: &str) -> Option<String> {
    let exchange = async {
        let mut stream = tokio::net::TcpStream::connect((address, 80)).await.ok()?;
        let request = format!("{preamble}GET / HTTP/1.1\r\nhost: example.com\r\nconnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await.ok()?;
        let echo: Value = serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()?;
        echo["headers"]["X-Forwarded-For"][0].as_str().map(str::to_owned)
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), exchange).await.ok()?
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_proxy_protocol_is_set_on_the_load_balancer_and_on_envoy_together() {
    const HEADER: &str = "PROXY TCP4 192.0.2.9 192.0.2.1 40000 80\r\n";
    let test = Test::start("proxy-protocol").await;
    test.configure_class(json!({"loadBalancer": {"platform": "AWS"}})).await;
    let address = test.serving_gateway("web", json!({})).await;
    let expect = async |mode: &str, with_header: Option<&str>, without: bool| {
        test.configure_class(json!({"loadBalancer": {"proxyProtocol": mode}})).await;
        let attempt = async || {
            let seen = (forwarded_for(&address, HEADER).await, forwarded_for(&address, "").await);
            check(seen, |(with, plain)| with.as_deref() == with_header && plain.is_some() == without)
        };
        eventually(mode, attempt).await;
        let service = test.get("Service", &test.proxy_name("web")).await;
        let asked = &service["metadata"]["annotations"]["service.beta.kubernetes.io/aws-load-balancer-proxy-protocol"];
        assert_eq!(asked == "*", with_header.is_some());
    };
    expect("Optional", Some("192.0.2.9"), true).await;
    expect("Required", Some("192.0.2.9"), false).await;
    expect("Disabled", None, true).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn an_address_outside_the_pool_is_not_usable_and_gets_no_name() {
    let test = Test::start("pool").await;
    test.configure_class(json!({"loadBalancer": {"addressPool": "other"}})).await;
    let hostname = test.expand("$NS.example.com");
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "hostname": hostname});
    test.gateway("web", json!({"listeners": [listener], "addresses": [{"value": "192.0.2.10"}]})).await;
    let message = test.wait_condition("Gateway", "web", "Programmed=False/AddressNotUsable").await;
    assert!(message.contains("AllocationFailed"), "{message}");
    test.wait_condition("Gateway", "web", "DNSReady=False").await;
    assert_eq!(dig(&hostname, "A"), [""; 0]);
    let service = test.get("Service", &test.proxy_name("web")).await;
    assert_eq!(service["metadata"]["annotations"]["metallb.io/address-pool"], "other");
}
