//! Every metric of the last release is still served, with its type and labels.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::*;

/// Envoy has thousands. These are the ones that the manual, the alerts and the dashboard rely on.
const PROXY_METRICS: [&str; 7] = [
    "envoy_http_downstream_rq_",
    "envoy_http_downstream_cx_active",
    "envoy_cluster_upstream_rq_",
    "envoy_cluster_upstream_cx_active",
    "envoy_cluster_upstream_cx_connect_fail",
    "envoy_server_live",
    "envoy_control_plane_connected_state",
];

/// A line for each metric's type, and one for each label of each series.
fn lines(page: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for line in page.lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            lines.insert(name_and_type.replace(' ', ": "));
        } else if let Some((name, labels)) = line.split_once('{') {
            let labels = labels.split("\",").filter_map(|pair| pair.split_once("=\""));
            lines.extend(labels.map(|(label, _)| format!("{name} has the label {label}")));
        }
    }
    lines.retain(|line| line.starts_with("portico_") || PROXY_METRICS.iter().any(|prefix| line.starts_with(prefix)));
    lines
}

fn list_file(role: &str) -> PathBuf {
    PathBuf::from(format!("{}/release/metrics/{role}.txt", env!("CARGO_MANIFEST_DIR")))
}

fn missing(role: &str, page: &str) -> Vec<String> {
    let (released, present) = (std::fs::read_to_string(list_file(role)).unwrap(), lines(page));
    assert!(!released.is_empty(), "the list for {role} is empty");
    released.lines().filter(|line| !present.contains(*line)).map(str::to_owned).collect()
}

async fn scrape(role: &str, pod: &Value) -> String {
    let (port, path) = if role == "proxy" { (19001, "/stats/prometheus") } else { (8080, "/metrics") };
    page(&url(&pod_ip(pod).unwrap().to_string(), port, path)).await.unwrap().1
}

/// `make record-release` runs this against the release itself, and has the list written first.
pub async fn assert_released_metrics_exist(role: &str, pod: &Value) {
    if std::env::var_os("RECORD_RELEASE").is_some() {
        let list: String = lines(&scrape(role, pod).await).into_iter().map(|line| line + "\n").collect();
        std::fs::write(list_file(role), list).unwrap();
    }
    let attempt = async || check(missing(role, &scrape(role, pod).await), Vec::is_empty);
    eventually(&format!("the released metrics of the {role}"), attempt).await;
}

/// A metric with labels is served only once it has a series, so the test gives each a cause. The rate limit service's
/// are checked in `rate_limits.rs`, since a global limit starts that service in every installation.
#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn every_released_metric_is_still_served() {
    let (test, portico, front) = Test::start_behind_front("metrics").await;
    let provider = json!({"builtIn": {"replicas": 1}});
    let zone = json!({"domain": "$NS.example.org", "provider": provider, "controllerName": portico.controller_name});
    test.any_zone("$NS", zone).await;
    test.tls_secret("site", "www.$NS.example.org").await;
    let tls = json!({"certificateRefs": [{"name": "site"}]});
    let listeners = json!([
        {"name": "http", "protocol": "HTTP", "port": 80},
        {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": "www.$NS.example.org", "tls": tls},
    ]);
    test.serving_gateway("web", json!({"listeners": listeners})).await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    test.wait_rolled_out("$NS-system/portico-dns-$NS").await;

    let _broken_watches = front.rule(|call| call.is_watch.then_some(Verdict::Close));
    for role in ["operator", "control-plane", "dns"] {
        let pod = portico.pods(&test, role).await.into_iter().find(is_ready).unwrap();
        let has_failed = |page: &String| page.contains("portico_watch_errors_total{");
        eventually(&format!("the {role} to count a failed watch"), async || {
            check(scrape(role, &pod).await, has_failed)
        })
        .await;
        assert_released_metrics_exist(role, &pod).await;
    }
    assert_released_metrics_exist("proxy", &test.generated("Pod", "web").await[0]).await;
}

#[test]
fn a_metric_that_is_gone_or_has_another_type_or_label_is_named() {
    let page = "# TYPE portico_ratelimit_decisions counter\nportico_ratelimit_decisions_total{result=\"allowed\"} 2\n";
    let (type_, label) =
        ("portico_ratelimit_decisions: counter", "portico_ratelimit_decisions_total has the label result");

    assert_eq!(missing("ratelimit", page), [""; 0]);
    assert_eq!(missing("ratelimit", &page.replace('{', "{zone=\"a\",")), [""; 0]);
    assert_eq!(missing("ratelimit", &page.replace("counter", "gauge")), [type_]);
    assert_eq!(missing("ratelimit", &page.replace("result", "outcome")), [label]);
    assert_eq!(missing("ratelimit", &page.replace("decisions", "answers")), [type_, label]);
}
