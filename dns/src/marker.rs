//! The TXT record that says who owns a name.
//!
//! Zones keep these for ever, so the format may gain keys but must never change its meaning.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use aws_lc_rs::digest::{SHA256, digest};

use crate::{Name, RecordData, RecordSet, RecordType};

/// Markers sit together under this label, not beside their names. There they cannot clash with a CNAME, outgrow the
/// longest name or leave the zone, and they bring into being no name that a wildcard would have answered for.
pub const MARKER_LABEL: &str = "_portico";
pub const MARKER_TTL: u32 = 300;

const HERITAGE: &str = "heritage=portico,v=1,";

/// The identity under which an installation owns names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnerId(String);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("an owner ID is 1 to 63 letters, digits, '.', '_' or '-'")]
pub struct InvalidOwnerId;

impl OwnerId {
    pub fn parse(text: &str) -> Result<Self, InvalidOwnerId> {
        if is_word(text) { Ok(Self(text.to_owned())) } else { Err(InvalidOwnerId) }
    }

    /// The default: the same after a reinstall, and different for every cluster and controller.
    pub fn derive(cluster_uid: &str, controller_name: &str) -> Self {
        Self(hash(&format!("{cluster_uid} {controller_name}"), 8))
    }
}

impl fmt::Display for OwnerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Marker {
    pub owner: OwnerId,
    /// The tenant for whom the name is held.
    pub namespace: String,
    /// The namespace that publishes the name on the tenant's behalf, if that is another.
    pub via: Option<String>,
    pub name: Name,
    /// Sets of these types are ours, whatever they hold.
    pub types: BTreeSet<RecordType>,
    /// Sets that are being created or deleted in a separate call are ours only while they have these fingerprints.
    /// After a crash, somebody else's record in their place is thus not mistaken for ours.
    pub pending: BTreeSet<String>,
    /// An administrator gave the name to `namespace`. Earlier releases let older claims displace any other name.
    pub granted: bool,
}

impl Marker {
    /// Where the marker of `name` lives.
    pub fn location(name: &Name, zone: &Name) -> Name {
        zone.child(MARKER_LABEL).child(&hash(name.as_str(), 16))
    }

    /// Reads a marker, passing over keys that a later version may have added.
    pub fn parse(text: &str) -> Option<Self> {
        let fields: BTreeMap<&str, &str> =
            text.strip_prefix(HERITAGE)?.split(',').map(|field| field.split_once('=')).collect::<Option<_>>()?;
        let list = |key: &str| fields.get(key).into_iter().flat_map(|list| list.split('+')).filter(|i| !i.is_empty());
        Some(Self {
            owner: OwnerId::parse(fields.get("owner")?).ok()?,
            namespace: (*fields.get("namespace").filter(|namespace| is_word(namespace))?).to_owned(),
            via: fields.get("via").filter(|via| is_word(via)).map(|via| (*via).to_owned()),
            name: Name::parse(fields.get("name")?).ok()?,
            types: list("types").map(RecordType::parse).collect(),
            pending: list("pending").map(str::to_owned).collect(),
            granted: fields.get("granted") == Some(&"true"),
        })
    }

    /// The namespace of the claim that wrote it.
    pub fn publisher(&self) -> &str {
        self.via.as_deref().unwrap_or(&self.namespace)
    }

    pub fn covers(&self, set: &RecordSet) -> bool {
        set.record_type.directs_traffic()
            && set.data != RecordData::Opaque
            && (self.types.contains(&set.record_type)
                || (!self.pending.is_empty() && self.pending.contains(&fingerprint(set))))
    }

    pub fn to_record_set(&self, zone: &Name, ttl: u32) -> RecordSet {
        RecordSet::new(Self::location(&self.name, zone), RecordType::Txt, ttl, [self.to_string()])
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { owner, namespace, name, .. } = self;
        let types: Vec<&str> = self.types.iter().map(RecordType::as_str).collect();
        write!(formatter, "{HERITAGE}owner={owner},namespace={namespace},name={name},types={}", types.join("+"))?;
        if !self.pending.is_empty() {
            let pending: Vec<&str> = self.pending.iter().map(String::as_str).collect();
            write!(formatter, ",pending={}", pending.join("+"))?;
        }
        if let Some(via) = &self.via {
            write!(formatter, ",via={via}")?;
        }
        if self.granted {
            formatter.write_str(",granted=true")?;
        }
        Ok(())
    }
}

/// Identifies a set by its type and targets. The TTL is left out, since providers round it.
pub(crate) fn fingerprint(set: &RecordSet) -> String {
    let targets = match &set.data {
        RecordData::Alias { target, .. } => vec!["alias", target.as_str()],
        RecordData::Values { .. } | RecordData::Opaque => set.values().collect(),
    };
    hash(&format!("{} {}", set.record_type, targets.join(" ")), 8)
}

/// The first `bytes` of SHA-256, at most 16, in hexadecimal.
fn hash(text: &str, bytes: usize) -> String {
    let digest = digest(&SHA256, text.as_bytes());
    let leading = digest.as_ref().first_chunk().map_or(0, |chunk| u128::from_be_bytes(*chunk));
    let mut digits = format!("{leading:032x}");
    digits.truncate(2 * bytes);
    digits
}

fn is_word(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-'))
}
