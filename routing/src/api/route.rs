//! One type for all five route kinds.

use serde::Deserialize;
use serde_json::{Value, json};

use super::meta::references;
use super::{Filter, Metadata, ParentReference, Text, defaults};

defaults! {
    exact: String = "Exact";
    service_kind: Text = "Service";
    one: u32 = 1u32;
    cookie: String = "Cookie";
    session: String = "Session";
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Route {
    pub metadata: Metadata,
    pub spec: RouteSpec,
    /// The rules that could not be read, each with the cause; see [`Route::salvage`].
    #[serde(skip)]
    pub unreadable: Box<[(usize, String)]>,
}

impl Route {
    /// Reads a route that does not parse as a whole. A rule at fault keeps only its matches, so that their requests
    /// fail instead of reaching a broader rule.
    pub(super) fn salvage(manifest: &str) -> Option<Self> {
        let mut manifest: Value = serde_json::from_str(manifest).ok()?;
        let mut unreadable = Vec::new();
        for (index, rule) in manifest.pointer_mut("/spec/rules")?.as_array_mut()?.iter_mut().enumerate() {
            let Err(cause) = Rule::deserialize(&*rule) else { continue };
            unreadable.push((index, cause.to_string()));
            let readable = |condition: &Value| match Match::deserialize(condition) {
                Ok(_) => condition.clone(),
                Err(_) => json!({"path": {"type": "Unreadable"}}),
            };
            let matches: Vec<_> = rule["matches"].as_array().into_iter().flatten().map(readable).collect();
            *rule = json!({"matches": matches});
        }
        Some(Self { unreadable: unreadable.into(), ..Self::deserialize(manifest).ok()? })
    }

    pub fn why_unreadable(&self, rule: usize) -> Option<&str> {
        self.unreadable.iter().find(|(index, _)| *index == rule).map(|(_, cause)| cause.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteSpec {
    pub parent_refs: Box<[ParentReference]>,
    pub use_default_gateways: Option<Text>,
    pub hostnames: Box<[Text]>,
    /// An HTTPRoute without the field has one rule that matches everything.
    pub rules: Option<Box<[Rule]>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub name: Option<Text>,
    pub matches: Box<[Match]>,
    pub filters: Box<[Filter]>,
    pub backend_refs: Box<[BackendRef]>,
    pub timeouts: Option<Box<Timeouts>>,
    pub retry: Option<Box<Retry>>,
    pub session_persistence: Option<Box<SessionPersistence>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Match {
    pub path: PathMatch,
    pub headers: Box<[ValueMatch]>,
    pub query_params: Box<[ValueMatch]>,
    pub method: Option<Box<MethodMatch>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct PathMatch {
    pub r#type: Text,
    pub value: Text,
}

impl Default for PathMatch {
    fn default() -> Self {
        Self { r#type: "PathPrefix".into(), value: "/".into() }
    }
}

/// A header or a query parameter.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ValueMatch {
    #[serde(default = "exact")]
    pub r#type: String,
    pub name: String,
    pub value: String,
}

/// HTTPRoute and GRPCRoute give the same field name different shapes.
#[derive(Clone, Debug, PartialEq)]
pub enum MethodMatch {
    Http(String),
    Grpc(GrpcMethod),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GrpcMethod {
    #[serde(default = "exact")]
    pub r#type: String,
    pub service: Option<String>,
    pub method: Option<String>,
}

// `#[serde(untagged)]` would buffer the value, hiding misspelt fields and the cause of an error.
impl<'de> Deserialize<'de> for MethodMatch {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> serde::de::Visitor<'de> for Visitor {
            type Value = MethodMatch;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an HTTP method, or a gRPC service and method")
            }

            fn visit_str<E>(self, method: &str) -> Result<MethodMatch, E> {
                Ok(MethodMatch::Http(method.to_owned()))
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<MethodMatch, A::Error> {
                GrpcMethod::deserialize(serde::de::value::MapAccessDeserializer::new(map)).map(MethodMatch::Grpc)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BackendRef {
    #[serde(default)]
    pub group: Text,
    #[serde(default = "service_kind")]
    pub kind: Text,
    pub name: Text,
    pub namespace: Option<Text>,
    pub port: Option<u16>,
    #[serde(default = "one")]
    pub weight: u32,
    #[serde(default)]
    pub filters: Box<[Filter]>,
}

references!(BackendRef);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeouts {
    pub request: Option<String>,
    pub backend_request: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Retry {
    #[serde(default)]
    pub codes: Box<[i64]>,
    pub attempts: Option<i64>,
    pub backoff: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionPersistence {
    pub session_name: Option<String>,
    pub absolute_timeout: Option<String>,
    /// In the CRDs up to v1.5.
    pub idle_timeout: Option<String>,
    #[serde(default = "cookie")]
    pub r#type: String,
    pub cookie_config: Option<CookieConfig>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CookieConfig {
    #[serde(default = "session")]
    pub lifetime_type: String,
}
