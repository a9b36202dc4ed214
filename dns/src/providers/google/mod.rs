//! Google Cloud DNS. A change is atomic and its deletions must match exactly, which makes it a compare-and-swap.
//!
//! Requests and replies are google-cloud-dns-v1's types, sent over the shared HTTP client: the crate's own transport
//! takes neither a proxy nor a CA for one zone.

mod credentials;

use std::sync::Arc;

use async_trait::async_trait;
use google_cloud_dns_v1::model::{
    self, ManagedZone, ResourceRecordSet, ResourceRecordSetsListResponse, change::Status, managed_zone::Visibility,
};
use reqwest::Method;

use self::credentials::Account;
use super::cloud::{
    self, Api, Reply, bad_settings, check_zone, from_zone_file, plain_ttl, stored_values, zone_file_values,
};
use crate::{Applied, Batching, Change, Connection, ErrorKind, Name, Provider, ProviderError, RecordSet, RecordType};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// The zone's name, or `projects/P/managedZones/Z`.
    pub managed_zone: String,
    /// By default, the project of the service-account key.
    pub project: Option<String>,
    pub endpoint: Option<String>,
    /// The whole URL that issues tokens, in place of the credentials' `token_url` or the metadata server's.
    pub token_endpoint: Option<String>,
    /// Takes tokens from GKE's metadata server when the zone names no Secret.
    pub metadata_server: bool,
}

pub async fn connect(settings: &Settings, connection: &Connection) -> Result<Arc<dyn Provider>, ProviderError> {
    let account = Account::new(settings, connection).await?;
    let (project, zone) = match settings.managed_zone.split('/').collect::<Vec<_>>().as_slice() {
        ["projects", project, "managedZones", zone] if !zone.is_empty() => (Some(*project), *zone),
        [zone] if !zone.is_empty() => (settings.project.as_deref().or(account.project.as_deref()), *zone),
        _ => return Err(bad_settings("managedZone must be a zone's name, or projects/PROJECT/managedZones/NAME")),
    };
    let project = project.ok_or_else(|| bad_settings("project is needed, since the credentials name none"))?;
    let usual_endpoint = format!("https://dns.{}", account.universe);
    let endpoint = cloud::endpoint("endpoint", settings.endpoint.as_deref().unwrap_or(&usual_endpoint))?;
    let path = ["dns", "v1", "projects", project, "managedZones", zone];
    let api = Api::new("Cloud DNS", cloud::client(&connection.http)?, &endpoint, &path, account.source, classify);
    let found: ManagedZone = api.get(&api.url(&[], &[])).await?;
    let private = found.visibility == Some(Visibility::Private);
    check_zone(connection, zone, &found.dns_name.unwrap_or_default(), private)?;
    Ok(Arc::new(CloudDns { api }))
}

struct CloudDns {
    api: Api,
}

#[async_trait]
impl Provider for CloudDns {
    fn batching(&self) -> Batching {
        Batching::Atomic { max_records: 1_000, max_bytes: 100_000 }
    }

    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        let mut sets = Vec::new();
        let mut url = self.api.url(&["rrsets"], &[]);
        loop {
            let page: ResourceRecordSetsListResponse = self.api.get(&url).await?;
            sets.extend(page.rrsets.into_iter().map(read));
            match page.next_page_token.filter(|token| !token.is_empty()) {
                Some(token) => url = self.api.url(&["rrsets"], &[("pageToken", &token)]),
                None => return Ok(sets),
            }
        }
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        let mut body = model::Change::new();
        for change in changes {
            body.deletions.extend(change.before().map(|set| write(set, stored_values(set))).transpose()?);
            body.additions.extend(change.after().map(|set| write(set, zone_file_values(set))).transpose()?);
        }
        let url = self.api.url(&["changes"], &[]);
        let change: model::Change = self.api.write(Method::POST, &url, |request| request.json(&body)).await?.parse()?;
        if change.status == Some(Status::Done) {
            return Ok(Applied::default());
        }
        let nameless = || ProviderError::new(ErrorKind::Retryable, "Cloud DNS did not say what became of the change");
        Ok(Applied { stored: Vec::new(), pending: Some(change.id.ok_or_else(nameless)?) })
    }

    async fn is_confirmed(&self, id: &str) -> Result<bool, ProviderError> {
        let change: model::Change = self.api.get(&self.api.url(&["changes", id], &[])).await?;
        Ok(change.status == Some(Status::Done))
    }
}

fn read(listed: ResourceRecordSet) -> RecordSet {
    let name = Name::listed(&listed.name.unwrap_or_default());
    let record_type = RecordType::parse(&listed.r#type.unwrap_or_default());
    match u32::try_from(listed.ttl.unwrap_or_default()) {
        Ok(ttl) if listed.routing_policy.is_none() => from_zone_file(name, record_type, ttl, listed.rrdatas),
        _ => RecordSet::opaque(name, record_type),
    }
}

fn write(set: &RecordSet, values: Vec<String>) -> Result<ResourceRecordSet, ProviderError> {
    let ttl = i32::try_from(plain_ttl(set)?)
        .map_err(|_| ProviderError::new(ErrorKind::Permanent, format!("the TTL of {set} is too long")))?;
    let named = ResourceRecordSet::new().set_name(set.name.fqdn()).set_type(set.record_type.as_str());
    Ok(named.set_ttl(ttl).set_rrdatas(values))
}

fn classify(reply: &Reply) -> ErrorKind {
    match reply.code() {
        "rateLimitExceeded" | "userRateLimitExceeded" => reply.throttled(),
        "cnameResourceRecordSetConflict" => ErrorKind::Conflict,
        // A full zone or too large a set, which comes as a 403 although other changes can succeed.
        "quotaExceeded" if reply.status.as_u16() == 403 => ErrorKind::Permanent,
        _ => reply.usual_kind(),
    }
}
