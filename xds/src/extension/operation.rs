//! JSON Patch operations on one resource.

use portico_routing::api::ResourcePatch;
use serde::Serialize;
use serde_json::{Value, json};

use super::canonical::canonical;
use crate::json;
use crate::snapshot::ResourceType;

/// A few operations that copy or nest a document into itself would otherwise fill the memory or the stack.
const MAX_COPIED_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 64;

pub fn resource_type(patch: &ResourcePatch) -> Result<ResourceType, String> {
    match patch.r#type.as_str() {
        "Listener" => Ok(ResourceType::Listener),
        "RouteConfiguration" => Ok(ResourceType::Routes),
        "Cluster" => Ok(ResourceType::Cluster),
        "ClusterLoadAssignment" => Ok(ResourceType::Endpoints),
        other => Err(format!("{other:?} is not Listener, RouteConfiguration, Cluster or ClusterLoadAssignment")),
    }
}

/// An operation as RFC 6902 spells it. `json_patch` then says which field is wrong or missing.
#[derive(Serialize)]
struct Operation<'a> {
    op: &'a str,
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a Value>,
}

/// A resource that is being patched.
pub struct Draft {
    kind: ResourceType,
    name: String,
    is_new: bool,
    document: Value,
}

impl Draft {
    /// `first` is the first patch that names the resource.
    pub fn open(kind: ResourceType, body: Option<&[u8]>, first: &ResourcePatch) -> Result<Self, String> {
        let document = match body {
            Some(body) => json::plain(kind.url(), body).map_err(|error| error.to_string())?,
            None if kind == ResourceType::Cluster && first.op == "add" && first.path.is_empty() => Value::Null,
            None => return Err(format!("the Gateway has no {} named {:?}", first.r#type, first.name)),
        };
        Ok(Self { kind, name: first.name.clone(), is_new: body.is_none(), document })
    }

    pub fn apply(&mut self, patch: &ResourcePatch) -> Result<(), String> {
        let source = patch.from.as_ref().and_then(|from| self.document.pointer(from));
        if source.into_iter().chain(&patch.value).any(|it| patch.path.matches('/').count() + depth(it) > MAX_DEPTH) {
            return Err(format!("the result would be nested more than {MAX_DEPTH} deep"));
        }
        if patch.op == "copy" && source.is_some_and(|source| source.to_string().len() > MAX_COPIED_BYTES) {
            return Err(format!("from: it names more than the {MAX_COPIED_BYTES} bytes that may be copied"));
        }
        let ResourcePatch { op, path, from, value, .. } = patch;
        let operation = json!(Operation { op, path, from: from.as_deref(), value: value.as_ref() });
        let operation = serde_json::from_value(operation).map_err(|error| error.to_string())?;
        json_patch::patch_unsafe(&mut self.document, &[operation])
            .map_err(|error| format!("{} at {:?}: {}", patch.op, patch.path, error.kind))
    }

    pub fn finish(self) -> Result<Vec<u8>, String> {
        let name_field = if self.kind == ResourceType::Endpoints { "cluster_name" } else { "name" };
        if self.document.get(name_field).and_then(Value::as_str) != Some(self.name.as_str()) {
            return Err(format!("its field `{name_field}` must be {:?}", self.name));
        }
        // Envoy would wait for those endpoints for ever, and take no other cluster meanwhile.
        if self.is_new && self.document.get("type").is_some_and(|kind| kind == "EDS") {
            return Err("a new cluster cannot be of type EDS; list its endpoints in `load_assignment`".into());
        }
        let encoded = json::encode(self.kind.url(), self.document).map_err(|error| error.to_string())?;
        Ok(canonical(self.kind.url(), encoded))
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
