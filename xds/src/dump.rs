//! What may be shown of a snapshot.

use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{Secret, secret};
use prost::Message;
use serde_json::{Map, Value, json};

use crate::{ResourceType, Snapshot, json};

/// Its resources by type, with keys redacted. A resource with a part of an unknown type is only named.
pub fn resources(snapshot: &Snapshot) -> Map<String, Value> {
    let section = |kind| {
        let shown = snapshot.resources(kind).map(|(name, packed)| {
            json::redacted(&packed.type_url, &packed.value)
                .unwrap_or_else(|error| json!({"name": name, "not_shown": error.to_string()}))
        });
        (section_name(kind).to_owned(), shown.collect())
    };
    ResourceType::ALL.into_iter().map(section).collect()
}

fn section_name(kind: ResourceType) -> &'static str {
    match kind {
        ResourceType::Secret => "secrets",
        ResourceType::Cluster => "clusters",
        ResourceType::Endpoints => "endpoints",
        ResourceType::Listener => "listeners",
        ResourceType::Filters => "filters",
        ResourceType::Scope => "scoped_routes",
        ResourceType::Routes => "routes",
    }
}

/// The same for equal snapshots, on every replica.
pub fn version(snapshot: &Snapshot) -> String {
    let mut hash = xxhash_rust::xxh3::Xxh3::new();
    for (_, packed) in ResourceType::ALL.into_iter().flat_map(|kind| snapshot.resources(kind)) {
        hash.update(&packed.value);
    }
    format!("{:016x}", hash.digest())
}

/// When each of its own certificates expires, by the secret's name.
pub fn certificate_expiries(snapshot: &Snapshot) -> impl Iterator<Item = (String, i64)> {
    snapshot.resources(ResourceType::Secret).filter_map(|(name, packed)| {
        let secret::Type::TlsCertificate(pair) = Secret::decode(&*packed.value).ok()?.r#type? else { return None };
        let Specifier::InlineString(chain) = pair.certificate_chain?.specifier? else { return None };
        Some((name.to_string(), expiry(chain.as_bytes())?))
    })
}

/// That of the first certificate in PEM text, in seconds since 1970.
fn expiry(chain: &[u8]) -> Option<i64> {
    let (_, leaf) = x509_parser::pem::parse_x509_pem(chain).ok()?;
    Some(leaf.parse_x509().ok()?.validity().not_after.timestamp())
}
