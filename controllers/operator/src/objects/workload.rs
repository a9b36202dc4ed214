//! What a live Deployment and a live DaemonSet have in common.

use std::collections::BTreeSet;
use std::ops::Deref;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, DeploymentCondition};
use k8s_openapi::api::core::v1::PodSpec;
use portico_routing::api::Labels;

use super::live::{CachedObject, Live};

pub enum Workload {
    Deployment(Live<Deployment>),
    DaemonSet(Live<DaemonSet>),
}

impl Deref for Workload {
    type Target = CachedObject;

    fn deref(&self) -> &CachedObject {
        match self {
            Self::Deployment(live) => live,
            Self::DaemonSet(live) => live,
        }
    }
}

impl Workload {
    pub fn selector(&self) -> Labels {
        let selector = match self {
            Self::Deployment(live) => live.spec().selector,
            Self::DaemonSet(live) => live.spec().selector,
        };
        selector.match_labels.unwrap_or_default()
    }

    pub fn pod_spec(&self) -> PodSpec {
        let template = match self {
            Self::Deployment(live) => live.spec().template,
            Self::DaemonSet(live) => live.spec().template,
        };
        template.spec.unwrap_or_default()
    }

    /// `None` for a Pod on every Node.
    pub fn replicas(&self) -> Option<i32> {
        match self {
            Self::Deployment(live) => live.spec().replicas,
            Self::DaemonSet(_) => None,
        }
    }

    pub fn has_ready_pod(&self) -> bool {
        match self {
            Self::Deployment(live) => live.status().ready_replicas.unwrap_or(0) > 0,
            Self::DaemonSet(live) => live.status().number_ready > 0,
        }
    }

    /// Whether every Pod was made from the present template.
    pub fn is_rolled_out(&self) -> bool {
        let generation = self.metadata().generation;
        match self {
            Self::Deployment(live) => {
                let status = live.status();
                status.observed_generation == generation && status.updated_replicas == status.replicas
            }
            Self::DaemonSet(live) => {
                let status = live.status();
                status.observed_generation == generation
                    && status.updated_number_scheduled == Some(status.desired_number_scheduled)
            }
        }
    }
}

/// The ports that a Pod holds on its Node, as in `443/TCP`.
pub fn host_ports(pod: &PodSpec) -> BTreeSet<String> {
    let declared = pod.containers.iter().flat_map(|container| container.ports.iter().flatten());
    declared.filter_map(|port| Some(format!("{}/{}", port.host_port?, port.protocol.as_ref()?))).collect()
}

/// Whether a Deployment's condition says that the API server refuses its Pods.
pub fn is_replica_failure(condition: &DeploymentCondition) -> bool {
    condition.type_ == "ReplicaFailure" && condition.status == "True"
}
