//! The cluster of a host that a policy names by URL, such as an identity provider.

use envoy_types::pb::envoy::config::cluster::v3::{Cluster, cluster};
use envoy_types::pb::envoy::config::core::v3::{SocketAddress, socket_address::PortSpecifier};
use envoy_types::pb::envoy::config::endpoint::v3::lb_endpoint::HostIdentifier;
use envoy_types::pb::envoy::config::endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints};
use envoy_types::pb::envoy::extensions::clusters::common::dns::v3::DnsLookupFamily;
use envoy_types::pb::envoy::extensions::clusters::dns::v3::DnsCluster;

use super::proto;

pub fn apply(cluster: &mut Cluster, host: &str, port: u16) {
    // All addresses form one endpoint, so that a connection tries both families.
    let lookup = DnsCluster {
        dns_lookup_family: DnsLookupFamily::All.into(),
        all_addresses_in_single_endpoint: true,
        ..Default::default()
    };
    let kind = cluster::CustomClusterType { name: "envoy.cluster.dns".into(), typed_config: Some(proto::any(lookup)) };
    cluster.cluster_discovery_type = Some(cluster::ClusterDiscoveryType::ClusterType(kind));
    // A name that does not resolve must not hold up the proxy's other changes.
    cluster.wait_for_warm_on_init = proto::boolean(false);

    let port_specifier = Some(PortSpecifier::PortValue(port.into()));
    let address = proto::address(SocketAddress { address: host.into(), port_specifier, ..Default::default() });
    let host_identifier = Some(HostIdentifier::Endpoint(Endpoint { address, ..Default::default() }));
    let lb_endpoints = vec![LbEndpoint { host_identifier, ..Default::default() }];
    cluster.load_assignment = Some(ClusterLoadAssignment {
        cluster_name: cluster.name.clone(),
        endpoints: vec![LocalityLbEndpoints { lb_endpoints, ..Default::default() }],
        ..Default::default()
    });
}
