//! Builds small manifests.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::*;

pub const GATEWAY: &str = "edge";
pub const HTTP: u16 = 28080;
pub const HTTPS: u16 = 28443;

pub fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n").replace('\u{7f}', "\\u007f")).collect()
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn gateway(listeners: impl Into<Value>) -> Value {
    object("Gateway", GATEWAY, json!({"gatewayClassName": "portico", "listeners": listeners.into()}))
}

/// One HTTP listener for all hostnames.
pub fn plain_gateway() -> Value {
    gateway([http_listener("http", None)])
}

pub fn http_listener(name: &str, hostname: Option<&str>) -> Value {
    json!({"name": name, "port": HTTP, "protocol": "HTTP", "hostname": hostname})
}

pub fn https_listener(name: &str, hostname: &str, secret: &str) -> Value {
    let tls = json!({"certificateRefs": [{"name": secret}]});
    json!({"name": name, "port": HTTPS, "protocol": "HTTPS", "hostname": hostname, "tls": tls})
}

pub fn route(name: &str, hostnames: &[&str], rules: impl Into<Value>) -> Value {
    object("HTTPRoute", name, json!({"parentRefs": [{"name": GATEWAY}], "hostnames": hostnames, "rules": rules.into()}))
}

/// Sends a path prefix to a Service.
pub fn rule(prefix: &str, service: &str) -> Value {
    matching(json!({"path": {"value": prefix}}), service)
}

pub fn matching(condition: Value, service: &str) -> Value {
    json!({"matches": [condition], "backendRefs": [{"name": service, "port": 80}]})
}

pub fn regex_rule(pattern: &str, service: &str) -> Value {
    matching(json!({"path": {"type": "RegularExpression", "value": pattern}}), service)
}

/// `base` with one more field.
pub fn with(mut base: Value, field: &str, value: impl Into<Value>) -> Value {
    base[field] = value.into();
    base
}

pub fn filter(kind: &str, settings: Value) -> Value {
    let field = match kind {
        "CORS" => "cors".to_owned(),
        "URLRewrite" => "urlRewrite".to_owned(),
        _ => kind[..1].to_lowercase() + &kind[1..],
    };
    json!({"type": kind, field: settings})
}

pub fn service(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

pub fn endpoint_slice(name: &str, service: &str, ports: Value, endpoints: Value) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": ports,
        "endpoints": endpoints,
    })
}

pub fn tls_secret(name: &str, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Value {
    let data = json!({"tls.crt": STANDARD.encode(chain), "tls.key": STANDARD.encode(key)});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "kubernetes.io/tls", "data": data})
}

/// Several objects as one.
pub fn list(items: impl Into<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items.into()})
}
