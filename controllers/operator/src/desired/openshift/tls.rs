//! The cluster's TLS security profile, as far as Envoy can follow it.

use k8s_openapi::api::core::v1::EnvVar;
use portico_routing::model::TLS_CIPHERS;
use serde_json::Value;

use crate::desired::pod;

/// A control plane's variables for an APIServer's `tlsSecurityProfile`. `Intermediate` is Envoy's own default. They are
/// not flags, since a control plane of an earlier version has to start too.
pub fn variables(profile: &Value) -> Vec<EnvVar> {
    let (minimum, ciphers) = match profile["type"].as_str() {
        Some("Old") => ("1.0", TLS_CIPHERS.to_vec()),
        Some("Modern") => ("1.3", Vec::new()),
        Some("Custom") if !profile["custom"].is_null() => {
            let wanted = profile["custom"]["ciphers"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let ciphers: Vec<&str> = wanted.filter(|cipher| TLS_CIPHERS.contains(cipher)).collect();
            match profile["custom"]["minTLSVersion"].as_str() {
                // An empty list would bring back Envoy's default suites, which the profile leaves out.
                _ if ciphers.is_empty() => ("1.3", ciphers),
                Some("VersionTLS10") => ("1.0", ciphers),
                Some("VersionTLS11") => ("1.1", ciphers),
                Some("VersionTLS13") => ("1.3", Vec::new()),
                _ => ("1.2", ciphers),
            }
        }
        _ => return Vec::new(),
    };
    let mut variables = vec![pod::variable("PORTICO_TLS_MIN_VERSION", minimum)];
    if !ciphers.is_empty() {
        variables.push(pod::variable("PORTICO_TLS_CIPHERS", ciphers.join(",")));
    }
    variables
}
