//! A cluster's endpoints.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use envoy_types::pb::envoy::config::core::v3::Locality;
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};
use envoy_types::pb::google::protobuf::Struct;
use portico_routing::model::{self, ClusterId};
use prost::Message;

use super::proto;

/// Nothing can listen on port 0, so a connection to it fails at once.
const REFUSING: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0));

pub fn encode(id: &ClusterId, endpoints: &[model::Endpoint]) -> Vec<u8> {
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
        cluster_name: id.to_string(),
        endpoints: zones.into_iter().map(locality).collect(),
        ..Default::default()
    }
    .encode_to_vec()
}

/// Ties an endpoint of a merged cluster to its own backend's TLS settings.
pub fn backend_tag(backend: usize) -> Struct {
    proto::field("backend", &backend.to_string())
}
