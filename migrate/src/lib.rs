//! Ingresses, OpenShift Routes and Istio's objects as Gateway API objects and Portico policies.
//!
//! A converter takes the fields that it understands out of its object. Whatever is left becomes a [`Note`], so nothing is
//! dropped in silence. Routes whose access restriction is lost get a policy that refuses everyone.

mod edge;
mod field;
mod ingress;
mod istio;
mod job;
mod openshift;
mod output;
mod parts;
mod policy;
mod route;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Value, json};

use crate::edge::Edges;
use crate::job::Job;
use crate::output::Output;

const ISTIO: &str = "networking.istio.io";
const ISTIO_SECURITY: &str = "security.istio.io";
const OPENSHIFT: &str = "route.openshift.io";

/// The groups and kinds that [`convert`] reads. Services give the numbers of named ports.
pub const SOURCE_KINDS: [(&str, &str); 9] = [
    ("", "Service"),
    ("networking.k8s.io", "Ingress"),
    (OPENSHIFT, "Route"),
    (ISTIO, "Gateway"),
    (ISTIO, "VirtualService"),
    (ISTIO, "DestinationRule"),
    (ISTIO, "EnvoyFilter"),
    (ISTIO_SECURITY, "AuthorizationPolicy"),
    (ISTIO_SECURITY, "RequestAuthentication"),
];

pub fn is_istio_restriction(kind: &str) -> bool {
    matches!(kind, "EnvoyFilter" | "AuthorizationPolicy" | "RequestAuthentication")
}

#[derive(Clone, Debug)]
pub struct Options {
    pub gateway_class: String,
    pub gateway_namespace: Option<String>,
    /// For objects that name none.
    pub default_namespace: String,
    /// A Secret's namespace and name.
    pub default_certificate: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It is carried over, but does not behave quite the same.
    Differs,
    Lost,
    /// It may have kept some clients out, and is not carried over.
    Restriction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub severity: Severity,
    /// As `Kind namespace/name`.
    pub object: String,
    pub field: String,
    pub message: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match self.severity {
            Severity::Differs => "differs",
            Severity::Lost => "lost",
            Severity::Restriction => "LOST RESTRICTION",
        };
        write!(f, "{word}: {}: {}: {}", self.object, self.field, self.message)
    }
}

pub struct Conversion {
    /// In an order in which they can be applied: no route comes before its policies.
    pub objects: Vec<Value>,
    pub notes: Vec<Note>,
    /// How many objects there were to convert.
    pub sources: usize,
}

/// What all converters share.
struct Shared<'a> {
    options: &'a Options,
    services: BTreeMap<(String, String), Value>,
    edges: Edges,
    output: Output,
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn key(object: &Value) -> (String, String) {
    (text(object, "/metadata/namespace").to_owned(), text(object, "/metadata/name").to_owned())
}

fn set_namespace(object: &mut Value, namespace: &str) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.insert("namespace".to_owned(), namespace.into());
    } else if let Value::Object(fields) = object {
        fields.insert("metadata".to_owned(), json!({"namespace": namespace}));
    }
}

/// Objects of other groups are passed over.
pub fn convert(objects: Vec<Value>, options: &Options) -> Conversion {
    let mut by_kind: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    let mut seen = BTreeSet::new();
    let mut output = Output::default();
    for mut object in objects {
        if !seen.insert(object.to_string()) {
            continue;
        }
        let group = text(&object, "/apiVersion").rsplit_once('/').map_or("", |(group, _)| group);
        let is_known = |(own, kind): &&(&str, &str)| {
            object["kind"] == *kind
                && (group == *own || matches!((*kind, group), ("Ingress", "extensions") | ("Route", "")))
        };
        let Some((_, kind)) = SOURCE_KINDS.iter().find(is_known) else {
            let is_of_a_source = !group.is_empty() && SOURCE_KINDS.iter().any(|(own, _)| *own == group);
            if is_of_a_source && !matches!(text(&object, "/kind"), "IngressClass" | "NetworkPolicy") {
                let (field, message) = ("kind".to_owned(), "this kind is not converted".to_owned());
                output.notes.push(Note { severity: Severity::Lost, object: job::title(&object), field, message });
            }
            continue;
        };
        if text(&object, "/metadata/namespace").is_empty() {
            set_namespace(&mut object, &options.default_namespace);
        }
        by_kind.entry(kind).or_default().push(object);
    }
    // Each of the old controllers settles a conflict for the oldest object.
    for objects in by_kind.values_mut() {
        objects.sort_by_cached_key(|object| (text(object, "/metadata/creationTimestamp").to_owned(), key(object)));
    }
    let [services, ingresses, routes, gateways, virtual_services] =
        ["Service", "Ingress", "Route", "Gateway", "VirtualService"]
            .map(|kind| by_kind.remove(kind).unwrap_or_default());
    let sources = [&ingresses, &routes, &gateways, &virtual_services].iter().map(|objects| objects.len()).sum();

    let homes: BTreeSet<&str> = ingresses.iter().chain(&routes).map(|it| text(it, "/metadata/namespace")).collect();
    let mut shared = Shared {
        options,
        services: services.into_iter().map(|service| (key(&service), service)).collect(),
        edges: Edges::new(options, &homes),
        output,
    };
    istio::convert(gateways, virtual_services, by_kind.into_values().flatten().collect(), &mut shared);
    ingress::convert(ingresses, &mut shared);
    for route in routes {
        Job::run(route, &mut shared, openshift::convert);
    }
    shared.edges.finish(options, &mut shared.output);
    let (objects, notes) = shared.output.finish();
    Conversion { objects, notes, sources }
}
