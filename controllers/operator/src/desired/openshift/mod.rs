//! What follows from an OpenShift cluster's configuration. OpenShift's kinds are read and written as JSON.

pub mod credentials;
pub mod tls;
pub mod zones;

use serde_json::Value;

/// Where the operator's Pod has a token that the clouds accept from this cluster.
pub const TOKEN_DIR: &str = "/var/run/secrets/openshift/serviceaccount";
/// The Secret that the cloud credential operator fills.
const SECRET: &str = "portico-cloud-credentials";

/// OpenShift leaves many settings empty instead of absent.
pub(crate) fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
