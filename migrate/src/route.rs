//! The rules of the new routes. The output leaves out every `None` and every empty list.

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub name: Option<String>,
    pub matches: Vec<Match>,
    pub filters: Vec<Value>,
    pub backend_refs: Vec<BackendRef>,
    pub timeouts: Option<Timeouts>,
}

impl Rule {
    /// The rule of a TLSRoute or TCPRoute.
    pub fn with_backends(backend_refs: Vec<BackendRef>) -> Self {
        Self { backend_refs, ..Self::default() }
    }
}

#[derive(Clone, Serialize)]
pub struct Timeouts {
    pub request: String,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    pub path: PathMatch,
    pub method: Option<String>,
    pub headers: Vec<NamedMatch>,
    pub query_params: Vec<NamedMatch>,
}

impl Match {
    pub fn path(r#type: MatchType, value: &str) -> Self {
        let path = PathMatch { r#type, value: value.to_owned() };
        Self { path, method: None, headers: Vec::new(), query_params: Vec::new() }
    }

    pub fn prefix(value: &str) -> Self {
        Self::path(MatchType::PathPrefix, value)
    }
}

/// A path of a later type takes precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum MatchType {
    PathPrefix,
    RegularExpression,
    Exact,
}

#[derive(Clone, Serialize)]
pub struct PathMatch {
    pub r#type: MatchType,
    pub value: String,
}

/// A condition on a header or a query parameter.
#[derive(Clone, Serialize)]
pub struct NamedMatch {
    pub name: String,
    pub r#type: MatchType,
    pub value: String,
}

#[derive(Clone, Default, Serialize)]
pub struct BackendRef {
    pub name: String,
    pub namespace: Option<String>,
    pub port: u32,
    pub weight: Option<u32>,
    pub filters: Vec<Value>,
}

/// The settings of a filter that changes a request's or a response's headers.
#[derive(Default, PartialEq, Serialize)]
pub struct HeaderChanges {
    pub set: Vec<Header>,
    pub add: Vec<Header>,
    pub remove: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub struct Header {
    pub name: String,
    pub value: String,
}
