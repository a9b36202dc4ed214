//! The operator hears of a Gateway's edit before it hears of the earlier edit to its GatewayParameters.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::harness::*;

const AWS_INTERNAL: &str = "service.beta.kubernetes.io/aws-load-balancer-internal";

/// Stalls the operator's watch of GatewayParameters, and counts how often it reads the class's directly.
async fn stall_parameters(test: &Test, portico: &Installation, front: &Front) -> (Rule, Arc<AtomicUsize>) {
    test.wait_condition("GatewayClass", "$CLASS", "Accepted=True").await;
    let operator = pod_ip(&portico.leader(test).await).unwrap();
    let reads = Arc::new(AtomicUsize::new(0));
    let counting = reads.clone();
    let rule = front.rule(move |call| {
        if call.pod != operator {
            return None;
        }
        if call.path.ends_with("/gatewayparameters/class") {
            counting.fetch_add(1, Relaxed);
        }
        (call.is_watch && call.path.ends_with("/gatewayparameters")).then_some(Verdict::Stall)
    });
    (rule, reads)
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn an_internal_gateway_never_gets_a_public_load_balancer() {
    let (test, portico, front) = Test::start_behind_front("late-scope").await;
    let (stall, _) = stall_parameters(&test, &portico, &front).await;
    test.configure_class(json!({"loadBalancer": {"platform": "AWS", "scope": "Internal"}})).await;
    test.gateway("web", json!({})).await;

    // The repair shows that the reconcile which made the first ServiceAccount has ended.
    let name = test.proxy_name("web");
    test.wait_exists("ServiceAccount", &name).await;
    test.delete("ServiceAccount", &name).await;
    test.wait_exists("ServiceAccount", &name).await;
    let is_internal = |service: &Value| service["metadata"]["annotations"][AWS_INTERNAL] == "true";
    let early = test.get("Service", &name).await;
    assert!(early.is_null() || is_internal(&early), "{early}");

    drop(stall);
    let service = test.wait_exists("Service", &name).await;
    assert!(is_internal(&service), "{service}");
    test.wait_programmed("web").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_private_name_never_gets_a_public_record() {
    let (test, portico, front) = Test::start_behind_front("late-visibility").await;
    test.gateway("web", json!({})).await;
    test.wait_programmed("web").await;
    let (stall, reads) = stall_parameters(&test, &portico, &front).await;
    test.configure_class(json!({"dns": {"visibility": "Private"}})).await;
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "hostname": "$NS.example.com"});
    test.gateway("web", json!({"listeners": [listener]})).await;

    let records = async || test.generated("DNSRecord", "web").await;
    let are_private = |records: &[Value]| records.iter().all(|record| record["spec"]["visibility"] == "Private");
    let has_decided = async || check(records().await, |records| !records.is_empty() || reads.load(Relaxed) >= 3);
    let early = eventually("the operator to write a record, or to keep waiting", has_decided).await;
    assert!(are_private(&early), "{early:?}");

    drop(stall);
    let written = eventually("a DNSRecord", async || check(records().await, |records| !records.is_empty())).await;
    assert!(are_private(&written), "{written:?}");
}
