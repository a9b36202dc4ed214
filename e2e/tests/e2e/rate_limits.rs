//! The rate limit service in a cluster, and what can be observed of it and of the proxies.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::compatibility::metrics::assert_released_metrics_exist;
use crate::harness::*;
use crate::privileges::assert_network_policy_fits;

const SERVICE: &str = "portico-system/portico-ratelimit";
/// These have no series until a DNSZone has been worked on, which another test may or may not have caused.
const NOT_SEEN_HERE: &str = "portico_dns_";

/// A global limit starts the service of every installation in the cluster, so one test at a time may have any.
static GLOBAL_LIMITS: Mutex<()> = Mutex::const_new(());
const DELETE_LIMITS: &str = "delete trafficpolicies --all --namespace $NS";

fn address(pod: &Value) -> &str {
    pod["status"]["podIP"].as_str().unwrap()
}

fn policy(name: &str, requests: u32) -> String {
    format!(
        "
apiVersion: portico.dev/v1
kind: TrafficPolicy
metadata: {{name: {name}}}
spec:
  targetRefs: [{{group: gateway.networking.k8s.io, kind: HTTPRoute, name: {name}}}]
  rateLimit:
    global: {{failureMode: Deny, timeout: 10s, rules: [{{requests: {requests}, unit: Day}}]}}
"
    )
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn two_proxies_share_a_budget_in_a_service_that_runs_only_while_it_is_needed() {
    let _turn = GLOBAL_LIMITS.lock().await;
    let test = Test::start("limits").await;
    test.defer(DELETE_LIMITS);
    test.configure_class(json!({"proxy": {"replicas": 2}})).await;
    test.tls_secret("site", "example.com").await;
    let https =
        json!({"name": "https", "protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": "site"}]}});
    test.serving_gateway("web", json!({"listeners": [{"name": "http", "protocol": "HTTP", "port": 80}, https]})).await;
    test.wait_rolled_out(&test.proxy_name("web")).await;
    test.wait_gone("Deployment", SERVICE).await;

    // The generous route comes last, so a proxy that counts for it has the other too.
    for (name, requests) in [("scarce", 3), ("ample", 100_000)] {
        test.apply(&policy(name, requests)).await;
        test.route(name, "web", &format!("/{name}"), "app").await;
        test.wait_condition_at("TrafficPolicy", name, "/status/ancestors/0", "Accepted=True").await;
    }
    let proxies = test.generated("Pod", "web").await;
    assert_eq!(proxies.len(), 2);
    for proxy in &proxies {
        let is_counted = async || {
            let response = http().build().unwrap().get(url(address(proxy), 80, "/ample")).send().await;
            check(response, |it| it.as_ref().is_ok_and(|it| it.headers().contains_key("x-ratelimit-remaining")))
        };
        eventually("the proxy to reach the service", is_counted).await.unwrap();
    }
    let mut answers = Vec::new();
    for proxy in proxies.iter().cycle().take(5) {
        answers.push(answer(&url(address(proxy), 80, "/scarce")).await);
    }
    assert_eq!(answers, ["app", "app", "app", "429", "429"]);

    let logs = format!(
        "logs --namespace {} --container envoy {}",
        test.namespace,
        proxies[0]["metadata"]["name"].as_str().unwrap()
    );
    let refusal = test.expand(" 429 RL request_rate_limited httproute/$NS/scarce/rule/0 ");
    eventually("the access log", async || check(kubectl(&logs, "").unwrap(), |log| log.contains(&refusal))).await;
    assert_monitored_metrics_exist(&test).await;
    let service = Installation::shared().pods(&test, "ratelimit").await.into_iter().find(is_ready).unwrap();
    assert_released_metrics_exist("ratelimit", &service).await;
    assert_network_policy_fits(&test, "ratelimit", &service).await;

    test.delete("TrafficPolicy", "scarce").await;
    test.delete("TrafficPolicy", "ample").await;
    test.wait_gone("Deployment", SERVICE).await;
    wait_served(&url(address(&proxies[0]), 80, "/scarce"), "app").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn counts_in_a_named_valkey_are_shared_by_replicas_and_outlive_them() {
    let _turn = GLOBAL_LIMITS.lock().await;
    let (test, portico) = Test::start_with_own_portico("valkey").await;
    test.defer(DELETE_LIMITS);
    let port = std::net::TcpListener::bind((node_ip(), 0)).unwrap().local_addr().unwrap().port();
    let mut valkey = tokio::process::Command::new("valkey-server");
    valkey.args(["--bind", &node_ip(), "--port", &port.to_string(), "--save", "", "--requirepass", "sesame"]);
    let _valkey = valkey.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let store = format!("redis://:sesame@{}:{port}", node_ip());
    test.apply(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: valkey, namespace: $NS-system}}, stringData: {{url: '{store}'}}}}"
    ))
    .await;
    let settings = json!({"rateLimit": {"redis": {"secretName": "valkey", "replicas": 2}}});
    test.patch("ControlPlane", &portico.control_plane(&test).await, json!({"spec": settings})).await;
    let address = test.serving_gateway("web", json!({})).await;
    for (name, requests) in [("scarce", 3), ("ample", 100_000)] {
        test.apply(&policy(name, requests)).await;
        test.route(name, "web", &format!("/{name}"), "app").await;
        test.wait_condition_at("TrafficPolicy", name, "/status/ancestors/0", "Accepted=True").await;
    }
    let service = format!("{}/portico-ratelimit", portico.namespace);
    let counted = async || {
        assert_eq!(test.wait_rolled_out(&service).await["spec"]["replicas"], 2);
        let is_counted = async || {
            let response = http().build().unwrap().get(url(&address, 80, "/ample")).send().await.unwrap();
            check(response, |it| it.headers().contains_key("x-ratelimit-remaining"))
        };
        eventually("the proxy to reach the service", is_counted).await;
    };
    counted().await;
    let scarce = url(&address, 80, "/scarce");
    assert_eq!([answer(&scarce).await, answer(&scarce).await], ["app", "app"]);

    let pods = portico.pods(&test, "ratelimit").await;
    for pod in &pods {
        test.delete("Pod", &key(pod)).await;
    }
    for pod in &pods {
        test.wait_gone("Pod", &key(pod)).await;
    }
    counted().await;
    assert_eq!([answer(&scarce).await, answer(&scarce).await], ["app", "429"]);
}

async fn assert_monitored_metrics_exist(test: &Test) {
    let mut pages = String::new();
    for role in ["operator", "control-plane", "ratelimit"] {
        for pod in Installation::shared().pods(test, role).await {
            pages += &page(&url(address(&pod), 8080, "/metrics")).await.unwrap().1;
        }
    }
    let monitoring = concat!(
        include_str!("../../../charts/portico/monitoring/alerts.yaml"),
        include_str!("../../../charts/portico/monitoring/dashboard.json"),
    );
    let words = monitoring.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names =
        words.filter(|word| word.starts_with("portico_") && *word != "portico_" && !word.starts_with(NOT_SEEN_HERE));
    let served: BTreeSet<&str> = pages.lines().filter_map(|line| line.split(['{', ' ']).next()).collect();
    assert_eq!(names.filter(|name| !served.contains(name)).collect::<Vec<_>>(), [""; 0]);

    let expiry =
        r#"portico_certificate_expiry_timestamp_seconds{gateway="$NS/web",certificate="certificate/https/0"} "#;
    assert!(pages.contains(&test.expand(expiry)), "{pages}");
    assert!(
        pages
            .lines()
            .any(|line| line.strip_prefix("portico_propagation_seconds_count ").is_some_and(|count| count != "0"))
    );
}
