//! Upgrading and rolling back under load.

use serde_json::{Value, json};

use crate::harness::*;

const REVISION: &str = "portico.dev/revision";

fn images(pod: &Value) -> Vec<&str> {
    pod["spec"]["containers"].as_array().unwrap().iter().map(|it| it["image"].as_str().unwrap()).collect()
}

/// Gateways that drain and have a name, with one route that they all share. Returns their URLs once they answer.
async fn named_gateways(test: &Test, names: &[&str]) -> Vec<String> {
    test.configure_class(json!({"proxy": {"drain": {"delaySeconds": 8, "timeoutSeconds": 30}}})).await;
    test.backend("app").await;
    for name in names {
        let named =
            json!({"name": "named", "protocol": "HTTP", "port": 80, "hostname": format!("{name}.$NS.example.com")});
        test.gateway(name, json!({"listeners": [{"name": "http", "protocol": "HTTP", "port": 80}, named]})).await;
    }
    test.route("shared", names[0], "/", "app").await;
    let parents: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    test.patch("HTTPRoute", "shared", json!({"spec": {"parentRefs": parents}})).await;
    let mut urls = Vec::new();
    for name in names {
        let url = url(&test.wait_programmed(name).await, 80, "/");
        wait_served(&url, "app").await;
        let records = async || check(test.generated("DNSRecord", name).await.len(), |count| *count == 2);
        eventually("A and AAAA records", records).await;
        urls.push(url);
    }
    urls
}

/// All that clients rely on: Services with their node ports and addresses, and DNS records.
async fn exposure(test: &Test) -> Vec<Value> {
    let mut all = Vec::new();
    for kind in ["Service", "DNSRecord", "Gateway"] {
        all.extend(test.list(kind, "").await.iter().map(|it| {
            let (metadata, status) = (&it["metadata"], &it["status"]);
            json!([metadata["uid"], metadata["generation"], it["spec"], status["loadBalancer"], status["addresses"]])
        }));
    }
    all
}

