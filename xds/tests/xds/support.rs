//! An engine with its translator, and small manifests.

use std::collections::BTreeMap;

use portico_routing::api::Object;
use portico_routing::{Engine, Key, Kind, ObjectId};
use portico_xds::{Options, Snapshot, Translator};
use serde_json::{Value, json};

pub const CONTROLLER: &str = "portico.dev/gateway-controller";

pub struct World {
    pub engine: Engine,
    pub translator: Translator,
    /// As the translator handed them over, and as the engine reported them changed: what a consumer would hold.
    pub snapshots: BTreeMap<Key, Snapshot>,
    pub statuses: BTreeMap<ObjectId, Value>,
}

impl World {
    pub fn new(objects: impl IntoIterator<Item = Object>) -> Self {
        Self::with_options(Options::default(), objects)
    }

    pub fn with_options(options: Options, objects: impl IntoIterator<Item = Object>) -> Self {
        let (engine, translator) = (Engine::new([CONTROLLER]), Translator::new(options));
        let mut world = Self { engine, translator, snapshots: BTreeMap::new(), statuses: BTreeMap::new() };
        world.apply(objects);
        world
    }

    /// Returns the objects whose status had to be looked at again.
    pub fn apply(&mut self, objects: impl IntoIterator<Item = Object>) -> Vec<String> {
        objects.into_iter().for_each(|object| self.engine.apply(object));
        self.engine.settle();
        for (gateway, snapshot) in self.translator.update(&mut self.engine) {
            match snapshot {
                Some(snapshot) => self.snapshots.insert(gateway, snapshot),
                None => self.snapshots.remove(&gateway),
            };
        }
        let changed = self.engine.take_status_changes();
        for id in &changed {
            match self.engine.status(id) {
                Some(status) => self.statuses.insert(id.clone(), json!(status)),
                None => self.statuses.remove(id),
            };
        }
        changed.iter().map(ObjectId::to_string).collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshots[&gateway_key()].clone()
    }
}

pub fn gateway_key() -> Key {
    Key::new("default", "edge")
}

/// `name` may be `namespace/name`. `body` is the rest of the manifest.
pub fn manifest(kind: Kind, name: &str, mut body: Value) -> Object {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    body["metadata"]["namespace"] = json!(namespace);
    body["metadata"]["name"] = json!(name);
    Object::read(kind, &body).unwrap_or_else(|error| panic!("{error} in {body}"))
}

pub fn object(kind: Kind, name: &str, spec: Value) -> Object {
    manifest(kind, name, json!({"spec": spec}))
}

pub fn gateway(listeners: Value) -> [Object; 2] {
    [
        object(Kind::GatewayClass, "portico", json!({"controllerName": CONTROLLER})),
        object(Kind::Gateway, "edge", json!({"gatewayClassName": "portico", "listeners": listeners})),
    ]
}

pub fn http(port: u16) -> Value {
    json!({"name": format!("http-{port}"), "protocol": "HTTP", "port": port})
}

pub fn route(name: &str, hostname: &str, backend: &str) -> Object {
    let rules = json!([{"backendRefs": [{"name": backend, "port": 80}]}]);
    object(Kind::HttpRoute, name, json!({"parentRefs": [{"name": "edge"}], "hostnames": [hostname], "rules": rules}))
}

pub fn service(name: &str) -> Object {
    object(Kind::Service, name, json!({"ports": [{"port": 80}]}))
}

pub fn slice(service: &str, address: &str) -> Object {
    let body = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": [{"port": 8080}],
        "endpoints": [{"addresses": [address]}],
    });
    manifest(Kind::EndpointSlice, service, body)
}

/// The contents of a TLS Secret, which also serves as an authority.
pub fn certificate(hostname: &str) -> Value {
    let made = rcgen::generate_simple_self_signed([hostname.to_owned()]).unwrap();
    json!({"stringData": {"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem(), "ca.crt": made.cert.pem()}})
}
