//! Filters of HTTPRoute and GRPCRoute, on rules and on backends.

use serde::Deserialize;

use super::{BackendObjectReference, LocalObjectReference, defaults};

defaults! {
    found: u16 = 302u16;
    hundred: u32 = 100u32;
    five_seconds: u32 = 5u32;
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    pub r#type: String,
    pub request_header_modifier: Option<Box<HeaderModifier>>,
    pub response_header_modifier: Option<Box<HeaderModifier>>,
    pub request_mirror: Option<Box<RequestMirror>>,
    pub request_redirect: Option<Box<RequestRedirect>>,
    pub url_rewrite: Option<Box<UrlRewrite>>,
    pub cors: Option<Box<Cors>>,
    pub external_auth: Option<Box<ExternalAuth>>,
    pub extension_ref: Option<Box<LocalObjectReference>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct HeaderModifier {
    pub set: Box<[Header]>,
    pub add: Box<[Header]>,
    pub remove: Box<[String]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Header {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestMirror {
    pub backend_ref: BackendObjectReference,
    pub percent: Option<u32>,
    pub fraction: Option<Fraction>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Fraction {
    pub numerator: u32,
    #[serde(default = "hundred")]
    pub denominator: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestRedirect {
    pub scheme: Option<String>,
    pub hostname: Option<String>,
    pub path: Option<PathModifier>,
    pub port: Option<u16>,
    #[serde(default = "found")]
    pub status_code: u16,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct UrlRewrite {
    pub hostname: Option<String>,
    pub path: Option<PathModifier>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathModifier {
    pub r#type: String,
    pub replace_full_path: Option<String>,
    pub replace_prefix_match: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cors {
    #[serde(default)]
    pub allow_origins: Box<[String]>,
    #[serde(default)]
    pub allow_credentials: bool,
    #[serde(default)]
    pub allow_methods: Box<[String]>,
    #[serde(default)]
    pub allow_headers: Box<[String]>,
    #[serde(default)]
    pub expose_headers: Box<[String]>,
    #[serde(default = "five_seconds")]
    pub max_age: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAuth {
    pub protocol: String,
    pub backend_ref: BackendObjectReference,
    #[serde(default)]
    pub grpc: GrpcAuth,
    #[serde(default)]
    pub http: HttpAuth,
    #[serde(default)]
    pub forward_body: ForwardBody,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GrpcAuth {
    pub allowed_headers: Box<[String]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpAuth {
    pub path: String,
    pub allowed_headers: Box<[String]>,
    pub allowed_response_headers: Box<[String]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ForwardBody {
    pub max_size: u32,
}
