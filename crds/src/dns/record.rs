//! `DNSRecord`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;

/// Holds a DNSRecord until what was published for it has been deleted.
pub const DNS_FINALIZER: &str = "portico.dev/dns";
pub const DEFAULT_RECORD_TTL: i64 = 30;

/// One name, record type and visibility.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "DNSRecord",
    doc = "A name to publish in the DNSZones that cover it. The operator makes one for each hostname of a Gateway.",
    namespaced,
    status = "DNSRecordStatus",
    derive = "PartialEq",
    category = "portico",
    printcolumn = r#"{"name":"DNS name","type":"string","jsonPath":".spec.dnsName"}"#,
    printcolumn = r#"{"name":"Type","type":"string","jsonPath":".spec.recordType"}"#,
    printcolumn = r#"{"name":"Targets","type":"string","jsonPath":".spec.targets"}"#,
    printcolumn = r#"{"name":"Visibility","type":"string","jsonPath":".spec.visibility","priority":1}"#,
    printcolumn = r#"{"name":"Published","type":"string","jsonPath":".status.conditions[?(@.type==\"Published\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Published\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.recordType != 'CNAME' || size(self.targets) == 1",
    "message": "a CNAME has exactly one target",
}]))]
pub struct DNSRecordSpec {
    /// The installation that this object belongs to.
    #[serde(default = "crate::default_controller_name")]
    #[schemars(length(min = 1, max = 253))]
    #[schemars(extend("x-kubernetes-validations" = super::immutable()))]
    pub controller_name: String,
    /// The name, with or without its final dot. It may start with `*.`.
    #[schemars(length(max = 254), regex(pattern = super::HOSTNAME_PATTERN))]
    #[schemars(extend("x-kubernetes-validations" = super::immutable()))]
    pub dns_name: String,
    /// The addresses of an A or AAAA record, or the one name that a CNAME points at.
    #[schemars(length(min = 1, max = 16), inner(length(min = 1, max = 254)))]
    pub targets: Vec<String>,
    /// The type. A provider may store a CNAME as an alias record.
    pub record_type: DNSRecordType,
    /// The TTL in seconds; 0 means 30. A provider may round it to a value that it supports.
    #[serde(default = "default_ttl", rename = "recordTTL")]
    #[schemars(range(min = 0, max = 2147483647))]
    pub record_ttl: i64,
    /// `Unmanaged` leaves the record, and whatever was published for it, to you.
    #[serde(default)]
    pub dns_management_policy: ManagementPolicy,
    /// Whether the record goes to public zones or to private ones.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = super::immutable()))]
    pub visibility: Visibility,
    /// With `Retain`, deleting this object leaves the record in its zones. It also frees an object whose deletion waits
    /// for a provider. The default is `Delete`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// The namespace that holds the name on the Gateway, if that is not the record's own. A DNSZone's rules apply to
    /// that namespace. Only the operator can set it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub published_for: Option<String>,
}

fn default_ttl() -> i64 {
    DEFAULT_RECORD_TTL
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum DNSRecordType {
    A,
    Aaaa,
    Cname,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ManagementPolicy {
    #[default]
    Managed,
    Unmanaged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Visibility {
    #[default]
    Public,
    Private,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Retain,
}

/// Where the record is published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DNSRecordStatus {
    /// The `metadata.generation` that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Published` is true when it is true in every zone.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
    /// One entry for each zone that the record goes to.
    #[serde(default)]
    pub zones: Vec<RecordZoneStatus>,
    /// The operator's confirmation of `spec.publishedFor`. Nothing is published while the two differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published_for: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecordZoneStatus {
    /// The zone.
    pub dns_zone: ZoneReference,
    /// `Published` is true once the zone's provider has confirmed the record.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ZoneReference {
    /// The DNSZone's name.
    pub id: String,
}
