//! Who may use which hostname on a shared Gateway.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostnameParameters {
    /// Hostnames that only some namespaces may serve. The most specific entry decides. Those of the class and of the
    /// Gateway both apply, and for one hostname the class's wins.
    #[schemars(length(max = 4096))]
    pub reserved: Option<Vec<ReservedHostname>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReservedHostname {
    /// An exact name, or `*.` and a suffix for all names below that.
    #[schemars(
        length(max = 253),
        regex(pattern = r"^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub hostname: String,
    /// The namespaces whose routes and ListenerSets may use it, besides the Gateway's own.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub namespaces: Vec<String>,
}
