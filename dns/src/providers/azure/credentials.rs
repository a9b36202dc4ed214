//! Entra tokens for Resource Manager, from a client secret or a federated token.

use std::{error::Error, sync::Arc};

use async_trait::async_trait;
use azure_core::{
    cloud::CustomConfiguration,
    credentials::{AccessToken, TokenCredential},
    error::ErrorKind as AzureErrorKind,
    http::{ClientOptions, RetryOptions, Transport},
    time::OffsetDateTime,
};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use reqwest::Client;

use super::Settings;
use crate::{
    Connection, ErrorKind, ProviderError,
    providers::cloud::{self, Identity, Lease, TokenSource, bad_settings, root_cause, tidy},
};

pub struct Application {
    authority: String,
    scope: String,
    tenant_id: String,
    client_id: String,
    proof: Proof,
}

enum Proof {
    Secret(String),
    TokenFile(String),
}

impl Application {
    pub fn new(settings: &Settings, connection: &Connection) -> Result<Self, ProviderError> {
        let authority = settings.token_endpoint.as_deref().unwrap_or(settings.cloud.authority());
        let authority = cloud::endpoint("tokenEndpoint", authority)?;
        if authority.scheme() != "https" {
            return Err(bad_settings("tokenEndpoint must be an https:// URL"));
        }
        let identity = Identity::of(connection);
        let proof = match (identity.get("azure_client_secret")?, identity.get("azure_federated_token_file")?) {
            (Some(secret), _) => Proof::Secret(secret),
            (None, Some(file)) => Proof::TokenFile(file),
            (None, None) => return Err(identity.lacks(&["azure_client_secret", "azure_federated_token_file"])),
        };
        Ok(Self {
            authority: authority.into(),
            scope: format!("{}/.default", settings.cloud.resource_manager()),
            tenant_id: identity.require("azure_tenant_id")?,
            client_id: identity.require("azure_client_id")?,
            proof,
        })
    }

    /// Each token gets a new credential, since an old one would answer from its cache with what was just refused.
    async fn sign_in(&self, client: &Client) -> azure_core::Result<AccessToken> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = self.authority.clone();
        let client_options = ClientOptions {
            cloud: Some(Arc::new(cloud.into())),
            transport: Some(Transport::new(Arc::new(client.clone()))),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let credential: Arc<dyn TokenCredential> = match &self.proof {
            Proof::Secret(secret) => {
                let options = Some(ClientSecretCredentialOptions { client_options });
                ClientSecretCredential::new(&self.tenant_id, self.client_id.clone(), secret.clone().into(), options)?
            }
            Proof::TokenFile(file) => WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                client_id: Some(self.client_id.clone()),
                tenant_id: Some(self.tenant_id.clone()),
                token_file_path: Some(file.into()),
            }))?,
        };
        credential.get_token(&[&self.scope], None).await
    }
}

#[async_trait]
impl TokenSource for Application {
    async fn token(&self, client: &Client) -> Result<Lease<String>, ProviderError> {
        let token = self.sign_in(client).await.map_err(|error| classify(&error))?;
        let lifetime = (token.expires_on - OffsetDateTime::now_utc()).try_into().unwrap_or_default();
        Ok(Lease { value: token.token.secret().to_owned(), lifetime })
    }
}

fn classify(error: &azure_core::Error) -> ProviderError {
    let cause = root_cause(error);
    // The library cannot parse a refusal that has line breaks in it, but quotes it in its complaint.
    if let Some(start) = cause.find("AADSTS") {
        let refusal = cause[start..].split("\\r").next().unwrap_or_default();
        let kind = if is_passing(error) { ErrorKind::Retryable } else { ErrorKind::Credentials };
        return ProviderError::new(kind, format!("Entra answered {}", tidy(refusal)));
    }
    let signing_in = error.source().and_then(|source| source.downcast_ref::<azure_core::Error>()).is_some();
    if signing_in {
        ProviderError::new(ErrorKind::Retryable, format!("no token from Entra: {}", tidy(&cause)))
    } else {
        ProviderError::new(ErrorKind::Credentials, tidy(&error.to_string()))
    }
}

fn is_passing(error: &azure_core::Error) -> bool {
    let chain = std::iter::successors(Some::<&(dyn Error + 'static)>(error), |&error| error.source());
    chain.filter_map(|error| error.downcast_ref::<azure_core::Error>()).any(|error| {
        matches!(error.kind(), AzureErrorKind::HttpResponse { status, .. } if matches!(u16::from(*status), 429 | 500..))
    })
}
