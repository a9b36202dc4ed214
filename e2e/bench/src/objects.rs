//! The Kubernetes objects of the workloads.

use std::net::SocketAddr;

use serde_json::{Value, json};

pub const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
/// The name of the Gateway under test, and of its namespace.
pub const GATEWAY: &str = "bench";
/// On every object. Its value says which set of objects that one belongs to.
pub const LABEL: &str = "bench.portico.test/set";
pub const DOMAIN: &str = "bench.test";
const APPS_PER_NAMESPACE: usize = 100;

/// A route, its Service and that Service's EndpointSlice, which all have one name.
#[derive(Clone)]
pub struct App {
    pub namespace: String,
    pub name: String,
    pub set: &'static str,
}

impl App {
    pub const FIXTURE: &str = "fixture";
    pub const SCRATCH: &str = "scratch";

    pub fn numbered(index: usize) -> Self {
        let namespace = format!("{GATEWAY}-{}", index / APPS_PER_NAMESPACE);
        Self { namespace, name: format!("app-{index}"), set: Self::FIXTURE }
    }

    /// Lives beside the first numbered app, and only for one scenario.
    pub fn scratch(name: impl Into<String>) -> Self {
        Self { name: name.into(), set: Self::SCRATCH, ..Self::numbered(0) }
    }

    pub fn hostname(&self) -> String {
        format!("{}.{DOMAIN}", self.name)
    }

    pub fn object(&self, api_version: &str, kind: &str) -> Value {
        let metadata = json!({"namespace": self.namespace, "name": self.name, "labels": {LABEL: self.set}});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    }

    /// A SecurityPolicy and a TrafficPolicy for its route, which both examine every request and refuse none.
    pub fn policies(&self) -> [Value; 2] {
        let security = json!({"ipFilter": {"deny": ["192.0.2.0/24"]}});
        let traffic = json!({"rateLimit": {"local": {"rules": [{"requests": 1_000_000_000, "unit": "Second"}]}}});
        [("SecurityPolicy", security), ("TrafficPolicy", traffic)].map(|(kind, mut spec)| {
            let mut policy = self.object("portico.dev/v1", kind);
            spec["targetRefs"] = json!([{"kind": "HTTPRoute", "name": self.name}]);
            policy["spec"] = spec;
            policy
        })
    }

    /// Headless, so that kube-proxy has no rules to write for it.
    pub fn service(&self) -> Value {
        let mut service = self.object("v1", "Service");
        service["spec"] = json!({"clusterIP": "None", "ports": [{"name": "http", "port": 80, "protocol": "TCP"}]});
        service
    }

    pub fn slice(&self, backend: SocketAddr) -> Value {
        let mut slice = self.object("discovery.k8s.io/v1", "EndpointSlice");
        slice["metadata"]["labels"]["kubernetes.io/service-name"] = json!(self.name);
        slice["metadata"]["labels"]["service.kubernetes.io/headless"] = json!("");
        slice["addressType"] = json!(if backend.is_ipv4() { "IPv4" } else { "IPv6" });
        slice["ports"] = json!([{"name": "http", "port": backend.port(), "protocol": "TCP"}]);
        slice["endpoints"] = json!([{"addresses": [backend.ip()], "conditions": {"ready": true}}]);
        slice
    }

    /// With its own hostname and its own Service.
    pub fn route(&self) -> Value {
        self.route_to(&self.name, &self.hostname(), "")
    }

    /// Two rules: for `{prefix}/a` and `{prefix}/b`.
    pub fn route_to(&self, service: &str, hostname: &str, prefix: &str) -> Value {
        let rules = ["a", "b"].map(|path| {
            let path = json!({"type": "PathPrefix", "value": format!("{prefix}/{path}")});
            json!({"matches": [{"path": path}], "backendRefs": [{"name": service, "port": 80}]})
        });
        let mut route = self.object(GATEWAY_API, "HTTPRoute");
        let parent = json!({"namespace": GATEWAY, "name": GATEWAY});
        route["spec"] = json!({"parentRefs": [parent], "hostnames": [hostname], "rules": rules});
        route
    }
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {LABEL: App::FIXTURE}}})
}

/// The namespaces of the Gateway and of the first `apps` numbered apps.
pub fn namespaces(apps: usize) -> Vec<Value> {
    let numbered = (0..apps.max(1)).step_by(APPS_PER_NAMESPACE).map(|index| App::numbered(index).namespace);
    numbered.chain([GATEWAY.to_owned()]).map(|name| namespace(&name)).collect()
}

pub fn gateway(name: &str, class: &str, port: u16) -> Value {
    let mut gateway =
        App { namespace: GATEWAY.into(), name: name.into(), set: App::FIXTURE }.object(GATEWAY_API, "Gateway");
    let listener =
        json!({"name": "http", "protocol": "HTTP", "port": port, "allowedRoutes": {"namespaces": {"from": "All"}}});
    gateway["spec"] = json!({"gatewayClassName": class, "listeners": [listener]});
    gateway
}

/// The plural that an API path has for the object's kind.
pub fn plural(object: &Value) -> String {
    let kind = text(&object["kind"]).to_lowercase();
    match kind.strip_suffix("cy") {
        Some(stem) => format!("{stem}cies"),
        None if kind.ends_with('s') => kind + "es",
        None => kind + "s",
    }
}

/// `namespace/name`.
pub fn key(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
