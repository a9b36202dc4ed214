//! The cluster's TLS security profile, as far as Envoy can follow it.

use serde_json::{Value, json};

/// Those of the `Old` profile's suites for TLS 1.2 and before that Envoy has. It would reject a listener with another.
const CIPHERS: [&str; 17] = [
    "ECDHE-ECDSA-AES128-GCM-SHA256",
    "ECDHE-RSA-AES128-GCM-SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "ECDHE-ECDSA-CHACHA20-POLY1305",
    "ECDHE-RSA-CHACHA20-POLY1305",
    "ECDHE-ECDSA-AES128-SHA256",
    "ECDHE-RSA-AES128-SHA256",
    "ECDHE-ECDSA-AES128-SHA",
    "ECDHE-RSA-AES128-SHA",
    "ECDHE-ECDSA-AES256-SHA",
    "ECDHE-RSA-AES256-SHA",
    "AES128-GCM-SHA256",
    "AES256-GCM-SHA384",
    "AES128-SHA",
    "AES256-SHA",
    "DES-CBC3-SHA",
];

/// A control plane's variables for an APIServer's `tlsSecurityProfile`. `Intermediate` is Envoy's own default. They are
/// not flags, since a control plane of an earlier version has to start too.
pub fn variables(profile: &Value) -> Vec<Value> {
    let (minimum, ciphers) = match profile["type"].as_str() {
        Some("Old") => ("1.0", CIPHERS.to_vec()),
        Some("Modern") => ("1.3", Vec::new()),
        Some("Custom") if !profile["custom"].is_null() => {
            let wanted = profile["custom"]["ciphers"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let ciphers: Vec<&str> = wanted.filter(|cipher| CIPHERS.contains(cipher)).collect();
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
    let variables = [("PORTICO_TLS_MIN_VERSION", minimum.to_owned()), ("PORTICO_TLS_CIPHERS", ciphers.join(","))];
    let set = variables.into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| json!({"name": name, "value": value})).collect()
}
