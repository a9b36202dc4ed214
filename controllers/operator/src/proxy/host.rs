//! Host ports and the host network: whether a Gateway may have them, and whether they are free.

use std::collections::{BTreeMap, BTreeSet};

use portico_crds::{HostAccess, Reason};
use portico_routing::api::Labels;
use portico_routing::listeners::Port;
use portico_routing::status::Problem;
use portico_runtime::Key;
use serde::Deserialize;
use serde_json::Value;

use super::Proxy;
use super::scaling::has_ready_pod;
use super::service::protocol;
use crate::objects::GATEWAY;
use crate::owned::{Error, Live};
use crate::parameters::{Resolved, Scaling};

const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

/// The ports that a workload holds on Nodes, and on how many of which.
struct Claim {
    ports: BTreeSet<String>,
    node_selector: BTreeMap<String, String>,
    /// `None` for every Node.
    replicas: Option<usize>,
}

impl Claim {
    fn of_pod(pod: &Value, replicas: Option<usize>) -> Self {
        let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let declared = list(&pod["containers"]).into_iter().flat_map(|container| list(&container["ports"]));
        let text = |port: Value| Some(format!("{}/{}", port["hostPort"].as_u64()?, port["protocol"].as_str()?));
        let node_selector = BTreeMap::deserialize(&pod["nodeSelector"]).unwrap_or_default();
        Self { ports: declared.filter_map(text).collect(), node_selector, replicas }
    }

    fn of(workload: &Live) -> Self {
        let spec = workload.body()["spec"].take();
        Self::of_pod(&spec["template"]["spec"], usize::deserialize(&spec["replicas"]).ok())
    }
}

pub fn holds_host_ports(workload: &Live) -> bool {
    !Claim::of(workload).ports.is_empty()
}

/// `name` and `labels` are the namespace's.
pub(super) fn check_host_access(
    parameters: &Resolved,
    ports: &BTreeSet<Port>,
    name: &str,
    labels: Option<&Labels>,
) -> Result<(), Problem> {
    let own = [parameters.status_port, parameters.status_port + 1];
    if let Some(port) = ports.iter().find(|port| protocol(**port) == "TCP" && own.contains(&port.number)) {
        let message = format!("proxy.statusPort: a listener needs port {}", port.number);
        return Err(Problem::new(Reason::InvalidParameters, message));
    }
    match labels.and_then(|labels| labels.get(ENFORCE_LABEL)) {
        Some(level) if level != "privileged" && parameters.host_access != HostAccess::None => Err(Problem::new(
            Reason::HostAccessForbidden,
            format!(
                "Namespace {name} enforces the {level} Pod Security level, which forbids proxy.hostAccess {:?}; \
                     it needs the label {ENFORCE_LABEL}=privileged",
                parameters.host_access
            ),
        )),
        _ => Ok(()),
    }
}

impl Proxy<'_> {
    /// A port belongs to the Gateway that holds it. Of two that took it in the same moment, the younger lets go.
    /// Pods that serve are never given up, even once too few Nodes are left for both.
    pub(super) async fn host_port_conflict(&self, scaling: Scaling, pod: &Value) -> Result<Option<Problem>, Error> {
        let Self { context, gateway, owner, key } = self;
        let wanted = Claim::of_pod(
            pod,
            match scaling {
                Scaling::Fixed(count) | Scaling::Automatic { min: count, .. } => usize::try_from(count).ok(),
                Scaling::EveryNode => None,
            },
        );
        if wanted.ports.is_empty() {
            return Ok(None);
        }
        let kinds = [&context.owned.deployments, &context.owned.daemon_sets];
        let workloads = kinds.iter().flat_map(|kind| kind.cache.filter(|workload| !workload.is_deleting()));
        let (own, others): (Vec<_>, Vec<_>) = workloads.partition(|workload| workload.is_owned_by(owner.uid));
        let held: Vec<Claim> = own.iter().map(|workload| Claim::of(workload)).collect();
        for workload in others {
            let rival = workload.owner_name(&GATEWAY.kind).map(|name| Key::new(&workload.key.namespace, name));
            let Some(rival) = rival.and_then(|key| context.gateways.get(&key)) else { continue };
            let claim = Claim::of(&workload);
            let Some(port) = self.contested(&wanted, &claim) else { continue };
            if held.iter().any(|held| self.contested(held, &claim).is_some()) {
                let is_older = (gateway.api.metadata.age(), &gateway.key) < (rival.api.metadata.age(), &rival.key);
                if own.iter().any(|own| has_ready_pod(own)) || (is_older && !has_ready_pod(&workload)) {
                    continue;
                }
                for kind in kinds {
                    kind.prune(&key.namespace, owner.uid).await?;
                }
            }
            let message = format!("Gateway {} holds port {port} on the Nodes that this one needs", rival.key);
            return Ok(Some(Problem::new(Reason::HostPortConflict, message)));
        }
        Ok(None)
    }

    /// A port that both want, unless there are Nodes enough for the scheduler to keep them apart.
    fn contested<'a>(&self, one: &'a Claim, other: &Claim) -> Option<&'a String> {
        let port = one.ports.iter().find(|port| other.ports.contains(*port))?;
        let nodes = self.context.nodes.all();
        let count = |wanted: &dyn Fn(bool, bool) -> bool| {
            let fits = nodes.iter().map(|node| [one, other].map(|claim| node.matches(Some(&claim.node_selector))));
            fits.filter(|[first, second]| wanted(*first, *second)).count()
        };
        let needed =
            one.replicas.unwrap_or(count(&|first, _| first)) + other.replicas.unwrap_or(count(&|_, second| second));
        (count(&|first, second| first && second) > 0 && needed > count(&|first, second| first || second))
            .then_some(port)
    }
}
