//! A zone that Portico keeps itself, as one document: what the built-in server answers from, and what external-dns
//! is handed.

use std::{
    collections::BTreeSet,
    fmt,
    net::IpAddr,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::SystemTime,
};

use async_trait::async_trait;

use crate::{
    Applied, Batching, Change, ErrorKind, Listing, Name, Provider, ProviderError, RecordSet, RecordType,
    wire::set_to_wire,
};

/// What fits in a ConfigMap, with room to spare for its metadata.
pub const MAX_DOCUMENT_BYTES: usize = 1_000_000;

const AUTHORITY_TTL: u32 = 300;

/// Who answers for a zone.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Authority {
    pub name_servers: Vec<Name>,
    /// The addresses of those name servers that are themselves in the zone.
    pub addresses: BTreeSet<IpAddr>,
}

impl Authority {
    pub fn record_sets(&self, domain: &Name) -> Vec<RecordSet> {
        if self.name_servers.is_empty() {
            return Vec::new();
        }
        let servers = self.name_servers.iter().map(Name::as_str);
        let delegation = RecordSet::new(domain.clone(), RecordType::Ns, AUTHORITY_TTL, servers);
        let inside = self.name_servers.iter().filter(|server| server.is_within(domain));
        let glue = inside.flat_map(|server| address_sets(server, &self.addresses, AUTHORITY_TTL));
        std::iter::once(delegation).chain(glue).collect()
    }
}

/// The A and AAAA sets that give `name` these addresses.
pub(crate) fn address_sets(name: &Name, addresses: &BTreeSet<IpAddr>, ttl: u32) -> Vec<RecordSet> {
    let set = |record_type: RecordType| {
        let family = addresses.iter().filter(|address| address.is_ipv4() == (record_type == RecordType::A));
        let values: Vec<String> = family.map(IpAddr::to_string).collect();
        (!values.is_empty()).then(|| RecordSet::new(name.clone(), record_type, ttl, values))
    };
    [RecordType::A, RecordType::Aaaa].into_iter().filter_map(set).collect()
}

/// A whole zone. As text it has one fact a line, and must stay readable by older and newer servers alike.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Document {
    pub domain: Name,
    pub serial: u32,
    pub authority: Authority,
    pub records: Listing,
}

impl Document {
    pub fn new(domain: Name) -> Self {
        Self { domain, serial: 0, authority: Authority::default(), records: Listing::default() }
    }

    /// A new or lost document gets its name servers last. Until then it may lack names that are in use.
    pub fn is_complete(&self) -> bool {
        !self.authority.name_servers.is_empty()
    }

    /// The records together with those of the name servers.
    pub fn contents(&self) -> Listing {
        self.records.sets().cloned().chain(self.authority.record_sets(&self.domain)).collect()
    }

    /// Follows the clock, so that a document that was lost and made anew still has a higher serial.
    fn advance_serial(&mut self) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        self.serial = self.serial.wrapping_add(1).max(u32::try_from(now).unwrap_or(0));
    }

    fn read_line(&mut self, line: &str) -> Option<()> {
        match line.split_once(' ')? {
            ("serial", serial) => self.serial = serial.parse().ok()?,
            ("server", name) => self.authority.name_servers.push(name.parse().ok()?),
            ("address", address) => {
                self.authority.addresses.insert(address.parse().ok()?);
            }
            ("record", record) => {
                let [name, ttl, record_type, value] = record.splitn(4, ' ').collect::<Vec<_>>().try_into().ok()?;
                let name = if name == "@" { self.domain.clone() } else { self.domain.child(name) };
                let record_type = RecordType::parse(record_type);
                let earlier = self.records.get(&name, &record_type).into_iter().flat_map(RecordSet::values);
                let set = RecordSet::new(name, record_type.clone(), ttl.parse().ok()?, earlier.chain([value]));
                self.records.insert(set);
            }
            _ => {}
        }
        Some(())
    }
}

