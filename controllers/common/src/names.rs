//! Names and labels of generated objects. Running clusters depend on these: their results must never change.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

pub const GATEWAY_NAME_LABEL: &str = "gateway.networking.k8s.io/gateway-name";
pub const GATEWAY_CLASS_LABEL: &str = "gateway.networking.k8s.io/gateway-class-name";
pub const GATEWAY_UID_LABEL: &str = "portico.dev/gateway-uid";
pub const REVISION_LABEL: &str = "portico.dev/revision";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const MANAGED_BY: &str = "portico";
/// Tells apart the objects of installations that share a cluster. Its value is [`controller_label`].
pub const CONTROLLER_LABEL: &str = "portico.dev/controller";
/// On a Gateway's Service: `Required` or `Optional` if its proxies read PROXY protocol headers.
pub const PROXY_PROTOCOL_LABEL: &str = "portico.dev/proxy-protocol";
/// On a Gateway's Service: `Internal` if its addresses are for private DNS zones.
pub const SCOPE_ANNOTATION: &str = "portico.dev/scope";
/// On a GatewayClass: the operator deletes the DNSRecords of its Gateways, and makes no more.
pub const UNINSTALLING_ANNOTATION: &str = "portico.dev/uninstalling";
/// The name of the operator's Deployment, ServiceAccount and roles.
pub const OPERATOR: &str = "portico-operator";

const MAX_LABEL: usize = 63;
const HASH_DIGITS: usize = 10;

/// Ten hexadecimal digits that stand for `parts`, and for where each of them ends.
pub fn hash(parts: &[&str]) -> String {
    format!("{:010x}", xxh3_64(parts.join("\0").as_bytes()) >> (64 - 4 * HASH_DIGITS))
}

/// `parts` joined by dashes if that is a valid name for any kind, a Service included; otherwise [`hashed`].
pub fn dns_label(parts: &[&str]) -> String {
    let joined = parts.join("-");
    let valid = joined.len() <= MAX_LABEL
        && joined.starts_with(|c: char| c.is_ascii_lowercase())
        && !joined.ends_with('-')
        && joined.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if valid { joined } else { hashed(parts) }
}

/// A valid name for any kind, made of what fits of `parts` and their hash, so that different parts never share one.
pub fn hashed(parts: &[&str]) -> String {
    let mut readable: String =
        parts.join("-").chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    if !readable.starts_with(|c: char| c.is_ascii_lowercase()) {
        readable.insert_str(0, "x-");
    }
    readable.truncate(MAX_LABEL - HASH_DIGITS - 1);
    format!("{}-{}", readable.trim_end_matches('-'), hash(parts))
}

/// An object's name as a label value: itself, unless it is too long.
pub fn label_value(name: &str) -> String {
    if name.len() <= MAX_LABEL { name.to_owned() } else { hashed(&[name]) }
}

pub fn controller_label(controller_name: &str) -> String {
    if controller_name == portico_crds::CONTROLLER_NAME { "default".to_owned() } else { hashed(&[controller_name]) }
}

/// The labels of everything that is generated for a Gateway.
pub fn gateway_labels(name: &str, uid: &str) -> BTreeMap<String, String> {
    BTreeMap::from([
        (GATEWAY_NAME_LABEL.to_owned(), label_value(name)),
        (GATEWAY_UID_LABEL.to_owned(), uid.to_owned()),
        (MANAGED_BY_LABEL.to_owned(), MANAGED_BY.to_owned()),
    ])
}
