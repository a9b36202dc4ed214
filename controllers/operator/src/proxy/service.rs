//! What a Gateway's Service should be.

use std::collections::BTreeSet;
use std::net::IpAddr;

use portico_common::names;
use portico_crds::{IpFamily, LoadBalancerScope, ProxyProtocol, Reason, ServiceType};
use portico_routing::api::Labels;
use portico_routing::listeners::{Port, Transport};
use portico_routing::status::Problem;
use serde_json::{Value, json};

use super::{metadata, platform, selector};
use crate::objects::Gateway;
use crate::parameters::Resolved;

/// The settings that the load balancer was made with, and cannot change.
pub(super) const MADE_WITH: &str = "portico.dev/load-balancer";

#[derive(Debug)]
pub struct WantedService {
    pub object: Value,
    /// The static addresses that its status must come to show.
    pub expected: BTreeSet<IpAddr>,
}

pub(super) fn protocol(port: Port) -> &'static str {
    if port.transport == Transport::Udp { "UDP" } else { "TCP" }
}

pub fn wanted(gateway: &Gateway, parameters: &Resolved, ports: &BTreeSet<Port>) -> Result<WantedService, Problem> {
    let (service, type_) = (&parameters.service, parameters.service_type);
    let balanced = type_ == ServiceType::LoadBalancer;
    if !balanced && gateway.api.spec.addresses.iter().any(|address| !address.value.is_empty()) {
        return Err(Problem::new(
            Reason::AddressNotUsable,
            "spec.addresses: a static address needs a LoadBalancer Service",
        ));
    }
    let request = if balanced { platform::request(gateway, parameters)? } else { platform::Request::default() };

    let on_nodes = type_ != ServiceType::ClusterIp;
    let port = |port: &Port| {
        let fixed = service.node_ports.iter().flatten().find(|fixed| on_nodes && fixed.port == i32::from(port.number));
        json!({
            "name": format!("{}-{}", protocol(*port).to_lowercase(), port.number),
            "protocol": protocol(*port),
            "port": port.number,
            "targetPort": port.number,
            "nodePort": fixed.map(|fixed| fixed.node_port),
        })
    };
    let (policy, families) = families(gateway, parameters, &request.expected);
    let class = service.load_balancer_class.as_ref().filter(|_| balanced);
    let spec = json!({
        "type": type_,
        "selector": selector(gateway),
        "ports": ports.iter().map(port).collect::<Vec<_>>(),
        "ipFamilyPolicy": policy,
        "ipFamilies": families,
        "externalTrafficPolicy": service.external_traffic_policy.filter(|_| on_nodes),
        "loadBalancerClass": class,
        "loadBalancerIP": request.load_balancer_ip,
        "loadBalancerSourceRanges": service.source_ranges.as_ref().filter(|ranges| balanced && !ranges.is_empty()),
    });

    let mut annotations = annotations(gateway, parameters, request.annotations)?;
    let mut made_with = platform::fixed_at_creation(&annotations);
    made_with.extend(class.map(|class| ("loadBalancerClass".to_owned(), class.clone())));
    if balanced && !made_with.is_empty() {
        annotations.insert(MADE_WITH.to_owned(), json!(made_with).to_string());
    }
    annotations.extend(scope_annotations(gateway, parameters));
    let mut metadata = metadata(gateway);
    metadata["annotations"] = json!((!annotations.is_empty()).then_some(annotations));
    // The control plane reads this label, so one write tells both the load balancer and Envoy.
    let proxy_protocol = parameters.load_balancer.proxy_protocol.filter(|mode| *mode != ProxyProtocol::Disabled);
    metadata["labels"][names::PROXY_PROTOCOL_LABEL] = json!(proxy_protocol);
    Ok(WantedService { object: json!({"metadata": metadata, "spec": spec}), expected: request.expected })
}

/// The annotations that tell a Service's scope without regard to the platform.
pub fn scope_annotations(gateway: &Gateway, parameters: &Resolved) -> Labels {
    let mut annotations = gateway.api.spec.infrastructure.annotations.clone();
    annotations.extend(parameters.service.annotations.clone().unwrap_or_default());
    if parameters.load_balancer.scope == Some(LoadBalancerScope::Internal) {
        annotations.insert(names::SCOPE_ANNOTATION.to_owned(), "Internal".to_owned());
    }
    annotations
}

/// The platform's, then the parameters', then the Gateway's. A later one may not contradict an earlier one.
fn annotations(gateway: &Gateway, parameters: &Resolved, mut all: Labels) -> Result<Labels, Problem> {
    let of_parameters = parameters.service.annotations.iter().flatten().map(|entry| ("service.annotations", entry));
    const OF_GATEWAY: &str = "spec.infrastructure.annotations";
    let of_gateway = gateway.api.spec.infrastructure.annotations.iter().map(|it| (OF_GATEWAY, it));
    for (place, (key, value)) in of_parameters.chain(of_gateway) {
        let contradicted = match all.insert(key.clone(), value.clone()) {
            Some(earlier) => (earlier != *value).then_some("the GatewayParameters"),
            None if place == OF_GATEWAY && platform::evades_scope(key, parameters) => Some("loadBalancer.scope"),
            None => platform::undone_by(key, parameters),
        };
        if let Some(setting) = contradicted {
            return Err(Problem::new(Reason::InvalidParameters, format!("{place}: {key} would undo {setting}")));
        }
    }
    Ok(all)
}

fn families(
    gateway: &Gateway,
    parameters: &Resolved,
    expected: &BTreeSet<IpAddr>,
) -> (&'static str, Option<Vec<IpFamily>>) {
    let takes_any = gateway.api.spec.addresses.iter().any(|address| address.value.is_empty());
    match (&parameters.service.ip_families, expected.first()) {
        (Some(given), _) => (if given.len() == 1 { "SingleStack" } else { "RequireDualStack" }, Some(given.clone())),
        _ if expected.len() == 2 => ("RequireDualStack", None),
        (_, Some(ip)) if !takes_any => {
            ("SingleStack", Some(vec![if ip.is_ipv4() { IpFamily::IPv4 } else { IpFamily::IPv6 }]))
        }
        _ => ("PreferDualStack", None),
    }
}
