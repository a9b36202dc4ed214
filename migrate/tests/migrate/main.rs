//! Tests of `portico-migrate`: objects in, objects and notes out. `tests/cli/migrate` sends requests through the result.
#![allow(clippy::unwrap_used, clippy::panic)]

mod gateways;
mod ingress;
mod istio;
mod openshift;

use portico_migrate::{Conversion, Options, Severity};
use serde_json::{Value, json};

fn options() -> Options {
    Options {
        gateway_class: "portico".into(),
        gateway_namespace: None,
        default_namespace: "shop".into(),
        default_certificate: None,
    }
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn object(api_version: &str, kind: &str, metadata: &str, spec: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": yaml(metadata), "spec": yaml(spec)})
}

/// An Ingress that sends all of `host` to the Service of its own name. The annotations are ingress-nginx's.
fn ingress(name: &str, host: &str, annotations: &[(&str, &str)]) -> Value {
    let path = format!("{{path: /, pathType: Prefix, backend: {{service: {{name: {name}, port: {{number: 80}}}}}}}}");
    let spec = format!("{{ingressClassName: nginx, rules: [{{host: {host}, http: {{paths: [{path}]}}}}]}}");
    let mut ingress = object("networking.k8s.io/v1", "Ingress", &format!("name: {name}"), &spec);
    for (key, value) in annotations {
        ingress["metadata"]["annotations"][format!("nginx.ingress.kubernetes.io/{key}")] = json!(value);
    }
    ingress
}

/// Converts `objects` beside the Service `app`, whose port 80 is named `web`.
fn convert(objects: impl IntoIterator<Item = Value>) -> Conversion {
    let service = object("v1", "Service", "name: app", "ports: [{name: web, port: 80, targetPort: 8080}]");
    portico_migrate::convert(objects.into_iter().chain([service]).collect(), &options())
}

fn kinds(conversion: &Conversion) -> Vec<&str> {
    conversion.objects.iter().map(|object| object["kind"].as_str().unwrap()).collect()
}

fn spec<'a>(conversion: &'a Conversion, kind: &str, name: &str) -> &'a Value {
    let found = conversion.objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    &found.unwrap_or_else(|| panic!("no {kind} {name} in {:#?}", conversion.objects))["spec"]
}

fn noted_fields(conversion: &Conversion) -> Vec<(Severity, &str)> {
    conversion.notes.iter().map(|note| (note.severity, note.field.as_str())).collect()
}

fn assert_refuses_everyone(conversion: &Conversion, name: &str) {
    let policy = spec(conversion, "SecurityPolicy", name);
    assert_eq!(policy["ipFilter"]["deny"], json!(["0.0.0.0/0", "::/0"]));
    assert_eq!(policy["locked"], true);
    assert_eq!(policy["targetRefs"], json!([{"kind": "HTTPRoute", "name": name}]));
    assert!(conversion.notes.iter().any(|note| note.severity == Severity::Restriction), "{:?}", conversion.notes);
}
