//! A proxy's bound on its memory.

use serde_json::json;

use crate::harness::*;

/// The bound that the fullest of the proxy's monitors measures against, in MiB. Whole percents make it rough.
async fn bound_mib(test: &Test, gateway: &str) -> f64 {
    let pod = test.generated("Pod", gateway).await.remove(0);
    let metrics = page(&url(&pod_ip(&pod).unwrap().to_string(), 19001, "/stats/prometheus")).await.unwrap().1;
    let greatest = |prefix: &str, suffix: &str| {
        let samples = metrics.lines().filter_map(|line| line.split_once("{} "));
        let wanted = samples.filter(|(name, _)| name.starts_with(prefix) && name.ends_with(suffix));
        wanted.map(|(_, value)| value.parse::<f64>().unwrap()).fold(0.0, f64::max)
    };
    let heap_mib = greatest("envoy_server_memory_allocated", "") / f64::from(1 << 20);
    100.0 * heap_mib / greatest("envoy_overload_portico_memory_", "_pressure")
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_bound_is_the_containers_limit_wherever_that_comes_from() {
    let test = Test::start("memory").await;
    let range = "{limits: [{type: Container, default: {memory: 128Mi}}]}";
    test.apply(&format!("{{apiVersion: v1, kind: LimitRange, metadata: {{name: small}}, spec: {range}}}")).await;
    let limited = test.parameters("limited", json!({"proxy": {"resources": {"limits": {"memory": "512Mi"}}}})).await;
    test.serving_gateway("own", json!({"infrastructure": limited})).await;
    test.serving_gateway("ranged", json!({})).await;

    for (gateway, limit) in [("own", 512.0), ("ranged", 128.0)] {
        let is_near = |bound: &f64| (limit / 3.0..limit * 1.5).contains(bound);
        eventually("the proxy to measure its heap", async || check(bound_mib(&test, gateway).await, is_near)).await;
    }
}
