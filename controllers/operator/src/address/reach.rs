//! The addresses at which a Gateway with a Service can be reached, or why there are none.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use portico_crds::{Condition, HostAccess, LoadBalancerScope};
use portico_runtime::Requeue;
use serde_json::Value;

use super::sources::{NodeChoice, list, load_balancer_addresses, texts, typed};
use super::{CONDITION, FORMER_ADDRESSES, PENDING, Plan, failure};
use crate::objects::{Address, Gateway};
use crate::owned::Live;
use crate::{Context, proxy};

pub const FALLBACK: &str = "NodePortFallback";

/// Addresses with the reason and message of a true condition, or else a false one.
type Reach = Result<(Vec<String>, &'static str, String), Condition>;

fn not_ready(reason: &str, message: impl Into<String>) -> Condition {
    Condition::new(CONDITION, false, reason, message)
}

pub fn pending(context: &Context, gateway: &Gateway) -> Condition {
    let service = proxy::object_key(context, gateway);
    not_ready(
        PENDING,
        format!(
            "Nothing has given Service {service} an address yet. If the cluster has no load-balancer controller, \
             install one such as MetalLB, or in GatewayParameters set service.type to NodePort or ClusterIP, \
             proxy.hostAccess, or service.nodePortFallbackSeconds"
        ),
    )
}

/// The load balancer's addresses, but for those of an earlier scope.
pub fn current_addresses(service: &Live) -> Vec<String> {
    let body = service.body();
    let former = body["metadata"]["annotations"][FORMER_ADDRESSES].as_str().unwrap_or_default();
    let mut addresses = load_balancer_addresses(service);
    addresses.retain(|address| !former.split(',').any(|former| former == address));
    addresses
}

pub struct Situation<'a> {
    context: &'a Context,
    gateway: &'a Gateway,
    service: &'a Live,
    spec: Value,
    plan: &'a Plan,
}

impl<'a> Situation<'a> {
    pub fn new(context: &'a Context, gateway: &'a Gateway, service: &'a Live, plan: &'a Plan) -> Self {
        Self { context, gateway, service, spec: service.body()["spec"].take(), plan }
    }

    pub fn assess(&self) -> (Vec<Address>, Condition, Requeue) {
        let mut requeue = None;
        let reach = match self.spec["type"].as_str() {
            Some("NodePort") => self.by_node_ports("NodePort"),
            Some("ClusterIP") if self.plan.parameters.host_access != HostAccess::None => self.by_host(),
            Some("ClusterIP") => {
                let addresses = texts(list(&self.spec["clusterIPs"]));
                Ok((addresses, "ClusterIP", "The Service is reachable inside the cluster only".to_owned()))
            }
            _ => self.by_load_balancer().or_else(|unready| {
                requeue = self.time_to_fallback().filter(|_| unready.reason == PENDING);
                if requeue.take_if(|wait| wait.is_zero()).is_some() {
                    self.by_node_ports(FALLBACK)
                } else {
                    Err(unready)
                }
            }),
        };
        let advertised = self.plan.parameters.addresses.advertised.as_ref();
        let (addresses, ready) = match (reach, advertised) {
            (Ok((_, _, message)), Some(advertised)) => {
                (advertised.clone(), Condition::new(CONDITION, true, "Advertised", message))
            }
            (Ok((addresses, reason, message)), None) => (addresses, Condition::new(CONDITION, true, reason, message)),
            // A load balancer that lacks a requested address may still serve at others.
            (Err(unready), None) => (current_addresses(self.service), unready),
            (Err(unready), Some(_)) => (Vec::new(), unready),
        };
        (typed(&addresses), ready, requeue)
    }

