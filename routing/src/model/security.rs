//! Who may send requests.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{ClusterId, CredentialPlace, ExternalAuth, SecretId};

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
