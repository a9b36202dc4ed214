//! A terminating proxy.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_terminating_proxy_drops_no_request() {
    let test = Test::start("drain").await;
    let drain = json!({"delaySeconds": 10, "timeoutSeconds": 600});
    let infrastructure = test.parameters("own", json!({"proxy": {"replicas": 2, "drain": drain}})).await;
    let address = test.serving_gateway("web", json!({"infrastructure": infrastructure})).await;
    test.wait_rolled_out(&test.proxy_name("web")).await;
    let pod = test.generated("Pod", "web").await.remove(0);
    let (name, ip) = (pod["metadata"]["name"].as_str().unwrap(), pod["status"]["podIP"].as_str().unwrap());
    let (direct, balanced, slow_url) = (url(ip, 80, "/"), url(&address, 80, "/"), url(ip, 80, "/?delay=18s"));

    // Asking the sidecar whether the drain is over starts none.
    assert_eq!(page(&url(ip, 19002, "/drained")).await.unwrap().0, 200);
    assert_eq!(page(&url(ip, 19001, "/ready")).await.unwrap().0, 200);
    // An idle connection, which must not hold the Pod until the timeout.
    let pooled = http().pool_max_idle_per_host(1).pool_idle_timeout(None).build().unwrap();
    pooled.get(&direct).send().await.unwrap().bytes().await.unwrap();

    let slow = tokio::spawn(async move { answer(&slow_url).await });
    // The delay cannot begin before this, so a request that is sent within its length must be served.
    let accepting_until = Instant::now() + Duration::from_secs(9);
    test.delete("Pod", name).await;
    let mut failed_health_check = false;
    while Instant::now() < accepting_until {
        assert_eq!(answer(&direct).await, "app");
        assert_eq!(answer(&balanced).await, "app");
        failed_health_check |= page(&url(ip, 19001, "/ready")).await.is_ok_and(|(status, _)| status == 503);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(failed_health_check);
    let balanced_until_gone = async || {
        assert_eq!(answer(&balanced).await, "app");
        check(test.get("Pod", name).await["metadata"]["name"].take(), serde_json::Value::is_null)
    };
    eventually("the Pod to go", balanced_until_gone).await;
    assert_eq!(slow.await.unwrap(), "app");
    drop(pooled);
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_rolling_update_under_load_loses_no_request() {
    let test = Test::start("rolling").await;
    test.configure_class(json!({"proxy": {"replicas": 2, "drain": {"delaySeconds": 5, "timeoutSeconds": 100}}})).await;
    let address = test.serving_gateway("web", json!({})).await;
    test.wait_rolled_out(&test.proxy_name("web")).await;
    let old = test.generated("Pod", "web").await;

    let (stop, stopped) = tokio::sync::watch::channel(false);
    // One client that connects for each request, and one that keeps its connection.
    let load = [http(), http().pool_max_idle_per_host(1)].map(|client| {
        let (client, url, stopped) = (client.build().unwrap(), url(&address, 80, "/"), stopped.clone());
        tokio::spawn(async move {
            let mut served = 0;
            while !*stopped.borrow() {
                client.get(&url).send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
                served += 1;
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            served
        })
    });
    let slow_url = url(&address, 80, "/?delay=20s");
    let slow = tokio::spawn(async move { answer(&slow_url).await });

    test.configure_class(json!({"proxy": {"annotations": {"example.com/version": "2"}}})).await;
    for pod in old {
        test.wait_gone("Pod", pod["metadata"]["name"].as_str().unwrap()).await;
    }
    stop.send(true).unwrap();
    assert_eq!(slow.await.unwrap(), "app");
    for client in load {
        assert!(client.await.unwrap() > 10);
    }
}
