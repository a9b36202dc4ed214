//! The new objects and the notes.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Note;

const MAX_NAME_BYTES: usize = 230;
const ORDER: [&str; 9] = [
    "Namespace",
    "Secret",
    "ConfigMap",
    "ReferenceGrant",
    "BackendTLSPolicy",
    "SecurityPolicy",
    "TrafficPolicy",
    "Gateway",
    "ListenerSet",
];

#[derive(Default)]
pub struct Output {
    objects: Vec<Value>,
    pub notes: Vec<Note>,
    names: BTreeSet<(String, String, String)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: Metadata<'a>,
    #[serde(flatten)]
    body: Value,
}

#[derive(Serialize)]
pub struct Metadata<'a> {
    pub name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: &'a str,
    pub labels: Option<&'a Map<String, Value>>,
}

/// `text` as a name that leaves room for a prefix or suffix.
pub fn name_from(text: &str) -> String {
    let fitted = |character: char| {
        if character.is_ascii_alphanumeric() || character == '.' { character.to_ascii_lowercase() } else { '-' }
    };
    let mut name: String = text.replace('*', "wildcard").chars().map(fitted).collect();
    if name.len() > MAX_NAME_BYTES {
        // The name is ASCII by now, so it can be cut anywhere.
        name.truncate(MAX_NAME_BYTES - 17);
        name = format!("{}-{:016x}", name.trim_end_matches('.'), xxhash_rust::xxh3::xxh3_64(text.as_bytes()));
    }
    match name.trim_matches(['-', '.']) {
        "" => "unnamed".to_owned(),
        name => name.to_owned(),
    }
}

impl Output {
    /// A name like `wanted` that no new object of the kind has yet.
    pub fn reserve(&mut self, kind: &str, namespace: &str, wanted: &str) -> String {
        let base = name_from(wanted);
        let mut candidates = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}-{number}")));
        candidates.find(|name| self.names.insert((kind.into(), namespace.into(), name.clone()))).unwrap_or(base)
    }

    /// Adds `body` under a name like `wanted`, which it returns.
    pub fn add(&mut self, kind: &str, namespace: &str, wanted: &str, body: Value) -> String {
        let name = self.reserve(kind, namespace, wanted);
        self.put(kind, namespace, &name, body);
        name
    }

    /// Adds `body` unless there is an object of this name. Returns whether it did.
    pub fn add_once(&mut self, kind: &str, namespace: &str, name: &str, body: Value) -> bool {
        let is_new = self.names.insert((kind.into(), namespace.into(), name_from(name)));
        if is_new {
            self.put(kind, namespace, &name_from(name), body);
        }
        is_new
    }

    pub fn put(&mut self, kind: &str, namespace: &str, name: &str, body: Value) {
        self.put_labelled(kind, Metadata { name, namespace, labels: None }, body);
    }

    pub fn put_labelled(&mut self, kind: &str, metadata: Metadata<'_>, body: Value) {
        let api_version = match kind {
            "Namespace" | "Secret" | "ConfigMap" => "v1",
            "SecurityPolicy" | "TrafficPolicy" => "portico.dev/v1",
            "ReferenceGrant" => "gateway.networking.k8s.io/v1beta1",
            _ => "gateway.networking.k8s.io/v1",
        };
        let mut object = json!(Object { api_version, kind, metadata, body });
        tidy(&mut object);
        self.objects.push(object);
    }

    /// Lets objects of kind `from` in one namespace refer to one object in another.
    pub fn grant(&mut self, (from, home): (&str, &str), (kind, namespace, name): (&str, &str, &str)) {
        let from_entry = json!({"group": portico_routing::GATEWAY_GROUP, "kind": from, "namespace": home});
        let body = json!({"spec": {"from": [from_entry], "to": [{"group": "", "kind": kind, "name": name}]}});
        if home != namespace {
            self.add_once("ReferenceGrant", namespace, &format!("{name}-for-{from}s.{home}"), body);
        }
    }

    pub fn finish(mut self) -> (Vec<Value>, Vec<Note>) {
        self.objects.sort_by_key(|object| ORDER.iter().position(|kind| object["kind"] == *kind).unwrap_or(ORDER.len()));
        self.notes.sort_by_key(|note| note.severity);
        self.notes.dedup();
        (self.objects, self.notes)
    }
}

/// Nulls and empty lists stand for absent fields.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty()));
            fields.values_mut().for_each(tidy);
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        _ => {}
    }
}
