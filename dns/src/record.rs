//! Record sets, in a form that is the same for every provider.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use crate::Name;

const MAX_TXT_STRING: usize = 255;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RecordType {
    A,
    Aaaa,
    Cname,
    Txt,
    Ns,
    /// A type that Portico never writes. It still matters, since it excludes a CNAME.
    Other(String),
}

impl RecordType {
    pub fn parse(text: &str) -> Self {
        match text.to_ascii_uppercase().as_str() {
            "A" => Self::A,
            "AAAA" => Self::Aaaa,
            "CNAME" => Self::Cname,
            "TXT" => Self::Txt,
            "NS" => Self::Ns,
            other => Self::Other(other.to_owned()),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::A => "A",
            Self::Aaaa => "AAAA",
            Self::Cname => "CNAME",
            Self::Txt => "TXT",
            Self::Ns => "NS",
            Self::Other(other) => other,
        }
    }

    /// Whether records of this type decide where a client connects.
    pub fn directs_traffic(&self) -> bool {
        matches!(self, Self::A | Self::Aaaa | Self::Cname)
    }

    /// Whether sets of the two types cannot share a name. A CNAME tolerates only its own DNSSEC records.
    pub fn excludes(&self, other: &Self) -> bool {
        let is_dnssec = |kind: &Self| matches!(kind.as_str(), "RRSIG" | "NSEC");
        self == other || ((*self == Self::Cname || *other == Self::Cname) && !is_dnssec(self) && !is_dnssec(other))
    }
}

impl fmt::Display for RecordType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordData {
    /// Addresses in their canonical text, a CNAME's target as a [`Name`], and TXT as plain unquoted text with its
    /// strings joined.
    Values { ttl: u32, values: BTreeSet<String> },
    /// The provider answers with the addresses of `target`, which lives in its zone `zone`.
    Alias { target: Name, zone: String, evaluate_health: bool },
    /// Something that the other forms cannot express, such as a weighted set. Portico never changes it.
    Opaque,
}

/// All the records of one name and type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordSet {
    pub name: Name,
    pub record_type: RecordType,
    pub data: RecordData,
    /// Whatever the provider needs to change exactly this set later: an ETag, record ids, the stored spelling.
    pub version: Option<String>,
}

impl RecordSet {
    /// A plain set, with its values brought into canonical form.
    pub fn new(name: Name, record_type: RecordType, ttl: u32, values: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let values = values.into_iter().map(|value| canonical(&record_type, value.as_ref())).collect();
        Self { name, record_type, data: RecordData::Values { ttl, values }, version: None }
    }

    pub fn opaque(name: Name, record_type: RecordType) -> Self {
        Self { name, record_type, data: RecordData::Opaque, version: None }
    }

    pub fn with_version(self, version: impl Into<String>) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// The values of a plain set; none for the other forms.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        let values = match &self.data {
            RecordData::Values { values, .. } => Some(values),
            RecordData::Alias { .. } | RecordData::Opaque => None,
        };
        values.into_iter().flatten().map(String::as_str)
    }

    pub fn ttl(&self) -> Option<u32> {
        match self.data {
            RecordData::Values { ttl, .. } => Some(ttl),
            RecordData::Alias { .. } | RecordData::Opaque => None,
        }
    }

    /// One line of a zone file for each value. It is meant for addresses and names, and does not quote text.
    pub fn zone_file_lines(&self) -> Vec<String> {
        let dot = if matches!(self.record_type, RecordType::Ns | RecordType::Cname) { "." } else { "" };
        let ttl = self.ttl().unwrap_or_default();
        self.values().map(|value| format!("{} {ttl} IN {} {value}{dot}", self.name.fqdn(), self.record_type)).collect()
    }
}

fn canonical(record_type: &RecordType, value: &str) -> String {
    match record_type {
        RecordType::A | RecordType::Aaaa => value.parse::<IpAddr>().map_or_else(|_| value.into(), |ip| ip.to_string()),
        RecordType::Cname | RecordType::Ns => Name::listed(value).to_string(),
        RecordType::Txt | RecordType::Other(_) => value.to_owned(),
    }
}

impl fmt::Display for RecordData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Values { ttl, values } => {
                let values: Vec<_> = values.iter().map(|value| value.escape_debug().to_string()).collect();
                write!(formatter, "{} (TTL {ttl})", values.join(", "))
            }
            Self::Alias { target, .. } => write!(formatter, "alias to {target}"),
            Self::Opaque => formatter.write_str("(provider-specific)"),
        }
    }
}

impl fmt::Display for RecordSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.name, self.record_type, self.data)
    }
}

/// Cuts a TXT value into the strings of at most 255 bytes that DNS carries.
pub fn txt_strings(value: &str) -> Vec<&str> {
    let mut strings = Vec::new();
    let mut rest = value;
    while rest.len() > MAX_TXT_STRING {
        let (string, tail) = rest.split_at(rest.floor_char_boundary(MAX_TXT_STRING));
        strings.push(string);
        rest = tail;
    }
    strings.push(rest);
    strings
}
