//! Who may send requests.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use portico_crds::policy::SecurityPolicySpec;

use super::feature::features;
use super::size::{ENTRY_BYTES, FILTER_BYTES, authorization, item, items, length};
use super::{ClusterId, CredentialPlace, ExternalAuth, SecretId};

features! {
    enum SecurityFeature; struct SecurityFeatures; spec SecurityPolicySpec;

    IpFilter(ip_filter: IpFilter) = "ipFilter" {
        scope: AllRoutes, authenticates: false, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.ip_filter.is_some(),
        weight: |filter, _| FILTER_BYTES + filter.weight(),
    }
    BasicAuth(basic_auth: BasicAuth) = "basicAuth" {
        scope: Http, authenticates: true, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.basic_auth.is_some(),
        weight: |auth, _| FILTER_BYTES + length(&auth.users.0) + items(&auth.user_header),
    }
    ApiKey(api_key: ApiKey) = "apiKey" {
        scope: Http, authenticates: true, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.api_key.is_some(),
        weight: |keys, _| FILTER_BYTES + weigh_api_keys(keys),
    }
    Oidc(oidc: Oidc) = "oidc" {
        scope: Http, authenticates: true, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.oidc.is_some(),
        weight: |oidc, _| FILTER_BYTES + weigh_oidc(oidc),
    }
    Jwt(jwt: Jwt) = "jwt" {
        scope: Http, authenticates: true, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.jwt.is_some(),
        weight: |jwt, _| FILTER_BYTES + weigh_jwt(jwt),
    }
    ExternalAuth(external_auth: AuthServer) = "externalAuth" {
        scope: Http, authenticates: true, if_invalid: FailClosed, tolerates_unknown_fields: false,
        in_spec: |spec| spec.external_auth.is_some(),
        weight: |server, _| FILTER_BYTES + authorization(&server.check),
    }
}

const RANGE_BYTES: u64 = 56;
/// One comparison of a claim with a value, without their texts.
const COMPARISON_BYTES: u64 = 96;

/// Text that must reach no log.
#[derive(Clone, PartialEq, Eq)]
pub struct Confidential(pub Arc<str>);

impl fmt::Debug for Confidential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

pub type AddressRange = ipnet::IpNet;

