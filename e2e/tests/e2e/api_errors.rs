//! An API server that fails lists and writes, and holds far more than Portico needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::harness::*;

/// Imposes `verdict` on lists of `plural`. The count is of the calls that it has met.
fn obstruct_lists(front: &Front, plural: &'static str, verdict: Verdict) -> (Rule, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counting = count.clone();
    let rule = front.rule(move |call| call.lists(plural).then(|| (counting.fetch_add(1, Relaxed), verdict).1));
    (rule, count)
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn proxies_keep_their_configuration_while_a_list_fails_or_hangs() {
    let (test, portico, front) = Test::start_behind_front("lists").await;
    let address = test.serving_gateway("web", json!({})).await;
    test.route("web", "web", "/kept", "app").await;
    wait_served(&url(&address, 80, "/"), "404").await;
    let load = Load::start([url(&address, 80, "/kept")]);

    let (failing, refused) = obstruct_lists(&front, "gateways", Verdict::Refuse(500));
    let plane = pod_ip(&portico.pods(&test, "control-plane").await[0]).unwrap();
    let closed = Arc::new(AtomicUsize::new(0));
    let closing = closed.clone();
    let _expiry = front.rule(move |call| {
        let is_it = call.pod == plane && call.is_watch && call.path.ends_with("/gateways");
        (is_it && closing.fetch_add(1, Relaxed) == 0).then_some(Verdict::Close)
    });
    eventually("the list to be tried again", async || check(refused.load(Relaxed), |count| *count >= 2)).await;
    drop(failing);
    let listener = |port: u16| json!({"name": format!("http-{port}"), "protocol": "HTTP", "port": port});
    test.gateway("web", json!({"listeners": [listener(80), listener(81)]})).await;
    wait_served(&url(&address, 81, "/kept"), "app").await;

    let (hanging, held) = obstruct_lists(&front, "endpointslices", Verdict::Stall);
    let old = portico.pods(&test, "control-plane").await.remove(0);
    test.delete("Pod", &key(&old)).await;
    test.wait_gone("Pod", &key(&old)).await;
    test.route("later", "web", "/later", "app").await;
    let waits_for_the_list = async || {
        let pod = portico.pods(&test, "control-plane").await.first().and_then(pod_ip).ok_or(None)?;
        let answer = page(&url(&pod.to_string(), 8080, "/readyz")).await.ok();
        check(answer, |it| it.as_ref().is_some_and(|it| it.0 == 503 && it.1.contains("EndpointSlice")))
    };
    eventually("a control plane that is not ready", waits_for_the_list).await;
    eventually("the list to hang", async || check(held.load(Relaxed), |count| *count > 0)).await;
    assert_eq!(answer(&url(&address, 80, "/later")).await, "404");
    drop(hanging);
    wait_served(&url(&address, 80, "/later"), "app").await;
    load.finish().await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn secrets_that_nothing_refers_to_are_never_read() {
    const SIZE: usize = 200_000;
    let (test, portico, front) = Test::start_behind_front("secrets").await;
    let release = async |index: usize| {
        let (metadata, data) = (json!({"name": format!("release-{index}")}), json!({"release": "x".repeat(SIZE)}));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        test.try_apply(&secret).await.unwrap();
    };
    test.configure_class(json!({"proxy": {"replicas": 0}})).await;
    stream::iter(0..25).for_each(&release).await;
    portico.restart_operator(&test).await;
    test.tls_secret("site", "a.test").await;
    let tls = json!({"certificateRefs": [{"name": "site"}]});
    test.gateway("web", json!({"listeners": [{"name": "https", "protocol": "HTTPS", "port": 443, "tls": tls}]})).await;
    test.wait_condition_at("Gateway", "web", "/status/listeners/0", "ResolvedRefs=True").await;
    let old = portico.pods(&test, "control-plane").await.remove(0);
    test.delete("Pod", &key(&old)).await;
    test.wait_gone("Pod", &key(&old)).await;
    stream::iter(25..50).for_each(&release).await;

    // The deletion comes after them in the same watch.
    test.delete("Secret", "site").await;
    test.wait_condition_at("Gateway", "web", "/status/listeners/0", "ResolvedRefs=False").await;
    let delivered = front.bytes_delivered("secrets");
    assert!((1..10 * SIZE).contains(&delivered), "{delivered} bytes of Secrets");
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn status_converges_through_conflicts_and_a_new_leader_and_then_rests() {
    const ROUTES: usize = 300;
    let (test, portico, front) = Test::start_behind_front("conflicts").await;
    test.patch("ControlPlane", &portico.control_plane(&test).await, json!({"spec": {"replicas": 2}})).await;
    test.patch("Deployment", &portico.operator(), json!({"spec": {"replicas": 2}})).await;
    let address = test.serving_gateway("web", json!({})).await;
    let accepted = json!({
        "type": "Accepted", "status": "True", "reason": "Accepted", "message": "theirs",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let parent = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "theirs"});
    let theirs = json!({"parentRef": parent, "controllerName": "example.com/other", "conditions": [accepted]});
    test.patch_status("HTTPRoute", "web", json!({"parents": [theirs]})).await;

    let attempts = AtomicUsize::new(0);
    let _conflicts = front.rule(move |call| {
        let is_status = call.is_write() && call.path.ends_with("/status");
        (is_status && attempts.fetch_add(1, Relaxed).is_multiple_of(3)).then_some(Verdict::Refuse(409))
    });
    for index in 0..ROUTES {
        test.route(&format!("route-{index}"), "web", &format!("/{index}"), "app").await;
        if index == ROUTES / 2 {
            let leases = test.list_in(&portico.namespace, "Lease", "").await;
            let leads = |pod: &Value| leases.iter().any(|it| it["spec"]["holderIdentity"] == pod["metadata"]["name"]);
            let leader = portico.pods(&test, "control-plane").await.into_iter().find(leads).unwrap();
            test.delete("Pod", &key(&leader)).await;
        }
    }
    let assign = async |to: &str| {
        let annotations = json!({portico_e2e::load_balancer::ADDRESSES: to});
        test.gateway("web", json!({"infrastructure": {"annotations": annotations}})).await;
    };
    assign("").await;
    test.wait_condition("Gateway", "web", "Programmed=False/AddressNotAssigned").await;
    assign(&address).await;
    assert_eq!(test.wait_programmed("web").await, address);

    let is_accepted = |route: &Value| {
        let mut parents = route["status"]["parents"].as_array().into_iter().flatten();
        parents.find(|it| it["controllerName"] == portico.controller_name).is_some_and(|ours| {
            let found = condition(ours, "Accepted");
            found["status"] == "True" && found["observedGeneration"] == route["metadata"]["generation"]
        })
    };
    let accepted = async || test.list("HTTPRoute", "").await.iter().filter(|it| is_accepted(it)).count();
    eventually("every route's status", async || check(accepted().await, |count| *count == ROUTES + 1)).await;
    let counts_all = |gateway: &Value| gateway["status"]["listeners"][0]["attachedRoutes"] == ROUTES + 1;
    test.wait("Gateway", "web", "to count every route", counts_all).await;
    assert_eq!(test.get("HTTPRoute", "web").await["status"]["parents"][0], theirs);
    let is_quiet = async || {
        front.take_writes();
        tokio::time::sleep(Duration::from_secs(5)).await;
        check(front.take_writes(), Vec::is_empty)
    };
    eventually("the writes to end", is_quiet).await;
}
