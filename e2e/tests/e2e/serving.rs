//! From the example's manifests to answered requests, and the conditions on the way.

use serde_json::json;

use crate::harness::*;

/// The example as it is, but under a domain of the test's own.
async fn apply_example(test: &Test, manifest: &str) {
    test.apply(&manifest.replace("apps.example.com", "$NS.example.com")).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_example_answers_by_name_over_http_and_https() {
    let test = Test::start("example").await;
    let certificate = test.tls_secret("apps-tls", "*.$NS.example.com").await;
    test.backend("hello").await;
    test.backend("private").await;
    apply_example(&test, include_str!("../../../examples/quickstart/gateway.yaml")).await;
    apply_example(&test, include_str!("../../../examples/quickstart/route.yaml")).await;
    test.apply(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: private}
spec:
  parentRefs: [{name: apps, sectionName: https}]
  hostnames: [private.$NS.example.com]
  rules: [{backendRefs: [{name: private, port: 8080}]}]
",
    )
    .await;

    let address = test.wait_programmed("apps").await;
    test.wait_condition("Gateway", "apps", "DNSReady=True").await;
    assert_eq!(dig(&test.expand("hello.$NS.example.com"), if address.contains(':') { "AAAA" } else { "A" }), [address]);
    wait_served(&test.expand("http://hello.$NS.example.com/"), "hello").await;
    for backend in ["hello", "private"] {
        let url = test.expand(&format!("https://{backend}.$NS.example.com/"));
        eventually(&url, async || check(answer_with(https(&certificate), &url).await, |got| got == backend)).await;
    }
    assert_eq!(answer(&test.expand("http://private.$NS.example.com/")).await, "404");
    let stranger = test.tls_secret("unused", "*.$NS.example.com").await;
    let refusal = answer_with(https(&stranger), &test.expand("https://hello.$NS.example.com/")).await;
    assert!(refusal.contains("InvalidCertificate"), "{refusal}");

    // The class `portico` has no parameters, so these are the defaults.
    let autoscaler = test.get("HorizontalPodAutoscaler", "apps-portico").await;
    assert_eq!((&autoscaler["spec"]["minReplicas"], &autoscaler["spec"]["maxReplicas"]), (&json!(1), &json!(10)));
    assert_eq!(test.get("PodDisruptionBudget", "apps-portico").await["spec"]["maxUnavailable"], 1);
    assert_eq!(test.get("Gateway", "apps").await["metadata"]["labels"]["portico.dev/revision"], "default");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_missing_backend_is_named_and_heals() {
    let test = Test::start("backend").await;
    test.gateway("web", json!({})).await;
    test.route("web", "web", "/", "late").await;
    let url = url(&test.wait_programmed("web").await, 80, "/");
    let message =
        test.wait_condition_at("HTTPRoute", "web", "/status/parents/0", "ResolvedRefs=False/BackendNotFound").await;
    assert!(message.contains("late"), "{message}");
    wait_served(&url, "500").await;

    test.backend("late").await;
    test.wait_condition_at("HTTPRoute", "web", "/status/parents/0", "ResolvedRefs=True").await;
    wait_served(&url, "late").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_missing_secret_is_named_and_heals_and_holds_up_neither_address_nor_name() {
    let test = Test::start("secret").await;
    let hostname = test.expand("$NS.example.com");
    let tls = json!({"certificateRefs": [{"name": "late-tls"}]});
    let listener = json!({"name": "https", "protocol": "HTTPS", "port": 443, "hostname": hostname, "tls": tls});
    test.backend("app").await;
    test.gateway("web", json!({"listeners": [listener]})).await;
    test.route("web", "web", "/", "app").await;
    let unresolved = "ResolvedRefs=False/InvalidCertificateRef";
    let message = test.wait_condition_at("Gateway", "web", "/status/listeners/0", unresolved).await;
    assert!(message.contains("late-tls"), "{message}");
    test.wait_condition("Gateway", "web", "LoadBalancerReady=True").await;
    test.wait_condition("Gateway", "web", "DNSReady=True").await;
    test.wait_rolled_out(&test.proxy_name("web")).await;

    let certificate = test.tls_secret("late-tls", &hostname).await;
    test.wait_condition_at("Gateway", "web", "/status/listeners/0", "ResolvedRefs=True").await;
    let url = format!("https://{hostname}/");
    eventually(&url, async || check(answer_with(https(&certificate), &url).await, |got| got == "app")).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn deleting_a_gateway_removes_what_was_generated_for_it_and_nothing_else() {
    let test = Test::start("delete").await;
    let kinds =
        ["Pod", "Deployment", "Service", "ServiceAccount", "Secret", "HorizontalPodAutoscaler", "PodDisruptionBudget"];
    let infrastructure = test.parameters("scaled", json!({"proxy": {"autoscaling": {}}})).await;
    test.gateway("doomed", json!({"infrastructure": infrastructure})).await;
    let address = test.serving_gateway("kept", json!({})).await;
    test.wait_programmed("doomed").await;
    let uids = async |kind: &str, selector: &str| -> Vec<_> {
        test.list(kind, selector).await.into_iter().map(|mut object| object["metadata"]["uid"].take()).collect()
    };
    let mut others = Vec::new();
    for kind in kinds {
        assert_eq!(test.generated(kind, "doomed").await.len(), 1, "{kind}");
        others.push(uids(kind, "gateway.networking.k8s.io/gateway-name!=doomed").await);
    }

    test.delete("Gateway", "doomed").await;
    for (kind, others) in kinds.into_iter().zip(others) {
        eventually(&format!("only the other {kind}s"), async || check(uids(kind, "").await, |left| *left == others))
            .await;
    }
    assert_eq!(answer(&url(&address, 80, "/")).await, "app");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_proxy_shows_readiness_and_metrics_and_nothing_else_of_its_admin_interface() {
    let test = Test::start("admin").await;
    test.serving_gateway("web", json!({})).await;
    let pod = test.generated("Pod", "web").await.remove(0);
    let at = |path| url(pod["status"]["podIP"].as_str().unwrap(), 19001, path);
    assert_eq!(page(&at("/ready")).await.unwrap().0, 200);
    assert!(page(&at("/stats/prometheus")).await.unwrap().1.contains("envoy_http_downstream_rq_total"));
    for path in ["/", "/config_dump", "/certs", "/stats", "/stats/prometheus/x", "/server_info"] {
        assert_eq!(page(&at(path)).await.unwrap().0, 404, "{path}");
    }
    assert_eq!(http().build().unwrap().post(at("/healthcheck/fail")).send().await.unwrap().status(), 404);
}
