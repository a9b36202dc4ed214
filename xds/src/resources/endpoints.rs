//! A cluster's endpoints.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use envoy_types::pb::envoy::config::core::v3::Locality;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};
use envoy_types::pb::google::protobuf::Struct;
use portico_routing::model::{self, BackendTls, ClusterId, Identity};
use prost::Message;

use super::proto;

/// Nothing can listen on port 0, so a connection to it fails at once.
const REFUSING: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));

/// Stands between a cluster's name and the digest of its TLS settings. No object's name has an `@`.
pub const DIGEST_MARK: &str = "@tls-";

/// The name of a cluster's endpoints, where it is not the cluster's own.
///
/// An endpoint finds its TLS settings by its backend's position, and gets plain text if it finds none. Envoy gives new
/// endpoints to the old version of a cluster too, which serves until the new one is warm. So endpoints are named for the
/// settings that they are meant for, and the old version keeps its own. A pool needs none of this, since its name
/// already changes with the positions of its backends.
pub fn distinct_name(id: &ClusterId, spec: &model::Cluster) -> Option<String> {
    if !is_terminated(id) || spec.tls.iter().all(Option::is_none) {
        return None;
    }
    let mut settings = String::new();
    for (position, tls) in spec.tls.iter().enumerate() {
        let Some(BackendTls { server_name, authorities, identities }) = tls.as_deref() else { continue };
        settings += &format!("\0{position}\0{server_name}\0{}", authorities.as_deref().unwrap_or_default());
        for identity in identities {
            settings += &match identity {
                Identity::Dns(name) => format!("\0dns:{name}"),
                Identity::Uri(uri) => format!("\0uri:{uri}"),
            };
        }
    }
    Some(format!("{id}{DIGEST_MARK}{:032x}", xxhash_rust::xxh3::xxh3_128(settings.as_bytes())))
}

fn is_terminated(id: &ClusterId) -> bool {
    match id {
        ClusterId::Terminated { .. } => true,
        ClusterId::Tuned(tuned) => is_terminated(&tuned.0),
        ClusterId::Backend { .. } | ClusterId::Merged { .. } | ClusterId::Pool { .. } | ClusterId::Remote(_) => false,
    }
}

/// The cluster that the endpoints of this name belong to.
pub fn cluster_of(name: &str) -> &str {
    name.split_once(DIGEST_MARK).map_or(name, |(cluster, _)| cluster)
}

pub fn encode(id: &ClusterId, name: &str, endpoints: &[model::Endpoint]) -> Vec<u8> {
    let is_merged = id.single_backend().is_none();
    let endpoint = |endpoint: &model::Endpoint| {
        let address = proto::address(proto::socket_address(endpoint.address.unwrap_or(REFUSING)));
        let tag = || proto::metadata("envoy.transport_socket_match", backend_tag(endpoint.backend));
        LbEndpoint {
            host_identifier: Some(HostIdentifier::Endpoint(Endpoint { address, ..Default::default() })),
            load_balancing_weight: if is_merged { proto::number(endpoint.weight) } else { None },
            metadata: if is_merged { tag() } else { None },
            ..Default::default()
        }
    };
    let mut zones: BTreeMap<Option<&str>, Vec<LbEndpoint>> = BTreeMap::new();
    for member in endpoints {
        zones.entry(member.zone.as_deref()).or_default().push(endpoint(member));
    }
    let locality = |(zone, lb_endpoints): (Option<&str>, _)| LocalityLbEndpoints {
        locality: zone.map(|zone| Locality { zone: zone.into(), ..Default::default() }),
        lb_endpoints,
        ..Default::default()
    };
    ClusterLoadAssignment {
        cluster_name: name.to_owned(),
        endpoints: zones.into_iter().map(locality).collect(),
        ..Default::default()
    }
    .encode_to_vec()
}

/// Ties an endpoint of a merged cluster to its own backend's TLS settings.
pub fn backend_tag(backend: usize) -> Struct {
    proto::field("backend", &backend.to_string())
}
