//! The model and the statuses depend on the objects, and not on the order in which they arrive.

use std::collections::BTreeMap;

use portico_crds::CONTROLLER_NAME;
use portico_routing::model::Change;
use portico_routing::status::Status;
use portico_routing::{Engine, Kind, ObjectId};

use crate::support::*;

/// What a consumer holds that follows only the changes that the engine reports.
#[derive(Debug, Default, PartialEq)]
struct Output {
    parts: BTreeMap<String, Change>,
    statuses: BTreeMap<ObjectId, Status>,
}

impl Output {
    fn follow(&mut self, engine: &mut Engine) {
        engine.settle();
        engine.drain_changes(|_, change| self.record(change));
        for id in engine.take_status_changes() {
            match engine.status(&id) {
                Some(status) => self.statuses.insert(id, status),
                None => self.statuses.remove(&id),
            };
        }
    }

    fn record(&mut self, change: Change) {
        let (name, exists) = match &change {
            Change::Present => return,
            Change::Removed => return self.parts.clear(),
            Change::Port(port, chains) => (format!("port {port}"), chains.is_some()),
            Change::Secret(id, secret) => (format!("secret {id}"), secret.is_some()),
            Change::Table(id, table) => (format!("table {}/{}", id.port, id.hostname), table.is_some()),
            Change::Cluster(id, cluster) => (format!("cluster {id}"), cluster.is_some()),
            // No Service here has any.
            Change::Endpoints(..) => return,
        };
        if exists {
            self.parts.insert(name, change);
        } else {
            self.parts.remove(&name);
        }
    }
}

/// Objects that compete for a hostname and for a feature.
fn manifests() -> Vec<Manifest> {
    let on_gateway = "kind: Gateway, name: edge";
    let mut manifests = basics();
    manifests.extend(gateway_with_parameters("hostnames: {ownership: Exclusive}"));
    manifests.extend([
        route("red/shop", "shop.test").older(),
        route("blue/shop", "shop.test"),
        route("blue/all", "*.test"),
        policy(Kind::TrafficPolicy, "infra/a", on_gateway, "retry: {attempts: 1}"),
        policy(Kind::TrafficPolicy, "infra/b", on_gateway, "retry: {attempts: 2}, backend: {connectTimeout: 1s}"),
        policy(Kind::ClientPolicy, "infra/clients", on_gateway, "maxConnections: 100"),
        policy(Kind::SecurityPolicy, "red/login", "kind: HTTPRoute, name: shop", "basicAuth: {secretRef: {name: x}}"),
    ]);
    manifests
}

fn all_at_once() -> Output {
    let mut output = Output::default();
    output.follow(&mut World::new(manifests()).engine);
    assert!(output.parts.contains_key("table 80/shop.test"), "{output:?}");
    output
}

#[test]
fn every_order_of_arrival_gives_the_same_output() {
    let expected = all_at_once();
    let mut manifests = manifests();
    for mut fuzzer in portico_fuzz::cases(200) {
        fuzzer.random.shuffle(&mut manifests);
        let mut engine = Engine::new([CONTROLLER_NAME]);
        let mut output = Output::default();
        for manifest in &manifests {
            engine.apply(manifest.object());
            output.follow(&mut engine);
        }
        assert_eq!(output, expected);
    }
}

#[test]
fn an_object_that_goes_and_comes_back_leaves_no_trace() {
    let expected = all_at_once();
    for manifest in manifests() {
        let mut engine = World::new(manifests()).engine;
        let mut output = Output::default();
        output.follow(&mut engine);
        engine.remove(&manifest.object().id());
        output.follow(&mut engine);
        engine.apply(manifest.object());
        output.follow(&mut engine);
        assert_eq!(output, expected, "{}", manifest.object().id());
    }
}
