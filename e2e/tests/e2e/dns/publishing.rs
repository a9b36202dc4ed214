//! What is published for a Gateway, and when it goes.

use serde_json::json;

use super::*;

const WILDCARD: &str = "*.apps.$NS.example.com";
const WWW: &str = "www.$NS.example.com";

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn records_follow_the_address_and_go_only_with_their_hostname() {
    let test = start("follow").await;
    nsupdate(
        &test.expand("update add other.$NS.example.com 30 A 198.51.100.1\nupdate add www.$NS.example.com 30 TXT kept"),
    );
    test.dns_gateway("web", &[WILDCARD, WWW], "192.0.2.1,192.0.2.2,2001:db8::1", json!({})).await;
    test.wait_condition("Gateway", "web", "DNSReady=True/AllListenersReady").await;
    assert_eq!(test.lookup("a.b.apps.$NS.example.com", "A"), ["192.0.2.1", "192.0.2.2"]);
    assert_eq!(test.lookup(WWW, "AAAA"), ["2001:db8::1"]);
    test.wait_condition_at("Gateway", "web", "/status/listeners/0", "DNSReady=True/NoFailedZones").await;
    let records = test.generated("DNSRecord", "web").await;
    assert_eq!(records.len(), 4);
    assert!(
        records
            .iter()
            .all(|it| it["spec"]["recordTTL"] == 30 && it["status"]["zones"][0]["dnsZone"]["id"] == "example-com")
    );

    test.move_gateway("web", "192.0.2.3").await;
    test.wait_lookup(WWW, "A", &["192.0.2.3"]).await;
    test.wait_lookup(WWW, "AAAA", &[]).await;

    // The TXT record leaves no room for a CNAME at www, which keeps its address.
    test.move_gateway("web", "lb.example.net").await;
    test.wait_lookup("a.apps.$NS.example.com", "CNAME", &["lb.example.net."]).await;
    let message = test.wait_condition_at("Gateway", "web", "/status/listeners/1", "DNSReady=False/FailedZones").await;
    assert!(message.contains("TXT"), "{message}");
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.3"]);
    test.move_gateway("web", "192.0.2.4").await;
    test.wait_lookup("a.apps.$NS.example.com", "A", &["192.0.2.4"]).await;

    // Removing a listener while there is no address shows that the operator has acted on that state.
    test.move_gateway("web", "").await;
    assert!(test.wait_condition("Gateway", "web", "DNSReady=False/NoAddress").await.contains("lost its address"));
    test.wait_event("$NS", "NoAddress").await;
    test.dns_gateway("web", &[WWW], "", json!({})).await;
    test.wait_lookup("a.apps.$NS.example.com", "A", &[]).await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.4"]);

    test.delete("Gateway", "web").await;
    test.wait_no_records().await;
    assert_eq!(test.lookup(WWW, "A"), NOTHING);
    assert_eq!(test.lookup(WWW, "TXT"), ["\"kept\""]);
    assert_eq!(test.lookup("other.$NS.example.com", "A"), ["198.51.100.1"]);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn without_a_zone_status_says_what_to_create() {
    let test = start("manual").await;
    test.dns_gateway("web", &["*.$NS.example.net"], "192.0.2.1", json!({})).await;
    let message = test.wait_condition("Gateway", "web", "DNSReady=Unknown/UnmanagedDNS").await;
    assert!(message.contains(&test.expand("*.$NS.example.net. 30 IN A 192.0.2.1")), "{message}");
    let record = test.get("DNSRecord", &test.record_of("web").await).await;
    assert_eq!(record["spec"]["dnsManagementPolicy"], "Unmanaged");
    assert!(record["metadata"]["finalizers"].is_null());
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn management_switches_both_ways_and_edited_records_are_restored() {
    let test = start("switch").await;
    test.dns_gateway("web", &[WWW], "192.0.2.1", json!({})).await;
    test.wait_record("web", "Published=True/ProviderSuccess").await;

    test.parameters("web", json!({"dns": {"managementPolicy": "Unmanaged"}})).await;
    test.wait_record("web", "Published=Unknown/UnmanagedDNS").await;
    test.move_gateway("web", "192.0.2.2").await;
    test.wait("Gateway", "web", "to name the new address", |it| {
        condition(&it["status"], "DNSReady").to_string().contains("IN A 192.0.2.2")
    })
    .await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.1"]);

    test.parameters("web", json!({"dns": {"managementPolicy": "Managed", "ttl": 120}})).await;
    test.wait_lookup(WWW, "A", &["192.0.2.2"]).await;

    let record = test.record_of("web").await;
    test.patch("DNSRecord", &record, json!({"spec": {"targets": ["192.0.2.9"], "recordTTL": 5}})).await;
    let is_restored = |it: &Value| it["spec"]["targets"] == json!(["192.0.2.2"]) && it["spec"]["recordTTL"] == 120;
    let uid = test.wait("DNSRecord", &record, "to be restored", is_restored).await["metadata"]["uid"].take();
    test.delete("DNSRecord", &record).await;
    test.wait("DNSRecord", &record, "to be made anew", |it| it["metadata"]["uid"] != uid).await;
    test.wait_record("web", "Published=True").await;
    assert_eq!(test.lookup(WWW, "A"), ["192.0.2.2"]);
    assert_eq!(test.get("DNSRecord", &record).await["spec"]["deletionPolicy"], "Delete");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn hostnames_of_routes_and_listener_sets_are_published_on_request() {
    const APP: &str = "app.$NS.example.com";
    let test = start("attached").await;
    test.dns_gateway("old", &[""], "192.0.2.1", json!({"routeHostnames": true})).await;
    test.dns_gateway("new", &[""], "192.0.2.2", json!({"routeHostnames": true})).await;
    test.apply(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app}
spec: {parentRefs: [{name: old}], hostnames: [app.$NS.example.com]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: extra}
spec:
  parentRef: {name: new}
  listeners: [{name: extra, protocol: HTTP, port: 80, hostname: set.$NS.example.com}]
",
    )
    .await;
    test.wait_lookup(APP, "A", &["192.0.2.1"]).await;

    // A route that breaks keeps its name, even as it moves.
    let broken = json!([{"matches": [{"path": {"type": "RegularExpression", "value": "/v(1"}}]}]);
    test.patch("HTTPRoute", "app", json!({"spec": {"parentRefs": [{"name": "new"}], "rules": broken}})).await;
    test.wait_lookup(APP, "A", &["192.0.2.2"]).await;
    let only_new = |it: &Value| {
        it["status"]["parents"].as_array().is_some_and(|all| all.len() == 1 && all[0]["parentRef"]["name"] == "new")
    };
    test.wait("HTTPRoute", "app", "to lose its old parent", only_new).await;
    test.patch("HTTPRoute", "app", json!({"spec": {"parentRefs": [{"name": "new", "sectionName": "typo"}]}})).await;
    test.wait_condition_at("HTTPRoute", "app", "/status/parents/0", "Accepted=False/NoMatchingParent").await;
    test.move_gateway("new", "192.0.2.3").await;
    test.wait_lookup(APP, "A", &["192.0.2.3"]).await;
    assert_eq!(test.lookup("set.$NS.example.com", "A"), NOTHING);

    test.parameters("new", json!({"dns": {"routeHostnames": true, "listenerSetHostnames": true}})).await;
    test.wait_lookup("set.$NS.example.com", "A", &["192.0.2.3"]).await;
    test.delete("HTTPRoute", "app").await;
    test.delete("ListenerSet", "extra").await;
    test.wait_no_records().await;
    assert_eq!(test.lookup(APP, "A"), NOTHING);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_record_is_deleted_by_an_operator_that_never_saw_its_load_balancer() {
    let (test, portico) = Test::start_with_own_portico("restart").await;
    test.patch("GatewayParameters", "class", json!({"spec": {"proxy": {"replicas": 0}}})).await;
    test.bind_zone(json!({"controllerName": portico.controller_name})).await;
    test.dns_gateway("web", &[WILDCARD, WWW], "elb", json!({})).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    let owner = async |zone| test.get("DNSZone", zone).await["status"]["ownerID"].as_str().unwrap().to_owned();
    assert_ne!(owner("$NS").await, owner("example-com").await);

    portico.scale(&test, "operator", 0).await;
    test.delete("Service", &test.proxy_name("web")).await;
    nsupdate(&test.expand("update delete www.$NS.example.com CNAME"));
    test.delete("Gateway", "web").await;
    assert_eq!(test.lookup("a.apps.$NS.example.com", "CNAME").len(), 1);
    portico.scale(&test, "operator", 1).await;
    test.wait_no_records().await;
    assert_eq!(test.bind_records(), NOTHING);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_new_leader_whose_watch_is_behind_brings_back_no_deleted_name() {
    let (test, portico, front) = Test::start_behind_front("behind").await;
    test.patch("GatewayParameters", "class", json!({"spec": {"proxy": {"replicas": 0}}})).await;
    test.bind_zone(json!({"controllerName": portico.controller_name})).await;
    let staying = "stays.$NS.example.com";
    for (gateway, hostname) in [("goes", WWW), ("stays", staying)] {
        test.dns_gateway(gateway, &[hostname], "192.0.2.1", json!({})).await;
        test.wait_condition("Gateway", gateway, "DNSReady=True").await;
    }
    let leader = portico.pods(&test, "operator").await.remove(0);
    portico.scale(&test, "operator", 2).await;
    test.wait_rolled_out(&portico.operator()).await;
    let standby = portico.pods(&test, "operator").await.into_iter().find(|pod| key(pod) != key(&leader)).unwrap();
    let (leader_ip, standby_ip) = (pod_ip(&leader).unwrap(), pod_ip(&standby).unwrap());
    let _rule = front.rule(move |call| {
        let is_behind = call.pod == standby_ip && call.is_watch && call.path.ends_with("/dnsrecords");
        let is_rival = ![leader_ip, standby_ip].contains(&call.pod) && call.path.ends_with("/leases/portico-operator");
        (is_behind || is_rival).then_some(Verdict::Stall)
    });
    test.delete("Gateway", "goes").await;
    eventually("its DNSRecord to go", async || check(test.list("DNSRecord", "").await, |all| all.len() == 1)).await;

    test.delete("Pod", &key(&leader)).await;
    let has_passed = |lease: &Value| lease["spec"]["holderIdentity"] == standby["metadata"]["name"];
    test.wait("Lease", &portico.operator(), "to pass to the standby", has_passed).await;

    // The repair shows that the new leader has gone over the zone.
    nsupdate(&test.expand(&format!("update delete {staying} A")));
    test.wait_lookup(staying, "A", &["192.0.2.1"]).await;
    assert_eq!(test.lookup(WWW, "A"), NOTHING);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_deep_name_leaves_its_wildcard_whole_and_a_gap_that_others_cut_is_reported() {
    let test = start("deep").await;
    test.dns_gateway("web", &[WILDCARD, "api.v1.apps.$NS.example.com"], "192.0.2.1", json!({})).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    for name in ["api.v1", "v1", "other.v1"] {
        assert_eq!(test.lookup(&format!("{name}.apps.$NS.example.com"), "A"), ["192.0.2.1"], "{name}");
    }

    test.dns_gateway("other", &["api.v2.apps.$NS.example.com"], "192.0.2.2", json!({})).await;
    let warning = test.expand("does not answer at or below v2.apps.$NS.example.com");
    let warns = |records: &Vec<Value>| records.iter().any(|record| record["status"].to_string().contains(&warning));
    eventually("a warning", async || check(test.generated("DNSRecord", "web").await, warns)).await;
    assert_eq!(test.lookup("v2.apps.$NS.example.com", "A"), NOTHING);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_cluster_ip_stays_out_of_the_public_zone() {
    let test = start("inside").await;
    test.configure_class(json!({"service": {"type": "ClusterIP", "ipFamilies": ["IPv4"]}})).await;
    test.dns_gateway("web", &[WWW], "", json!({})).await;
    assert!(test.wait_record("web", "Published=Unknown/UnmanagedDNS").await.contains("No private DNSZone"));
    assert_eq!(test.lookup(WWW, "A"), NOTHING);
}
