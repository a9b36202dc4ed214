//! Azure DNS, public and private. There are no batches; each write is conditional on the set's ETag.

mod credentials;
mod records;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::{Method, Url, header};
use serde::Deserialize;

use self::{
    credentials::Application,
    records::{Dialect, PRIVATE, PUBLIC, Stored},
};
use super::cloud::{self, Api, Reply, bad_settings, changed_meanwhile, check_zone};
use crate::{Applied, Batching, Change, Connection, ErrorKind, Name, Provider, ProviderError, RecordSet};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// The zone's whole resource id, which also says whether it is public or private.
    pub zone_id: String,
    pub cloud: Cloud,
    /// Resource Manager's URL.
    pub endpoint: Option<String>,
    /// Entra's URL, without a path. It must be HTTPS.
    pub token_endpoint: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Cloud {
    #[default]
    Public,
    UsGovernment,
    China,
}

impl Cloud {
    /// Resource Manager's URL, which is also the audience of its tokens.
    fn resource_manager(self) -> &'static str {
        match self {
            Self::Public => "https://management.azure.com",
            Self::UsGovernment => "https://management.usgovcloudapi.net",
            Self::China => "https://management.chinacloudapi.cn",
        }
    }

    fn authority(self) -> &'static str {
        match self {
            Self::Public => "https://login.microsoftonline.com",
            Self::UsGovernment => "https://login.microsoftonline.us",
            Self::China => "https://login.chinacloudapi.cn",
        }
    }
}

pub async fn connect(settings: &Settings, connection: &Connection) -> Result<Arc<dyn Provider>, ProviderError> {
    // Resource ids ignore case, and the portal and the CLI spell them differently.
    let id = settings.zone_id.trim().trim_matches('/');
    let lower = id.to_ascii_lowercase();
    let (private, domain) = match lower.split('/').collect::<Vec<_>>().as_slice() {
        ["subscriptions", _, "resourcegroups", _, "providers", "microsoft.network", kind, domain]
            if matches!(*kind, "dnszones" | "privatednszones") =>
        {
            (*kind == "privatednszones", *domain)
        }
        _ => {
            return Err(bad_settings(
                "zoneID must be /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Network/dnsZones/DOMAIN, \
                 or the same with privateDnsZones",
            ));
        }
    };
    check_zone(connection, &settings.zone_id, domain, private)?;
    let endpoint = settings.endpoint.as_deref().unwrap_or(settings.cloud.resource_manager());
    let endpoint = cloud::endpoint("endpoint", endpoint)?;
    let application = Application::new(settings, connection)?;
    let path: Vec<&str> = id.split('/').collect();
    let api = Api::new("Azure DNS", cloud::client(&connection.http)?, &endpoint, &path, application, classify);
    Ok(Arc::new(AzureDns { api, dialect: if private { &PRIVATE } else { &PUBLIC }, domain: connection.domain.clone() }))
}

struct AzureDns {
    api: Api,
    dialect: &'static Dialect,
    domain: Name,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    value: Vec<Stored>,
    next_link: Option<String>,
}

#[async_trait]
impl Provider for AzureDns {
    fn batching(&self) -> Batching {
        Batching::Single { concurrency: 4 }
    }

    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        let mut sets = Vec::new();
        let mut url = self.url(&[self.dialect.all_sets]);
        loop {
            let page: Page = self.api.get(&url).await?;
            sets.extend(page.value.iter().map(|stored| self.dialect.read(&self.domain, stored)));
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else { return Ok(sets) };
            // Only the link's query is followed, so that the token goes to the configured endpoint alone.
            let broken = || ProviderError::new(ErrorKind::Retryable, "Azure DNS gave a nextLink without a query");
            url.set_query(Some(link.split_once('?').ok_or_else(broken)?.1));
        }
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        for change in changes {
            self.make(change).await?;
        }
        Ok(Applied::default())
    }
}

impl AzureDns {
    fn url(&self, path: &[&str]) -> Url {
        self.api.url(path, &[("api-version", self.dialect.api_version)])
    }

    async fn make(&self, change: &Change) -> Result<(), ProviderError> {
        let set = change.subject();
        let outside = || ProviderError::new(ErrorKind::Permanent, format!("{} is not in {}", set.name, self.domain));
        let label = set.name.relative_to(&self.domain).ok_or_else(outside)?;
        let url = self.url(&[set.record_type.as_str(), if label.is_empty() { "@" } else { label }]);
        let stored = match change.before() {
            Some(expected) => Some(self.read_expecting(&url, expected).await?),
            None => None,
        };
        let (condition, etag) = match &stored {
            Some(stored) => (header::IF_MATCH, stored.etag.as_str()),
            None => (header::IF_NONE_MATCH, "*"),
        };
        match change {
            Change::Expect(_) => return Ok(()),
            Change::Delete(_) => {
                self.api.write(Method::DELETE, &url, |request| request.header(&condition, etag)).await?
            }
            Change::Create(new) | Change::Replace { new, .. } => {
                let body = self.dialect.write(new, stored.as_ref())?;
                self.api.write(Method::PUT, &url, |request| request.header(&condition, etag).json(&body)).await?
            }
        };
        Ok(())
    }

    /// Reading first gives the ETag of exactly the expected values, and the metadata that a replacement must keep.
    async fn read_expecting(&self, url: &Url, expected: &RecordSet) -> Result<Stored, ProviderError> {
        let stored = self.api.find(url).await?;
        stored
            .filter(|stored| self.dialect.read(&self.domain, stored).data == expected.data)
            .ok_or_else(|| changed_meanwhile(expected))
    }
}

fn classify(reply: &Reply) -> ErrorKind {
    match reply.usual_kind() {
        ErrorKind::Conflict if reply.message().contains("operation is pending") => reply.throttled(),
        // A resource lock, which comes as a 409 although reading again would not help.
        _ if reply.code() == "ScopeLocked" => ErrorKind::Permanent,
        kind => kind,
    }
}