/// Waits until Portico's image is this one in every Pod of the test's namespace, the terminating ones included.
async fn wait_proxies_run(test: &Test, image: &str) {
    let attempt = async || {
        let pods = test.list("Pod", "portico.dev/gateway-uid").await;
        let sidecars: Vec<String> = pods.iter().map(|pod| images(pod).pop().unwrap().to_owned()).collect();
        check(sidecars, |all| !all.is_empty() && all.iter().all(|sidecar| sidecar == image))
    };
    eventually(image, attempt).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn an_upgrade_in_place_and_its_rollback_lose_no_request() {
    let (test, portico) = Test::start_with_own_portico("in-place").await;
    let urls = named_gateways(&test, &["web"]).await;
    let first = images(&portico.leader(&test).await)[0].to_owned();
    let (plane, before) = (portico.control_plane(&test).await, exposure(&test).await);
    let load = Load::start(urls);

    // For trying an upgrade between two builds: the cluster has the earlier, and this names the later.
    let next = std::env::var("UPGRADE_TO_IMAGE").unwrap_or_else(|_| first.clone());
    for image in [tag(&next, "in-place"), first] {
        portico.configure(&test, Some(&image), &[("PORTICO_IMAGE", &image), ("PORTICO_LOG_FORMAT", "json")]).await;
        wait_proxies_run(&test, &image).await;
        test.wait_condition("ControlPlane", &plane, "Updated=True").await;
        let only_new = |pods: &Vec<Value>| pods.len() == 1 && images(&pods[0]) == [&image];
        eventually("the control plane", async || check(portico.pods(&test, "control-plane").await, only_new)).await;
        assert_eq!(test.get("Gateway", "web").await["metadata"]["labels"][REVISION], plane);
    }
    load.finish().await;
    assert_eq!(exposure(&test).await, before);

    let log =
        kubectl(&test.expand("logs --namespace $NS-system --selector portico.dev/revision --tail -1"), "").unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "serving"), "{log}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn revisions_move_gateways_halt_on_failure_and_roll_back_without_losing_a_request() {
    let (test, portico) = Test::start_with_own_portico("revisions").await;
    let urls = named_gateways(&test, &["a", "b", "pinned"]).await;
    let image = images(&portico.leader(&test).await)[0].to_owned();
    let next = tag(&image, "next");
    // The ControlPlane's first revision has its name.
    let (first, before) = (portico.control_plane(&test).await, exposure(&test).await);
    let edit = async |spec: Value| test.patch("ControlPlane", &first, json!({"spec": spec})).await;
    let wait = async |condition: &str| test.wait_condition("ControlPlane", &first, condition).await;
    let status =
        async |field: &str| test.get("ControlPlane", &first).await["status"][field].as_str().unwrap().to_owned();
    let labels = async || -> Vec<String> {
        let gateways = test.list("Gateway", "").await;
        gateways.iter().map(|it| it["metadata"]["labels"][REVISION].as_str().unwrap().to_owned()).collect()
    };
    let wait_revisions = async |wanted: &[&String]| {
        let attempt = async || {
            let mut names = Vec::new();
            for kind in ["Deployment", "Lease"] {
                let all = test.list_in(&portico.namespace, kind, "").await;
                let of_revision = |it: &Value| Some(it["metadata"]["ownerReferences"][0]["name"].as_str()?.to_owned());
                names.extend(all.iter().filter_map(of_revision));
            }
            check(names, |names| names.len() == 2 * wanted.len() && names.iter().all(|name| wanted.contains(&name)))
        };
        eventually("the other revisions to go", attempt).await;
    };
    test.annotate("Gateway", "pinned", "portico.dev/pin-revision", Some(&first)).await;
    let load = Load::start(urls);

    // A control plane that never becomes ready gets no Gateway.
    tag("localhost/echo:dev", "broken");
    edit(json!({"version": "broken", "updateStrategy": {"type": "RevisionBased", "maxConcurrentGateways": 1}})).await;
    test.wait("ControlPlane", &first, "a new target", |it| it["status"]["targetRevision"].as_str() > Some(&first))
        .await;
    test.wait_condition("ControlPlaneRevision", &status("targetRevision").await, "Ready=False").await;
    wait("Ready=True").await;

    // Proxies that never become ready halt the move at the first Gateway.
    portico.configure(&test, None, &[("PORTICO_ENVOY_IMAGE", "localhost/echo:dev")]).await;
    assert_eq!(labels().await, [first.as_str(); 3]);
    edit(json!({"version": "next", "updateStrategy": {"progressDeadlineSeconds": 3}})).await;
    let message = wait("Updated=False/Halted").await;
    assert!(message.contains(&test.expand("Gateway $NS/a has not")), "{message}");
    assert_eq!(labels().await, [&*status("targetRevision").await, &first, &first]);
    assert_eq!(status("activeRevision").await, first);
    edit(json!({"updateStrategy": {"rollbackTo": first, "progressDeadlineSeconds": null}})).await;
    wait("Updated=True").await;
    assert_eq!(labels().await, [first.as_str(); 3]);

    let envoy = test.get("ControlPlaneRevision", &first).await["spec"]["envoyImage"].take();
    portico.configure(&test, None, &[("PORTICO_ENVOY_IMAGE", envoy.as_str().unwrap())]).await;
    edit(json!({"updateStrategy": {"rollbackTo": null, "pruneAfterSeconds": 0}})).await;
    assert!(wait("Updated=True").await.contains("1 pinned"));
    let second = status("activeRevision").await;
    assert_eq!(labels().await, [second.as_str(), &second, &first]);
    for (gateway, sidecar) in [("a", &next), ("b", &next), ("pinned", &image)] {
        assert_eq!(images(&test.get("Deployment", &test.proxy_name(gateway)).await["spec"]["template"])[1], sidecar);
    }
    wait_revisions(&[&first, &second]).await;

    // With the first revision stopped, the second writes its own Gateways' entries and leaves the pinned one's.
    portico.scale(&test, "operator", 0).await;
    let selector = format!("--namespace {} --selector {REVISION}={first}", portico.namespace);
    kubectl(&format!("scale deployment --replicas 0 {selector}"), "").unwrap();
    eventually("one control plane", async || check(portico.pods(&test, "control-plane").await.len(), |it| *it == 1))
        .await;
    test.patch(
        "HTTPRoute",
        "shared",
        json!({"spec": {"rules": [{"backendRefs": [{"name": "app", "port": 8080, "weight": 2}]}]}}),
    )
    .await;
    let current = |route: &Value| -> Vec<String> {
        let entries = route["status"]["parents"].as_array().unwrap().iter();
        let current = entries.filter(|it| it["conditions"][0]["observedGeneration"] == route["metadata"]["generation"]);
        current.map(|entry| entry["parentRef"]["name"].as_str().unwrap().to_owned()).collect()
    };
    let route = test.wait("HTTPRoute", "shared", "two current entries", |route| current(route) == ["a", "b"]).await;
    assert_eq!(route["status"]["parents"].as_array().unwrap().len(), 3);
    portico.scale(&test, "operator", 1).await;
    test.wait("HTTPRoute", "shared", "three current entries", |route| current(route).len() == 3).await;

    edit(json!({"version": null, "updateStrategy": {"maxConcurrentGateways": 2}})).await;
    wait("Updated=True").await;
    assert_eq!(labels().await, [first.as_str(); 3]);
    wait_revisions(&[&first]).await;
    wait_proxies_run(&test, &image).await;
    load.finish().await;
    assert_eq!(exposure(&test).await, before);
    assert!(test.get("Gateway", "a").await["metadata"]["annotations"]["portico.dev/move"].is_null());
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn a_move_that_a_tenant_dates_in_the_future_is_thrown_away() {
    let test = Test::start("forged-move").await;
    test.configure_class(json!({"proxy": {"replicas": 0}})).await;
    test.gateway("web", json!({})).await;
    let gateway = test.wait("Gateway", "web", "a revision", |it| it["metadata"]["labels"][REVISION].is_string()).await;
    let forged = json!({"from": [], "at": "2999-01-01T00:00:00Z", "programmed": true});

    test.annotate("Gateway", "web", "portico.dev/move", Some(&forged.to_string())).await;

    test.wait("Gateway", "web", "no move", |it| it["metadata"]["annotations"]["portico.dev/move"].is_null()).await;
    test.wait_condition("ControlPlane", gateway["metadata"]["labels"][REVISION].as_str().unwrap(), "Updated=True")
        .await;
}
