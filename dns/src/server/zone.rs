//! Finds the answer to a question in one zone, by the rules of RFC 1034, RFC 2308 and RFC 4592.

use std::collections::{HashMap, HashSet};

use hickory_proto::{
    op::{Message, Query, ResponseCode},
    rr::{
        RData, Record, RecordType,
        rdata::{CNAME, NS, SOA},
    },
};

use crate::{
    Name,
    providers::stored::Document,
    wire::{name_from_wire, name_to_wire, set_to_wire},
};

/// How long resolvers remember that a name is missing. It is short, since the name may be about to be published.
const NEGATIVE_TTL: u32 = 30;
const MAX_CNAME_CHAIN: usize = 8;

pub(super) struct Zone {
    pub domain: Name,
    soa: Record,
    /// Every name that exists. One that only has names below it exists too, without records.
    nodes: HashMap<Name, Vec<Record>>,
}

impl Zone {
    pub fn new(document: &Document) -> Option<Self> {
        let domain = document.domain.clone();
        let apex = name_to_wire(&domain)?;
        let primary = document.authority.name_servers.first().and_then(name_to_wire).unwrap_or_else(|| apex.clone());
        let contact = name_to_wire(&domain.child("hostmaster")).unwrap_or_else(|| apex.clone());
        let soa = SOA::new(primary, contact, document.serial, 3600, 600, 1_209_600, NEGATIVE_TTL);
        let soa = Record::from_rdata(apex, NEGATIVE_TTL, RData::SOA(soa));
        let mut nodes = HashMap::from([(domain.clone(), vec![soa.clone()])]);
        for set in document.contents().sets() {
            let Some(records) = set_to_wire(set) else { continue };
            nodes.entry(set.name.clone()).or_default().extend(records);
            for ancestor in set.name.ancestors().take_while(|ancestor| ancestor.is_within(&domain)) {
                nodes.entry(ancestor).or_default();
            }
        }
        Some(Self { domain, soa, nodes })
    }

    pub fn answer(&self, query: &Query, reply: &mut Message) {
        reply.metadata.authoritative = true;
        let mut owner = query.name.clone();
        let mut visited = HashSet::new();
        loop {
            let name = name_from_wire(&owner);
            if !name.is_within(&self.domain) || visited.len() == MAX_CNAME_CHAIN || !visited.insert(name.clone()) {
                return;
            }
            let Some(records) = self.find(&name) else {
                reply.metadata.response_code = ResponseCode::NXDomain;
                break;
            };
            let alias = records.iter().find_map(|record| match &record.data {
                RData::CNAME(CNAME(target)) => Some(target),
                _ => None,
            });
            let wanted = match (query.query_type, records.first()) {
                // RFC 8482: one set is answer enough, and makes a poor amplifier.
                (RecordType::ANY, Some(first)) => first.record_type(),
                _ if alias.is_some() => RecordType::CNAME,
                (asked, _) => asked,
            };
            let found: Vec<&Record> = records.iter().filter(|record| record.record_type() == wanted).collect();
            if found.is_empty() {
                break;
            }
            for record in found {
                reply.additionals.extend(self.glue(record));
                reply.answers.push(Record::from_rdata(owner.clone(), record.ttl, record.data.clone()));
            }
            match alias {
                Some(target) if !matches!(query.query_type, RecordType::CNAME | RecordType::ANY) => {
                    owner = target.clone()
                }
                _ => return,
            }
        }
        reply.authorities.push(self.soa.clone());
    }

    /// The name's own records or, if it does not exist, those of the wildcard at its closest ancestor that does.
    fn find(&self, name: &Name) -> Option<&Vec<Record>> {
        self.nodes.get(name).or_else(|| {
            let encloser = name.ancestors().find(|ancestor| self.nodes.contains_key(ancestor))?;
            self.nodes.get(&encloser.child("*"))
        })
    }

    fn glue(&self, record: &Record) -> impl Iterator<Item = Record> {
        let server = match &record.data {
            RData::NS(NS(server)) => self.nodes.get(&name_from_wire(server)),
            _ => None,
        };
        server.into_iter().flatten().filter(|record| record.record_type().is_ip_addr()).cloned()
    }
}
