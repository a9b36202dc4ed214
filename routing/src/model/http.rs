//! How requests are matched and handled.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::upstream::Path;
use super::{ClusterId, ListenerId, Page, Policies};
use crate::hostname::{self, Hostname};
use crate::key::{Kind, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId {
    pub port: u16,
    pub hostname: Hostname,
}

/// All wildcard tables of a port share one name, since a proxy receives them together.
impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hostname = if hostname::is_wildcard(&self.hostname) { hostname::ANY } else { &self.hostname };
        write!(f, "{}/{hostname}", self.port)
    }
}

/// The rules for one hostname pattern on one port.
///
/// A request tries the table of its exact hostname, then the most specific wildcard table. That one already ends with
/// the rules of broader patterns. Exact tables do not, so an edit to a wildcard route leaves them as they are.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// On a TLS port, the listener whose connections may ask for this hostname; others are misdirected.
    pub tls_listener: Option<ListenerId>,
    /// Whether a request that matches no entry goes on to a wildcard table.
    pub falls_through: bool,
    /// In order of precedence.
    pub entries: Vec<Entry>,
}

/// One match of one rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub rule: Arc<Rule>,
    pub(crate) match_index: usize,
}

impl Entry {
    pub fn condition(&self) -> &Match {
        &self.rule.matches[self.match_index]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub route: ObjectId,
    pub index: u16,
    pub name: Option<Box<str>>,
    pub matches: Box<[Match]>,
    /// Never empty, and no weight is zero.
    pub branches: Box<[Branch]>,
    pub options: Option<Box<RuleOptions>>,
}

impl Rule {
    pub fn is_grpc(&self) -> bool {
        self.route.kind == Kind::GrpcRoute
    }

    pub fn policies(&self) -> Option<&Policies> {
        self.options.as_ref()?.policies.as_deref()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{}/rule/{name}", Path(&self.route)),
            None => write!(f, "{}/rule/{}", Path(&self.route), self.index),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub path: PathMatch,
    pub method: Option<&'static str>,
    /// Names are lower-case.
    pub headers: Box<[(String, TextMatch)]>,
    pub query: Box<[(String, TextMatch)]>,
    pub specificity: PathSpecificity,
    /// It stands for a match that cannot be served, without some of that one's conditions. It comes first among
    /// matches of its specificity, as the original might have.
    pub is_widened: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PathMatch {
    Exact(String),
    /// Whole segments, with no trailing slash; empty matches every path.
    Prefix(String),
    Regex(String),
}

/// The greater takes precedence. The numbers count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathSpecificity {
    Prefix(usize),
    Regex(usize),
    GrpcMethod { service: usize, method: usize },
    Exact,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TextMatch {
    Exact(String),
    /// RE2 syntax; it must match the whole value.
    Regex(String),
}

/// A share of a rule's traffic.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub weight: u32,
    /// The rule's filters followed by the backend's.
    pub filters: Option<Arc<Filters>>,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Cluster(ClusterId),
    Redirect(Arc<Redirect>),
    Direct(Arc<Page>),
    /// Answers 500, or UNAVAILABLE to gRPC.
    Failure,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filters {
    pub request_headers: HeaderChanges,
    pub response_headers: HeaderChanges,
    pub host_rewrite: Option<String>,
    pub path_rewrite: Option<PathRewrite>,
    pub mirrors: Vec<Mirror>,
    pub cors: Option<Cors>,
    pub external_auth: Option<ExternalAuth>,
    /// The objects of `ExtensionRef` filters, as JSON, for the extension server.
    pub custom: Vec<Arc<str>>,
}

/// Removals come first, then the writes in order. Names are lower-case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeaderChanges {
    pub remove: Vec<String>,
    pub write: Vec<HeaderWrite>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeaderWrite {
    pub name: String,
    pub value: String,
    pub append: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PathRewrite {
    Full(String),
    /// Replaces the matched prefix. It has no trailing slash, and may be empty.
    Prefix(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Redirect {
    pub scheme: Option<Scheme>,
    pub hostname: Option<String>,
    pub port: Option<u16>,
    pub path: Option<PathRewrite>,
    pub status: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mirror {
    pub cluster: ClusterId,
    pub per_million: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cors {
    pub origins: Vec<TextMatch>,
    pub credentials: bool,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
    pub expose_headers: Vec<String>,
    pub max_age: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ExternalAuth {
    pub cluster: ClusterId,
    /// The authorization server's own hostname.
    pub authority: String,
    pub protocol: AuthProtocol,
    /// Empty sends all headers over gRPC, and only the obligatory ones over HTTP.
    pub request_headers: Vec<String>,
    /// Zero sends no body.
    pub max_body_bytes: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AuthProtocol {
    Grpc,
    Http { path_prefix: String, response_headers: CopiedHeaders },
}

/// The headers of an approval that the request gets.
#[derive(Clone, Debug, PartialEq)]
pub enum CopiedHeaders {
    /// But for the [`CONTROL_HEADERS`] and those that describe the approval's body.
    All,
    /// A client's own values of these are removed.
    Listed(Vec<String>),
}

/// Gateway API forbids copying these from an approval, since that could smuggle a request.
pub const CONTROL_HEADERS: [&str; 15] = [
    ":authority",
    "authority",
    "connection",
    "content-length",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleOptions {
    pub request_timeout: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub session: Option<Session>,
    /// Their retries, request timeout and sticky cookie are already in the fields above.
    pub policies: Option<Arc<Policies>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub codes: Vec<u32>,
    pub attempts: u32,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Session {
    Cookie { name: String, lifetime: Option<Duration> },
    Header { name: String },
}
