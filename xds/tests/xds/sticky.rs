//! Sticky rules, whose backends share a cluster that reaches Envoy before the rule does.

use portico_routing::Kind;
use portico_routing::api::Object;
use portico_xds::ResourceType::{Cluster, Endpoints, Routes};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::client::*;
use crate::rig::*;
use crate::support::*;

const HOST: &str = "staff.example.com";

fn site(backends: &[Object], rules: &[Value]) -> Vec<Object> {
    let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": [HOST], "rules": rules});
    [&gateway(json!([http(HTTP)]))[..], backends, &[object(Kind::HttpRoute, "site", spec)]].concat()
}

fn weighted_rule(path: &str, weights: &[(&str, u32)]) -> Value {
    let backends = weights.iter().map(|(name, weight)| json!({"name": name, "port": 80, "weight": weight}));
    json!({
        "matches": [{"path": {"value": path}}],
        "sessionPersistence": {"type": "Header", "sessionName": "session"},
        "backendRefs": Value::from_iter(backends),
    })
}

#[tokio::test]
async fn a_sticky_rule_never_reaches_the_backends_of_a_rule_that_takes_its_place() {
    let backends = backends().await;
    let public = sticky_rule("/", "blue");
    let mut admin = sticky_rule("/admin", "green");
    let authorizer = json!({"protocol": "HTTP", "backendRef": {"name": "authorizer", "port": 80}, "http": {}});
    admin["filters"] = json!([{"type": "ExternalAuth", "externalAuth": authorizer}]);
    let mut rig = Rig::start(&site(&backends, std::slice::from_ref(&public))).await;
    let request = get(HTTP, HOST, "/");
    let load = Load::start(rig.address, &[request; 4]).await;

    for _ in 0..3 {
        for rules in [&[&admin, &public][..], &[&public, &admin], &[&admin, &public], &[&public]] {
            rig.apply(&site(&backends, &Vec::from_iter(rules.iter().copied().cloned()))).await;
        }
    }

    assert_eq!(load.finish().await[&request], ["blue"]);
}

#[test]
fn rules_with_the_same_backends_keep_their_own_weights_which_change_only_endpoints() {
    let backends = [service("blue"), slice("blue", "192.0.2.1"), service("green"), slice("green", "192.0.2.2")];
    let world = |blue| {
        let even = weighted_rule("/even", &[("blue", 1), ("green", 1)]);
        World::new(site(&backends, &[even, weighted_rule("/", &[("blue", blue), ("green", 1)])]))
    };
    let (before, after) = (world(1), world(9));
    let changed = |kind| {
        let (before, after) = (before.snapshot(), after.snapshot());
        assert_eq!(before.resources(kind).count(), after.resources(kind).count());
        before.resources(kind).zip(after.resources(kind)).filter(|(old, new)| old != new).count()
    };

    assert_eq!(after.snapshot().resources(Cluster).count(), 2);
    assert_eq!([Cluster, Routes, Endpoints].map(changed), [0, 0, 1]);
}

/// An endpoint finds its TLS settings in the cluster by its backend's position, and the two are sent apart.
#[test]
fn a_pool_whose_backends_change_position_is_another_cluster() {
    let names = |services: &[&str], order: [&str; 3]| {
        let services = Vec::from_iter(services.iter().copied().map(service));
        let snapshot = World::new(site(&services, &[weighted_rule("/", &order.map(|name| (name, 1)))])).snapshot();
        Vec::from_iter(snapshot.resources(Cluster).map(|(name, _)| name.to_string()))
    };
    let all = ["a", "b", "c"];

    assert_ne!(names(&all, all), names(&all, ["b", "a", "c"]));
    assert_ne!(names(&all, all), names(&["b", "c"], all));
}

/// The backend that answers, and the session that the proxy offers.
async fn visit(rig: &Rig, session: Option<&str>) -> (String, Option<String>) {
    let mut stream = BufReader::new(TcpStream::connect((rig.address, HTTP)).await.unwrap());
    let session = session.map(|value| format!("session: {value}\r\n")).unwrap_or_default();
    stream.write_all(format!("GET / HTTP/1.1\r\nhost: {HOST}\r\n{session}\r\n").as_bytes()).await.unwrap();
    let head = read_head(&mut stream).await.unwrap();
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    (header("backend: ").unwrap(), header("session: "))
}

#[tokio::test]
async fn sessions_and_requests_outlast_changes_of_weights_and_of_other_backends() {
    let backends = backends().await;
    let objects = |weights: &[(&str, u32)]| site(&backends, &[weighted_rule("/", weights)]);
    let mut rig = Rig::start(&objects(&[("blue", 1), ("green", 1)])).await;
    let (first, session) = visit(&rig, None).await;
    let other = if first == "blue" { "green" } else { "blue" };
    let request = get(HTTP, HOST, "/");
    let load = Load::start(rig.address, &[request; 4]).await;

    for weights in [
        &[("blue", 1), ("green", 1000)][..],
        &[("blue", 1000), ("green", 1)],
        &[(other, 1000), (&twin_of(other), 1000), (&first, 1)],
    ] {
        rig.apply(&objects(weights)).await;
        for _ in 0..10 {
            assert_eq!(visit(&rig, session.as_deref()).await.0, first, "{weights:?}");
        }
    }

    assert_eq!(load.finish().await[&request], ["blue", "green"]);
}
