//! Requests and replies, read in full.

use std::collections::BTreeMap;

use hyper::{HeaderMap, Method, Uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::account::Account;

pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub type Fields = BTreeMap<String, String>;

impl Request {
    pub fn segments(&self) -> Vec<String> {
        self.uri.path().split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy().into()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub fn queries(&self) -> Fields {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()).into_owned().collect()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        self.queries().remove(name)
    }

    /// A numeric parameter. One that is not a number comes out as `usize::MAX`, which no range admits.
    pub fn number(&self, name: &str) -> Option<usize> {
        self.query(name).map(|text| text.parse().unwrap_or(usize::MAX))
    }

    fn is_posted_as(&self, content_type: &str) -> bool {
        self.method != Method::GET && self.header("content-type").is_some_and(|given| given.starts_with(content_type))
    }

    /// A field of the body, if the request says that the body is a form.
    pub fn field(&self, name: &str) -> Option<String> {
        let field = form_urlencoded::parse(&self.body).find(|(key, _)| key == name)?;
        self.is_posted_as("application/x-www-form-urlencoded").then(|| field.1.into_owned())
    }

    pub fn has_field(&self, name: &str, value: &str) -> bool {
        self.field(name).as_deref() == Some(value)
    }

    /// The body, if it is a JSON object with no other fields than `allowed`.
    pub fn json(&self, allowed: &[&str]) -> Option<Value> {
        let body = serde_json::from_slice(&self.body).ok()?;
        (self.is_posted_as("application/json") && has_only(&body, allowed)).then_some(body)
    }
}

pub fn has_only(object: &Value, allowed: &[&str]) -> bool {
    object.as_object().is_some_and(|fields| fields.keys().all(|field| allowed.contains(&field.as_str())))
}

pub struct Reply {
    pub status: u16,
    pub content_type: &'static str,
    pub retry_after: Option<u32>,
    pub body: String,
}

/// Both sides are sent. Having two lets a refusal return early.
pub type Answer = Result<Reply, Reply>;

impl Reply {
    pub fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: "application/json", retry_after: None, body: body.to_string() }
    }

    pub fn xml(status: u16, body: &str) -> Self {
        Self { content_type: "text/xml", body: format!("<?xml version=\"1.0\"?>\n{body}"), ..Self::empty(status) }
    }

    pub fn empty(status: u16) -> Self {
        Self { status, content_type: "text/plain", retry_after: None, body: String::new() }
    }

    /// An OAuth token service's grant of a new session.
    pub fn token(account: &mut Account, principal: &'static str) -> Self {
        let token = account.open_session(principal);
        Self::json(
            200,
            &json!({ "access_token": token, "token_type": "Bearer", "expires_in": account.session_lifetime }),
        )
    }
}

/// Refuses with `refusal` unless `condition` holds.
pub fn ensure(condition: bool, refusal: impl FnOnce() -> Reply) -> Result<(), Reply> {
    if condition { Ok(()) } else { Err(refusal()) }
}

/// Up to `size` items from `start` on, and where the next page starts if there is one.
pub fn page<T>(items: impl Iterator<Item = T>, start: usize, size: usize) -> (Vec<T>, Option<usize>) {
    let mut rest = items.skip(start);
    let page = rest.by_ref().take(size).collect();
    (page, rest.next().map(|_| start + size))
}
