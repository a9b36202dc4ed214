//! The addresses at which a Gateway with a Service can be reached, or why there are none.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use portico_crds::{Condition, ConditionType, HostAccess, LoadBalancerScope, Reason, ServiceType};
use portico_routing::FieldError;
use portico_runtime::Requeue;

use super::sources::{NodeChoice, status_addresses};
use super::{Plan, failure};
use crate::context::Context;
use crate::objects::live::Live;
use crate::objects::service::service_type;
use crate::objects::workload::{host_ports, is_replica_failure};
use crate::objects::{Address, Gateway};

/// Addresses with the reason and message of a true condition, or else a false one.
type Reach = Result<(Vec<String>, Reason, String), Condition>;

fn not_ready(reason: Reason, message: impl Into<String>) -> Condition {
    Condition::new(ConditionType::LoadBalancerReady, false, reason, message)
}

pub fn pending(context: &Context, gateway: &Gateway) -> Condition {
    let service = context.object_key(gateway);
    not_ready(
        Reason::LoadBalancerPending,
        format!(
            "Nothing has given Service {service} an address yet. If the cluster has no load-balancer controller, \
             install one such as MetalLB, or in GatewayParameters set service.type to NodePort or ClusterIP, \
             proxy.hostAccess, or service.nodePortFallbackSeconds"
        ),
    )
}

pub struct Reachability<'a> {
    context: &'a Context,
    gateway: &'a Gateway,
    service: &'a Live<Service>,
    spec: ServiceSpec,
    plan: &'a Plan,
}

impl<'a> Reachability<'a> {
    pub fn new(context: &'a Context, gateway: &'a Gateway, service: &'a Live<Service>, plan: &'a Plan) -> Self {
        Self { context, gateway, service, spec: service.spec(), plan }
    }

    pub fn assess(&self) -> (Vec<Address>, Condition, Requeue) {
        let (reach, requeue) = match service_type(&self.spec) {
            Some(ServiceType::NodePort) => (self.by_node_ports(Reason::NodePort), None),
            Some(ServiceType::ClusterIp) if self.plan.parameters.host_access != HostAccess::None => {
                (self.by_host(), None)
            }
            Some(ServiceType::ClusterIp) => (self.by_cluster_ips(), None),
            Some(ServiceType::LoadBalancer) | None => self.by_load_balancer_or_fallback(),
        };
        let advertised = self.plan.parameters.addresses.advertised.as_ref();
        let (addresses, ready) = match (reach, advertised) {
            (Ok((_, _, message)), Some(advertised)) => (
                advertised.clone(),
                Condition::new(ConditionType::LoadBalancerReady, true, Reason::Advertised, message),
            ),
            (Ok((addresses, reason, message)), None) => {
                (addresses, Condition::new(ConditionType::LoadBalancerReady, true, reason, message))
            }
            // A load balancer that lacks a requested address may still serve at others.
            (Err(unready), None) => (self.service.current_addresses(), unready),
            (Err(unready), Some(_)) => (Vec::new(), unready),
        };
        (status_addresses(&addresses), ready, requeue)
    }

    fn by_cluster_ips(&self) -> Reach {
        let addresses = self.spec.cluster_ips.iter().flatten().filter(|ip| !ip.is_empty()).cloned().collect();
        Ok((addresses, Reason::ClusterIP, "The Service is reachable inside the cluster only".to_owned()))
    }

    fn by_load_balancer_or_fallback(&self) -> (Reach, Requeue) {
        let reach = self.by_load_balancer();
        if !reach.as_ref().is_err_and(|unready| unready.reason == Reason::LoadBalancerPending) {
            return (reach, None);
        }
        match self.time_to_fallback() {
            Some(Duration::ZERO) => (self.by_node_ports(Reason::NodePortFallback), None),
            wait => (reach, wait),
        }
    }

    /// A failure counts only while something is missing, since Events outlast the faults that they report.
    fn by_load_balancer(&self) -> Reach {
        let addresses = self.service.current_addresses();
        let assigned = addresses.join(", ");
        let missing = self.plan.expected.iter().find(|wanted| !addresses.iter().any(|it| it.parse() == Ok(**wanted)));
        let unusable = |cause: String| {
            not_ready(Reason::AddressNotUsable, FieldError::new(cause).at("spec.addresses").to_string())
        };
        Err(match (missing, failure::of(self.context, self.service)) {
            (None, _) if !addresses.is_empty() => {
                return Ok((
                    addresses,
                    Reason::LoadBalancerProvisioned,
                    format!("The Service is reachable at {assigned}"),
                ));
            }
            (Some(missing), Some((reason, message))) => {
                unusable(format!("{missing} was not assigned: {reason}: {message}"))
            }
            (Some(missing), None) if !addresses.is_empty() => {
                unusable(format!("the load balancer has {assigned}, not {missing}"))
            }
            (None, Some((reason, message))) if failure::is_valid_reason(&reason) => {
                Condition::new(ConditionType::LoadBalancerReady, false, reason, message)
            }
            (None, Some((reason, message))) => {
                not_ready(Reason::SyncLoadBalancerFailed, format!("{reason}: {message}"))
            }
            (_, None) => pending(self.context, self.gateway),
        })
    }

