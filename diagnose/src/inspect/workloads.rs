//! Deployments and DaemonSets, and why their Pods do not run.

use std::collections::BTreeMap;

use k8s_openapi::Resource as _;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Container, Pod, PodCondition, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use portico_crds::Reason;

use super::Finding;
use crate::cluster::MetadataExt;

/// A Deployment or a DaemonSet.
pub struct Workload {
    kind: &'static str,
    pub metadata: ObjectMeta,
    pub match_labels: Option<BTreeMap<String, String>>,
    pub pod: PodSpec,
    wanted: i32,
    ready: i32,
    /// Why the API server refuses its Pods.
    replica_failure: Option<String>,
}

impl From<Deployment> for Workload {
    fn from(deployment: Deployment) -> Self {
        let spec = deployment.spec.unwrap_or_default();
        let status = deployment.status.unwrap_or_default();
        let failure = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "ReplicaFailure");
        Self {
            kind: Deployment::KIND,
            metadata: deployment.metadata,
            match_labels: spec.selector.match_labels,
            pod: spec.template.spec.unwrap_or_default(),
            wanted: spec.replicas.unwrap_or(0),
            ready: status.ready_replicas.unwrap_or(0),
            replica_failure: failure.map(|condition| condition.message.unwrap_or_default()),
        }
    }
}

impl From<DaemonSet> for Workload {
    fn from(set: DaemonSet) -> Self {
        let spec = set.spec.unwrap_or_default();
        let status = set.status.unwrap_or_default();
        Self {
            kind: DaemonSet::KIND,
            metadata: set.metadata,
            match_labels: spec.selector.match_labels,
            pod: spec.template.spec.unwrap_or_default(),
            wanted: status.desired_number_scheduled,
            ready: status.number_ready,
            replica_failure: None,
        }
    }
}

impl Workload {
    pub fn main_container(&self) -> Option<&Container> {
        self.pod.containers.first()
    }

    /// Why it has fewer ready Pods than it wants. `pods` may include those of other workloads.
    pub fn check(&self, pods: &[Pod], reason: Reason) -> Option<Finding> {
        let Self { kind, wanted, ready, .. } = *self;
        let selector = self.match_labels.as_ref()?;
        let is_selected = |pod: &&Pod| {
            pod.metadata.namespace == self.metadata.namespace
                && selector.iter().all(|(key, value)| pod.metadata.label(key) == Some(value))
        };
        let cause = self.replica_failure.clone().or_else(|| pods.iter().filter(is_selected).find_map(why_stuck));
        if ready > 0 && ready >= wanted && cause.is_none() {
            return None;
        }
        let cause = cause.map(|cause| format!("; {cause}")).unwrap_or_default();
        let message = format!("{kind} {} has {ready} of {wanted} Pods ready{cause}", self.metadata.key());
        Some(if ready == 0 { Finding::broken(reason, message) } else { Finding::warning(reason, message) })
    }
}

fn condition<'a>(pod: &'a Pod, r#type: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == r#type)
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True") && pod.metadata.deletion_timestamp.is_none()
}

fn why_stuck(pod: &Pod) -> Option<String> {
    let describe = |reason: &Option<String>, message: &Option<String>| {
        let [reason, message] = [reason, message].map(|text| text.as_deref().unwrap_or_default());
        Some(format!("Pod {}: {reason}: {message}", pod.metadata.name()))
    };
    if let Some(scheduled) = condition(pod, "PodScheduled")
        && scheduled.status == "False"
    {
        return describe(&scheduled.reason, &scheduled.message);
    }
    let status = pod.status.as_ref()?;
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let mut waiting = containers.filter_map(|container| container.state.as_ref()?.waiting.as_ref());
    let stuck = waiting.find(|it| !matches!(it.reason.as_deref(), Some("ContainerCreating" | "PodInitializing")))?;
    describe(&stuck.reason, &stuck.message)
}
