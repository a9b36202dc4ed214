//! IBM Cloud IAM tokens, from an API key or from the Pod's token and a trusted profile.

use async_trait::async_trait;
use reqwest::{Client, Url, header};

use super::Settings;
use crate::{
    Connection, ProviderError,
    providers::cloud::{self, Identity, Lease, TokenSource, read_token, request_token},
};

/// Where IBM's documentation has Pods mount their token for the audience `iam`.
const USUAL_TOKEN_FILE: &str = "/var/run/secrets/tokens/sa-token";
const TOKEN_PATH: &[&str] = &["identity", "token"];

pub struct Iam {
    url: Url,
    proof: Proof,
}

enum Proof {
    ApiKey(String),
    TrustedProfile { id: String, token_file: String },
}

impl Iam {
    pub fn new(settings: &Settings, connection: &Connection) -> Result<Self, ProviderError> {
        let base = settings.token_endpoint.as_deref().unwrap_or("https://iam.cloud.ibm.com");
        let identity = Identity::of(connection);
        let proof = match settings.trusted_profile_id.clone() {
            Some(id) if identity.is_pod => {
                let token_file = identity.get("ibmcloud_cr_token_filename")?.unwrap_or_else(|| USUAL_TOKEN_FILE.into());
                Proof::TrustedProfile { id, token_file }
            }
            _ => Proof::ApiKey(identity.require("ibmcloud_api_key")?),
        };
        let base = cloud::without_suffix(cloud::endpoint("tokenEndpoint", base)?, TOKEN_PATH);
        Ok(Self { url: cloud::join(&base, TOKEN_PATH), proof })
    }
}

#[async_trait]
impl TokenSource for Iam {
    async fn token(&self, client: &Client) -> Result<Lease<String>, ProviderError> {
        let request = client.post(self.url.clone()).header(header::ACCEPT, "application/json");
        let request = match &self.proof {
            Proof::ApiKey(key) => {
                request.form(&[("grant_type", "urn:ibm:params:oauth:grant-type:apikey"), ("apikey", key)])
            }
            Proof::TrustedProfile { id, token_file } => request.form(&[
                ("grant_type", "urn:ibm:params:oauth:grant-type:cr-token"),
                ("cr_token", &read_token(token_file).await?),
                ("profile_id", id),
            ]),
        };
        request_token("IBM IAM", request).await
    }
}
