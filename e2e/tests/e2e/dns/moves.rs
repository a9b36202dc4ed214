//! Names that pass from one Gateway to another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const SET: &str = "set.$NS.example.com";
const APP: &str = "app.$NS.example.com";

async fn attach_to(test: &Test, gateway: &str) {
    test.apply(&format!(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {{name: extra}}
spec:
  parentRef: {{name: {gateway}}}
  listeners: [{{name: extra, protocol: HTTP, port: 80, hostname: {SET}}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: app}}
spec: {{parentRefs: [{{name: {gateway}}}], hostnames: [{APP}]}}
"
    ))
    .await;
}

async fn wait_both(test: &Test, address: &str) {
    for name in [SET, APP] {
        test.wait_lookup(name, "A", &[address]).await;
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_name_that_moves_to_another_gateway_is_never_missing() {
    let test = start("handover").await;
    let published = json!({"routeHostnames": true, "listenerSetHostnames": true});
    test.dns_gateway("old", &[""], "192.0.2.1", published.clone()).await;
    test.dns_gateway("new", &[""], "", published).await;
    attach_to(&test, "old").await;
    wait_both(&test, "192.0.2.1").await;

    let is_done = Arc::new(AtomicBool::new(false));
    let (names, stop) = ([SET, APP].map(|name| test.expand(name)), is_done.clone());
    let resolver = std::thread::spawn(move || {
        let mut answers = BTreeSet::new();
        while !stop.load(Ordering::Relaxed) {
            answers.extend(names.iter().map(|name| dig(name, "A").join(" ")));
        }
        answers
    });

    // The new Gateway has no address yet, and so no record.
    attach_to(&test, "new").await;
    let are_given_up = |records: &Vec<Value>| records.iter().all(|it| it["metadata"]["deletionTimestamp"].is_string());
    eventually("the old records to be deleted", async || check(test.generated("DNSRecord", "old").await, are_given_up))
        .await;
    test.move_gateway("new", "192.0.2.2").await;
    wait_both(&test, "192.0.2.2").await;
    for (gateway, address) in [("old", "192.0.2.1"), ("new", "192.0.2.2")].repeat(2) {
        attach_to(&test, gateway).await;
        wait_both(&test, address).await;
    }
    attach_to(&test, "old").await;
    test.delete("Gateway", "new").await;
    wait_both(&test, "192.0.2.1").await;
    is_done.store(true, Ordering::Relaxed);
    assert_eq!(Vec::from_iter(resolver.join().unwrap()), ["192.0.2.1", "192.0.2.2"]);

    test.delete("Gateway", "old").await;
    test.wait_no_records().await;
    assert_eq!(test.lookup(SET, "A"), NOTHING);
}