    /// A failure counts only while something is missing, since Events outlast the faults that they report.
    fn by_load_balancer(&self) -> Reach {
        let addresses = current_addresses(self.service);
        let assigned = addresses.join(", ");
        let missing = self.plan.expected.iter().find(|wanted| !addresses.iter().any(|it| it.parse() == Ok(**wanted)));
        let unusable = |cause: String| not_ready("AddressNotUsable", format!("spec.addresses: {cause}"));
        Err(match (missing, failure::of(self.context, self.service)) {
            (None, _) if !addresses.is_empty() => {
                return Ok((addresses, "LoadBalancerProvisioned", format!("The Service is reachable at {assigned}")));
            }
            (Some(missing), Some((reason, message))) => {
                unusable(format!("{missing} was not assigned: {reason}: {message}"))
            }
            (Some(missing), None) if !addresses.is_empty() => {
                unusable(format!("the load balancer has {assigned}, not {missing}"))
            }
            (None, Some((reason, message))) if failure::is_plain_word(&reason) => not_ready(&reason, message),
            (None, Some((reason, message))) => not_ready("SyncLoadBalancerFailed", format!("{reason}: {message}")),
            (_, None) => pending(self.context, self.gateway),
        })
    }

    /// The stored condition is the clock, so the wait neither restarts with the operator nor is cut short by a blip.
    fn time_to_fallback(&self) -> Option<Duration> {
        let seconds =
            self.plan.parameters.service.node_port_fallback_seconds.filter(|_| self.plan.expected.is_empty())?;
        let waited = match Condition::find(&self.gateway.status.conditions, CONDITION) {
            Some(stored) if stored.reason == FALLBACK => return Some(Duration::ZERO),
            Some(stored) if !stored.is_true() => {
                // The condition may have been false for another reason before there was a Service.
                let created = self.service.body()["metadata"]["creationTimestamp"].as_str()?.parse().ok()?;
                Timestamp::now().duration_since(stored.last_transition_time.as_ref()?.0.max(created))
            }
            _ => SignedDuration::ZERO,
        };
        Some((SignedDuration::from_secs(seconds.into()) - waited).try_into().unwrap_or_default())
    }

    fn by_node_ports(&self, reason: &'static str) -> Reach {
        let mapping = |port: &Value| {
            format!(
                "{}/{} at node port {}",
                port["port"],
                port["protocol"].as_str().unwrap_or_default(),
                port["nodePort"]
            )
        };
        let ports: Vec<String> = list(&self.spec["ports"]).map(mapping).collect();
        let addresses = self.node_addresses(self.spec["externalTrafficPolicy"] == "Local")?;
        Ok((addresses, reason, format!("The Nodes serve {}", ports.join(", "))))
    }

    fn by_host(&self) -> Reach {
        let kinds = [&self.context.owned.deployments, &self.context.owned.daemon_sets];
        if !kinds.iter().filter_map(|kind| kind.cache.get(&self.service.key)).any(|it| proxy::holds_host_ports(&it)) {
            return Err(not_ready(PENDING, "No proxy holds the listeners' ports on a Node yet"));
        }
        Ok((
            self.node_addresses(true)?,
            "HostAccess",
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
            families: &texts(list(&self.spec["ipFamilies"])),
            with_proxy: only_with_proxy.then(|| own.flat_map(|slice| slice.nodes.clone()).collect()),
            published: &gateway.status.addresses,
        };
        let addresses = choice.addresses(&context.nodes.all());
        if !addresses.is_empty() {
            return Ok(addresses);
        }
        // Admission may refuse Pods for reasons that no label shows, such as a cluster-wide Pod Security default.
        let status = context.owned.deployments.cache.get(&self.service.key).map(|it| it.status()).unwrap_or_default();
        let refusal = list(&status["conditions"]).find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True");
        Err(match refusal {
            Some(refusal) => not_ready("PodsRefused", refusal["message"].as_str().unwrap_or_default()),
            None if choice.with_proxy.is_some_and(|nodes| nodes.is_empty()) => {
                // A DaemonSet tells of refused Pods in Events alone.
                let workload = &self.service.key;
                not_ready(
                    PENDING,
                    format!("No Node runs a ready proxy yet; the Events of {workload} and its Pods say why"),
                )
            }
            None => {
                not_ready("NoNodeAddress", "No ready Node fits addresses.nodeSelector and addresses.nodeAddressTypes")
            }
        })
    }
}
