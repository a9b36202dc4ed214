//! What a Gateway's Service should be.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use portico_common::names;
use portico_crds::{IpFamily, LoadBalancerScope, ProxyProtocol, Reason, ServiceType};
use portico_routing::api::Labels;
use portico_routing::listeners::Port;
use portico_routing::status::Problem;

use super::{metadata, platform, protocol, selector};
use crate::desired::pod;
use crate::json::{sorted_text, variant_name};
use crate::objects::Gateway;
use crate::parameters::Resolved;

/// On a Service: the settings that its load balancer was made with, and cannot change.
pub const MADE_WITH: &str = "portico.dev/load-balancer";

#[derive(Debug)]
pub struct DesiredService {
    pub object: Service,
    /// The static addresses that the Service's status must come to show.
    pub expected: BTreeSet<IpAddr>,
}

pub fn build(gateway: &Gateway, parameters: &Resolved, ports: &BTreeSet<Port>) -> Result<DesiredService, Problem> {
    let balanced = parameters.service_type == ServiceType::LoadBalancer;
    if !balanced && gateway.api.spec.addresses.iter().any(|address| !address.value.is_empty()) {
        let cause = "a static address needs a LoadBalancer Service";
        return Err(Problem::new(Reason::AddressNotUsable, cause).at("spec.addresses"));
    }
    let request = if balanced { platform::request(gateway, parameters)? } else { platform::Request::default() };
    let spec = spec(gateway, parameters, ports, &request);

    let mut annotations = annotations(gateway, parameters, request.annotations)?;
    let mut made_with = platform::fixed_at_creation(&annotations);
    if let Some(class) = &spec.load_balancer_class {
        made_with.insert("loadBalancerClass".to_owned(), class.clone());
    }
    if balanced && !made_with.is_empty() {
        annotations.insert(MADE_WITH.to_owned(), sorted_text(&made_with));
    }
    annotations.extend(scope_annotations(gateway, parameters));
    let mut metadata = metadata(gateway);
    metadata.annotations = (!annotations.is_empty()).then_some(annotations);
    // The control plane reads this label, so one write tells both the load balancer and Envoy.
    if let Some(mode) = parameters.load_balancer.proxy_protocol
        && mode != ProxyProtocol::Disabled
    {
        metadata.labels.get_or_insert_default().insert(names::PROXY_PROTOCOL_LABEL.to_owned(), variant_name(mode));
    }
    Ok(DesiredService { object: Service { metadata, spec: Some(spec), status: None }, expected: request.expected })
}

/// The API server refuses a field that the type of Service has no use for.
fn spec(gateway: &Gateway, parameters: &Resolved, ports: &BTreeSet<Port>, request: &platform::Request) -> ServiceSpec {
    let given = &parameters.service;
    let (family_policy, families) = families(gateway, parameters, &request.expected);
    let mut spec = ServiceSpec {
        type_: Some(variant_name(parameters.service_type)),
        selector: Some(selector(&gateway.uid)),
        ports: Some(ports.iter().map(|port| service_port(parameters, *port)).collect()),
        ip_family_policy: Some(family_policy.into()),
        ip_families: families.map(|families| families.into_iter().map(variant_name).collect()),
        ..Default::default()
    };
    if parameters.service_type != ServiceType::ClusterIp {
        spec.external_traffic_policy = given.external_traffic_policy.map(variant_name);
    }
    if parameters.service_type == ServiceType::LoadBalancer {
        spec.load_balancer_class = given.load_balancer_class.clone();
        spec.load_balancer_ip = request.load_balancer_ip.map(|ip| ip.to_string());
        spec.load_balancer_source_ranges = given.source_ranges.clone().filter(|ranges| !ranges.is_empty());
    }
    spec
}

fn service_port(parameters: &Resolved, port: Port) -> ServicePort {
    let name = format!("{}-{}", protocol(port).to_lowercase(), port.number);
    let mut service_port = pod::service_port(&name, protocol(port), port.number, port.number);
    if parameters.service_type != ServiceType::ClusterIp {
        let fixed = parameters.service.node_ports.iter().flatten().find(|fixed| fixed.port == service_port.port);
        service_port.node_port = fixed.map(|fixed| fixed.node_port);
    }
    service_port
}

/// The annotations that tell a Service's scope without regard to the platform.
fn scope_annotations(gateway: &Gateway, parameters: &Resolved) -> Labels {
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
    for (field, (key, value)) in of_parameters.chain(of_gateway) {
        let contradicted = match all.insert(key.clone(), value.clone()) {
            Some(earlier) => (earlier != *value).then_some("the GatewayParameters"),
            None if field == OF_GATEWAY && platform::evades_scope(key, parameters) => Some("loadBalancer.scope"),
            None => platform::undone_by(key, parameters),
        };
        if let Some(setting) = contradicted {
            return Err(Problem::new(Reason::InvalidParameters, format!("{key} would undo {setting}")).at(field));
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