    /// The stored condition is the clock, so the wait neither restarts with the operator nor is cut short by a blip.
    fn time_to_fallback(&self) -> Option<Duration> {
        if !self.plan.expected.is_empty() {
            return None;
        }
        let seconds = self.plan.parameters.service.node_port_fallback_seconds?;
        let waited = match Condition::find(&self.gateway.status.conditions, ConditionType::LoadBalancerReady) {
            Some(stored) if stored.reason == Reason::NodePortFallback => return Some(Duration::ZERO),
            Some(stored) if !stored.is_true() => {
                // The condition may have been false for another reason before there was a Service.
                let created = self.service.metadata().creation_timestamp?.0;
                Timestamp::now().duration_since(stored.last_transition_time.as_ref()?.0.max(created))
            }
            _ => SignedDuration::ZERO,
        };
        Some((SignedDuration::from_secs(seconds.into()) - waited).try_into().unwrap_or_default())
    }

    fn by_node_ports(&self, reason: Reason) -> Reach {
        let mapping = |port: &ServicePort| {
            let node_port = port.node_port.map_or("null".to_owned(), |number| number.to_string());
            format!("{}/{} at node port {node_port}", port.port, port.protocol.as_deref().unwrap_or_default())
        };
        let ports: Vec<String> = self.spec.ports.iter().flatten().map(mapping).collect();
        let addresses = self.node_addresses(self.spec.external_traffic_policy.as_deref() == Some("Local"))?;
        Ok((addresses, reason, format!("The Nodes serve {}", ports.join(", "))))
    }

    fn by_host(&self) -> Reach {
        let workloads = self.context.owned.workloads(|cache| cache.get(&self.service.key));
        if workloads.iter().all(|workload| host_ports(&workload.pod_spec()).is_empty()) {
            return Err(not_ready(Reason::LoadBalancerPending, "No proxy holds the listeners' ports on a Node yet"));
        }
        Ok((
            self.node_addresses(true)?,
            Reason::HostAccess,
            "The Nodes that run a proxy serve the listeners' ports".to_owned(),
        ))
    }

    fn node_addresses(&self, only_with_proxy: bool) -> Result<Vec<String>, Condition> {
        let Self { context, gateway, plan, .. } = self;
        let slices = context.proxy_nodes.in_namespace(&gateway.key.namespace);
        let own = slices.iter().filter(|slice| slice.gateway_uid == gateway.uid);
        let choice = NodeChoice {
            parameters: &plan.parameters.addresses,
            internal: plan.parameters.load_balancer.scope == Some(LoadBalancerScope::Internal),
            families: self.spec.ip_families.as_deref().unwrap_or_default(),
            with_proxy: only_with_proxy.then(|| own.flat_map(|slice| slice.nodes.clone()).collect()),
            published: &gateway.status.addresses,
        };
        let addresses = choice.addresses(&context.nodes.all());
        if !addresses.is_empty() {
            return Ok(addresses);
        }
        // Admission may refuse Pods for reasons that no label shows, such as a cluster-wide Pod Security default.
        let deployment = context.owned.deployments.get(&self.service.key);
        let conditions = deployment.and_then(|deployment| deployment.status().conditions).unwrap_or_default();
        Err(match conditions.into_iter().find(is_replica_failure) {
            Some(refusal) => not_ready(Reason::PodsRefused, refusal.message.unwrap_or_default()),
            None if choice.with_proxy.is_some_and(|nodes| nodes.is_empty()) => {
                // A DaemonSet tells of refused Pods in Events alone.
                let workload = &self.service.key;
                not_ready(
                    Reason::LoadBalancerPending,
                    format!("No Node runs a ready proxy yet; the Events of {workload} and its Pods say why"),
                )
            }
            None => not_ready(
                Reason::NoNodeAddress,
                "No ready Node fits addresses.nodeSelector and addresses.nodeAddressTypes",
            ),
        })
    }
}
