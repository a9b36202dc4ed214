//! A stored zone as the contents of a DNSEndpoint, and back, so that either can be rebuilt from the other.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use kube::api::ApiResource;
use portico_common::names;
use portico_dns::providers::stored::Document;
use portico_dns::{MARKER_TTL, Marker, Name, OwnerId, RecordSet, RecordType};
use portico_runtime::api_resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::sorted_text;

pub(super) static DNS_ENDPOINT: LazyLock<ApiResource> =
    LazyLock::new(|| api_resource("externaldns.k8s.io", "v1alpha1", "DNSEndpoint", "dnsendpoints"));

/// Stands for the ownership markers, which external-dns must not publish.
pub const HOLDERS_ANNOTATION: &str = "portico.dev/holders";

/// Hashes of names, by owner ID and namespace. Whole names could outgrow an annotation.
type Holders = BTreeMap<String, BTreeMap<String, Vec<String>>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint {
    dns_name: String,
    record_type: String,
    #[serde(default, rename = "recordTTL")]
    record_ttl: u32,
    targets: Vec<String>,
}

pub fn endpoints(document: &Document) -> Value {
    let endpoint = |set: &RecordSet| Endpoint {
        dns_name: set.name.to_string(),
        record_type: set.record_type.as_str().to_owned(),
        record_ttl: set.ttl().unwrap_or_default(),
        targets: set.values().map(str::to_owned).collect(),
    };
    json!(document.records.sets().filter(|set| set.record_type.directs_traffic()).map(endpoint).collect::<Vec<_>>())
}

pub fn holders(document: &Document) -> String {
    let mut holders = Holders::new();
    for marker in document.records.sets().flat_map(RecordSet::values).filter_map(Marker::parse) {
        let hashes = holders.entry(marker.owner.to_string()).or_default().entry(marker.namespace).or_default();
        hashes.push(names::hash(&[marker.name.as_str()]));
    }
    sorted_text(&holders)
}

/// A name without a holder comes back as a foreign record, which is never deleted.
pub fn restore(domain: &Name, endpoints: &Value, holders: &str) -> Document {
    let holders: Holders = serde_json::from_str(holders).unwrap_or_default();
    let mut by_hash = BTreeMap::new();
    for (owner, namespaces) in &holders {
        for (namespace, hashes) in namespaces {
            by_hash.extend(hashes.iter().map(|hash| (hash, (owner, namespace))));
        }
    }
    let mut document = Document::new(domain.clone());
    for endpoint in endpoints.as_array().into_iter().flatten().flat_map(Endpoint::deserialize) {
        let Some(name) = Name::parse(&endpoint.dns_name).ok().filter(|name| name.is_within(domain)) else { continue };
        let record_type = RecordType::parse(&endpoint.record_type);
        document.records.insert(RecordSet::new(name.clone(), record_type, endpoint.record_ttl, endpoint.targets));
        if let Some((owner, namespace)) = by_hash.get(&names::hash(&[name.as_str()]))
            && let Ok(owner) = OwnerId::parse(owner)
        {
            let types = document.records.at(&name).iter().map(|set| set.record_type.clone()).collect();
            let namespace = (*namespace).clone();
            let marker = Marker { owner, namespace, via: None, name, types, pending: [].into(), granted: false };
            document.records.insert(marker.to_record_set(domain, MARKER_TTL));
        }
    }
    document
}
