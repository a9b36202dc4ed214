//! Converts between record sets and the records of the DNS protocol.

use std::{collections::BTreeMap, io};

use hickory_proto::rr::{
    self, RData, Record,
    rdata::{A, AAAA, CNAME, NS, TXT},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{Name, RecordData, RecordSet, RecordType, txt_strings};

pub(crate) fn name_to_wire(name: &Name) -> Option<rr::Name> {
    rr::Name::from_labels(name.as_str().split('.').map(str::as_bytes)).ok()
}

/// Bytes that a hostname cannot hold are escaped, so that a dot inside a label does not pass for two labels.
pub(crate) fn name_from_wire(name: &rr::Name) -> Name {
    let mut text = String::new();
    for label in name.iter() {
        for &byte in label {
            if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'*') {
                text.push(char::from(byte));
            } else {
                text.push_str(&format!("\\{byte:03}"));
            }
        }
        text.push('.');
    }
    Name::listed(&text)
}

pub(crate) fn type_to_wire(record_type: &RecordType) -> Option<rr::RecordType> {
    match record_type {
        RecordType::A => Some(rr::RecordType::A),
        RecordType::Aaaa => Some(rr::RecordType::AAAA),
        RecordType::Cname => Some(rr::RecordType::CNAME),
        RecordType::Txt => Some(rr::RecordType::TXT),
        RecordType::Ns => Some(rr::RecordType::NS),
        RecordType::Other(_) => None,
    }
}

pub(crate) fn type_from_wire(record_type: rr::RecordType) -> RecordType {
    match u16::from(record_type) {
        39 => RecordType::parse("DNAME"),
        code if matches!(record_type, rr::RecordType::Unknown(_)) => RecordType::Other(format!("TYPE{code}")),
        _ => RecordType::parse(&record_type.to_string()),
    }
}

/// `None` for a set that has no form in plain DNS.
pub(crate) fn set_to_wire(set: &RecordSet) -> Option<Vec<Record>> {
    let (name, ttl) = (name_to_wire(&set.name)?, set.ttl()?);
    let data = |value: &str| match set.record_type {
        RecordType::A => value.parse().ok().map(|address| RData::A(A(address))),
        RecordType::Aaaa => value.parse().ok().map(|address| RData::AAAA(AAAA(address))),
        RecordType::Cname => name_to_wire(&Name::listed(value)).map(|target| RData::CNAME(CNAME(target))),
        RecordType::Ns => name_to_wire(&Name::listed(value)).map(|target| RData::NS(NS(target))),
        RecordType::Txt => TXT::try_new(txt_strings(value).into_iter().map(str::as_bytes)).ok().map(RData::TXT),
        RecordType::Other(_) => None,
    };
    set.values().map(|value| Some(Record::from_rdata(name.clone(), ttl, data(value)?))).collect()
}

/// Gathers records into sets.
#[derive(Default)]
pub(crate) struct SetCollector(BTreeMap<(Name, RecordType), RecordData>);

impl SetCollector {
    pub fn add(&mut self, record: &Record) {
        let value = match &record.data {
            RData::A(address) => Some(address.0.to_string()),
            RData::AAAA(address) => Some(address.0.to_string()),
            RData::CNAME(CNAME(target)) | RData::NS(NS(target)) => Some(name_from_wire(target).to_string()),
            RData::TXT(text) => String::from_utf8(text.txt_data.concat()).ok(),
            _ => None,
        };
        let key = (name_from_wire(&record.name), type_from_wire(record.record_type()));
        let data = self.0.entry(key).or_insert(RecordData::Values { ttl: record.ttl, values: Default::default() });
        match (value, &mut *data) {
            (Some(value), RecordData::Values { values, .. }) => {
                values.insert(value);
            }
            _ => *data = RecordData::Opaque,
        }
    }

    pub fn finish(self) -> Vec<RecordSet> {
        let set = |((name, record_type), data)| RecordSet { name, record_type, data, version: None };
        self.0.into_iter().map(set).collect()
    }
}

/// Reads one message from a TCP stream.
pub(crate) async fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

/// Writes one message to a TCP stream.
pub(crate) async fn write_frame(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}
