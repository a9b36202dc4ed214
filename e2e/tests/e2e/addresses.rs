//! A Gateway's addresses, and `LoadBalancerReady`.

use portico_e2e::load_balancer::{ADDRESSES, FAILURE};
use serde_json::json;

use crate::exposure::named_gateway;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn status_follows_every_address_of_the_load_balancer() {
    let test = Test::start("address").await;
    let hostname = named_gateway(&test, 80).await;
    test.wait_programmed("web").await;
    let both_families = test.addresses("web").await;
    assert_eq!(both_families.iter().filter(|address| address.contains(':')).count(), 1, "{both_families:?}");
    assert_eq!(both_families.len(), 2);
    for address in both_families {
        wait_resolves(&hostname, if address.contains(':') { "AAAA" } else { "A" }, &[&address]).await;
        wait_served_at(&address, &hostname, "app").await;
    }

    let service = test.proxy_name("web");
    test.annotate("Service", &service, ADDRESSES, Some("lb.example.net,192.0.2.7,2001:db8::7")).await;
    let wanted = json!([
        {"type": "Hostname", "value": "lb.example.net"},
        {"type": "IPAddress", "value": "192.0.2.7"},
        {"type": "IPAddress", "value": "2001:db8::7"},
    ]);
    test.wait("Gateway", "web", "the new addresses", |gateway| gateway["status"]["addresses"] == wanted).await;

    let many: Vec<String> = (1..=20).map(|last| format!("192.0.2.{last}")).collect();
    test.annotate("Service", &service, ADDRESSES, Some(&many.join(","))).await;
    eventually("the first 16", async || check(test.addresses("web").await, |addresses| *addresses == many[..16])).await;

    test.annotate("Service", &service, ADDRESSES, Some("")).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=False/LoadBalancerPending").await;
    test.wait_condition("Gateway", "web", "Programmed=False/AddressNotAssigned").await;
    assert_eq!(test.addresses("web").await, [""; 0]);
    test.annotate("Service", &service, ADDRESSES, None).await;
    test.wait_programmed("web").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_load_balancers_own_failure_shows_in_status_and_in_an_event() {
    let test = Test::start("lb-failure").await;
    test.annotate("Namespace", "$NS", FAILURE, Some("no subnet has room")).await;
    test.gateway("web", json!({})).await;
    let message = test.wait_condition("Gateway", "web", "LoadBalancerReady=False/SyncLoadBalancerFailed").await;
    assert!(message.contains("no subnet has room"), "{message}");
    let reported = async || {
        let events = test.list("Event", "").await;
        check(events, |all| all.iter().any(|it| it["involvedObject"]["kind"] == "Gateway" && it["message"] == message))
    };
    eventually("an Event on the Gateway", reported).await;

    test.annotate("Namespace", "$NS", FAILURE, None).await;
    test.wait_condition("Gateway", "web", "LoadBalancerReady=True/LoadBalancerProvisioned").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_static_address_is_granted_or_reported_as_not_usable() {
    let test = Test::start("static").await;
    let host = fastrand::u8(1..255);
    let (v4, v6) = (format!("10.202.7.{host}"), format!("fd00:202::7{host:02x}"));
    let request = async |values: &[&str]| {
        let addresses: Vec<_> = values.iter().map(|value| json!({"value": value})).collect();
        test.gateway("web", json!({"addresses": addresses})).await;
    };
    let wait_addresses = async |wanted: &[&str]| {
        test.wait_programmed("web").await;
        eventually("the addresses", async || check(test.addresses("web").await, |got| got == wanted)).await;
    };

    request(&["10.203.0.1"]).await;
    let message = test.wait_condition("Gateway", "web", "Programmed=False/AddressNotUsable").await;
    assert!(message.contains("10.203.0.1") && message.contains("AllocationFailed"), "{message}");
    assert_eq!(test.addresses("web").await, [""; 0]);

    request(&[&v4]).await;
    wait_addresses(&[&v4]).await;
    request(&[&v4, &v6]).await;
    wait_addresses(&[&v4, &v6]).await;
    request(&[&v4]).await;
    wait_addresses(&[&v4]).await;

    request(&[&v4, "10.202.8.1"]).await;
    test.wait_condition("Gateway", "web", "Programmed=False/AddressNotUsable").await;
    assert_eq!(test.addresses("web").await, [v4]);

    test.gateway("web", json!({"addresses": [{"type": "IPAddress"}]})).await;
    test.wait_programmed("web").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn istios_annotation_chooses_the_type_of_service() {
    let test = Test::start("service-type").await;
    test.serving_gateway("web", json!({})).await;
    let name = test.proxy_name("web");
    let choose = async |type_: &str| {
        test.annotate("Gateway", "web", "networking.istio.io/service-type", Some(type_)).await;
        test.wait("Service", &name, type_, |service| service["spec"]["type"] == type_).await
    };
    let wait_address = async |wanted: &str| {
        eventually(wanted, async || check(test.addresses("web").await, |all| all.iter().any(|it| it == wanted))).await;
    };

    let node_port = choose("NodePort").await["spec"]["ports"][0]["nodePort"].as_u64().unwrap();
    let node = test.list("Node", "").await[0]["status"]["addresses"][0]["address"].take();
    wait_address(node.as_str().unwrap()).await;
    wait_served(&url(node.as_str().unwrap(), node_port as u16, "/"), "app").await;

    let cluster_ip = choose("ClusterIP").await["spec"]["clusterIP"].take();
    wait_address(cluster_ip.as_str().unwrap()).await;
    wait_served(&url(cluster_ip.as_str().unwrap(), 80, "/"), "app").await;

    test.annotate("Gateway", "web", "networking.istio.io/service-type", Some("Headless")).await;
    let message = test.wait_condition("Gateway", "web", "Accepted=False/InvalidParameters").await;
    assert!(message.contains("service-type") && message.contains("Headless"), "{message}");
    assert_eq!(test.get("Service", &name).await["spec"]["type"], "ClusterIP");
}
