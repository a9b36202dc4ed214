//! A zone's contents, and the rules of DNS that every cloud enforces.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, Ipv6Addr},
};

use serde_json::Value;

use crate::account::random;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub id: String,
    pub ttl: u64,
    /// As the cloud spells it: Route53 and Google keep quotes and final dots.
    pub value: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Set {
    /// In lower case, without the final dot.
    pub name: String,
    pub kind: String,
    pub records: Vec<Record>,
    /// Makes it a Route53 alias, whose target is the one value.
    pub alias_zone: Option<String>,
    /// Makes it the cloud's own kind of set: weighted, routed, tied to a resource, or proxied.
    pub routing: Option<String>,
    /// Azure's `metadata`.
    pub metadata: Value,
    pub etag: String,
}

impl Set {
    pub fn new(name: &str, kind: &str, ttl: u64, values: impl IntoIterator<Item: Into<String>>) -> Self {
        let records = values.into_iter().map(|value| Record { id: random(), ttl, value: value.into() }).collect();
        Self { name: bare(name), kind: kind.to_owned(), records, etag: random(), ..Self::default() }
    }

    pub fn ttl(&self) -> u64 {
        self.records.first().map_or(0, |record| record.ttl)
    }

    pub fn values(&self) -> BTreeSet<&str> {
        self.records.iter().map(|record| record.value.as_str()).collect()
    }

    pub(crate) fn has_same_data(&self, other: &Self) -> bool {
        (self.ttl(), self.values(), &self.alias_zone, &self.routing)
            == (other.ttl(), other.values(), &other.alias_zone, &other.routing)
    }
}

/// The name with its labels reversed, the type and the routing, which is Route53's order.
type Key = (String, String, Option<String>);

pub(crate) fn key(name: &str, kind: &str, routing: Option<&str>) -> Key {
    (bare(name).rsplit('.').flat_map(|label| [label, "."]).collect(), kind.to_owned(), routing.map(str::to_owned))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Zone {
    pub domain: String,
    pub private: bool,
    /// A name that the service refuses however it is written, as a policy or a quota might.
    pub refused_name: Option<String>,
    pub(crate) sets: BTreeMap<Key, Set>,
}

impl Zone {
    pub(crate) fn new(domain: &str, private: bool) -> Self {
        let mut zone = Self { domain: bare(domain), private, refused_name: None, sets: BTreeMap::new() };
        zone.put(Set::new(domain, "SOA", 900, ["ns1.cloud.test. hostmaster.cloud.test. 1 7200 900 1209600 86400"]));
        zone.put(Set::new(domain, "NS", 172_800, ["ns1.cloud.test.", "ns2.cloud.test."]));
        zone
    }

    pub fn sets(&self) -> impl Iterator<Item = &Set> {
        self.sets.values()
    }

    pub fn get(&self, name: &str, kind: &str) -> Option<&Set> {
        self.at(name).find(|set| set.kind == kind)
    }

    /// Stores a set without any check.
    pub fn put(&mut self, set: Set) {
        self.sets.insert(key(&set.name, &set.kind, set.routing.as_deref()), set);
    }

    pub fn remove(&mut self, name: &str, kind: &str) -> Option<Set> {
        let routing = self.get(name, kind)?.routing.clone();
        self.sets.remove(&key(name, kind, routing.as_deref()))
    }

    fn at(&self, name: &str) -> impl Iterator<Item = &Set> {
        let first = key(name, "", None);
        let name = first.0.clone();
        self.sets.range(first..).take_while(move |(key, _)| key.0 == name).map(|(_, set)| set)
    }

    /// Whether `set` would share its name with a CNAME, or is a CNAME that would share its own.
    pub(crate) fn clashes(&self, set: &Set) -> bool {
        self.at(&set.name).any(|other| (other.kind == "CNAME") != (set.kind == "CNAME"))
    }

    /// Says why no cloud would store `set` in this zone.
    pub(crate) fn check(&self, set: &Set) -> Result<(), String> {
        let Set { name, kind, .. } = set;
        let is_inside = *name == self.domain || name.ends_with(&format!(".{}", self.domain));
        if !is_inside || !is_name(name.trim_start_matches("*.")) || self.refused_name.as_ref() == Some(name) {
            return Err(format!("the name {name} is not permitted in zone {}", self.domain));
        }
        if kind == "CNAME" && (*name == self.domain || set.records.len() > 1) {
            return Err(format!("the CNAME {name} must have one value, and cannot be at the apex"));
        }
        if set.records.is_empty() || set.values().len() < set.records.len() || set.ttl() > i32::MAX as u64 {
            return Err(format!("{name} has no values, a repeated value or too long a TTL"));
        }
        let is_valid = |value: &&str| match kind.as_str() {
            _ if set.alias_zone.is_some() => is_name(&bare(value)),
            "A" => value.parse::<Ipv4Addr>().is_ok(),
            "AAAA" => value.parse::<Ipv6Addr>().is_ok(),
            "CNAME" | "NS" => is_name(&bare(value)),
            "TXT" | "MX" => true,
            _ => false,
        };
        set.values()
            .iter()
            .find(|value| !is_valid(value))
            .map_or(Ok(()), |value| Err(format!("bad {kind} value {value}")))
    }
}

pub(crate) fn bare(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

fn is_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether `value` is a series of quoted strings of at most 255 bytes each.
pub(crate) fn is_quoted_text(value: &str) -> bool {
    let mut length = None;
    let mut bytes = value.bytes();
    while let Some(byte) = bytes.next() {
        length = match (length, byte) {
            (None, b'"') => Some(0),
            (None, b' ') | (Some(_), b'"') => None,
            (None, _) | (Some(255), _) => return false,
            (Some(so_far), b'\\') => bytes.next().map(|_| so_far + 1).or(length),
            (Some(so_far), _) => Some(so_far + 1),
        };
    }
    length.is_none() && !value.is_empty()
}
