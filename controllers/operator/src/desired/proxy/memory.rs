//! The memory that a proxy keeps within.

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ResourceFieldSelector};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use portico_crds::Resources;
use portico_xds::bootstrap::DEFAULT_MEMORY_BYTES;

use crate::parameters::quantity;

const LIMIT_VARIABLE: &str = "MEMORY_LIMIT";

/// In bytes; the least counts. Without a limit in `resources`, a LimitRange may still give the container one.
pub fn bounds(resources: Option<&Resources>) -> Vec<String> {
    let bytes = |given| quantity::amount(given).map(|amount| amount as u64).filter(|bytes| *bytes > 0);
    if let Some(limit) = resources.and_then(|given| bytes(given.limits.get("memory")?)) {
        return vec![limit.to_string()];
    }
    let request = resources.and_then(|given| bytes(given.requests.get("memory")?)).unwrap_or_default();
    vec![DEFAULT_MEMORY_BYTES.max(request.saturating_mul(2)).to_string(), format!("$({LIMIT_VARIABLE})")]
}

/// The container's limit, or without one all that the Node can allocate.
pub fn limit_variable() -> EnvVar {
    let limit = ResourceFieldSelector {
        resource: "limits.memory".into(),
        divisor: Some(Quantity("1".into())),
        container_name: None,
    };
    let value_from = Some(EnvVarSource { resource_field_ref: Some(limit), ..Default::default() });
    EnvVar { name: LIMIT_VARIABLE.into(), value_from, ..Default::default() }
}
