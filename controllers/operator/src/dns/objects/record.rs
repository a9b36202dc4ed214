//! A DNSRecord.

use std::sync::LazyLock;

use kube::api::{ApiResource, DynamicObject};
use portico_common::names;
use portico_crds::{DEFAULT_RECORD_TTL, DNSRecord, DNSRecordType, ManagementPolicy};
use portico_dns::{InvalidName, Name, RecordType};
use portico_routing::FieldError;
use portico_runtime::Key;
use serde_json::json;

use super::stored::{read_spec, read_status};
use super::{created, has_finalizer};

pub(crate) static DNS_RECORD: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<DNSRecord>(&()));

#[derive(Debug, PartialEq)]
pub struct Record {
    pub key: Key,
    pub uid: String,
    pub created: i64,
    pub name: Result<Name, InvalidName>,
    /// The name and UID of the Gateway that owns it.
    pub gateway: Option<(String, String)>,
    /// The Gateway UID among its labels, if it has all the labels of a generated record.
    pub labelled_for: Option<String>,
    /// The Gateway name among the labels of a generated record that has no controlling owner.
    pub orphan_of: Option<String>,
    pub has_finalizer: bool,
    /// A field that is unknown or unreadable. The record then only holds its name, and its spec may have stand-ins.
    pub fault: Option<FieldError>,
    pub record_type: RecordType,
    /// The object, with only the metadata that status depends on.
    pub api: DNSRecord,
}

impl Record {
    /// Reads a stored object, whose CRD may be newer than this release.
    pub fn read(DynamicObject { metadata, data, .. }: DynamicObject) -> Option<Self> {
        let required = json!({"dnsName": "", "recordType": "A", "targets": []});
        let (spec, fault) = read_spec(&data["spec"], required).ok()?;
        let mut record =
            Self { fault, ..Self::new(DNSRecord { metadata, spec, status: read_status(&data["status"]) }) };
        // A type that is not known here must still keep its own records in the zone.
        if let Some(stored) = data["spec"]["recordType"].as_str() {
            record.record_type = RecordType::parse(stored);
        }
        Some(record)
    }

    pub fn new(mut api: DNSRecord) -> Self {
        let metadata = std::mem::take(&mut api.metadata);
        let label = |key: &str| metadata.labels.as_ref()?.get(key);
        let is_generated = label(names::MANAGED_BY_LABEL).is_some() && label(names::GATEWAY_NAME_LABEL).is_some();
        let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let gateway = owner.filter(|owner| owner.kind == "Gateway");
        let is_orphan = is_generated && owner.is_none() && label(names::GATEWAY_UID_LABEL).is_some();
        api.metadata.name = metadata.name.clone();
        api.metadata.generation = metadata.generation;
        api.metadata.deletion_timestamp = metadata.deletion_timestamp.clone();
        Self {
            key: Key::of(&metadata),
            uid: metadata.uid.clone().unwrap_or_default(),
            created: created(&metadata),
            name: Name::parse(&api.spec.dns_name),
            gateway: gateway.map(|owner| (owner.name.clone(), owner.uid.clone())),
            labelled_for: if is_generated { label(names::GATEWAY_UID_LABEL).cloned() } else { None },
            orphan_of: if is_orphan { label(names::GATEWAY_NAME_LABEL).cloned() } else { None },
            has_finalizer: has_finalizer(&metadata),
            fault: None,
            record_type: match api.spec.record_type {
                DNSRecordType::A => RecordType::A,
                DNSRecordType::Aaaa => RecordType::Aaaa,
                DNSRecordType::Cname => RecordType::Cname,
            },
            api,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.api.metadata.deletion_timestamp.is_some()
    }

    pub fn gateway_key(&self) -> Option<Key> {
        self.gateway.as_ref().map(|(name, _)| Key::new(&self.key.namespace, name))
    }

    pub fn hostname(&self) -> &str {
        self.api.spec.dns_name.trim_end_matches('.')
    }

    /// The tenant, if that is another namespace. It comes from the status, which only the operator may write.
    pub fn published_for(&self) -> Option<&str> {
        self.api.status.as_ref()?.published_for.as_deref()
    }

    pub fn is_tenant_confirmed(&self) -> bool {
        self.api.spec.published_for.as_deref() == self.published_for()
    }

    /// The namespace to which a zone's rules apply.
    pub fn tenant(&self) -> &str {
        self.published_for().unwrap_or(&self.key.namespace)
    }

    pub fn is_managed(&self) -> bool {
        self.api.spec.dns_management_policy == ManagementPolicy::Managed
    }

    pub fn ttl(&self) -> u32 {
        let ttl = if self.api.spec.record_ttl == 0 { DEFAULT_RECORD_TTL } else { self.api.spec.record_ttl };
        u32::try_from(ttl).unwrap_or(u32::MAX)
    }
}
