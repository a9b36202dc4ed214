//! Any name server that takes dynamic updates (RFC 2136) and zone transfers signed with TSIG.

mod exchange;

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use exchange::Exchange;
use hickory_proto::{
    op::{Message, OpCode, Query, ResponseCode},
    rr::{self, DNSClass, Record, TSigner, rdata::tsig::TsigAlgorithm},
};

use crate::{
    Applied, Batching, Change, Connection, ErrorKind, Name, Provider, ProviderError, RecordSet, RecordType,
    wire::{SetCollector, name_to_wire, set_to_wire, type_to_wire},
};

/// The key of the Secret that holds the TSIG secret, in Base64 as `tsig-keygen` prints it.
pub const SECRET_KEY: &str = "secret";

const CLOCK_SKEW_SECONDS: u16 = 300;
const MAX_ZONE_RECORDS: usize = 1_000_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// The primary: a host or an address, with or without a port.
    pub server: String,
    pub key_name: String,
    /// `hmac-sha256`, `hmac-sha384` or `hmac-sha512`.
    pub algorithm: String,
}

pub async fn connect(settings: &Settings, connection: &Connection) -> Result<Arc<dyn Provider>, ProviderError> {
    let algorithm = match settings.algorithm.to_ascii_lowercase().trim_end_matches('.') {
        "hmac-sha256" => TsigAlgorithm::HmacSha256,
        "hmac-sha384" => TsigAlgorithm::HmacSha384,
        "hmac-sha512" => TsigAlgorithm::HmacSha512,
        other => {
            let cause = format!("{other} is not hmac-sha256, -sha384 or -sha512");
            return Err(ProviderError::in_setting("algorithm", cause));
        }
    };
    let encoded: String = connection.credentials.require(SECRET_KEY)?.split_whitespace().collect();
    let secret = BASE64_STANDARD.decode(encoded).map_err(|_| {
        let message = format!("the Secret's key {SECRET_KEY} is not Base64; give it as it stands in the key file");
        ProviderError::new(ErrorKind::Credentials, message)
    })?;
    let key_name = name_to_wire(&Name::listed(&settings.key_name)).ok_or_else(|| {
        ProviderError::in_setting("keyName", format!("{:?} is not a valid key name", settings.key_name))
    })?;
    let signer = TSigner::new(secret, algorithm, key_name, CLOCK_SKEW_SECONDS)
        .map_err(|error| ProviderError::in_setting("algorithm", error))?;
    let zone = name_to_wire(&connection.domain)
        .ok_or_else(|| ProviderError::in_setting("domain", format!("{} is not a valid name", connection.domain)))?;
    Ok(Arc::new(Rfc2136 { server: with_port(&settings.server), signer, zone, domain: connection.domain.clone() }))
}

fn with_port(server: &str) -> String {
    match server.parse() {
        Ok(IpAddr::V6(address)) => format!("[{address}]:53"),
        _ if server.ends_with(']') || !server.contains(':') => format!("{server}:53"),
        _ => server.to_owned(),
    }
}

struct Rfc2136 {
    server: String,
    signer: TSigner,
    zone: rr::Name,
    domain: Name,
}

#[async_trait]
impl Provider for Rfc2136 {
    fn batching(&self) -> Batching {
        // A record may be sent twice, as a prerequisite and as an update, and a message ends at 64 KiB.
        Batching::Atomic { max_records: 400, max_bytes: 20_000 }
    }

    /// Transfers the zone. Queries would not do: a wildcard answers them for names that do not exist.
    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        let mut request = Message::query();
        request.add_query(Query::query(self.zone.clone(), rr::RecordType::AXFR));
        let mut exchange = Exchange::start(&self.server, &self.signer, request).await?;
        let mut sets = SetCollector::default();
        let (mut records, mut bounds) = (0, 0);
        // The SOA record opens the transfer and closes it.
        while bounds < 2 {
            let reply = exchange.reply().await?;
            match reply.metadata.response_code {
                ResponseCode::NoError => {}
                ResponseCode::Refused => {
                    let (server, domain) = (&self.server, &self.domain);
                    let message = format!("{server} refused to transfer {domain}; allow transfers with the TSIG key");
                    return Err(ProviderError::new(ErrorKind::Credentials, message));
                }
                code => return Err(self.zone_error(code)),
            }
            records += reply.answers.len().max(1);
            if records > MAX_ZONE_RECORDS {
                let message = format!("{} has more than {MAX_ZONE_RECORDS} records", self.domain);
                return Err(ProviderError::new(ErrorKind::Settings, message));
            }
            for record in &reply.answers {
                bounds += usize::from(record.record_type() == rr::RecordType::SOA);
                sets.add(record);
            }
        }
        Ok(sets.finish())
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        let mut request = Message::query();
        request.metadata.op_code = OpCode::Update;
        request.add_query(Query::query(self.zone.clone(), rr::RecordType::SOA));
        let deleted = changes.iter().filter(|change| change.after().is_none()).map(Change::subject);
        let deleted: BTreeSet<(&Name, &RecordType)> = deleted.map(|set| (&set.name, &set.record_type)).collect();
        for change in changes {
            encode(change, &deleted, &mut request).ok_or_else(|| {
                ProviderError::new(ErrorKind::Permanent, format!("{} cannot be expressed in DNS", change.subject()))
            })?;
        }
        let reply = Exchange::start(&self.server, &self.signer, request).await?.reply().await?;
        let server = &self.server;
        let (kind, message) = match reply.metadata.response_code {
            ResponseCode::NoError => return self.check_cnames(changes, &deleted).await.map(|()| Applied::default()),
            ResponseCode::YXDomain | ResponseCode::NXDomain | ResponseCode::YXRRSet | ResponseCode::NXRRSet => {
                (ErrorKind::Conflict, format!("the zone at {server} changed after it was read"))
            }
            ResponseCode::Refused => (
                ErrorKind::Permanent,
                format!("{server} refused the update; check the zone's update policy for the TSIG key, and the name"),
            ),
            ResponseCode::FormErr | ResponseCode::NotZone => {
                (ErrorKind::Permanent, format!("{server} rejected the update: {}", reply.metadata.response_code))
            }
            code => return Err(self.zone_error(code)),
        };
        Err(ProviderError::new(kind, message))
    }
}

