//! Signed, paced calls to Route53.

use std::{error::Error, sync::Arc};

use aws_config::{BehaviorVersion, Region, SdkConfig, identity::IdentityCache, retry::RetryConfig};
use aws_sdk_route53::{
    Client,
    config::{self, StalledStreamProtectionConfig, http::HttpResponse},
    error::{ProvideErrorMetadata, SdkError},
};

use super::{
    Settings,
    credentials::Chain,
    quota::{Access, Quota},
    transport,
};
use crate::{
    Connection, ErrorKind, ProviderError,
    providers::cloud::{self, Cached, Identity, Lease, bad_settings, read_patiently},
};

pub struct Session {
    region: String,
    config: config::Builder,
    credentials: Chain,
    client: Cached<Client>,
    quota: Arc<Quota>,
}

impl Session {
    pub async fn new(settings: &Settings, connection: &Connection) -> Result<Self, ProviderError> {
        let identity = Identity::of(connection);
        let region = settings.region.clone().or(identity.get("aws_region")?).unwrap_or_else(|| "us-east-1".into());
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(bad_settings(format!("region {region:?} is not the name of an AWS region")));
        }
        let shared = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.clone()))
            .http_client(transport::http_client(cloud::client(&connection.http)?))
            // The SDK would resend a write whose reply was lost.
            .retry_config(RetryConfig::disabled())
            .identity_cache(IdentityCache::no_cache())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .build();
        let mut config = config::Builder::from(&shared);
        config.set_endpoint_url(endpoint("endpoint", settings.endpoint.as_deref())?);
        let mut sts = aws_sdk_sts::config::Builder::from(&shared);
        sts.set_endpoint_url(endpoint("stsEndpoint", settings.sts_endpoint.as_deref())?);
        let credentials = Chain::new(settings, &identity, sts).await?;
        Ok(Self { region, config, credentials, client: Cached::new(), quota: Quota::shared(settings.endpoint.clone()) })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    pub async fn read<T, E: ProvideErrorMetadata + Error + 'static, F>(
        &self,
        call: impl Fn(Client) -> F,
    ) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    {
        read_patiently(|| self.call(Access::Read, &call)).await
    }

    /// Makes the call once, or twice if temporary credentials turn out to have ended early.
    pub async fn call<T, E: ProvideErrorMetadata + Error + 'static, F>(
        &self,
        access: Access,
        call: impl Fn(Client) -> F,
    ) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    {
        let mut may_renew = self.credentials.is_temporary();
        loop {
            let client = self.client.get(|| self.sign_in()).await?;
            // The SDK's futures are tens of kilobytes each.
            let result = self.quota.spend(access, Box::pin(call(client))).await;
            match result.map_err(|error| transport::classify("Route53", &error)) {
                Err(error) if error.kind == ErrorKind::Credentials && may_renew => self.client.forget().await,
                result => return result,
            }
            may_renew = false;
        }
    }

    async fn sign_in(&self) -> Result<Lease<Client>, ProviderError> {
        let Lease { value, lifetime } = Box::pin(self.credentials.resolve()).await?;
        Ok(Lease { value: Client::from_conf(self.config.clone().credentials_provider(value).build()), lifetime })
    }
}

fn endpoint(field: &str, url: Option<&str>) -> Result<Option<String>, ProviderError> {
    url.map(|url| Ok(cloud::endpoint(field, url)?.as_str().trim_end_matches('/').to_owned())).transpose()
}
