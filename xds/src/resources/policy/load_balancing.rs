//! The choice among a backend's Pods.

use envoy_types::pb::envoy::config::cluster::v3::{
    Cluster, LoadBalancingPolicy, cluster::LbPolicy, load_balancing_policy,
};
use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::route::v3::RouteAction;
use envoy_types::pb::envoy::config::route::v3::route_action::{HashPolicy, hash_policy};
use envoy_types::pb::envoy::extensions::load_balancing_policies::load_aware_locality::v3::LoadAwareLocality;
use envoy_types::pb::envoy::extensions::load_balancing_policies::{least_request, random, round_robin};
use envoy_types::pb::google::protobuf::DoubleValue;
use portico_routing::model::{BackendSettings, BalancingAlgorithm, CredentialPlace, HashKey, Policies};

use self::hash_policy::PolicySpecifier;
use super::proto;

pub fn apply(cluster: &mut Cluster, spec: &BackendSettings) {
    let algorithm = spec.algorithm.unwrap_or(BalancingAlgorithm::LeastRequest);
    if spec.prefers_same_zone {
        cluster.load_balancing_policy = policy(same_zone(algorithm));
        return;
    }
    cluster.set_lb_policy(match algorithm {
        BalancingAlgorithm::LeastRequest => LbPolicy::LeastRequest,
        BalancingAlgorithm::RoundRobin => LbPolicy::RoundRobin,
        BalancingAlgorithm::Random => LbPolicy::Random,
        BalancingAlgorithm::ConsistentHash => LbPolicy::Maglev,
    });
}

/// Unlike Envoy's zone-aware routing, this needs no list of the other proxies. Without load reports it stays in the zone.
fn same_zone(algorithm: BalancingAlgorithm) -> TypedExtensionConfig {
    let within = match algorithm {
        BalancingAlgorithm::RoundRobin => proto::extension("round_robin", round_robin::v3::RoundRobin::default()),
        BalancingAlgorithm::Random => proto::extension("random", random::v3::Random::default()),
        _ => proto::extension("least_request", least_request::v3::LeastRequest::default()),
    };
    let locality = LoadAwareLocality {
        endpoint_picking_policy: policy(within),
        remote_probe_fraction: Some(DoubleValue { value: 0.0 }),
        ..Default::default()
    };
    proto::extension("same_zone", locality)
}

fn policy(extension: TypedExtensionConfig) -> Option<LoadBalancingPolicy> {
    Some(LoadBalancingPolicy {
        policies: vec![load_balancing_policy::Policy { typed_extension_config: Some(extension) }],
    })
}

pub fn hash(action: &mut RouteAction, policies: &Policies) {
    let Some(key) = policies.traffic.backend.as_ref().and_then(|backend| backend.hash_on.as_ref()) else { return };
    let specifier = match key {
        HashKey::Part(CredentialPlace::Header, name) => {
            PolicySpecifier::Header(hash_policy::Header { header_name: name.clone(), ..Default::default() })
        }
        HashKey::Part(CredentialPlace::Cookie, name) => {
            PolicySpecifier::Cookie(hash_policy::Cookie { name: name.clone(), ..Default::default() })
        }
        HashKey::Part(CredentialPlace::Query, name) => {
            PolicySpecifier::QueryParameter(hash_policy::QueryParameter { name: name.clone() })
        }
        HashKey::ClientAddress => {
            PolicySpecifier::ConnectionProperties(hash_policy::ConnectionProperties { source_ip: true })
        }
    };
    action.hash_policy = vec![HashPolicy { policy_specifier: Some(specifier), terminal: false }];
}
