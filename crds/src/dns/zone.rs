//! `DNSZone`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeletionPolicy, Visibility, ZoneProvider};
use crate::Condition;

/// A zone that Portico may write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "DNSZone",
    doc = "A zone that Portico may write: where it is, how to get in, and who may publish there.",
    status = "DNSZoneStatus",
    derive = "PartialEq",
    category = "portico",
    printcolumn = r#"{"name":"Domain","type":"string","jsonPath":".spec.domain"}"#,
    printcolumn = r#"{"name":"Visibility","type":"string","jsonPath":".spec.visibility"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Orphans","type":"integer","jsonPath":".status.orphanCount"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct DNSZoneSpec {
    /// The installation that this object belongs to.
    #[serde(default = "crate::default_controller_name")]
    #[schemars(length(min = 1, max = 253))]
    #[schemars(extend("x-kubernetes-validations" = super::immutable()))]
    pub controller_name: String,
    /// The zone's apex.
    // The rest of a name's 253 characters is needed for ownership markers.
    #[schemars(length(max = 211), regex(pattern = super::NAME_PATTERN))]
    #[schemars(extend("x-kubernetes-validations" = super::immutable()))]
    pub domain: String,
    /// Confines Portico to these fully qualified names and what lies below them. By default it may use the whole zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(max = 254), regex(pattern = super::NAME_PATTERN)))]
    pub subdomains: Option<Vec<String>>,
    /// The zone gets only the DNSRecords of the same visibility.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = super::immutable()))]
    pub visibility: Visibility,
    /// Makes a private zone also get the names of public Gateways that set no `dns.visibility`, which it would
    /// otherwise hide from the networks that use it.
    #[serde(default)]
    pub shadows_public: bool,
    /// The service that hosts the zone. Set exactly one.
    pub provider: ZoneProvider,
    /// The Secret with the provider's credentials. Without it, a cloud provider uses the operator Pod's identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials_secret_ref: Option<CredentialsReference>,
    /// How to reach a cloud provider's API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<ZoneHttp>,
    /// The namespaces that may publish here.
    pub allowed_namespaces: ZoneNamespaces,
    /// With `Exclusive`, a namespace cannot publish a name for which a wildcard answers that is not its own.
    #[serde(default)]
    pub wildcard_policy: WildcardPolicy,
    /// Names whose present A, AAAA and CNAME records Portico may replace, although it does not own them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub take_over: Option<Vec<TakeOver>>,
    /// Who Portico's ownership markers say they belong to. The default is unique to this cluster and controller name.
    /// Set it to the old `status.ownerID` when restoring into another cluster.
    #[serde(default, rename = "ownerID", skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[A-Za-z0-9._-]{1,63}$"))]
    pub owner_id: Option<String>,
    /// With `Retain`, records stay in the zone when their DNSRecords are deleted.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Reports in status what would change, and writes nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// How often the zone is read to find and repair drift.
    #[serde(default = "default_drift_check")]
    #[schemars(range(min = 1, max = 86400))]
    pub drift_check_seconds: i32,
}

fn default_drift_check() -> i32 {
    60
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialsReference {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its namespace. The default is the operator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ZoneHttp {
    /// The URL of an HTTP proxy. By default the operator's `HTTPS_PROXY` and `NO_PROXY` apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub proxy: Option<String>,
    /// PEM certificates to trust besides the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 524288))]
    pub ca_bundle: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.from == 'Selector') == has(self.selector)",
    "message": "set selector when, and only when, from is Selector",
}]))]
pub struct ZoneNamespaces {
    /// `All` namespaces, or those that `selector` matches.
    pub from: NamespacesFrom,
    /// Labels of Namespaces. Use `kubernetes.io/metadata.name` to name them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NamespacesFrom {
    All,
    Selector,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum WildcardPolicy {
    #[default]
    Exclusive,
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TakeOver {
    /// The fully qualified name. A wildcard stands for the wildcard record alone.
    #[schemars(length(max = 254), regex(pattern = super::HOSTNAME_PATTERN))]
    pub name: String,
    /// The namespace that gets it.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: String,
}

/// The state of a zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DNSZoneStatus {
    /// `Ready` is true while the provider answers and accepts the credentials.
    #[serde(default)]
    #[schemars(schema_with = "Condition::list_schema")]
    pub conditions: Vec<Condition>,
    /// The owner ID in use. Keep it with your backups.
    #[serde(default, rename = "ownerID", skip_serializing_if = "Option::is_none")]
    pub owner_id: Option<String>,
    /// How many names carry this installation's marker although no DNSRecord asks for them.
    #[serde(default)]
    pub orphan_count: i32,
    /// The first 50 of those names.
    #[serde(default)]
    pub orphans: Vec<String>,
    /// In a dry run, the first 50 changes that would be made.
    #[serde(default)]
    pub planned_changes: Vec<String>,
    /// The provider's ID of the last change that it has not confirmed yet. An operator that restarts goes on waiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed_change: Option<String>,
    /// For a built-in zone, the records to create in the parent zone.
    #[serde(default)]
    pub delegation: Vec<String>,
}
