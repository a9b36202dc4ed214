//! The zones that a server answers for, and what it says to each request.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

use async_trait::async_trait;
use hickory_proto::{
    op::{Edns, Header, Message, MessageType, Metadata, OpCode, ResponseCode},
    rr::{DNSClass, RecordType},
    serialize::binary::{BinDecodable, BinDecoder},
};
use tokio::sync::{Mutex, watch};

use super::zone::Zone;
use crate::{
    ErrorKind, Name, ProviderError,
    providers::stored::{Document, Store, address_sets},
    wire::name_from_wire,
};

/// The largest UDP reply that no network on the way has to fragment.
const MAX_UDP_PAYLOAD: u16 = 1232;

/// Clones share their zones.
#[derive(Clone, Default)]
pub struct Catalog(watch::Sender<Arc<HashMap<Name, Zone>>>);

impl Catalog {
    /// Answers from these zones from now on, and from no others.
    pub fn replace<'a>(&self, documents: impl IntoIterator<Item = &'a Document>) {
        let zones = documents.into_iter().filter_map(Zone::new).map(|zone| (zone.domain.clone(), zone));
        self.0.send_replace(Arc::new(zones.collect()));
    }

    /// Answers with `addresses` for just these hostnames. Each is a zone, and for a wildcard its parent is.
    pub fn answer_for(&self, hostnames: impl IntoIterator<Item = Name>, addresses: &[IpAddr]) {
        let addresses: BTreeSet<IpAddr> = addresses.iter().copied().collect();
        let mut documents = BTreeMap::new();
        for hostname in hostnames {
            let domain = match hostname.parent() {
                Some(parent) if hostname.is_wildcard() => parent,
                _ => hostname.clone(),
            };
            let document = documents.entry(domain.clone()).or_insert_with(|| Document::new(domain));
            document.serial = 1;
            document.authority.name_servers = vec![Name::listed("localhost")];
            address_sets(&hostname, &addresses, 30).into_iter().for_each(|set| document.records.insert(set));
        }
        // A listener's wildcard matches at any depth, so it goes on answering inside the zones below it.
        let wildcards: BTreeSet<Name> =
            documents.values().flat_map(|it| it.records.sets()).map(|set| set.name.clone()).collect();
        for (domain, document) in &mut documents {
            if domain.ancestors().any(|ancestor| wildcards.contains(&ancestor.child("*"))) {
                let sets = [domain.clone(), domain.child("*")].map(|name| address_sets(&name, &addresses, 30));
                sets.into_iter().flatten().for_each(|set| document.records.insert(set));
            }
        }
        self.replace(documents.values());
    }

    /// The reply to one request, if it deserves any.
    pub fn respond(&self, request: &[u8], over_udp: bool) -> Option<Vec<u8>> {
        let header = Header::read(&mut BinDecoder::new(request)).ok()?;
        // Two servers that answered answers could be set to answer each other for ever.
        if header.metadata.message_type == MessageType::Response {
            return None;
        }
        let mut reply = Message::response(header.metadata.id, header.metadata.op_code);
        reply.metadata = Metadata::response_from_request(&header.metadata);
        let mut limit = 512;
        match Message::from_vec(request) {
            Ok(request) => {
                limit = request.max_payload().min(MAX_UDP_PAYLOAD);
                self.answer(request, &mut reply);
            }
            Err(_) => reply.metadata.response_code = ResponseCode::FormErr,
        }
        let bytes = reply.to_vec().ok()?;
        if over_udp && bytes.len() > limit.into() { reply.truncate().to_vec().ok() } else { Some(bytes) }
    }

    fn answer(&self, request: Message, reply: &mut Message) {
        if request.edns.is_some() {
            reply.edns.insert(Edns::new()).set_max_payload(MAX_UDP_PAYLOAD);
        }
        let [query] = request.queries.as_slice() else {
            let is_query = request.metadata.op_code == OpCode::Query;
            reply.metadata.response_code = if is_query { ResponseCode::FormErr } else { ResponseCode::NotImp };
            return;
        };
        reply.add_query(query.clone());
        let zones = self.0.borrow().clone();
        let name = name_from_wire(&query.name);
        let zone = zones.get(&name).or_else(|| name.ancestors().find_map(|ancestor| zones.get(&ancestor)));
        let is_transfer = matches!(query.query_type, RecordType::AXFR | RecordType::IXFR);
        reply.metadata.response_code = match zone {
            _ if request.version() != 0 => ResponseCode::BADVERS,
            _ if request.metadata.op_code != OpCode::Query => ResponseCode::NotImp,
            Some(zone) if query.query_class == DNSClass::IN && !is_transfer => return zone.answer(query, reply),
            _ => ResponseCode::Refused,
        };
    }
}

/// Keeps a zone in memory, and serves it from a catalog in the same process.
pub struct CatalogStore {
    catalog: Catalog,
    document: Mutex<Option<Document>>,
}

impl CatalogStore {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, document: Mutex::new(None) }
    }
}

#[async_trait]
impl Store for CatalogStore {
    async fn load(&self) -> Result<Option<(Document, String)>, ProviderError> {
        Ok(self.document.lock().await.as_ref().map(|document| (document.clone(), document.serial.to_string())))
    }

    async fn save(&self, document: &Document, version: Option<&str>) -> Result<(), ProviderError> {
        let mut stored = self.document.lock().await;
        if stored.as_ref().map(|stored| stored.serial.to_string()).as_deref() != version {
            return Err(ProviderError::new(ErrorKind::Conflict, "the zone changed after it was read"));
        }
        self.catalog.replace([&*stored.insert(document.clone())]);
        Ok(())
    }

    async fn has_propagated(&self, _serial: u32) -> Result<bool, ProviderError> {
        Ok(true)
    }
}