#[derive(Debug, PartialEq, Eq)]
pub struct IpFilter {
    /// Empty allows all.
    pub allow: Vec<AddressRange>,
    pub deny: Vec<AddressRange>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct BasicAuth {
    /// Lines of `user:{SHA}digest`.
    pub users: Confidential,
    pub user_header: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ApiKey {
    /// Each client's name and key.
    pub clients: Vec<(String, Confidential)>,
    pub sources: Vec<(CredentialPlace, String)>,
    pub client_header: Option<String>,
}

/// A URL, and the cluster that its requests go to.
#[derive(Debug, PartialEq, Eq)]
pub struct RemoteEndpoint {
    pub url: String,
    pub cluster: ClusterId,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Oidc {
    pub authorization_endpoint: String,
    pub token_endpoint: RemoteEndpoint,
    pub end_session_endpoint: Option<String>,
    pub client_id: String,
    pub client_secret: SecretId,
    /// Signs and encrypts the cookies.
    pub cookie_secret: SecretId,
    /// Keeps apart the sessions of policies that share a hostname.
    pub cookie_suffix: String,
    pub cookie_domain: Option<String>,
    pub scopes: Vec<String>,
    pub callback_path: String,
    pub logout_path: String,
    pub forward_access_token: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Jwt {
    pub providers: Vec<JwtProvider>,
    pub optional: bool,
    /// Empty allows every authenticated request.
    pub allow: Vec<JwtRule>,
}

/// The names that lead to a claim through nested objects.
pub type ClaimPath = Vec<String>;

#[derive(Debug, PartialEq, Eq)]
pub struct JwtProvider {
    pub name: String,
    pub issuer: Option<String>,
    pub audiences: Vec<String>,
    pub keys: KeySet,
    pub sources: Vec<(CredentialPlace, String)>,
    pub claims_to_headers: Vec<(ClaimPath, String)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum KeySet {
    Inline(Confidential),
    Remote { endpoint: RemoteEndpoint, cache_duration: Option<Duration> },
}

#[derive(Debug, PartialEq, Eq)]
pub struct JwtRule {
    pub provider: Option<String>,
    pub methods: Vec<String>,
    pub scopes: Vec<String>,
    pub claims: Vec<(ClaimPath, Vec<String>)>,
}

#[derive(Debug, PartialEq)]
pub struct AuthServer {
    pub check: ExternalAuth,
    pub timeout: Option<Duration>,
    pub fails_open: bool,
}

impl IpFilter {
    pub(crate) fn weight(&self) -> u64 {
        RANGE_BYTES * (self.allow.len() + self.deny.len()) as u64
    }
}

fn weigh_api_keys(keys: &ApiKey) -> u64 {
    let clients: u64 = keys.clients.iter().map(|(name, key)| item(name) + length(&key.0)).sum();
    clients + items(keys.sources.iter().map(|(_, name)| name)) + items(&keys.client_header)
}

fn weigh_endpoint(endpoint: &RemoteEndpoint) -> u64 {
    item(&endpoint.url) + item(&endpoint.cluster.to_string())
}

fn weigh_oidc(oidc: &Oidc) -> u64 {
    let texts = [&oidc.authorization_endpoint, &oidc.client_id, &oidc.logout_path];
    let optional = oidc.end_session_endpoint.iter().chain(&oidc.cookie_domain);
    let secrets = item(&oidc.client_secret.to_string()) + item(&oidc.cookie_secret.to_string());
    let listed = items(texts.into_iter().chain(optional).chain(&oidc.scopes));
    FILTER_BYTES + weigh_endpoint(&oidc.token_endpoint) + secrets + listed + 2 * item(&oidc.callback_path)
}

fn weigh_jwt(jwt: &Jwt) -> u64 {
    let providers: u64 = jwt.providers.iter().map(weigh_provider).sum();
    let rules: u64 = jwt.allow.iter().map(|rule| weigh_jwt_rule(rule, &jwt.providers)).sum();
    providers + if jwt.allow.is_empty() { 0 } else { FILTER_BYTES + rules }
}

fn weigh_provider(provider: &JwtProvider) -> u64 {
    let keys = match &provider.keys {
        KeySet::Inline(keys) => length(&keys.0),
        KeySet::Remote { endpoint, .. } => weigh_endpoint(endpoint),
    };
    let texts = provider.issuer.iter().chain(&provider.audiences).chain(provider.sources.iter().map(|(_, name)| name));
    let copies: u64 = provider.claims_to_headers.iter().map(|(claim, header)| items(claim) + item(header)).sum();
    ENTRY_BYTES + 4 * item(&provider.name) + keys + items(texts) + copies
}

/// A rule is repeated for each provider that it allows. A value is compared as text, as a member of a list and perhaps
/// as a Boolean, and a scope is looked for in two claims.
fn weigh_jwt_rule(rule: &JwtRule, providers: &[JwtProvider]) -> u64 {
    let mut bytes = 2 * items(&rule.methods) + COMPARISON_BYTES;
    for provider in providers.iter().filter(|provider| rule.provider.as_ref().is_none_or(|name| *name == provider.name))
    {
        let comparison = COMPARISON_BYTES + length(&provider.name);
        bytes += comparison + rule.scopes.iter().map(|scope| 6 * (comparison + length(scope))).sum::<u64>();
        for (claim, values) in &rule.claims {
            let comparison = comparison + items(claim);
            bytes += values.iter().map(|value| 3 * (comparison + length(value))).sum::<u64>();
        }
    }
    bytes
}
