//! `SecurityPolicy`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DataRef, FailureMode, SecretRef, ServiceRef, TargetRef};
use crate::Bounds;

pub const ALLOWED_RANGES: Bounds = Bounds::new(1, 4096);
pub const DENIED_RANGES: Bounds = Bounds::at_most(4096);
pub const API_KEY_SECRETS: Bounds = Bounds::new(1, 16);
pub const CREDENTIAL_SOURCES: Bounds = Bounds::at_most(8);
pub const URL_LENGTH: Bounds = Bounds::new(1, 2048);
pub const OIDC_SCOPES: Bounds = Bounds::at_most(32);
pub const JWT_PROVIDERS: Bounds = Bounds::new(1, 16);
pub const JWT_RULES: Bounds = Bounds::new(1, 64);
pub const JWT_AUDIENCES: Bounds = Bounds::at_most(16);
pub const JWT_COPIED_CLAIMS: Bounds = Bounds::at_most(32);
pub const JWKS_LENGTH: Bounds = Bounds::new(1, 65_536);
pub const JWT_RULE_CONDITIONS: Bounds = Bounds::at_most(16);
pub const CLAIM_NAME_LENGTH: Bounds = Bounds::new(1, 256);
pub const CLAIM_VALUE_LENGTH: Bounds = Bounds::new(1, 2048);
pub const CLAIM_VALUES: Bounds = Bounds::new(1, 64);
pub const AUTH_PATH_LENGTH: Bounds = Bounds::new(1, 1024);
pub const AUTH_HEADERS: Bounds = Bounds::at_most(64);
pub const AUTH_BODY_BYTES: Bounds = Bounds::new(1, 1_048_576);
/// Only the engine checks this one.
pub const OIDC_PATH_LENGTH: Bounds = Bounds::at_most(1024);

