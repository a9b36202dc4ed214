//! The specs of the new policies, with only the fields that a conversion sets.
//!
//! The CRDs' own types would print their defaults too. The output leaves out every `None` and every empty list.

use serde::Serialize;

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecuritySpec {
    pub ip_filter: Option<IpFilter>,
    pub basic_auth: Option<BasicAuth>,
    pub locked: Option<bool>,
}

impl SecuritySpec {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn allow(&mut self, ranges: Vec<String>) {
        self.ip_filter.get_or_insert_default().allow = ranges;
    }

    pub fn deny(&mut self, ranges: Vec<String>) {
        self.ip_filter.get_or_insert_default().deny = ranges;
    }
}

#[derive(Default, PartialEq, Serialize)]
pub struct IpFilter {
    allow: Vec<String>,
    deny: Vec<String>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BasicAuth {
    pub secret_ref: SecretRef,
}

#[derive(PartialEq, Serialize)]
pub struct SecretRef {
    pub name: String,
}

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TrafficSpec {
    pub rate_limit: Option<RateLimits>,
    pub retry: Option<Retry>,
    pub timeouts: Option<Timeouts>,
    pub backend: Option<Backend>,
    pub sticky_cookie: Option<StickyCookie>,
    pub max_request_body_bytes: Option<u64>,
    pub direct_response: Option<DirectResponse>,
    pub fault: Option<Fault>,
    pub case_insensitive_paths: Option<bool>,
}

impl TrafficSpec {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn limit_by_client(&mut self, requests: u32, unit: &'static str) {
        let rule = LimitRule { requests, unit, per: [RequestKey::CLIENT_ADDRESS] };
        self.rate_limit.get_or_insert_default().local.rules.push(rule);
    }

    /// Whether it answers some requests in place of the backend.
    pub fn refuses_requests(&self) -> bool {
        self.direct_response.is_some() || self.fault.as_ref().is_some_and(|fault| fault.abort.is_some())
    }
}

#[derive(Default, PartialEq, Serialize)]
pub struct RateLimits {
    local: LocalLimit,
}

#[derive(Default, PartialEq, Serialize)]
struct LocalLimit {
    rules: Vec<LimitRule>,
}

#[derive(PartialEq, Serialize)]
struct LimitRule {
    requests: u32,
    unit: &'static str,
    per: [RequestKey; 1],
}

/// The part of a request by which it is counted or hashed.
#[derive(PartialEq, Serialize)]
pub struct RequestKey {
    pub r#type: &'static str,
    pub name: Option<String>,
}

impl RequestKey {
    pub const CLIENT_ADDRESS: Self = Self { r#type: "ClientAddress", name: None };
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub attempts: u32,
    pub attempt_timeout: Option<String>,
    pub codes: Option<Vec<u32>>,
}

#[derive(PartialEq, Serialize)]
pub struct Timeouts {
    pub idle: String,
}

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backend {
    pub connect_timeout: Option<String>,
    pub load_balancing: Option<LoadBalancing>,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "algorithm", content = "hashOn")]
pub enum LoadBalancing {
    RoundRobin,
    LeastRequest,
    Random,
    ConsistentHash(RequestKey),
}

#[derive(PartialEq, Serialize)]
pub struct StickyCookie {
    pub name: Option<String>,
    pub lifetime: Option<String>,
}

#[derive(PartialEq, Serialize)]
pub struct DirectResponse {
    pub status: u32,
    pub body: Option<String>,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Fault {
    pub delay: Option<Delay>,
    pub abort: Option<Abort>,
}

#[derive(PartialEq, Serialize)]
pub struct Delay {
    pub duration: String,
    pub percent: f64,
}

#[derive(PartialEq, Serialize)]
pub struct Abort {
    pub status: u32,
    pub percent: f64,
}
