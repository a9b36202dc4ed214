//! Small manifests, and an engine to ask about them. Objects are named `namespace/name`.

use portico_crds::{CONTROLLER_NAME, ConditionType, Reason};
use portico_routing::api::Object;
use portico_routing::model::Target;
use portico_routing::status::{Condition, Status};
use portico_routing::trace::{Handling, Request, Winner};
use portico_routing::{Engine, Key, Kind, ObjectId};
use serde_json::{Value, json};

pub const GATEWAY: &str = "infra/edge";
pub const HTTP: &str = "{name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}";
/// A route's rules, as the field of a spec.
pub const TO_BACKEND: &str = "rules: [{name: main, backendRefs: [{name: backend, port: 8080}]}]";

#[derive(Clone)]
pub struct Manifest {
    kind: Kind,
    key: Key,
    day: u8,
    annotations: Value,
    spec: Value,
}

impl Manifest {
    /// `fields` are those of the spec, in YAML's flow style.
    pub fn new(kind: Kind, name: &str, fields: &str) -> Self {
        let spec = serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap();
        Self { kind, key: key(name), day: 10, annotations: json!({}), spec }
    }

    /// Created before the objects that do not say.
    pub fn older(self) -> Self {
        Self { day: self.day - 1, ..self }
    }

    pub fn annotated(self, name: &str, value: &str) -> Self {
        Self { annotations: json!({name: value}), ..self }
    }

    pub fn object(&self) -> Object {
        let metadata = json!({
            "namespace": self.key.namespace(),
            "name": self.key.name(),
            "creationTimestamp": format!("2026-01-{:02}T00:00:00Z", self.day),
            "annotations": self.annotations,
        });
        Object::read_stored(self.kind, &json!({"metadata": metadata, "spec": self.spec}).to_string()).unwrap()
    }
}

pub fn key(name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap();
    Key::new(namespace, name)
}

pub fn gateway(listeners: &[&str]) -> Manifest {
    gateway_with(listeners, "allowedListeners: {namespaces: {from: All}}")
}

pub fn gateway_with(listeners: &[&str], fields: &str) -> Manifest {
    let fields = format!("gatewayClassName: portico, listeners: [{}], {fields}", listeners.join(", "));
    Manifest::new(Kind::Gateway, GATEWAY, &fields)
}

/// The Gateway with one HTTP listener, and its GatewayParameters.
pub fn gateway_with_parameters(parameters: &str) -> [Manifest; 2] {
    let reference = "infrastructure: {parametersRef: {group: portico.dev, kind: GatewayParameters, name: edge}}";
    [gateway_with(&[HTTP], reference), Manifest::new(Kind::GatewayParameters, GATEWAY, parameters)]
}

pub fn listener_set(name: &str, listener: &str) -> Manifest {
    let fields = format!("parentRef: {{namespace: infra, name: edge}}, listeners: [{listener}]");
    Manifest::new(Kind::ListenerSet, name, &fields)
}

/// An HTTPRoute on the Gateway that sends all requests for `hostname` to the Service `backend`.
pub fn route(name: &str, hostname: &str) -> Manifest {
    route_with(name, &format!("hostnames: ['{hostname}'], {TO_BACKEND}"))
}

pub fn route_with(name: &str, fields: &str) -> Manifest {
    Manifest::new(Kind::HttpRoute, name, &format!("parentRefs: [{{namespace: infra, name: edge}}], {fields}"))
}

/// `target` holds the fields of its one `targetRefs` entry.
pub fn policy(kind: Kind, name: &str, target: &str, fields: &str) -> Manifest {
    Manifest::new(kind, name, &format!("targetRefs: [{{{target}}}], {fields}"))
}

/// What every test has: the class, and the Service `backend` in each namespace.
pub fn basics() -> Vec<Manifest> {
    let class = Manifest::new(Kind::GatewayClass, "default/portico", &format!("controllerName: {CONTROLLER_NAME}"));
    let services = ["infra/backend", "red/backend", "blue/backend"];
    let services = services.map(|name| Manifest::new(Kind::Service, name, "ports: [{port: 8080}]"));
    services.into_iter().chain([class]).collect()
}

pub struct World {
    pub engine: Engine,
}

impl World {
    pub fn new(manifests: impl IntoIterator<Item = Manifest>) -> Self {
        let mut world = Self { engine: Engine::new([CONTROLLER_NAME]) };
        world.apply(basics().into_iter().chain(manifests));
        world
    }

    pub fn apply(&mut self, manifests: impl IntoIterator<Item = Manifest>) {
        for manifest in manifests {
            self.engine.apply(manifest.object());
        }
        self.engine.settle();
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        self.engine.remove(&ObjectId::new(kind, key(name)));
        self.engine.settle();
    }

    pub fn status(&self, kind: Kind, name: &str) -> Status {
        self.engine.status(&ObjectId::new(kind, key(name))).unwrap()
    }

    /// The first condition of this type in the object's status.
    pub fn condition(&self, kind: Kind, name: &str, r#type: ConditionType) -> Condition {
        let status = self.status(kind, name);
        status.conditions().into_iter().find(|condition| condition.r#type == r#type).unwrap().clone()
    }

    /// The reasons of the conditions that report a failure.
    pub fn failures(&self, kind: Kind, name: &str) -> Vec<Reason> {
        let status = self.status(kind, name);
        status.conditions().into_iter().filter(|it| it.is_failure()).map(|it| it.reason).collect()
    }

    /// `url` is `host/path`.
    pub fn handling(&self, port: u16, url: &str) -> Option<Handling> {
        self.handling_with(port, url, &[])
    }

    fn handling_with(&self, port: u16, url: &str, headers: &[(&str, &str)]) -> Option<Handling> {
        let headers = headers.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
        let (host, path) = url.split_at(url.find('/').unwrap());
        let request = Request {
            port,
            authority: host.into(),
            method: "GET".into(),
            target: path.into(),
            headers,
            ..Request::default()
        };
        self.engine.trace(&key(GATEWAY), &request).map(|trace| trace.handling)
    }

    /// The route that serves a request to port 80, or else the status that the proxy answers with.
    pub fn get(&self, url: &str) -> String {
        self.get_with(url, &[])
    }

    pub fn get_with(&self, url: &str, headers: &[(&str, &str)]) -> String {
        match self.handling_with(80, url, headers) {
            Some(Handling::Served(winner)) if winner.branches[0].0.target == Target::Failure => "500".to_owned(),
            Some(Handling::Served(winner)) => winner.entry.rule.route.key.to_string(),
            Some(Handling::Answered(status)) => status.to_string(),
            Some(Handling::Forwarded { route, .. }) => route.key.to_string(),
            Some(Handling::Refused) | None => "refused".to_owned(),
        }
    }

    pub fn winner(&self, url: &str) -> Option<Winner> {
        match self.handling(80, url)? {
            Handling::Served(winner) => Some(winner),
            Handling::Refused | Handling::Answered(_) | Handling::Forwarded { .. } => None,
        }
    }

    /// Each feature in force on a request, as `feature from namespace/policy`.
    pub fn features(&self, url: &str) -> Vec<String> {
        let features = self.winner(url).unwrap().features;
        features.iter().map(|(name, policy)| format!("{name} from {}", policy.key)).collect()
    }
}
