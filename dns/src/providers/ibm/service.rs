//! The calls of CIS and DNS Services, which differ in little but their spelling.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Settings, credentials::Iam};
use crate::{
    Connection, ErrorKind, Name, ProviderError, RecordSet, RecordType,
    providers::cloud::{self, Api, Reply, bad_settings, check_zone, plain_ttl, read_patiently, unquote},
};

const PAGE_SIZE: usize = 200;
const CIS_TTLS: (u32, u32) = (120, 86_400);
const DNS_SERVICES_TTLS: [u32; 10] = [60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 18_000, 43_200];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Cis,
    DnsServices,
}

pub struct Service {
    kind: Kind,
    api: Api,
}

pub struct Record {
    pub id: String,
    pub name: Name,
    pub record_type: RecordType,
    pub ttl: u32,
    /// In the canonical form of [`RecordSet::new`].
    pub value: String,
    /// Of a type that has no single value, or proxied by CIS.
    pub is_opaque: bool,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    name: String,
    #[serde(rename = "type")]
    record_type: String,
    ttl: u32,
    content: Option<String>,
    #[serde(default)]
    rdata: Value,
    proxied: Option<bool>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(alias = "result")]
    resource_records: Vec<Listed>,
    total_count: Option<usize>,
    result_info: Option<ResultInfo>,
}

#[derive(Deserialize)]
struct ResultInfo {
    total_count: usize,
}

#[derive(Serialize)]
struct Body<'a> {
    name: &'a Name,
    ttl: u32,
    /// DNS Services takes it only for a new record.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    record_type: Option<&'a str>,
    #[serde(flatten)]
    data: Value,
}

impl Service {
    pub async fn connect(settings: &Settings, connection: &Connection) -> Result<Self, ProviderError> {
        let (crn, zone) = (settings.instance_crn.trim(), settings.zone_id.trim());
        let (kind, name, usual_endpoint, path) = match crn.split(':').collect::<Vec<_>>().as_slice() {
            ["crn", _, _, _, "internet-svcs", ..] => {
                (Kind::Cis, "IBM CIS", "https://api.cis.cloud.ibm.com", vec!["v1", crn, "zones", zone])
            }
            ["crn", _, _, _, "dns-svcs", _, _, instance, ..] => {
                let path = vec!["v1", "instances", *instance, "dnszones", zone];
                (Kind::DnsServices, "IBM DNS Services", "https://api.dns-svcs.cloud.ibm.com", path)
            }
            _ => return Err(bad_settings("instanceCRN must be the CRN of an internet-svcs or dns-svcs instance")),
        };
        // IBM and OpenShift give the endpoint of DNS Services with its version.
        let endpoint = settings.endpoint.as_deref().unwrap_or(usual_endpoint);
        let endpoint = cloud::without_suffix(cloud::endpoint("endpoint", endpoint)?, &["v1"]);
        let iam = Iam::new(settings, connection)?;
        let api = Api::new(name, cloud::client(&connection.http)?, &endpoint, &path, iam, classify);
        let domain = field(&api.get(&api.url(&[], &[])).await?, "name")?;
        check_zone(connection, zone, &domain, kind == Kind::DnsServices)?;
        Ok(Self { kind, api })
    }

    /// The shortest accepted TTL that is not below `wanted`, or else the longest.
    pub fn ttl(&self, wanted: u32) -> u32 {
        let [.., longest] = DNS_SERVICES_TTLS;
        match self.kind {
            Kind::Cis => wanted.clamp(CIS_TTLS.0, CIS_TTLS.1),
            Kind::DnsServices => DNS_SERVICES_TTLS.into_iter().find(|ttl| *ttl >= wanted).unwrap_or(longest),
        }
    }

    pub async fn list(&self) -> Result<Vec<Record>, ProviderError> {
        self.search(None).await
    }

    /// The records of one name. Nothing else guards a write, so a reply with records that the writer would pass over
    /// counts only if a second one describes them alike.
    pub async fn list_at(&self, name: &Name) -> Result<Vec<Record>, ProviderError> {
        let mut records = self.search(Some(name)).await?;
        let passed_over: BTreeMap<_, _> = records
            .iter()
            .filter(|record| record.name != *name || matches!(record.record_type, RecordType::Other(_)))
            .map(|record| (record.id.clone(), (record.name.clone(), record.record_type.clone())))
            .collect();
        if !passed_over.is_empty() {
            records = self.search(Some(name)).await?;
            let differs = |record: &Record| {
                passed_over
                    .get(&record.id)
                    .is_some_and(|(name, kind)| (name, kind) != (&record.name, &record.record_type))
            };
            if records.iter().any(differs) {
                return Err(ProviderError::new(ErrorKind::Retryable, format!("two listings of {name} disagree")));
            }
        }
        records.retain(|record| record.name == *name);
        Ok(records)
    }

