//! Who may use which hostname and port on a shared Gateway.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In `hostnames.allowed`, it stands for the namespace that asks.
pub const NAMESPACE_PLACEHOLDER: &str = "{namespace}";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostnameParameters {
    /// With `Exclusive`, the first namespace to use a hostname holds it on every port. The default is `Shared`, under
    /// which the routes of all namespaces are merged. A Gateway cannot undo its class's `Exclusive`.
    pub ownership: Option<HostnameOwnership>,
    /// How long a namespace keeps an exclusive hostname that it no longer uses. The default is 3600.
    #[schemars(range(min = 0, max = 31536000))]
    pub release_after_seconds: Option<i32>,
    /// The only hostnames that other namespaces may use, besides those reserved for them. Each is an exact name or a
    /// wildcard, in which `{namespace}` stands for the namespace that asks. If both the class and the Gateway have a
    /// list, a hostname must be in both.
    #[schemars(length(max = 64), inner(length(max = 253)))]
    pub allowed: Option<Vec<String>>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HostnameOwnership {
    Shared,
    Exclusive,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSetParameters {
    /// The only ports on which they may have listeners. By default they may use any. If both the class and the Gateway
    /// have a list, a port must be in both.
    #[schemars(length(max = 256))]
    pub allowed_ports: Option<Vec<AllowedPort>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AllowedPort {
    /// The listener's port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// The listener's protocol. By default it may have any.
    pub protocol: Option<ListenerProtocol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ListenerProtocol {
    Http,
    Https,
    Tls,
    Tcp,
    Udp,
}

impl ListenerProtocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "HTTP",
            Self::Https => "HTTPS",
            Self::Tls => "TLS",
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
        }
    }
}
