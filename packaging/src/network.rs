//! NetworkPolicies that close every port of Portico's Pods but those that they serve on.
//!
//! They name no source. Proxies on the host network, the kubelet and Prometheus cannot be told apart by a selector, and
//! the gRPC ports ask for a client certificate. They say nothing of egress, which could only widen what a cluster allows.

use portico_common::endpoints::XDS_PORT;
use portico_common::endpoints::{name_server, rate_limit};
use portico_runtime::HEALTH_PORT;
use serde_json::{Value, json};

use super::permissions::Holder;
use super::{SERVICE_ACCOUNTS, object};

pub const KIND: &str = "NetworkPolicy";

/// A role's Pods are labelled with the name of its account.
pub fn policies(namespace: &str) -> [Value; 4] {
    SERVICE_ACCOUNTS.map(|(holder, name)| {
        let own: &[(&str, u16)] = match holder {
            Holder::ControlPlane => &[("TCP", XDS_PORT)],
            Holder::RateLimiter => &[("TCP", rate_limit::PORT)],
            Holder::DnsServer => &[("TCP", name_server::SERVER_PORT), ("UDP", name_server::SERVER_PORT)],
            _ => &[],
        };
        let ports = own.iter().chain(&[("TCP", HEALTH_PORT)]);
        let ports: Value = ports.map(|(protocol, port)| json!({"protocol": protocol, "port": port})).collect();
        let mut policy = object("networking.k8s.io/v1", KIND, name, Some(namespace));
        policy["spec"] = json!({
            "podSelector": {"matchLabels": {"app.kubernetes.io/name": name}},
            "policyTypes": ["Ingress"],
            "ingress": [{"ports": ports}],
        });
        policy
    })
}