impl fmt::Display for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "zone {}\nserial {}", self.domain, self.serial)?;
        self.authority.name_servers.iter().try_for_each(|server| writeln!(formatter, "server {server}"))?;
        self.authority.addresses.iter().try_for_each(|address| writeln!(formatter, "address {address}"))?;
        for set in self.records.sets() {
            let name = set.name.relative_to(&self.domain).filter(|labels| !labels.is_empty()).unwrap_or("@");
            let (ttl, record_type) = (set.ttl().unwrap_or_default(), &set.record_type);
            set.values().try_for_each(|value| writeln!(formatter, "record {name} {ttl} {record_type} {value}"))?;
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {0} of the zone is not valid")]
pub struct InvalidDocument(usize);

impl FromStr for Document {
    type Err = InvalidDocument;

    fn from_str(text: &str) -> Result<Self, InvalidDocument> {
        let mut lines = text.lines();
        let domain = lines.next().and_then(|line| line.strip_prefix("zone ")?.parse().ok());
        let mut document = Self::new(domain.ok_or(InvalidDocument(1))?);
        for (index, line) in lines.enumerate().filter(|(_, line)| !line.is_empty()) {
            document.read_line(line).ok_or(InvalidDocument(index + 2))?;
        }
        Ok(document)
    }
}

/// Where a [`Document`] is kept.
#[async_trait]
pub trait Store: Send + Sync {
    /// The document and its version, unless none was ever saved.
    async fn load(&self) -> Result<Option<(Document, String)>, ProviderError>;

    /// Fails with a conflict unless the stored version is `version`.
    async fn save(&self, document: &Document, version: Option<&str>) -> Result<(), ProviderError>;

    /// Whether those who read the document have this serial or a later one.
    async fn has_propagated(&self, serial: u32) -> Result<bool, ProviderError>;
}

pub struct StoredZone {
    domain: Name,
    store: Arc<dyn Store>,
    /// Quick changes take the serial ahead of the clock, and a lost document must go on from there.
    highest_serial: AtomicU32,
}

impl StoredZone {
    pub fn new(domain: Name, store: Arc<dyn Store>) -> Self {
        Self { domain, store, highest_serial: AtomicU32::new(0) }
    }

    /// Makes sure that the document exists and names these name servers, and returns whether it does.
    ///
    /// A document that is not [complete](Document::is_complete) is left alone until it has all `wanted_names`, which
    /// are `None` while they are unknown.
    pub async fn set_authority(
        &self,
        authority: &Authority,
        wanted_names: Option<&BTreeSet<Name>>,
    ) -> Result<bool, ProviderError> {
        let (mut document, version) = self.load().await?;
        let has_all = |names: &BTreeSet<Name>| names.iter().all(|name| !document.records.at(name).is_empty());
        if !document.is_complete() && !wanted_names.is_some_and(has_all) {
            return Ok(false);
        }
        let mut authority = authority.clone();
        // A load balancer that loses its address for a while must not take the name servers with it.
        if authority.addresses.is_empty() {
            authority.addresses.clone_from(&document.authority.addresses);
        }
        if version.is_some() && document.authority == authority {
            return Ok(true);
        }
        document.authority = authority;
        document.advance_serial();
        self.store.save(&document, version.as_deref()).await?;
        Ok(true)
    }

    async fn load(&self) -> Result<(Document, Option<String>), ProviderError> {
        match self.store.load().await? {
            None => {
                let serial = self.highest_serial.load(Ordering::Relaxed);
                Ok((Document { serial, ..Document::new(self.domain.clone()) }, None))
            }
            Some((document, version)) if document.domain == self.domain => {
                self.highest_serial.fetch_max(document.serial, Ordering::Relaxed);
                Ok((document, Some(version)))
            }
            Some((Document { domain, .. }, _)) => Err(ProviderError::new(
                ErrorKind::Settings,
                format!("the stored zone is {domain}, not {}", self.domain),
            )),
        }
    }
}

#[async_trait]
impl Provider for StoredZone {
    fn batching(&self) -> Batching {
        Batching::Atomic { max_records: usize::MAX, max_bytes: MAX_DOCUMENT_BYTES }
    }

    async fn list(&self) -> Result<Vec<RecordSet>, ProviderError> {
        Ok(self.load().await?.0.contents().sets().cloned().collect())
    }

    async fn apply(&self, changes: &[Change]) -> Result<Applied, ProviderError> {
        let (mut document, version) = self.load().await?;
        let mut contents = document.contents();
        let size_before = document.to_string().len();
        for change in changes {
            let set = change.subject();
            let is_plain = set.values().all(|value| !value.contains(['\n', '\r'])) && set_to_wire(set).is_some();
            if !is_plain || !set.name.is_within(&self.domain) {
                return Err(ProviderError::new(ErrorKind::Permanent, format!("the zone cannot hold {set}")));
            }
            if !contents.admits(change) {
                return Err(ProviderError::new(ErrorKind::Conflict, format!("{} changed after it was read", set.name)));
            }
            contents.record(change);
            document.records.record(change);
        }
        document.advance_serial();
        if document.to_string().len() > MAX_DOCUMENT_BYTES.max(size_before) {
            let message = format!("the zone is full: it holds at most {MAX_DOCUMENT_BYTES} bytes");
            return Err(ProviderError::new(ErrorKind::Permanent, message));
        }
        self.store.save(&document, version.as_deref()).await?;
        self.highest_serial.fetch_max(document.serial, Ordering::Relaxed);
        Ok(Applied { stored: Vec::new(), pending: Some(document.serial.to_string()) })
    }

    async fn is_confirmed(&self, pending: &str) -> Result<bool, ProviderError> {
        self.store.has_propagated(pending.parse().unwrap_or_default()).await
    }
}
