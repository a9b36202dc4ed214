//! A terminating proxy.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::*;

fn name_and_ip(pod: &Value) -> (&str, &str) {
    (pod["metadata"]["name"].as_str().unwrap(), pod["status"]["podIP"].as_str().unwrap())
}

async fn wait_not_accepting(ip: &str) {
    let direct = url(ip, 80, "/");
    eventually("the Pod to stop accepting", async || check(page(&direct).await, Result::is_err)).await.unwrap_err();
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_terminating_proxy_drops_no_request() {
    let test = Test::start("drain").await;
    test.configure_class(json!({"proxy": {"drain": {"delaySeconds": 20, "timeoutSeconds": 600}}})).await;
    test.serving_gateway("web", json!({})).await;
    let pod = test.generated("Pod", "web").await.remove(0);
    let (name, ip) = name_and_ip(&pod);
    let (direct, ready) = (url(ip, 80, "/"), url(ip, 19001, "/ready"));

    // Asking the sidecar whether the drain is over starts none.
    assert_eq!(page(&url(ip, 19002, "/drained")).await.unwrap().0, 200);
    assert_eq!(page(&ready).await.unwrap().0, 200);
    // An idle connection, which must not hold the Pod until the timeout.
    let pooled = http().pool_max_idle_per_host(1).pool_idle_timeout(None).build().unwrap();
    pooled.get(&direct).send().await.unwrap().bytes().await.unwrap();
    let download = Download::start(&test, "web", ip).await;

    // As a slow load balancer: it goes on connecting for 10 s after its last good health check.
    let (mut last_healthy, mut has_failed) = (Instant::now(), false);
    test.delete("Pod", name).await;
    let sends = async || {
        let asked = Instant::now();
        match page(&ready).await.unwrap().0 {
            200 => last_healthy = asked,
            status => has_failed |= status == 503,
        }
        assert_eq!(answer(&direct).await, "app");
        check(has_failed, |has_failed| *has_failed && last_healthy.elapsed() > Duration::from_secs(10))
    };
    eventually("10 s of failed health checks", sends).await;

    wait_not_accepting(ip).await;
    download.finish().await;
    test.wait_gone("Pod", name).await;
    drop(pooled);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_rolling_update_under_load_loses_no_request() {
    let test = Test::start("rolling").await;
    test.configure_class(json!({"proxy": {"replicas": 2, "drain": {"delaySeconds": 8, "timeoutSeconds": 600}}})).await;
    let address = test.serving_gateway("web", json!({})).await;
    test.wait_rolled_out(&test.proxy_name("web")).await;
    let old = test.generated("Pod", "web").await;
    for pod in &old {
        wait_served(&url(name_and_ip(pod).1, 80, "/"), "app").await;
    }
    let download = Download::start(&test, "web", &address).await;
    let load = Load::start([url(&address, 80, "/")]);

    test.configure_class(json!({"proxy": {"annotations": {"example.com/version": "2"}}})).await;
    for pod in &old {
        wait_not_accepting(name_and_ip(pod).1).await;
    }
    download.finish().await;
    for pod in &old {
        test.wait_gone("Pod", name_and_ip(pod).0).await;
    }
    load.finish().await;
}
