//! Portico's API types.

mod add_ons;
mod bounds;
mod condition;
mod control_plane;
mod dns;
mod hostname_claim;
mod named_enum;
mod parameters;
mod patch_policy;
mod pod;
pub mod policy;
mod reason;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use add_ons::*;
pub use bounds::Bounds;
pub use condition::{Condition, ConditionStatus, ConditionType};
pub use control_plane::*;
pub use dns::*;
pub use hostname_claim::*;
pub use parameters::*;
pub use patch_policy::*;
pub use pod::*;
pub use policy::{ClientPolicy, PolicyStatus, SecurityPolicy, TrafficPolicy};
pub use reason::{Reason, Remedy, Topic};

pub const GROUP: &str = "portico.dev";
/// The controller name of an installation that was given no other.
pub const CONTROLLER_NAME: &str = "portico.dev/gateway-controller";

pub fn default_controller_name() -> String {
    CONTROLLER_NAME.to_owned()
}

/// The definitions of all of Portico's kinds.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        ControlPlane::crd(),
        ControlPlaneRevision::crd(),
        GatewayParameters::crd(),
        HostnameClaim::crd(),
        DNSZone::crd(),
        DNSRecord::crd(),
        SecurityPolicy::crd(),
        TrafficPolicy::crd(),
        ClientPolicy::crd(),
        EnvoyPatchPolicy::crd(),
    ]
}
