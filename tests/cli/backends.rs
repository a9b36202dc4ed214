//! Services, their ports and endpoints, and weights.

use std::collections::BTreeMap;

use crate::support::*;

#[tokio::test]
async fn the_last_endpoint_can_go_and_another_can_come() {
    let (old, new) = (echo_server("old").await, echo_server("new").await);
    let base = list([
        plain_gateway(),
        service("app", json!({"ports": [{"port": 80}]})),
        route("app", &[], [rule("/", "app")]),
    ]);
    let slice = |name, port, conditions| endpoint_slice(name, "app", json!([{"port": port}]), loopback(conditions));
    let (unready, terminating) =
        (json!({"ready": false}), json!({"ready": false, "serving": true, "terminating": true}));
    let mut run = Run::start(&[base.clone(), slice("old", old, json!({}))]).await;
    assert_eq!(run.get("example.com", "/").await.answer(), "old");

    for (slices, expected) in [
        (vec![slice("old", old, unready.clone())], "503"),
        (vec![slice("old", old, unready), slice("new", new, json!({"ready": true}))], "new"),
        (vec![], "503"),
        (vec![slice("old", old, terminating.clone())], "old"),
        (vec![slice("old", old, terminating), slice("new", new, json!({}))], "new"),
    ] {
        run.apply(&[base.clone(), list(slices)]).await;
        eventually(expected, async || run.get("example.com", "/").await.answer() == expected).await;
        for _ in 0..10 {
            assert_eq!(run.get("example.com", "/").await.answer(), expected);
        }
    }
}

#[tokio::test]
async fn a_headless_service_is_served_and_an_external_name_is_refused() {
    let ports = json!([{"port": echo_server("headless").await}]);
    let objects = [
        plain_gateway(),
        service("headless", json!({"clusterIP": "None", "ports": [{"port": 80}]})),
        endpoint_slice("by-hand", "headless", ports, loopback(Value::Null)),
        service("external", json!({"type": "ExternalName", "externalName": "db.example.com", "ports": [{"port": 80}]})),
        route("both", &[], [rule("/h", "headless"), rule("/e", "external")]),
    ];
    let status = check(&objects).route("both", "ResolvedRefs");
    assert!(status.starts_with("False/") && status.contains("ExternalName"), "{status}");
    let run = Run::start(&objects).await;
    assert_eq!(run.get("example.com", "/h").await.answer(), "headless");
    assert_eq!(run.get("example.com", "/e").await.answer(), "500");
}

#[tokio::test]
async fn a_service_port_leads_to_the_endpoint_port_of_its_name() {
    let ports = json!([
        {"name": "dgram", "port": 80, "protocol": "UDP"},
        {"name": "web", "port": 80, "targetPort": "http"},
        {"name": "admin", "port": 81, "targetPort": 80},
        {"name": "unlisted", "port": 82},
    ]);
    let endpoint_ports = json!([
        {"name": "admin", "port": echo_server("admin").await},
        {"name": "dgram", "port": echo_server("dgram").await, "protocol": "UDP"},
        {"name": "web", "port": echo_server("web").await},
    ]);
    let to_port =
        |port: u16| with(rule(&format!("/{port}"), "app"), "backendRefs", [json!({"name": "app", "port": port})]);
    let run = Run::start(&[
        plain_gateway(),
        service("app", json!({"type": "NodePort", "ports": ports})),
        endpoint_slice("app", "app", endpoint_ports, loopback(Value::Null)),
        route("app", &[], [80, 81, 82, 83].map(to_port)),
    ])
    .await;
    for (path, expected) in [("/80", "web"), ("/81", "admin"), ("/82", "503"), ("/83", "500")] {
        assert_eq!(run.get("example.com", path).await.answer(), expected, "{path}");
    }
}

