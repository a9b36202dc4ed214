//! `portico doctor`, `explain` and `collect` against an API server that answers with fixed lists.

use axum::Json;
use axum::http::Uri;
use axum::routing::{get, post};
use tempfile::TempDir;

use crate::support::*;

fn lists() -> Value {
    serde_saphyr::from_str(include_str!("cluster.yaml")).unwrap()
}

fn answer(lists: &Value, uri: &Uri) -> Value {
    let (plural, query) = (uri.path().rsplit('/').next().unwrap(), uri.query().unwrap_or_default());
    let found = lists.as_object().unwrap().iter().find(|(key, _)| {
        let (name, part) = key.split_once('?').unwrap_or((key, ""));
        name == plural && query.contains(part)
    });
    json!({"items": found.map(|(_, items)| items)})
}

/// Grants everything but the deletion of PodDisruptionBudgets.
fn review(mut review: Value) -> Value {
    let attributes = &review["spec"]["resourceAttributes"];
    let allowed = attributes["resource"] != "poddisruptionbudgets" || attributes["verb"] != "delete";
    let rules = [json!({"verbs": ["get", "list", "watch"], "apiGroups": ["*"], "resources": ["*"]})];
    review["status"] = json!({"allowed": allowed, "resourceRules": rules, "nonResourceRules": [], "incomplete": false});
    review
}

async fn run(lists: Value, folder: &TempDir, arguments: &str) -> Outcome {
    let api = axum::Router::new()
        .route("/version", get(async || Json(json!({"gitVersion": "v1.34.0"}))))
        .route("/apis/authorization.k8s.io/v1/{kind}", post(async |Json(body)| Json(review(body))))
        .fallback(async move |uri: Uri| Json(answer(&lists, &uri)));
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://127.0.0.1:{}", serve(api).await)}}],
    });
    std::fs::write(folder.path().join("config"), config.to_string()).unwrap();
    let mut command = portico();
    // Nothing is asked of the name server: the only zone is private, the record has failed and the URLs have addresses.
    command.current_dir(folder).args(arguments.split(' ')).args([
        "--kubeconfig",
        "config",
        "--resolver",
        "127.0.0.1:1",
    ]);
    tokio::task::spawn_blocking(move || finish(&mut command, "")).await.unwrap()
}

#[tokio::test]
async fn doctor_reads_workloads_statuses_and_records() {
    let outcome = run(lists(), &TempDir::new().unwrap(), "doctor -n shop").await;
    assert_eq!(outcome.code, 1, "{outcome:?}");
    for line in [
        "Kubernetes v1.34.0",
        "Deployment portico-operator: portico:1",
        "warning Halted: a Gateway failed",
        "ServiceAccount portico-operator may not delete poddisruptionbudgets\n",
        "GatewayClass portico\n└─ Gateway shop/edge: 192.0.2.1",
        "warning ProxiesNotReady: Deployment shop/edge has 1 of 2 Pods ready; Pod edge-b: Unschedulable: no Node fits",
        "BROKEN  ProxyOutOfSync: Pod edge-a is not connected to the control plane",
        "BROKEN  Newer: unknown",
        "warning StatusOutdated",
        "BROKEN  NoEndpoints: Service shop/edge has no ready endpoint for port 80",
        "DNSRecord www.example.com. AAAA ::1, in DNSZone inner",
        "BROKEN  ProviderError: DNSZone inner: busy",
        "warning ClassNotFound: GatewayClass absent does not exist",
        "warning ParentNotFound: Gateway shop/typo does not exist",
        "BROKEN  Conflicted: another is older",
        "warning OrphanedNames: no DNSRecord has old.example.com",
        "fix: Restore their DNSRecords",
    ] {
        assert_contains(&outcome.stdout, line);
    }
}

#[tokio::test]
async fn explain_follows_a_node_port_to_its_listener() {
    let folder = TempDir::new().unwrap();
    let by_node_port = run(lists(), &folder, "explain 192.0.2.1:30080").await.stdout;
    for line in
        ["ok      address", "Service shop/edge is of type NodePort", "admits only 192.0.2.0/24", "shop/cart rule 0"]
    {
        assert_contains(&by_node_port, line);
    }
    assert_contains(&run(lists(), &folder, "explain 192.0.2.1").await.stdout, "NodePortNeeded: use 30080");
}

#[tokio::test]
async fn an_unreadable_object_is_named_and_collected_and_the_rest_is_checked() {
    let mut lists = lists();
    let mut newer = lists["dnsrecords"][0].clone();
    newer["metadata"]["name"] = "mail".into();
    newer["spec"]["recordType"] = "MX".into();
    lists["dnsrecords"].as_array_mut().unwrap().insert(0, newer);
    lists["dnszones"][0]["status"].take();
    lists["httproutes"][0]["status"]["parents"] = "none".into();
    let folder = TempDir::new().unwrap();

    let report = run(lists.clone(), &folder, "doctor -n shop").await.stdout;
    assert_contains(&report, "Not all was checked: DNSRecord shop/mail cannot be read: unknown variant `MX`");
    assert_contains(&report, "Not all was checked: the status of HTTPRoute shop/cart cannot be read");
    assert_contains(&report, "ProviderError: DNSZone inner: busy");
    assert_contains(&report, "NoEndpoints");

    assert_eq!(run(lists, &folder, "collect all.tar.gz").await.code, 0);
    let mut unpack = std::process::Command::new("tar");
    unpack.current_dir(&folder).args(["-xzOf", "all.tar.gz", "portico/objects/dnsrecords.json"]);
    assert_contains(&finish(&mut unpack, "").stdout, "\"recordType\": \"MX\"");
}