impl Rfc2136 {
    fn zone_error(&self, code: ResponseCode) -> ProviderError {
        let Self { server, domain, .. } = self;
        match code {
            ResponseCode::NotAuth => ProviderError::new(ErrorKind::Settings, format!("{server} has no zone {domain}")),
            ResponseCode::ServFail => ProviderError::new(ErrorKind::Retryable, format!("{server} answered SERVFAIL")),
            code => ProviderError::new(ErrorKind::Settings, format!("{server} answered for {domain}: {code}")),
        }
    }

    /// A server drops a CNAME that meets other data, and still answers NOERROR. Where a CNAME takes the place of other
    /// records no prerequisite can rule out every type, so the result is read back.
    async fn check_cnames(&self, changes: &[Change], deleted: &Deleted<'_>) -> Result<(), ProviderError> {
        let replaces = |set: &&RecordSet| set.record_type == RecordType::Cname && makes_room(deleted, &set.name);
        for set in changes.iter().filter_map(Change::after).filter(replaces) {
            let mut request = Message::query();
            request.add_queries(name_to_wire(&set.name).map(|name| Query::query(name, rr::RecordType::CNAME)));
            // The update is made by now, so no failure here may claim that nothing was written.
            let unsure = |cause: String| ProviderError::new(ErrorKind::Retryable, cause);
            let exchange = Exchange::start(&self.server, &self.signer, request).await;
            let reply = exchange.map_err(|it| unsure(it.message))?.reply().await.map_err(|it| unsure(it.message))?;
            if !reply.answers.iter().any(|record| record.record_type() == rr::RecordType::CNAME) {
                return Err(unsure(format!("{} did not store the CNAME at {}", self.server, set.name)));
            }
        }
        Ok(())
    }
}

type Deleted<'a> = BTreeSet<(&'a Name, &'a RecordType)>;

fn makes_room(deleted: &Deleted<'_>, name: &Name) -> bool {
    deleted.iter().any(|(other, _)| *other == name)
}

/// Adds `change` to an update, whose answer section holds the prerequisites and authority section the edits.
fn encode(change: &Change, deleted: &Deleted<'_>, request: &mut Message) -> Option<()> {
    let subject = change.subject();
    let name = name_to_wire(&subject.name)?;
    let empty = |record_type: rr::RecordType, class: DNSClass| {
        let mut record = Record::update0(name.clone(), 0, record_type);
        record.dns_class = class;
        record
    };
    if let Some(old) = change.before() {
        request.answers.extend(set_to_wire(old)?.into_iter().map(|mut record| {
            record.ttl = 0;
            record
        }));
    } else if subject.record_type == RecordType::Cname && !makes_room(deleted, &subject.name) {
        request.answers.push(empty(rr::RecordType::ANY, DNSClass::NONE));
    } else {
        // Prerequisites are checked before any edit, so those for sets that this update deletes are left out.
        let common = ["A", "AAAA", "CNAME", "TXT", "NS", "MX", "CAA", "SRV", "HTTPS"];
        for other in common.into_iter().map(RecordType::parse) {
            if other.excludes(&subject.record_type) && !deleted.contains(&(&subject.name, &other)) {
                request.answers.push(empty(other.as_str().parse().ok()?, DNSClass::NONE));
            }
        }
    }
    if matches!(change, Change::Replace { .. } | Change::Delete(_)) {
        request.authorities.push(empty(type_to_wire(&subject.record_type)?, DNSClass::ANY));
    }
    if let Change::Create(new) | Change::Replace { new, .. } = change {
        request.authorities.extend(set_to_wire(new)?);
    }
    Some(())
}