#[tokio::test]
async fn weights_share_out_requests_and_a_bad_backend_fails_only_its_share() {
    let cases = [
        (vec![("a", 3), ("b", 1)], vec![("a", 75), ("b", 25)]),
        (vec![("a", 1_000_000), ("b", 1_000_000), ("a", 0)], vec![("a", 50), ("b", 50)]),
        (vec![("a", 1), ("b", 2), ("a", 1)], vec![("a", 50), ("b", 50)]),
        (vec![("a", 0), ("missing", 0), ("b", 7)], vec![("b", 100)]),
        (vec![("a", 0), ("b", 0)], vec![("500", 100)]),
        (vec![], vec![("500", 100)]),
        (vec![("a", 3), ("missing", 1)], vec![("500", 25), ("a", 75)]),
        (vec![("a", 1), ("empty", 1)], vec![("503", 50), ("a", 50)]),
    ];
    let rules = cases.iter().enumerate().map(|(index, (weights, _))| {
        let references = weights.iter().map(|(name, weight)| json!({"name": name, "port": 80, "weight": weight}));
        with(rule(&format!("/{index}"), "a"), "backendRefs", references.collect::<Value>())
    });
    let backends = list([backend("a").await, backend("b").await, service("empty", json!({"ports": [{"port": 80}]}))]);
    let run = Run::start(&[plain_gateway(), backends, route("split", &[], rules.collect::<Value>())]).await;

    let mut connection = Connection::plain(run.port(HTTP)).await;
    for (index, (weights, expected)) in cases.iter().enumerate() {
        let mut counts: BTreeMap<String, i32> = BTreeMap::new();
        for _ in 0..1000 {
            let answer = connection.send(request("example.com", &format!("/{index}"))).await.answer();
            *counts.entry(answer).or_default() += 1;
        }
        // Envoy draws at random; 100 is more than six standard deviations.
        let is_near = |(answer, percent): &(&str, i32)| {
            counts.get(*answer).is_some_and(|count| (count - percent * 10).abs() < 100)
        };
        assert!(counts.len() == expected.len() && expected.iter().all(is_near), "{weights:?}: {counts:?}");
    }
}

#[tokio::test]
async fn a_service_import_has_its_own_endpoints() {
    let spec = json!({"type": "ClusterSetIP", "ports": [{"port": 80}]});
    let import = with(object("ServiceImport", "app", spec), "apiVersion", "multicluster.x-k8s.io/v1alpha1");
    let mut slice = endpoint_slice("far", "app", json!([{"port": echo_server("far").await}]), loopback(Value::Null));
    slice["metadata"]["labels"] = json!({"multicluster.kubernetes.io/service-name": "app"});
    let reference = json!({"group": "multicluster.x-k8s.io", "kind": "ServiceImport", "name": "app", "port": 80});
    let rules = [rule("/", "app"), with(rule("/far", "app"), "backendRefs", [reference])];
    let run = Run::start(&[plain_gateway(), backend("app").await, import, slice, route("both", &[], rules)]).await;
    for (path, expected) in [("/", "app"), ("/far", "far")].repeat(10) {
        assert_eq!(run.get("example.com", path).await.answer(), expected);
    }
}

#[tokio::test]
async fn a_dual_stack_service_is_reached_over_its_first_family_that_has_endpoints() {
    let listener = tokio::net::TcpListener::bind("[::1]:0").await.unwrap();
    let ports = json!([{"port": listener.local_addr().unwrap().port()}]);
    tokio::spawn(async { axum::serve(listener, echo_app("v6")).await });
    let v6 = with(endpoint_slice("v6", "app", ports, json!([{"addresses": ["::1"]}])), "addressType", "IPv6");
    let v4 = endpoint_slice("v4", "app", json!([{"port": echo_server("v4").await}]), loopback(Value::Null));
    let base = list([plain_gateway(), route("app", &[], [rule("/", "app")]), v4.clone()]);
    let mut run = Run::start(std::slice::from_ref(&base)).await;

    for (families, slice, expected) in
        [(["IPv6", "IPv4"], &v6, "v6"), (["IPv4", "IPv6"], &v6, "v4"), (["IPv6", "IPv4"], &v4, "v4")]
    {
        let service = service("app", json!({"ipFamilies": families, "ports": [{"port": 80}]}));
        run.apply(&[base.clone(), service, slice.clone()]).await;
        for _ in 0..10 {
            assert_eq!(run.get("example.com", "/").await.answer(), expected, "{families:?}");
        }
    }
}
