//! NetworkPolicies that close every port of Portico's Pods but those that they serve on.
//!
//! They name no source. Proxies on the host network, the kubelet and Prometheus cannot be told apart by a selector, and
//! the gRPC ports ask for a client certificate. They say nothing of egress, which could only widen what a cluster allows.

use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPort, NetworkPolicySpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use portico_common::endpoints::{XDS_PORT, name_server, rate_limit};
use portico_operator::desired::pod;
use portico_runtime::HEALTH_PORT;

use super::Options;
use super::access::SERVICE_ACCOUNTS;
use crate::permissions::Holder;

/// A role's Pods are labelled with the name of its account.
pub fn policies(options: &Options) -> [NetworkPolicy; 4] {
    SERVICE_ACCOUNTS.map(|(holder, name)| {
        let mut ports = match holder {
            Holder::ControlPlane => vec![port("TCP", XDS_PORT)],
            Holder::RateLimiter => vec![port("TCP", rate_limit::PORT)],
            Holder::DnsServer => vec![port("TCP", name_server::SERVER_PORT), port("UDP", name_server::SERVER_PORT)],
            Holder::Operator | Holder::Viewers | Holder::Editors => Vec::new(),
        };
        ports.push(port("TCP", HEALTH_PORT));
        let spec = NetworkPolicySpec {
            pod_selector: pod::label_selector(&pod::labels([("app.kubernetes.io/name", name)])).into(),
            policy_types: Some(vec!["Ingress".to_owned()]),
            ingress: Some(vec![NetworkPolicyIngressRule { ports: Some(ports), from: None }]),
            egress: None,
        };
        NetworkPolicy { metadata: options.namespaced(name), spec: Some(spec) }
    })
}

fn port(protocol: &str, number: u16) -> NetworkPolicyPort {
    NetworkPolicyPort {
        protocol: Some(protocol.to_owned()),
        port: Some(IntOrString::Int(number.into())),
        end_port: None,
    }
}
