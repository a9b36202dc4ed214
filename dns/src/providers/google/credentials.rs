//! Google access tokens: from a service-account key, workload identity federation or GKE's metadata server.

use std::time::Duration;

use async_trait::async_trait;
use google_cloud_auth::credentials::service_account::{self, AccessSpecifier};
use reqwest::{Client, Url};
use serde_json::{Value, json};

use super::Settings;
use crate::{
    Connection, ProviderError,
    providers::cloud::{self, Identity, Lease, TokenSource, bad_credentials, read_token, request_token},
};

const DNS_SCOPE: &str = "https://www.googleapis.com/auth/ndev.clouddns.readwrite";
/// The only scope that a federated token can have.
const PLATFORM_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const METADATA_URL: &str = "http://metadata.google.internal/computeMetadata/v1/instance/service-accounts/default/token";
const PUBLIC_UNIVERSE: &str = "googleapis.com";
const SIGNED_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Account {
    pub source: Source,
    pub project: Option<String>,
    /// The domain that Google's APIs have in this account's cloud.
    pub universe: String,
}

pub enum Source {
    Key(Value),
    Federation(Box<Federation>),
    MetadataServer(Url),
}

pub struct Federation {
    token_url: Url,
    audience: String,
    token_type: String,
    token_file: String,
    /// Where the token is, if the file is JSON.
    token_field: Option<String>,
    impersonation_url: Option<Url>,
}

impl Account {
    pub async fn new(settings: &Settings, connection: &Connection) -> Result<Self, ProviderError> {
        let identity = Identity::of(connection);
        let token_url = settings.token_endpoint.as_deref();
        if identity.is_pod && settings.metadata_server {
            let url = cloud::endpoint("tokenEndpoint", token_url.unwrap_or(METADATA_URL))?;
            return Ok(Self { source: Source::MetadataServer(url), project: None, universe: PUBLIC_UNIVERSE.into() });
        }
        let file = if identity.is_pod {
            read_token(&identity.require("google_application_credentials")?).await?
        } else {
            identity.require("service_account.json")?
        };
        let file: Value = serde_json::from_str(&file)
            .map_err(|error| bad_credentials(format!("the Google credentials are not JSON: {error}")))?;
        let project = text(&file, "project_id");
        let universe = text(&file, "universe_domain").unwrap_or_else(|| PUBLIC_UNIVERSE.into());
        let source = match required(&file, "type")?.as_str() {
            "service_account" => {
                for field in ["client_email", "private_key", "private_key_id", "project_id"] {
                    required(&file, field)?;
                }
                Source::Key(file)
            }
            "external_account" => Source::Federation(Box::new(Federation::new(&file, token_url)?)),
            _ => {
                return Err(bad_credentials(
                    "the Google credentials' type must be service_account or external_account",
                ));
            }
        };
        Ok(Self { source, project, universe })
    }
}

/// The string at a path such as `credential_source.file`.
fn text(file: &Value, path: &str) -> Option<String> {
    let value = path.split('.').try_fold(file, |value, field| value.get(field))?;
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn required(file: &Value, path: &str) -> Result<String, ProviderError> {
    text(file, path).ok_or_else(|| bad_credentials(format!("the Google credentials have no {path}")))
}

impl Federation {
    /// Only a token in a file is accepted. The other sources would have the operator run a program or fetch a URL.
    fn new(file: &Value, token_url: Option<&str>) -> Result<Self, ProviderError> {
        const IMPERSONATION: &str = "service_account_impersonation_url";
        Ok(Self {
            token_url: match token_url {
                Some(url) => cloud::endpoint("tokenEndpoint", url)?,
                None => cloud::endpoint("token_url", &required(file, "token_url")?)?,
            },
            audience: required(file, "audience")?,
            token_type: required(file, "subject_token_type")?,
            token_file: required(file, "credential_source.file")?,
            token_field: text(file, "credential_source.format.subject_token_field_name"),
            impersonation_url: text(file, IMPERSONATION).map(|url| cloud::endpoint(IMPERSONATION, &url)).transpose()?,
        })
    }

    async fn token(&self, client: &Client) -> Result<Lease<String>, ProviderError> {
        let mut subject = read_token(&self.token_file).await?;
        if let Some(field) = &self.token_field {
            let token = serde_json::from_str(&subject).ok().and_then(|file: Value| text(&file, field));
            subject = token.ok_or_else(|| bad_credentials(format!("{} has no JSON field {field}", self.token_file)))?;
        }
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("audience", &self.audience),
            ("scope", PLATFORM_SCOPE),
            ("subject_token", &subject),
            ("subject_token_type", &self.token_type),
        ];
        let federated = request_token("Google STS", client.post(self.token_url.clone()).form(&form)).await?;
        let Some(url) = &self.impersonation_url else { return Ok(federated) };
        let body = json!({ "scope": [DNS_SCOPE], "lifetime": "3600s" });
        request_token("Google IAM", client.post(url.clone()).bearer_auth(federated.value).json(&body)).await
    }
}

#[async_trait]
impl TokenSource for Source {
    async fn token(&self, client: &Client) -> Result<Lease<String>, ProviderError> {
        match self {
            Self::Key(key) => sign(key).await,
            Self::Federation(federation) => federation.token(client).await,
            Self::MetadataServer(url) => {
                let request = cloud::direct_client()?.get(url.clone()).header("Metadata-Flavor", "Google");
                request_token("the GKE metadata server", request).await
            }
        }
    }
}

/// A key signs its own tokens, with no call. The library's errors are dropped, since they may quote the key.
async fn sign(key: &Value) -> Result<Lease<String>, ProviderError> {
    let unusable = || bad_credentials("the service account's private_key is not an RSA key in PKCS #8 PEM form");
    let signer = service_account::Builder::new(key.clone())
        .with_access_specifier(AccessSpecifier::from_scopes([DNS_SCOPE]))
        .build_access_token_credentials()
        .map_err(|_| unusable())?;
    let value = signer.access_token().await.map_err(|_| unusable())?.token;
    Ok(Lease { value, lifetime: SIGNED_TOKEN_LIFETIME })
}
