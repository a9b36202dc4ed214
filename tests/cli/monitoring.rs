//! The chart's alert rules and dashboard.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokio::net::UnixStream;

use crate::support::*;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn shipped(file: &str) -> String {
    std::fs::read_to_string(in_repository("charts/portico/monitoring").join(file)).unwrap()
}

fn promtool(action: &str, file: &Path) {
    let outcome = finish(Command::new(tool("promtool")).args([action, "rules"]).arg(file), "");
    assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
}

#[test]
fn every_alert_fires_on_a_fault_and_none_on_health() {
    promtool("check", &in_repository("charts/portico/monitoring/alerts.yaml"));
    promtool("test", &in_repository("tests/cli/alerts.yaml"));
}

#[test]
fn the_dashboards_queries_are_valid() {
    let dashboard: Value = serde_json::from_str(&shipped("dashboard.json")).unwrap();
    let queries = dashboard["panels"].as_array().unwrap().iter().filter_map(|it| it["targets"][0]["expr"].as_str());
    let rule = |(index, query): (usize, &str)| json!({"record": format!("panel_{index}"), "expr": query.replace("$__rate_interval", "5m")});
    let rules: Vec<Value> = queries.enumerate().map(rule).collect();
    assert!(rules.len() > 10);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    promtool("check", file.path());
}

#[test]
fn the_chart_installs_them_on_request() {
    let render = |values: &str| {
        let mut helm = Command::new(tool("helm"));
        helm.args(["template", "--kube-version=1.34.0", "--set", values]).arg(in_repository("charts/portico"));
        let outcome = finish(&mut helm, "");
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        // The CRDs are large, and slow to parse.
        let ours = outcome.stdout.split("\n---\n").filter(|document| document.contains("templates/monitoring.yaml"));
        ours.map(|document| serde_saphyr::from_str::<Value>(document).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(render("monitoring.labels.team=edge"), [Value::Null; 0]);

    let objects = render("monitoring.enabled=true,monitoring.dashboard=true,monitoring.labels.team=edge");

    let of_kind = |kind: &str| objects.iter().filter(|object| object["kind"] == kind).collect::<Vec<_>>();
    assert_eq!(of_kind("PodMonitor").len(), 2);
    assert_eq!(of_kind("PrometheusRule")[0]["spec"], serde_saphyr::from_str::<Value>(&shipped("alerts.yaml")).unwrap());
    assert_eq!(of_kind("ConfigMap")[0]["data"]["portico.json"], shipped("dashboard.json"));
    assert!(objects.iter().all(|object| object["metadata"]["labels"]["team"] == "edge"));
}

async fn scrape(run: &Run) -> String {
    let sockets = std::fs::read_dir(run.path(".scratch")).unwrap().next().unwrap().unwrap().path();
    let mut admin = Connection::over(UnixStream::connect(sockets.join("admin-1")).await.unwrap()).await;
    admin.text(request("admin", "/stats/prometheus")).await
}

#[tokio::test]
async fn a_proxy_has_the_metrics_that_they_use_and_none_for_each_route_or_hostname() {
    let app = backend("app").await;
    let serve = async |routes: usize| {
        let hostnames: Vec<String> = (0..routes).map(|index| format!("h{index}.test")).collect();
        let routes: Vec<Value> = hostnames.iter().map(|name| route(name, &[name], [rule("/", "app")])).collect();
        // A proxy has a count of the rate limit service's failures only once there has been one.
        let limits = json!({"global": {"rules": [{"requests": 1, "unit": "Day"}]}});
        let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "h0.test"}], "rateLimit": limits});
        let policy = with(object("TrafficPolicy", "limit", spec), "apiVersion", "portico.dev/v1");
        let (objects, address) = ([plain_gateway(), app.clone(), list(routes), policy], own_address());
        let mut run = Run::spawn(&objects, address, &["--redis-url", &format!("redis://{address}:6379")]);
        run.wait_for("Serving").await;
        for hostname in &hostnames {
            assert_eq!(run.get(hostname, &format!("/{hostname}")).await.answer(), "app");
        }
        scrape(&run).await
    };
    let (few, many) = (serve(1).await, serve(40).await);

    let series = |page: &str| page.lines().filter(|line| line.starts_with("envoy_")).count();
    assert!(series(&many) < series(&few) + 39, "{} series, then {}", series(&few), series(&many));
    let text = shipped("alerts.yaml") + &shipped("dashboard.json");
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names: BTreeSet<&str> = words.filter(|word| word.starts_with("envoy_")).collect();
    assert!(names.len() > 5);
    let is_served = |name: &str| ["{", "="].iter().any(|next| few.contains(&format!("{name}{next}")));
    assert_eq!(names.into_iter().filter(|name| !is_served(name)).collect::<Vec<_>>(), [""; 0]);
}
