//! Whether the host ports that a Gateway needs are free.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodSpec;
use portico_crds::Reason;
use portico_routing::api::Labels;
use portico_routing::status::Problem;
use portico_runtime::Key;

use super::Proxy;
use crate::context::owned::Error;
use crate::objects::GATEWAY;
use crate::objects::workload::{Workload, host_ports};
use crate::parameters::Scaling;

/// The ports that a workload holds on Nodes, and on how many of which Nodes.
struct HostPorts {
    ports: BTreeSet<String>,
    node_selector: Labels,
    /// `None` for every Node.
    replicas: Option<usize>,
}

impl HostPorts {
    fn of_pod(pod: &PodSpec, replicas: Option<i32>) -> Self {
        Self {
            ports: host_ports(pod),
            node_selector: pod.node_selector.clone().unwrap_or_default(),
            replicas: replicas.and_then(|count| usize::try_from(count).ok()),
        }
    }

    fn of(workload: &Workload) -> Self {
        Self::of_pod(&workload.pod_spec(), workload.replicas())
    }
}

impl Proxy<'_> {
    /// A port belongs to the Gateway that holds it. Of two that took it in the same moment, the younger lets go.
    /// Pods that serve are never given up, even once too few Nodes are left for both.
    pub(super) async fn host_port_conflict(&self, scaling: Scaling, pod: &PodSpec) -> Result<Option<Problem>, Error> {
        let Self { context, gateway, owner, key, .. } = self;
        let replicas = match scaling {
            Scaling::Fixed(count) | Scaling::Automatic { min: count, .. } => Some(count),
            Scaling::EveryNode => None,
        };
        let wanted = HostPorts::of_pod(pod, replicas);
        if wanted.ports.is_empty() {
            return Ok(None);
        }
        let workloads = context.owned.workloads(|cache| cache.filter(|workload| !workload.is_deleting()));
        let (own, others): (Vec<_>, Vec<_>) = workloads.iter().partition(|workload| workload.is_owned_by(owner.uid));
        let held: Vec<HostPorts> = own.iter().map(|workload| HostPorts::of(workload)).collect();
        for workload in others {
            let rival = workload.owner_name(&GATEWAY.kind).map(|name| Key::new(&workload.key.namespace, name));
            let Some(rival) = rival.and_then(|key| context.gateways.get(&key)) else { continue };
            let theirs = HostPorts::of(workload);
            let Some(port) = self.contested(&wanted, &theirs) else { continue };
            if held.iter().any(|held| self.contested(held, &theirs).is_some()) {
                let is_older = (gateway.api.metadata.age(), &gateway.key) < (rival.api.metadata.age(), &rival.key);
                if own.iter().any(|own| own.has_ready_pod()) || (is_older && !workload.has_ready_pod()) {
                    continue;
                }
                for kind in context.owned.workload_kinds() {
                    kind.prune(&key.namespace, owner.uid).await?;
                }
            }
            let message = format!("Gateway {} holds port {port} on the Nodes that this one needs", rival.key);
            return Ok(Some(Problem::new(Reason::HostPortConflict, message)));
        }
        Ok(None)
    }

    /// A port that both want, unless there are Nodes enough for the scheduler to keep them apart.
    fn contested<'a>(&self, one: &'a HostPorts, other: &HostPorts) -> Option<&'a String> {
        let port = one.ports.iter().find(|port| other.ports.contains(*port))?;
        let (mut fit_one, mut fit_other, mut fit_both) = (0, 0, 0);
        for node in self.context.nodes.all() {
            let fits_one = node.matches(Some(&one.node_selector));
            let fits_other = node.matches(Some(&other.node_selector));
            fit_one += usize::from(fits_one);
            fit_other += usize::from(fits_other);
            fit_both += usize::from(fits_one && fits_other);
        }
        let needed = one.replicas.unwrap_or(fit_one) + other.replicas.unwrap_or(fit_other);
        let available = fit_one + fit_other - fit_both;
        (fit_both > 0 && needed > available).then_some(port)
    }
}
