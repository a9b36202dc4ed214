//! An object that is made again takes back what `--cascade=orphan` left of its predecessor.

use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_gateway_that_is_made_again_takes_back_its_objects_and_keeps_its_address() {
    let test = Test::start("again").await;
    let listener = |name: &str| json!({"name": name, "protocol": "HTTP", "port": 80, "hostname": format!("{name}.$NS.example.com")});
    let any = json!({"name": "http", "protocol": "HTTP", "port": 80});
    let address = test.serving_gateway("web", json!({"listeners": [any, listener("www"), listener("old")]})).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    let kinds = ["Service", "Deployment", "ServiceAccount", "Secret", "PodDisruptionBudget"];
    let uids = async || {
        let mut uids = Vec::new();
        for kind in kinds {
            uids.extend(test.generated(kind, "web").await.iter().map(|it| it["metadata"]["uid"].clone()));
        }
        uids
    };
    let before = uids().await;
    assert_eq!(before.len(), kinds.len());

    kubectl(&test.expand("delete gateway web --namespace $NS --cascade=orphan"), "").unwrap();
    test.gateway("web", json!({"listeners": [any, listener("www")]})).await;
    eventually("the same objects to be the new Gateway's", async || check(uids().await, |now| *now == before)).await;
    assert_eq!(test.wait_programmed("web").await, address);
    test.wait_condition("Gateway", "web", "LoadBalancerReady=True").await;
    test.wait_rolled_out(&test.proxy_name("web")).await;
    wait_served(&url(&address, 80, "/"), "app").await;
    wait_resolves(&test.expand("old.$NS.example.com"), "A", &[]).await;
    assert_eq!(dig(&test.expand("www.$NS.example.com"), "A"), [address.as_str()]);

    // The Deployment's selector cannot change, and new Pods must still match it.
    test.configure_class(json!({"proxy": {"logLevel": "info"}})).await;
    let has_level = |it: &Value| it["spec"]["template"].to_string().contains("\"info\"");
    test.wait("Deployment", &test.proxy_name("web"), "to be updated", has_level).await;
    test.wait_rolled_out(&test.proxy_name("web")).await;
    wait_served(&url(&address, 80, "/"), "app").await;

    let mut copies = Vec::new();
    for kind in ["ServiceAccount", "DNSRecord"] {
        let mut copy = test.get(kind, &key(&test.generated(kind, "web").await[0])).await;
        let metadata = copy["metadata"].take();
        copy["metadata"] =
            json!({"name": "copy", "labels": metadata["labels"], "annotations": metadata["annotations"]});
        if kind == "DNSRecord" {
            copy["spec"]["dnsName"] = json!(test.expand("copy.$NS.example.com."));
        }
        test.try_apply(&copy).await.unwrap();
        copies.push(kind);
    }
    test.gateway("web", json!({"listeners": [any, listener("www"), listener("new")]})).await;
    wait_resolves(&test.expand("new.$NS.example.com"), "A", &[&address]).await;
    for kind in copies {
        let copy = test.get(kind, "copy").await;
        assert!(copy.is_object() && copy["metadata"]["ownerReferences"].is_null(), "{copy}");
    }

    test.delete("Gateway", "web").await;
    for kind in ["Service", "Deployment"] {
        test.wait_gone(kind, &test.proxy_name("web")).await;
    }
    wait_resolves(&test.expand("www.$NS.example.com"), "A", &[]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_built_in_zone_that_is_made_again_takes_back_its_servers() {
    let test = Test::start("zone-again").await;
    let provider = json!({"builtIn": {"replicas": 1, "service": {"type": "ClusterIP"}}});
    let create = async || {
        test.any_zone("$NS", json!({"domain": "$NS.example.org", "provider": provider})).await;
        test.wait_condition("DNSZone", "$NS", "Ready=True").await;
        test.get("Service", "portico-system/portico-dns-$NS").await["metadata"]["uid"].take()
    };
    let service = create().await;
    kubectl(&test.expand("delete dnszone $NS --cascade=orphan"), "").unwrap();
    assert_eq!(create().await, service);

    test.delete("DNSZone", "$NS").await;
    for kind in ["Deployment", "Service", "ConfigMap"] {
        test.wait_gone(kind, "portico-system/portico-dns-$NS").await;
    }
}
