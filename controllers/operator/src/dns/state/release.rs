//! Only its Gateway gives up a generated record's name. A DNSRecord that someone else deletes is made anew, and the
//! name must not be missing from the zone in between. An interim DNSRecord holds it meanwhile, with a finalizer that
//! removes it should the hostname go first.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use portico_crds::DNSRecordSpec;
use portico_dns::{Claim, Intent, RecordType};
use portico_runtime::{Key, lock};

use super::Dns;
use crate::dns::objects::Record;

const INTERIM: &str = "-interim";

/// For each Gateway, the UIDs of the records that it has no more use for.
pub type Released = BTreeMap<Key, BTreeSet<String>>;

pub fn interim_name(name: &str) -> String {
    format!("{name}{INTERIM}")
}

pub fn is_interim(name: &str) -> bool {
    name.ends_with(INTERIM)
}

/// The interim records that go with `desired`, given all of the Gateway's records.
pub fn interim_records(desired: &[(String, DNSRecordSpec)], own: &[Arc<Record>]) -> Vec<(String, DNSRecordSpec)> {
    let by_name: BTreeMap<&str, &Record> = own.iter().map(|record| (record.key.name.as_str(), &**record)).collect();
    let is_needed = |name: &str| match by_name.get(name) {
        Some(record) => record.is_deleting() && record.has_finalizer,
        None => by_name.contains_key(interim_name(name).as_str()),
    };
    desired.iter().filter(|(name, _)| is_needed(name)).map(|(name, spec)| (interim_name(name), spec.clone())).collect()
}

impl Dns {
    /// Whether the record's claim is only to keep what is published.
    pub fn only_holds(&self, record: &Record, released: &Released) -> bool {
        let stands_in = record.gateway.is_some() && is_interim(&record.key.name);
        (stands_in && !record.is_deleting()) || self.awaits_release(record, released)
    }

    /// Whether the record is being deleted, and its Gateway's controller has yet to agree.
    fn awaits_release(&self, record: &Record, released: &Released) -> bool {
        if !record.is_deleting() {
            return false;
        }
        let Some((name, uid)) = &record.gateway else { return false };
        let key = Key::new(&record.key.namespace, name);
        self.context.gateways.get(&key).is_none_or(|gateway| gateway.uid == *uid)
            && !released.get(&key).is_some_and(|uids| uids.contains(&record.uid))
    }

    pub fn is_released(&self, gateway: &Key, record: &Record) -> bool {
        lock(&self.released).get(gateway).is_some_and(|uids| uids.contains(&record.uid))
    }

    pub fn release<'a>(&self, gateway: &Key, records: impl IntoIterator<Item = &'a Arc<Record>>) {
        let uids: BTreeSet<String> = records.into_iter().map(|record| record.uid.clone()).collect();
        let mut released = lock(&self.released);
        let before = released.remove(gateway).unwrap_or_default();
        let has_more = !uids.is_subset(&before);
        if !uids.is_empty() {
            released.insert(gateway.clone(), uids);
        }
        if has_more {
            self.changes.send_replace(());
        }
    }

    /// A name's A record would displace its AAAA record, or the reverse, for as long as the other's DNSRecord is missing.
    /// These claims keep the place of each that a Gateway's addresses call for.
    pub fn placeholder_claims(&self, claims: &[Claim]) -> Vec<Claim> {
        let present: BTreeSet<_> =
            claims.iter().map(|it| (it.publisher(), &it.claimant, &it.name, &it.record_type)).collect();
        let placeholder = |claim: &Claim| {
            let (record_type, is_ipv4) = match claim.record_type {
                RecordType::A => (RecordType::Aaaa, false),
                RecordType::Aaaa => (RecordType::A, true),
                _ => return None,
            };
            let gateway = self.context.gateways.get(&Key::new(claim.publisher(), &claim.claimant))?;
            let mut addresses = gateway.status.addresses.iter().filter_map(|it| it.value.parse::<IpAddr>().ok());
            let is_missing = addresses.any(|address| address.is_ipv4() == is_ipv4)
                && !present.contains(&(claim.publisher(), &claim.claimant, &claim.name, &record_type));
            is_missing.then(|| Claim { record_type, intent: Intent::Unmanaged, ..claim.clone() })
        };
        claims.iter().filter(|claim| claim.intent == Intent::Publish).filter_map(placeholder).collect()
    }
}
