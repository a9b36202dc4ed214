//! Zones that Portico's own servers answer for.

use std::process::Command;

use serde_json::json;

use super::*;
use crate::privileges::assert_network_policy_fits;

fn ask(server: &str, question: &str) -> String {
    let output =
        Command::new("dig").args([&format!("@{server}"), "+short", "+time=2"]).args(question.split(' ')).output();
    String::from_utf8(output.unwrap().stdout).unwrap().trim().to_owned()
}

async fn wait_answer(server: &str, question: &str, wanted: &str) {
    eventually(&format!("{server} to answer {question}"), async || check(ask(server, question), |got| got == wanted))
        .await;
}

/// The IPv4 address that the zone's status gives for its name server.
async fn delegated_address(test: &Test, zone: &str) -> String {
    test.wait_condition("DNSZone", zone, "Ready=True/Ready").await;
    let delegation = test.get("DNSZone", zone).await["status"]["delegation"].take();
    assert_eq!(delegation[0], test.expand("$NS.example.org. 300 IN NS ns.$NS.example.org."));
    delegation[1].as_str().unwrap().strip_prefix(&test.expand("ns.$NS.example.org. 300 IN A ")).unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn every_replica_answers_and_each_horizon_has_its_own_target() {
    let test = start("built-in").await;
    let (app, wild) = (test.expand("app.$NS.example.org"), test.expand("a.wild.$NS.example.org"));
    let zone = |visibility: &str, replicas: i32| {
        let provider = json!({"builtIn": {"replicas": replicas}});
        json!({"domain": "$NS.example.org", "visibility": visibility, "provider": provider, "driftCheckSeconds": 1})
    };
    test.any_zone("$NS", zone("Public", 2)).await;
    test.any_zone("$NS-private", zone("Private", 1)).await;
    test.dns_gateway("inside", &[&app, "secret.$NS.example.org"], "10.0.0.1", json!({"visibility": "Private"})).await;
    test.dns_gateway("outside", &[&app, "*.wild.$NS.example.org"], "192.0.2.1", json!({})).await;
    test.wait_condition("Gateway", "inside", "DNSReady=True").await;
    test.wait_condition("Gateway", "outside", "DNSReady=True").await;

    let (public, private) = (delegated_address(&test, "$NS").await, delegated_address(&test, "$NS-private").await);
    wait_answer(&public, &app, "192.0.2.1").await;
    wait_answer(&public, &format!("+tcp {wild}"), "192.0.2.1").await;
    wait_answer(&private, &app, "10.0.0.1").await;
    assert_eq!(ask(&public, &test.expand("secret.$NS.example.org")), "");
    wait_answer(&public, &test.expand("ns.$NS.example.org"), &public).await;

    // Green means that every replica has the change.
    test.wait_rolled_out("portico-system/portico-dns-$NS").await;
    // The operator finds the replicas through the Service, which hears of a ready Pod apart from the Deployment.
    let has_both = |slice: &Value| {
        let endpoints = slice["endpoints"].as_array().into_iter().flatten();
        endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).count() == 2
    };
    let of_service = test.expand("kubernetes.io/service-name=portico-dns-$NS");
    let slices = async || test.list_in("portico-system", "EndpointSlice", &of_service).await;
    eventually("both replicas to be behind the Service", async || {
        check(slices().await, |all| all.iter().any(has_both))
    })
    .await;
    test.move_gateway("outside", "192.0.2.2").await;
    let record =
        test.generated("DNSRecord", "outside").await.into_iter().find(|it| it["spec"]["dnsName"] == format!("{app}."));
    let is_green =
        |it: &Value| condition(&it["status"], "Published")["message"] == format!("{app} points at 192.0.2.2");
    test.wait("DNSRecord", record.unwrap()["metadata"]["name"].as_str().unwrap(), "to be published", is_green).await;
    let pods = test.list_in("portico-system", "Pod", &test.expand("portico.dev/dns-zone=$NS")).await;
    let answers: Vec<_> =
        pods.iter().map(|pod| ask(pod["status"]["podIP"].as_str().unwrap(), &format!("-p 5353 {app}"))).collect();
    assert_eq!(answers, ["192.0.2.2", "192.0.2.2"]);
    assert_network_policy_fits(&test, "dns", &pods[0]).await;

    let lost = test.get("ConfigMap", "portico-system/portico-dns-$NS").await["metadata"]["uid"].take();
    test.delete("ConfigMap", "portico-system/portico-dns-$NS").await;
    let rebuilt = test
        .wait("ConfigMap", "portico-system/portico-dns-$NS", "to be rebuilt", |it| it["metadata"]["uid"] != lost)
        .await;
    assert!(rebuilt["data"]["zone"].as_str().unwrap().contains("app 30 A 192.0.2.2"));

    test.delete("Gateway", "outside").await;
    wait_answer(&public, &app, "").await;
    assert_eq!(ask(&private, &app), "10.0.0.1");
    test.delete("DNSZone", "$NS").await;
    for kind in ["Deployment", "Service", "ConfigMap", "PodDisruptionBudget"] {
        test.wait_gone(kind, "portico-system/portico-dns-$NS").await;
    }
}
