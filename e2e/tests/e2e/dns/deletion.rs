//! Nothing stays in a zone by accident, in whatever order things are deleted.

use std::time::Duration;

use futures::StreamExt;

use super::*;

const WWW: &str = "www.$NS.example.com";

async fn wait_nothing_in_bind(test: &Test) {
    eventually("the zone to have none of the names", async || check(test.bind_records(), Vec::is_empty)).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_zone_waits_for_records_that_go_with_it_and_doctor_reports_the_rest() {
    // The shared installation has a second zone for the domain, which would tidy up.
    let (test, portico) = Test::start_with_own_portico("together").await;
    test.configure_class(json!({"proxy": {"replicas": 0}})).await;
    let key = test.get("Secret", "portico-system/example-com-tsig").await["data"].take();
    test.try_apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tsig"}, "data": key}))
        .await
        .unwrap();
    let secret = json!({"name": "tsig", "namespace": "$NS"});
    test.bind_zone(json!({"controllerName": portico.controller_name, "credentialsSecretRef": secret})).await;
    let (staying, retained) = ("stays.$NS.example.com", "retained.$NS.example.com");
    test.dns_gateway("web", &[WWW], "192.0.2.1", json!({})).await;
    test.dns_gateway("stays", &[staying], "192.0.2.2", json!({})).await;
    test.dns_gateway("retained", &[retained], "192.0.2.3", json!({"deletionPolicy": "Retain"})).await;
    for gateway in ["web", "stays", "retained"] {
        test.wait_condition("Gateway", gateway, "DNSReady=True").await;
    }
    let dangling = || {
        let ran = test.portico(&format!("doctor -o json --controller-name {}", portico.controller_name));
        let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        let findings = report["findings"].as_array().unwrap().iter().filter(|it| it["reason"] == "DanglingName");
        findings.map(|it| it["message"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let wait_dangling = async |name: &str, address: &str| {
        let start = test.expand(&format!("{name} leads to {address},"));
        let is_it = |found: &Vec<String>| matches!(&found[..], [only] if only.starts_with(&start));
        eventually(&start, async || check(dangling(), is_it)).await;
    };

    kubectl(&test.expand("delete --namespace $NS --timeout=60s secret/tsig dnszone/$NS gateway/web"), "").unwrap();
    assert_eq!(test.lookup(WWW, "A"), NOTHING);
    assert_eq!(test.lookup(staying, "A"), ["192.0.2.2"]);
    assert_eq!(dangling(), NOTHING);

    test.delete("Gateway", "stays").await;
    wait_dangling(staying, "192.0.2.2").await;
    nsupdate(&test.expand(&format!("update delete {staying} A")));
    assert_eq!(dangling(), NOTHING);

    // An orphan is found through its zone, without the note that the deleted zone left.
    kubectl(&test.expand("delete configmaps --all-namespaces --selector portico.dev/dns-zone=$NS"), "").unwrap();
    test.bind_zone(json!({"controllerName": portico.controller_name})).await;
    test.wait_record("retained", "Published=True").await;
    test.delete("Gateway", "retained").await;
    wait_dangling(retained, "192.0.2.3").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn records_that_are_deleted_as_they_get_their_finalizer_leave_nothing() {
    let test = start("brief").await;
    let create = async |name: &str| {
        let spec = json!({"dnsName": test.expand(&format!("{name}.$NS.example.com")), "recordType": "A", "targets": ["192.0.2.1"]});
        let record =
            json!({"apiVersion": "portico.dev/v1", "kind": "DNSRecord", "metadata": {"name": name}, "spec": spec});
        test.try_apply(&record).await.unwrap();
    };
    let come_and_go = async |index: u64| {
        let name = format!("r{index}");
        create(&name).await;
        // Spreads the deletions over the time in which the finalizer arrives.
        tokio::time::sleep(Duration::from_millis(index % 50)).await;
        test.delete("DNSRecord", &name).await;
    };
    futures::stream::iter(0..400).for_each_concurrent(8, come_and_go).await;

    // A later record shows that the zone's worker has caught up.
    create("last").await;
    test.wait_condition("DNSRecord", "last", "Published=True").await;
    test.delete("DNSRecord", "last").await;
    test.wait_no_records().await;
    wait_nothing_in_bind(&test).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_parent_zone_keeps_only_the_names_that_it_had_before_its_child() {
    let test = start("child").await;
    let provider = json!({"builtIn": {"replicas": 1, "service": {"type": "ClusterIP"}}});
    let child = json!({"domain": "$NS.example.com", "provider": provider});
    let wait_in = async |gateway: &str, zone: &str| {
        let is_there = |it: &Value| it["status"]["zones"][0]["dnsZone"]["id"] == test.expand(zone);
        test.wait("DNSRecord", &test.record_of(gateway).await, "to change zones", is_there).await;
    };
    let early = "early.$NS.example.com";
    test.dns_gateway("early", &[early], "192.0.2.1", json!({})).await;
    test.wait_record("early", "Published=True").await;
    test.any_zone("$NS", child.clone()).await;
    wait_in("early", "$NS").await;
    test.dns_gateway("late", &[WWW], "192.0.2.2", json!({})).await;
    wait_in("late", "$NS").await;
    // Shows that the parent's worker has seen the record in the child.
    test.dns_gateway("beside", &["$NS-beside.example.com"], "192.0.2.3", json!({})).await;
    test.wait_record("beside", "Published=True").await;

    test.delete("DNSZone", "$NS").await;
    test.wait_lookup(WWW, "A", &["192.0.2.2"]).await;
    test.any_zone("$NS", child).await;
    test.wait_lookup(WWW, "A", &[]).await;
    // Until the child is delegated, the parent's record is the one that resolvers get.
    assert_eq!(test.lookup(early, "A"), ["192.0.2.1"]);

    kubectl(&test.expand("delete gateways --all --namespace $NS"), "").unwrap();
    test.wait_no_records().await;
    assert_eq!(test.bind_records(), NOTHING);
}
