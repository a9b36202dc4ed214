//! A Gateway's Pods, Service and ServiceAccount.

mod memory;
mod platform;
pub mod pods;
pub mod service;
pub mod workload;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::ObjectMeta;
use portico_common::names;
use portico_crds::{HostAccess, Reason};
use portico_routing::api::Labels;
use portico_routing::listeners::{self, Port, Transport};
use portico_routing::status::Problem;

use self::service::DesiredService;
use super::pod;
use crate::objects::Gateway;
use crate::parameters::Resolved;

const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

pub fn selector(gateway_uid: &str) -> Labels {
    pod::labels([(names::GATEWAY_UID_LABEL, gateway_uid)])
}

/// The labels and annotations of everything that is generated for a Gateway.
pub fn metadata(gateway: &Gateway) -> ObjectMeta {
    let infrastructure = &gateway.api.spec.infrastructure;
    let mut labels = infrastructure.labels.clone();
    labels.extend(names::gateway_labels(&gateway.key.name, &gateway.uid));
    labels.insert(names::GATEWAY_CLASS_LABEL.to_owned(), names::label_value(gateway.class_name()));
    let annotations = (!infrastructure.annotations.is_empty()).then(|| infrastructure.annotations.clone());
    ObjectMeta { labels: Some(labels), annotations, ..Default::default() }
}

pub fn service_account(gateway: &Gateway) -> ServiceAccount {
    ServiceAccount { metadata: metadata(gateway), automount_service_account_token: Some(false), ..Default::default() }
}

/// Checks that the Gateway's settings can be honoured, and returns its Service.
pub fn validate(
    gateway: &Gateway,
    parameters: &Resolved,
    ports: &BTreeSet<Port>,
    namespace_labels: Option<&Labels>,
) -> Result<DesiredService, Problem> {
    if let Some(problem) = listeners::unsupported_address(&gateway.api) {
        return Err(problem);
    }
    check_status_ports(parameters, ports)?;
    check_host_access(parameters, &gateway.key.namespace, namespace_labels)?;
    service::build(gateway, parameters, ports)
}

fn check_status_ports(parameters: &Resolved, ports: &BTreeSet<Port>) -> Result<(), Problem> {
    let reserved = [parameters.status_port, parameters.drain_port()];
    match ports.iter().find(|port| protocol(**port) == "TCP" && reserved.contains(&port.number)) {
        Some(port) => {
            let message = format!("a listener needs port {}", port.number);
            Err(Problem::new(Reason::InvalidParameters, message).at("proxy.statusPort"))
        }
        None => Ok(()),
    }
}

fn check_host_access(parameters: &Resolved, namespace: &str, labels: Option<&Labels>) -> Result<(), Problem> {
    let Some(level) = labels.and_then(|labels| labels.get(ENFORCE_LABEL)) else { return Ok(()) };
    if level == "privileged" || parameters.host_access == HostAccess::None {
        return Ok(());
    }
    let message = format!(
        "Namespace {namespace} enforces the {level} Pod Security level, which forbids proxy.hostAccess {:?}; \
         it needs the label {ENFORCE_LABEL}=privileged",
        parameters.host_access
    );
    Err(Problem::new(Reason::HostAccessForbidden, message))
}

fn protocol(port: Port) -> &'static str {
    if port.transport == Transport::Udp { "UDP" } else { "TCP" }
}
