//! The control plane's dealings with the API server: shared status, referenced Secrets and proxies' rejections.

use serde_json::{Value, json};

use crate::harness::{Test, answer_with, check, condition, eventually, https, kubectl};

fn controllers(route: &Value) -> Vec<&str> {
    let parents = route["status"]["parents"].as_array().into_iter().flatten();
    parents.filter_map(|parent| parent["controllerName"].as_str()).collect()
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn another_controllers_status_entry_stays_while_ours_comes_and_goes() {
    let test = Test::start("shared-status").await;
    test.route("web", "web", "/", "app").await;
    let accepted = json!({
        "type": "Accepted", "status": "True", "reason": "Accepted", "message": "theirs",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let parent = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "theirs"});
    let theirs = json!({"parentRef": parent, "controllerName": "example.com/other", "conditions": [accepted]});
    let patch = test.expand("patch httproute web -n $NS --subresource status --type merge --patch-file /dev/stdin");
    kubectl(&patch, &json!({"status": {"parents": [theirs]}}).to_string()).unwrap();

    test.gateway("web", json!({})).await;
    let route = test.wait("HTTPRoute", "web", "both entries", |route| controllers(route).len() == 2).await;
    assert_eq!(route["status"]["parents"][0], theirs);

    test.delete("Gateway", "web").await;
    let route = test.wait("HTTPRoute", "web", "only their entry", |route| controllers(route).len() == 1).await;
    assert_eq!(route["status"]["parents"], json!([theirs]));
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_listener_set_is_pending_once_its_gateway_is_gone() {
    let test = Test::start("orphan-set").await;
    let listeners = json!([{"name": "more", "protocol": "HTTP", "port": 81}]);
    let set = json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "ListenerSet", "metadata": {"name": "set"},
        "spec": {"parentRef": {"name": "web"}, "listeners": listeners},
    });
    kubectl(&test.expand("apply -n $NS -f -"), &set.to_string()).unwrap();
    test.gateway("web", json!({"allowedListeners": {"namespaces": {"from": "Same"}}})).await;
    test.wait_condition_at("ListenerSet", "set", "/status", "Accepted=True/Accepted").await;

    test.delete("Gateway", "web").await;
    test.wait_condition_at("ListenerSet", "set", "/status", "Accepted=Unknown/Pending").await;
    let has_none = |set: &Value| set["status"]["listeners"][0].is_null();
    test.wait("ListenerSet", "set", "no listeners", has_none).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_renewed_secret_is_served_and_a_deleted_one_is_reported() {
    let test = Test::start("renewal").await;
    test.tls_secret("tls", "renewal.test").await;
    let tls = json!({"certificateRefs": [{"name": "tls"}]});
    let listeners = json!([{"name": "https", "protocol": "HTTPS", "port": 443, "tls": tls}]);
    test.backend("app").await;
    test.gateway("web", json!({"listeners": listeners})).await;
    test.route("web", "web", "/", "app").await;
    let address = format!("{}:443", test.wait_programmed("web").await).parse().unwrap();

    let renewed = test.tls_secret("tls", "renewal.test").await;
    let client = || https(&renewed).resolve("renewal.test", address);
    eventually("the new certificate", async || {
        check(answer_with(client(), "https://renewal.test/").await, |it| it == "app")
    })
    .await;

    test.delete("Secret", "tls").await;
    test.wait_condition_at("Gateway", "web", "/status/listeners/0", "ResolvedRefs=False/InvalidCertificateRef").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_listener_that_a_proxy_rejects_shows_it_and_is_reported_to_other_replicas() {
    let test = Test::start("rejection").await;
    let address = test.serving_gateway("web", json!({})).await;
    let pod = test.generated("Pod", "web").await[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let squat = format!(
        "debug -n $NS {pod} --image localhost/busybox:dev --profile restricted -- /bin/busybox httpd -f -p 8081"
    );
    kubectl(&test.expand(&squat), "").unwrap();
    let ip = test.get("Pod", &pod).await["status"]["podIP"].as_str().unwrap().to_owned();
    eventually("the port to be taken", async || tokio::net::TcpStream::connect((ip.as_str(), 8081)).await).await;

    let listener = |port| json!({"name": format!("http-{port}"), "protocol": "HTTP", "port": port});
    test.gateway("web", json!({"listeners": [listener(80), listener(8081), listener(8082)]})).await;

    let message =
        test.wait_condition_at("Gateway", "web", "/status/listeners/1", "Programmed=False/ProxyRejected").await;
    assert!(message.contains("Address already in use"), "{message}");
    let status = test.get("Gateway", "web").await["status"].take();
    assert_eq!(condition(&status, "Programmed")["reason"], "ProxyRejected");
    assert_eq!(condition(&status["listeners"][2], "Programmed")["status"], "True");
    crate::harness::wait_served(&crate::harness::url(&address, 8082, "/"), "app").await;
    let is_reported = async || {
        let reports = test.list_in("portico-system", "Lease", "portico.dev/rejections").await;
        reports.iter().any(|lease| lease["metadata"]["annotations"].to_string().contains(&test.namespace))
    };
    eventually("a report for the other replicas", async || check(is_reported().await, |it| *it)).await;

    test.gateway("web", json!({"listeners": [listener(80)]})).await;
    test.wait_programmed("web").await;
    eventually("the report to go", async || check(is_reported().await, |it| !it)).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn another_replicas_report_of_a_rejection_reaches_status() {
    let test = Test::start("peer-report").await;
    test.serving_gateway("web", json!({})).await;
    let report = json!({test.expand("$NS/web"): [{"part": "80/*", "message": "seen elsewhere"}]});
    let metadata = json!({
        "name": test.namespace,
        "labels": {"portico.dev/rejections": "default"},
        "annotations": {"portico.dev/rejections": report.to_string()},
    });
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    test.defer("delete lease -n portico-system $NS --ignore-not-found");
    kubectl("apply -n portico-system -f -", &lease.to_string()).unwrap();

    let message =
        test.wait_condition_at("HTTPRoute", "web", "/status/parents/0", "Programmed=False/ProxyRejected").await;
    assert_eq!(message, "a proxy rejected 80/*: seen elsewhere");

    kubectl(&test.expand("delete lease -n portico-system $NS"), "").unwrap();
    test.wait_programmed("web").await;
}
