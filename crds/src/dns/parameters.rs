//! The `dns` section of `GatewayParameters`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeletionPolicy, ManagementPolicy};

/// How a Gateway's hostnames are published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DnsParameters {
    /// Which zones get the hostnames. The default is `Public`, or `Private` for a Gateway whose
    /// address is a cluster IP or that of an internal load balancer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<GatewayVisibility>,
    /// `Unmanaged` leaves the records to you. The default is `Managed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub management_policy: Option<ManagementPolicy>,
    /// `Retain` leaves a record in its zone when the hostname or the Gateway goes. The default is `Delete`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// The records' TTL in seconds. The default is 30.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 604800))]
    pub ttl: Option<i32>,
    /// Also publishes the hostnames of attached routes, with the rights of the Gateway's namespace, or with those of
    /// each name's holder under `hostnames.ownership: Exclusive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub route_hostnames: Option<bool>,
    /// Also publishes the hostnames of attached ListenerSets, with the same rights as `routeHostnames`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listener_set_hostnames: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum GatewayVisibility {
    #[default]
    Public,
    Private,
    PublicAndPrivate,
}

impl DnsParameters {
    /// These settings, with `fallback`'s for those that are not set.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            visibility: self.visibility.or(fallback.visibility),
            management_policy: self.management_policy.or(fallback.management_policy),
            deletion_policy: self.deletion_policy.or(fallback.deletion_policy),
            ttl: self.ttl.or(fallback.ttl),
            route_hostnames: self.route_hostnames.or(fallback.route_hostnames),
            listener_set_hostnames: self.listener_set_hostnames.or(fallback.listener_set_hostnames),
        }
    }
}
