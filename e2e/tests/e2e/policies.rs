//! Policies, from the API server to the proxy and back into their status.

use serde_json::{Value, json};

use crate::harness::*;

const ANCESTOR: &str = "/status/ancestors/0";

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_examples_policies_take_effect_and_follow_their_secret() {
    let test = Test::start("policies").await;
    let certificate = test.tls_secret("apps-tls", "*.$NS.example.com").await;
    test.backend("hello").await;
    let https_listener =
        json!({"name": "https", "protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": "apps-tls"}]}});
    test.gateway("apps", json!({"listeners": [{"name": "http", "protocol": "HTTP", "port": 80}, https_listener]}))
        .await;
    test.route("hello", "apps", "/", "hello").await;
    let address = test.wait_programmed("apps").await;
    let plain = url(&address, 80, "/");
    wait_served(&plain, "hello").await;

    test.apply(include_str!("../../../examples/policies/policies.yaml")).await;
    let cause = test.wait_condition_at("SecurityPolicy", "staff-only", ANCESTOR, "ResolvedRefs=False").await;
    assert!(cause.ends_with("/users does not exist"), "{cause}");
    wait_served(&plain, "500").await;

    test.apply("{apiVersion: v1, kind: Secret, metadata: {name: users}, stringData: {.htpasswd: 'alice:{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM='}}").await;
    for (kind, name) in [("SecurityPolicy", "staff-only"), ("TrafficPolicy", "defaults"), ("ClientPolicy", "modern")] {
        test.wait_condition_at(kind, name, ANCESTOR, "Accepted=True").await;
    }
    wait_served(&plain, "401").await;
    let hostname = test.expand("hello.$NS.example.com");
    let client = https(&certificate).resolve(&hostname, (address.parse::<std::net::IpAddr>().unwrap(), 443).into());
    let request = client.build().unwrap().get(format!("https://{hostname}/")).basic_auth("alice", Some("wonder"));
    let response = request.send().await.unwrap();
    assert_eq!(response.headers()["strict-transport-security"], "max-age=31536000");
    assert_eq!(response.headers()["x-ratelimit-limit"], "100");
    assert_eq!(response.json::<Value>().await.unwrap()["headers"]["X-User"][0], "alice");
    let has_quic =
        |service: &Value| service["spec"]["ports"].as_array().unwrap().iter().any(|port| port["name"] == "udp-443");
    test.wait("Service", &test.proxy_name("apps"), "a port for HTTP/3", has_quic).await;

    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "hello"}], "disable": ["rateLimit.local"]});
    let mut rival =
        json!({"apiVersion": "portico.dev/v1", "kind": "TrafficPolicy", "metadata": {"name": "rival"}, "spec": spec});
    test.try_apply(&rival).await.unwrap();
    let cause = test.wait_condition_at("TrafficPolicy", "rival", ANCESTOR, "Accepted=False/Conflicted").await;
    assert!(cause.ends_with("/defaults takes precedence, since it is locked"), "{cause}");
    rival["spec"]["timeouts"] = json!({"request": "soon"});
    assert!(test.try_apply(&rival).await.unwrap_err().to_string().contains("spec.timeouts.request"));

    test.delete("TrafficPolicy", "defaults").await;
    test.wait_condition_at("TrafficPolicy", "rival", ANCESTOR, "Accepted=True").await;
    test.delete("SecurityPolicy", "staff-only").await;
    wait_served(&plain, "hello").await;
}