    async fn search(&self, name: Option<&Name>) -> Result<Vec<Record>, ProviderError> {
        let mut records = BTreeMap::new();
        let (mut pages, mut seen, mut expected) = (0, 0, None);
        loop {
            let page = self.page(name, pages, seen).await?;
            let total = page.total_count.or(page.result_info.map(|info| info.total_count));
            let is_empty = page.resource_records.is_empty();
            (pages, seen) = (pages + 1, seen + page.resource_records.len());
            records.extend(page.resource_records.into_iter().map(|listed| (listed.id.clone(), read(listed))));
            // Pages are counted by position, so a write between two of them makes the listing skip or repeat.
            let is_steady = total.is_some() && *expected.get_or_insert(total) == total && records.len() == seen;
            if is_steady && Some(seen) == total {
                return Ok(records.into_values().collect());
            }
            if !is_steady || is_empty {
                return Err(ProviderError::new(ErrorKind::Retryable, "the zone changed while it was being listed"));
            }
        }
    }

    async fn page(&self, name: Option<&Name>, pages: usize, seen: usize) -> Result<Page, ProviderError> {
        let paging = match self.kind {
            Kind::Cis => [("page", (pages + 1).to_string()), ("per_page", PAGE_SIZE.to_string())],
            Kind::DnsServices => [("offset", seen.to_string()), ("limit", PAGE_SIZE.to_string())],
        };
        let paging = paging.iter().map(|(key, value)| (*key, value.as_str()));
        let query: Vec<_> = paging.chain(name.map(|name| ("name", name.as_str()))).collect();
        self.api.get(&self.api.url(&[self.collection()], &query)).await
    }

    /// Returns the new record's id.
    pub async fn add(&self, set: &RecordSet, value: &str) -> Result<String, ProviderError> {
        let body = Body { record_type: Some(set.record_type.as_str()), ..self.body(set, value)? };
        let url = self.api.url(&[self.collection()], &[]);
        field(&self.api.write(Method::POST, &url, |request| request.json(&body)).await?.parse()?, "id")
    }

    pub async fn update(&self, id: &str, set: &RecordSet, value: &str) -> Result<(), ProviderError> {
        let (url, body) = (self.api.url(&[self.collection(), id], &[]), self.body(set, value)?);
        self.api.write(Method::PUT, &url, |request| request.json(&body)).await.map(drop)
    }

    /// Ids are never reused, so a removal is as safe to repeat as a read, and a record that is gone counts as removed.
    pub async fn remove(&self, id: &str) -> Result<(), ProviderError> {
        let url = self.api.url(&[self.collection(), id], &[]);
        read_patiently(|| self.api.delete_if_present(&url)).await
    }

    fn collection(&self) -> &'static str {
        match self.kind {
            Kind::Cis => "dns_records",
            Kind::DnsServices => "resource_records",
        }
    }

    fn body<'a>(&self, set: &'a RecordSet, value: &str) -> Result<Body<'a>, ProviderError> {
        let (record_type, data) = match self.kind {
            Kind::Cis => (Some(set.record_type.as_str()), json!({ "content": value })),
            Kind::DnsServices => (None, json!({ "rdata": { rdata_field(&set.record_type): value } })),
        };
        Ok(Body { name: &set.name, ttl: plain_ttl(set)?, record_type, data })
    }
}

fn rdata_field(record_type: &RecordType) -> &'static str {
    match record_type {
        RecordType::Cname => "cname",
        RecordType::Txt => "text",
        _ => "ip",
    }
}

fn read(listed: Listed) -> Record {
    let (name, record_type) = (Name::listed(&listed.name), RecordType::parse(&listed.record_type));
    let stored = listed.content.as_deref().or(listed.rdata[rdata_field(&record_type)].as_str());
    let is_opaque = stored.is_none() || listed.proxied == Some(true) || matches!(record_type, RecordType::Other(_));
    let value = RecordSet::new(name.clone(), record_type.clone(), listed.ttl, stored.map(unquote)).values().collect();
    Record { id: listed.id, name, record_type, ttl: listed.ttl, value, is_opaque }
}

/// A field of a reply's one object, which CIS wraps in `result`.
fn field(reply: &Value, field: &str) -> Result<String, ProviderError> {
    let text = reply.get("result").unwrap_or(reply)[field].as_str().map(str::to_owned);
    text.ok_or_else(|| ProviderError::new(ErrorKind::Retryable, format!("IBM's reply has no {field}")))
}

/// CIS reports a duplicate and a clash with a CNAME as bad requests.
fn classify(reply: &Reply) -> ErrorKind {
    match reply.usual_kind() {
        ErrorKind::Permanent if reply.message().contains("already exists") => ErrorKind::Conflict,
        kind => kind,
    }
}
