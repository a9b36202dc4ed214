//! Signed, paced calls to Route53.

use std::{
    collections::BTreeMap,
    error::Error,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use aws_config::{BehaviorVersion, Region, SdkConfig, identity::IdentityCache, retry::RetryConfig};
use aws_sdk_route53::{
    Client,
    config::{self, StalledStreamProtectionConfig, http::HttpResponse},
    error::{ProvideErrorMetadata, SdkError},
};
use tokio::sync::Semaphore;

use super::{Settings, credentials::Chain, transport};
use crate::{
    Connection, ErrorKind, ProviderError,
    providers::cloud::{self, Cached, Identity, Lease, bad_settings, read_patiently},
};

const REQUESTS_PER_SECOND: usize = 5;

pub struct Session {
    region: String,
    config: config::Builder,
    credentials: Chain,
    client: Cached<Client>,
    quota: Arc<Semaphore>,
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
        Ok(Self { region, config, credentials, client: Cached::new(), quota: quota(settings.endpoint.clone()) })
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    pub async fn read<T, E, F>(&self, call: impl Fn(Client) -> F) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + Error + 'static,
    {
        read_patiently(|| self.write(&call)).await
    }

    /// Makes the call once, or twice if temporary credentials turn out to have ended early.
    pub async fn write<T, E, F>(&self, call: impl Fn(Client) -> F) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + Error + 'static,
    {
        let mut may_renew = self.credentials.is_temporary();
        loop {
            let client = self.client.get(|| self.sign_in()).await?;
            let slot = self.quota.clone().acquire_owned().await;
            // The SDK's futures are tens of kilobytes each.
            let result = Box::pin(call(client)).await.map_err(|error| transport::classify("Route53", &error));
            // Counting from the reply keeps the rate within the limit as the service sees it, whatever the latency.
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_secs(1)).await;
                drop(slot);
            });
            match result {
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

/// The limit is the account's. Keys do not tell which account they belong to, so all zones at an endpoint share one.
fn quota(endpoint: Option<String>) -> Arc<Semaphore> {
    static QUOTAS: Mutex<BTreeMap<Option<String>, Weak<Semaphore>>> = Mutex::new(BTreeMap::new());
    let mut quotas = QUOTAS.lock().unwrap_or_else(PoisonError::into_inner);
    quotas.retain(|_, quota| quota.strong_count() > 0);
    quotas.get(&endpoint).and_then(Weak::upgrade).unwrap_or_else(|| {
        let quota = Arc::new(Semaphore::new(REQUESTS_PER_SECOND));
        quotas.insert(endpoint, Arc::downgrade(&quota));
        quota
    })
}
