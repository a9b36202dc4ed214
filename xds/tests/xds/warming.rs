//! A backend that never answers its health check holds up nobody else.

use portico_routing::api::Object;
use serde_json::json;

use crate::client::*;
use crate::rig::*;
use crate::support::*;

const SHOP: &str = "shop.example.com";
const BLOG: &str = "blog.example.com";

/// The blog's backend serves requests, and leaves its probes waiting.
async fn with_hung_probes() -> Vec<Object> {
    let respond = async |head: String| {
        if head.starts_with("GET /healthz") {
            std::future::pending::<()>().await;
        }
        "200 OK\r\nbackend: blog".to_owned()
    };
    let blog = local_service("blog", server(respond).await);
    [&gateway(json!([http(HTTP)]))[..], &backends().await, &blog, &[route("blog", BLOG, "blog")]].concat()
}

/// A policy allows ten seconds. The patch makes a wait for the probe outlast the test.
fn endless_health_check(seconds: &str) -> [Object; 2] {
    let cluster = "service/default/blog/80/trafficpolicy/default/blog";
    [health_check("blog", "10s"), patch("Cluster", cluster, "/health_checks/0/timeout", json!(seconds))]
}

#[tokio::test]
async fn a_new_or_edited_health_check_delays_no_other_endpoints_or_routes() {
    let base = with_hung_probes().await;
    let objects = |timeout: &str, shop: &[Object]| [&base[..], &endless_health_check(timeout), shop].concat();
    let (shop, blog) = (get(HTTP, SHOP, "/"), get(HTTP, BLOG, "/"));
    let mut rig = Rig::start(&[&base[..], &[route("shop", SHOP, "blue")]].concat()).await;
    let load = Load::start(rig.address, &[blog, shop]).await;

    for timeout in ["3600s", "7200s"] {
        rig.apply(&objects(timeout, &[route("shop", SHOP, "blue")])).await;

        let moved = local_service("blue", named_server("moved").await);
        rig.apply(&objects(timeout, &[&moved[..], &[route("shop", SHOP, "blue")]].concat())).await;
        rig.wait_for_answer(shop, "moved").await;

        rig.apply(&objects(timeout, &[route("shop", SHOP, "green"), health_check("shop", "10s")])).await;
        rig.wait_for_answer(shop, "green").await;
    }
    rig.wait_for_admin("/stats?filter=warming", |stats| stats.contains("warming_clusters: 1")).await;
    // Envoy does not ask a new stream for clusters while one is warming.
    let other = local_service("other", named_server("other").await);
    rig.apply_while_away(&objects("7200s", &[&other[..], &[route("shop", SHOP, "other")]].concat())).await;
    rig.wait_for_answer(shop, "other").await;

    let mut answers = load.finish().await;
    assert_eq!(answers[&blog], ["blog"]);
    answers.get_mut(&shop).unwrap().retain(|answer| !["blue", "moved", "green", "other"].contains(&answer.as_str()));
    assert_eq!(answers[&shop], [""; 0]);
}

#[tokio::test]
async fn a_new_proxy_does_not_wait_for_a_probe_that_hangs() {
    let objects =
        [&with_hung_probes().await[..], &endless_health_check("3600s"), &[route("shop", SHOP, "blue")]].concat();

    let rig = Rig::start(&objects).await;

    rig.wait_for_answer(get(HTTP, SHOP, "/"), "blue").await;
}
