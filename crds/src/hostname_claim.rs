//! `HostnameClaim`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which namespace holds one hostname of a Gateway in the same namespace as this object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "portico.dev",
    version = "v1",
    kind = "HostnameClaim",
    doc = "Written by Portico for a Gateway whose hostnames are Exclusive. Delete one to release its hostname early.",
    namespaced,
    derive = "PartialEq",
    category = "portico",
    printcolumn = r#"{"name":"Gateway","type":"string","jsonPath":".spec.gatewayName"}"#,
    printcolumn = r#"{"name":"Hostname","type":"string","jsonPath":".spec.hostname"}"#,
    printcolumn = r#"{"name":"Holder","type":"string","jsonPath":".spec.holder"}"#,
    printcolumn = r#"{"name":"Unused","type":"date","jsonPath":".spec.unusedSince"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct HostnameClaimSpec {
    /// The Gateway.
    pub gateway_name: String,
    /// An exact name, or a wildcard.
    pub hostname: String,
    /// The namespace that holds the hostname.
    pub holder: String,
    /// Since when no route or ListenerSet of the holder has used the hostname.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unused_since: Option<Time>,
}

impl HostnameClaimSpec {
    /// The claim as it should be at `now`, or `None` once it has been unused for `release_after`.
    pub fn renewed(&self, is_used: bool, now: Timestamp, release_after: SignedDuration) -> Option<Self> {
        if is_used {
            return Some(Self { unused_since: None, ..self.clone() });
        }
        let since = self.unused_since.clone().unwrap_or(Time(now));
        let is_kept = now.duration_since(since.0) < release_after;
        is_kept.then(|| Self { unused_since: Some(since), ..self.clone() })
    }
}