/// Who may use the targets. A request must pass every feature that is set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "SecurityPolicy",
    doc = "Who may use a Gateway, listener, route or rule. While it is invalid, its targets answer 500.",
    namespaced,
    status = "super::PolicyStatus",
    derive = "PartialEq",
    category = "portico",
    label("gateway.networking.k8s.io/policy", "Inherited"),
    printcolumn = r#"{"name":"Target","type":"string","jsonPath":".spec.targetRefs[0].name"}"#,
    printcolumn = r#"{"name":"Accepted","type":"string","jsonPath":".status.ancestors[0].conditions[?(@.type==\"Accepted\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.ancestors[0].conditions[?(@.type==\"Accepted\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct SecurityPolicySpec {
    /// What the policy attaches to. Of each feature, the most specific policy decides.
    #[schemars(length(min = super::TARGET_REFS.min, max = super::TARGET_REFS.max))]
    pub target_refs: Vec<TargetRef>,
    /// Keeps more specific policies from replacing or disabling this one's features.
    #[serde(default)]
    pub locked: bool,
    /// Features of broader policies to switch off, such as `jwt`.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub disable: Vec<String>,
    /// Allows and refuses clients by address.
    pub ip_filter: Option<IpFilter>,
    /// Asks for a user name and password.
    pub basic_auth: Option<BasicAuth>,
    /// Asks for an API key.
    pub api_key: Option<ApiKey>,
    /// Sends browsers to an OpenID Connect provider to log in.
    pub oidc: Option<Oidc>,
    /// Asks for a JSON Web Token.
    pub jwt: Option<Jwt>,
    /// Asks a server of yours about each request.
    pub external_auth: Option<ExternalAuth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IpFilter {
    /// Addresses or CIDR ranges. Where it is given, all other clients are refused.
    #[schemars(length(min = ALLOWED_RANGES.min, max = ALLOWED_RANGES.max))]
    pub allow: Option<Vec<String>>,
    /// Addresses or CIDR ranges that are refused, even if `allow` has them.
    #[serde(default)]
    #[schemars(length(max = DENIED_RANGES.max))]
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BasicAuth {
    /// Its key `.htpasswd` has the users, as `htpasswd -s` writes them.
    pub secret_ref: SecretRef,
    /// The header that tells the backend the user's name.
    pub user_header: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    /// Each key of these Secrets names a client, and its value is that client's API key.
    #[schemars(length(min = API_KEY_SECRETS.min, max = API_KEY_SECRETS.max))]
    pub secret_refs: Vec<SecretRef>,
    /// Where to look for the key. The default is the header `X-API-Key`. The backend does not get it.
    #[serde(default)]
    #[schemars(length(max = CREDENTIAL_SOURCES.max))]
    pub from: Vec<CredentialSource>,
    /// The header that tells the backend the client's name.
    pub client_header: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialSource {
    /// The part of the request.
    pub r#type: CredentialPlace,
    /// The name of the header, query parameter or cookie.
    #[schemars(length(min = super::HTTP_NAME_LENGTH.min, max = super::HTTP_NAME_LENGTH.max))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CredentialPlace {
    Header,
    Query,
    Cookie,
}

/// A URL that the proxies call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemoteEndpoint {
    /// An `https` URL with a DNS name. With `backendRef` it gives only the host header and the path.
    #[schemars(length(min = URL_LENGTH.min, max = URL_LENGTH.max))]
    pub url: String,
    /// The Service to call instead of the URL's host. A BackendTLSPolicy gives it TLS.
    pub backend_ref: Option<ServiceRef>,
    /// Its key `ca.crt` has the authorities to trust for the URL's host, instead of the system's.
    pub ca_certificate_ref: Option<DataRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    /// The provider's `authorization_endpoint`, where browsers log in.
    #[schemars(length(min = URL_LENGTH.min, max = URL_LENGTH.max))]
    pub authorization_endpoint: String,
    /// The provider's `token_endpoint`.
    pub token_endpoint: RemoteEndpoint,
    /// The provider's `end_session_endpoint`, where browsers go on logging out.
    #[schemars(length(min = URL_LENGTH.min, max = URL_LENGTH.max))]
    pub end_session_endpoint: Option<String>,
    /// The client's identifier at the provider.
    #[serde(rename = "clientID")]
    #[schemars(length(min = 1, max = 1024))]
    pub client_id: String,
    /// Its key `client-secret` has the client's secret.
    pub client_secret_ref: SecretRef,
    /// Scopes to ask for besides `openid`.
    #[serde(default)]
    #[schemars(length(max = OIDC_SCOPES.max))]
    pub scopes: Vec<String>,
    /// Where the provider sends browsers back to; by default `/oauth2/callback`. A target of the policy must match it.
    pub callback_path: Option<String>,
    /// The path that ends a session; by default `/oauth2/logout`. A target of the policy must match it.
    pub logout_path: Option<String>,
    /// Shares the session among the hostnames of this domain.
    pub cookie_domain: Option<String>,
    /// Gives the backend the access token as `Authorization: Bearer`.
    #[serde(default)]
    pub forward_access_token: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jwt {
    /// A token of any one of them is enough.
    #[schemars(length(min = JWT_PROVIDERS.min, max = JWT_PROVIDERS.max))]
    pub providers: Vec<JwtProvider>,
    /// Lets in requests without a token. A bad token is still refused.
    #[serde(default)]
    pub optional: bool,
    /// Where it is given, a request must meet one of these rules.
    #[schemars(length(min = JWT_RULES.min, max = JWT_RULES.max))]
    pub allow: Option<Vec<JwtRule>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JwtProvider {
    /// Names the provider within this policy.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// What the claim `iss` must be.
    #[schemars(length(min = CLAIM_VALUE_LENGTH.min, max = CLAIM_VALUE_LENGTH.max))]
    pub issuer: Option<String>,
    /// The claim `aud` must have one of these.
    #[serde(default)]
    #[schemars(length(max = JWT_AUDIENCES.max))]
    pub audiences: Vec<String>,
    /// The keys that sign tokens. Set exactly one source.
    pub jwks: Jwks,
    /// Where to look for the token. The default is `Authorization: Bearer`.
    #[serde(default)]
    #[schemars(length(max = CREDENTIAL_SOURCES.max))]
    pub from: Vec<CredentialSource>,
    /// Claims to give the backend. A client's own values of these headers are removed.
    #[serde(default)]
    #[schemars(length(max = JWT_COPIED_CLAIMS.max))]
    pub claims_to_headers: Vec<ClaimToHeader>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jwks {
    /// The key set as JSON.
    #[schemars(length(min = JWKS_LENGTH.min, max = JWKS_LENGTH.max))]
    pub inline: Option<String>,
    /// Its key `jwks` has the key set.
    pub value_ref: Option<DataRef>,
    /// Where the proxies fetch the key set.
    pub remote: Option<RemoteEndpoint>,
    /// How long a fetched key set is kept. The default is 10m. Less than 1s counts as 1s.
    #[schemars(regex(pattern = super::DURATION))]
    pub cache_duration: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimToHeader {
    /// The claim. Dots lead into nested objects; write `\.` for a dot in a name.
    #[schemars(length(min = CLAIM_NAME_LENGTH.min, max = CLAIM_NAME_LENGTH.max))]
    pub claim: String,
    /// The request header.
    #[schemars(length(min = super::HTTP_NAME_LENGTH.min, max = super::HTTP_NAME_LENGTH.max))]
    pub header: String,
}

/// All that it sets must hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JwtRule {
    /// The provider that the token must come from.
    pub provider: Option<String>,
    /// The request must have one of these methods.
    #[serde(default)]
    #[schemars(length(max = JWT_RULE_CONDITIONS.max))]
    pub methods: Vec<String>,
    /// The claim `scope` or `scp` must have all of these.
    #[serde(default)]
    #[schemars(length(max = JWT_RULE_CONDITIONS.max))]
    pub scopes: Vec<String>,
    /// Claims that the token must have.
    #[serde(default)]
    #[schemars(length(max = JWT_RULE_CONDITIONS.max))]
    pub claims: Vec<ClaimMatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimMatch {
    /// The claim. Dots lead into nested objects; write `\.` for a dot in a name.
    #[schemars(length(min = CLAIM_NAME_LENGTH.min, max = CLAIM_NAME_LENGTH.max))]
    pub name: String,
    /// The claim must be one of these strings, or a list that has one.
    #[schemars(length(min = CLAIM_VALUES.min, max = CLAIM_VALUES.max))]
    pub values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalAuth {
    /// `GRPC` is Envoy's `Authorization` service. Over `HTTP`, status 200 allows the request.
    pub protocol: AuthProtocol,
    /// The server.
    pub backend_ref: ServiceRef,
    /// Over HTTP, the prefix that is put before the request's path.
    #[schemars(length(min = AUTH_PATH_LENGTH.min, max = AUTH_PATH_LENGTH.max))]
    pub path: Option<String>,
    /// Headers to send. By default gRPC gets all, and HTTP gets only `Host` and `Authorization`.
    #[serde(default)]
    #[schemars(length(max = AUTH_HEADERS.max))]
    pub request_headers: Vec<String>,
    /// Over HTTP, the headers of an approval to copy to the request. A client's own values of them are removed.
    /// By default all are copied and none is removed.
    #[serde(default)]
    #[schemars(length(max = AUTH_HEADERS.max))]
    pub response_headers: Vec<String>,
    /// Sends the body too. A longer one is refused with 413.
    #[schemars(range(min = AUTH_BODY_BYTES.min, max = AUTH_BODY_BYTES.max))]
    pub max_body_bytes: Option<i32>,
    /// The default is 10s.
    #[schemars(regex(pattern = super::DURATION))]
    pub timeout: Option<String>,
    /// What happens when the server fails. The default is `Deny`, with 500.
    pub failure_mode: Option<FailureMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AuthProtocol {
    HTTP,
    GRPC,
}
