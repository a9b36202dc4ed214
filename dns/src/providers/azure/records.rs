//! Record sets to and from Azure's JSON, whose field names differ in case between public and private zones.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{ErrorKind, Name, ProviderError, RecordSet, RecordType, providers::cloud::plain_ttl, txt_strings};

pub struct Dialect {
    pub api_version: &'static str,
    /// The path that lists the sets of every type.
    pub all_sets: &'static str,
    ttl: &'static str,
    a: &'static str,
    aaaa: &'static str,
    cname: &'static str,
    txt: &'static str,
}

pub const PUBLIC: Dialect = Dialect {
    api_version: "2018-05-01",
    all_sets: "all",
    ttl: "TTL",
    a: "ARecords",
    aaaa: "AAAARecords",
    cname: "CNAMERecord",
    txt: "TXTRecords",
};

pub const PRIVATE: Dialect = Dialect {
    api_version: "2024-06-01",
    all_sets: "ALL",
    ttl: "ttl",
    a: "aRecords",
    aaaa: "aaaaRecords",
    cname: "cnameRecord",
    txt: "txtRecords",
};

#[derive(Deserialize)]
pub struct Stored {
    /// Relative to the zone.
    name: String,
    /// Such as `Microsoft.Network/dnszones/A`.
    #[serde(rename = "type")]
    resource_type: String,
    pub etag: String,
    properties: Value,
}

impl Dialect {
    /// The property that holds a type's records, and the field of a record that holds its value.
    fn fields(&self, record_type: &RecordType) -> Option<(&'static str, &'static str)> {
        match record_type {
            RecordType::A => Some((self.a, "ipv4Address")),
            RecordType::Aaaa => Some((self.aaaa, "ipv6Address")),
            RecordType::Cname => Some((self.cname, "cname")),
            RecordType::Txt => Some((self.txt, "value")),
            RecordType::Ns => Some(("NSRecords", "nsdname")),
            RecordType::Other(_) => None,
        }
    }

    pub fn read(&self, domain: &Name, stored: &Stored) -> RecordSet {
        let name = if stored.name == "@" { domain.clone() } else { domain.child(&stored.name) };
        let record_type = RecordType::parse(stored.resource_type.rsplit('/').next().unwrap_or_default());
        let properties = &stored.properties;
        // Azure itself keeps these up to date.
        let is_managed = properties["targetResource"]["id"].is_string() || properties["isAutoRegistered"] == true;
        let ttl = properties[self.ttl].as_u64().and_then(|ttl| u32::try_from(ttl).ok());
        let (Some((property, field)), Some(ttl), false) = (self.fields(&record_type), ttl, is_managed) else {
            return RecordSet::opaque(name, record_type);
        };
        let text = |record: &Value| one_or_many(&record[field]).iter().filter_map(Value::as_str).collect::<String>();
        RecordSet::new(name, record_type, ttl, one_or_many(&properties[property]).iter().map(text))
    }

    pub fn write(&self, set: &RecordSet, replaced: Option<&Stored>) -> Result<Value, ProviderError> {
        let unsupported = || ProviderError::new(ErrorKind::Permanent, format!("{set} cannot be written to Azure DNS"));
        let (property, field) = self.fields(&set.record_type).ok_or_else(unsupported)?;
        let records = match (&set.record_type, set.values().collect::<Vec<_>>().as_slice()) {
            (RecordType::Cname, [target]) => json!({ field: target }),
            (RecordType::Cname, _) => return Err(unsupported()),
            (RecordType::Txt, texts) => texts.iter().map(|text| json!({ field: txt_strings(text) })).collect(),
            (_, values) => values.iter().map(|value| json!({ field: value })).collect(),
        };
        let mut properties = BTreeMap::from([(self.ttl, json!(plain_ttl(set)?)), (property, records)]);
        if let Some(metadata) = replaced.and_then(|stored| stored.properties.get("metadata")) {
            properties.insert("metadata", metadata.clone());
        }
        Ok(json!({ "properties": properties }))
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        one => std::slice::from_ref(one),
    }
}
