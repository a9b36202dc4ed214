//! The Deployment or DaemonSet around a Gateway's Pods, with its autoscaler and disruption budget.

use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, Deployment, DeploymentSpec, RollingUpdateDaemonSet,
};
use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscaler, HorizontalPodAutoscalerSpec, MetricSpec, MetricTarget,
    ResourceMetricSource,
};
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;
use portico_common::names;
use portico_crds::{HostAccess, Spread};
use portico_routing::api::Labels;

use super::metadata;
use crate::desired::pod::{self, RollingUpdate};
use crate::objects::Gateway;
use crate::parameters::{Resolved, Scaling};

pub enum DesiredWorkload {
    Deployment(Box<Deployment>),
    DaemonSet(Box<DaemonSet>),
}

pub fn build(gateway: &Gateway, parameters: &Resolved, selector: &Labels, pod: PodSpec) -> DesiredWorkload {
    let mut metadata = metadata(gateway);
    if let Some(revision) = &gateway.placement.revision {
        metadata.labels.get_or_insert_default().insert(names::REVISION_LABEL.to_owned(), revision.clone());
    }
    let pod_metadata = pod_metadata(gateway, parameters, selector);
    let replicas = match parameters.scaling {
        Scaling::Fixed(replicas) => Some(replicas),
        Scaling::Automatic { .. } => None,
        Scaling::EveryNode => {
            let spec = Some(daemon_set_spec(parameters, selector, pod_metadata, pod));
            return DesiredWorkload::DaemonSet(Box::new(DaemonSet { metadata, spec, status: None }));
        }
    };
    let spec = Some(deployment_spec(parameters, selector, replicas, pod_metadata, pod));
    DesiredWorkload::Deployment(Box::new(Deployment { metadata, spec, status: None }))
}

fn pod_metadata(gateway: &Gateway, parameters: &Resolved, selector: &Labels) -> ObjectMeta {
    let mut metadata = metadata(gateway);
    let labels = metadata.labels.get_or_insert_default();
    labels.extend(selector.clone());
    labels.extend(parameters.proxy.labels.clone().unwrap_or_default());
    for (key, value) in parameters.proxy.annotations.iter().flatten() {
        metadata.annotations.get_or_insert_default().insert(key.clone(), value.clone());
    }
    metadata
}

/// A new Pod cannot start beside the Pod whose host ports it needs.
fn rolling_update(parameters: &Resolved) -> RollingUpdate {
    match parameters.host_access {
        HostAccess::None => RollingUpdate::start_first(),
        HostAccess::HostPorts | HostAccess::HostNetwork => RollingUpdate::stop_first(),
    }
}

fn deployment_spec(
    parameters: &Resolved,
    selector: &Labels,
    replicas: Option<i32>,
    pod_metadata: ObjectMeta,
    mut pod: PodSpec,
) -> DeploymentSpec {
    let constraint = |spread: &Spread| {
        pod::spread(selector, &spread.topology_key, spread.max_skew.unwrap_or(1), spread.required == Some(true))
    };
    if let Some(spread) = &parameters.proxy.spread {
        pod.topology_spread_constraints = Some(spread.iter().map(constraint).collect());
    }
    DeploymentSpec {
        strategy: Some(rolling_update(parameters).of_deployment()),
        ..pod::deployment_spec(selector, replicas, pod_metadata, pod)
    }
}

fn daemon_set_spec(parameters: &Resolved, selector: &Labels, pod_metadata: ObjectMeta, pod: PodSpec) -> DaemonSetSpec {
    let RollingUpdate { max_unavailable, max_surge } = rolling_update(parameters);
    let limits = RollingUpdateDaemonSet { max_unavailable: Some(max_unavailable), max_surge: Some(max_surge) };
    let strategy = DaemonSetUpdateStrategy { type_: Some("RollingUpdate".into()), rolling_update: Some(limits) };
    DaemonSetSpec {
        revision_history_limit: Some(pod::REVISION_HISTORY_LIMIT),
        selector: pod::label_selector(selector),
        update_strategy: Some(strategy),
        template: pod::template(pod_metadata, pod),
        ..Default::default()
    }
}

/// A DaemonSet's Pods are not evicted when a Node is drained, and so need no budget.
pub fn budget(gateway: &Gateway, parameters: &Resolved, selector: &Labels) -> Option<PodDisruptionBudget> {
    let given = parameters.proxy.disruption_budget.clone().unwrap_or_default();
    if given.enabled == Some(false) || parameters.scaling == Scaling::EveryNode {
        return None;
    }
    let mut spec = pod::budget_spec(selector);
    if given.min_available.is_some() || given.max_unavailable.is_some() {
        spec.min_available = given.min_available.map(IntOrString::Int);
        spec.max_unavailable = given.max_unavailable.map(IntOrString::Int);
    }
    Some(PodDisruptionBudget { metadata: metadata(gateway), spec: Some(spec), status: None })
}

pub fn autoscaler(
    gateway: &Gateway,
    deployment: &str,
    min: i32,
    max: i32,
    cpu_percent: i32,
) -> HorizontalPodAutoscaler {
    let target =
        MetricTarget { type_: "Utilization".into(), average_utilization: Some(cpu_percent), ..Default::default() };
    let cpu = MetricSpec {
        type_: "Resource".into(),
        resource: Some(ResourceMetricSource { name: "cpu".into(), target }),
        ..Default::default()
    };
    let spec = HorizontalPodAutoscalerSpec {
        scale_target_ref: CrossVersionObjectReference {
            api_version: Some("apps/v1".into()),
            kind: "Deployment".into(),
            name: deployment.into(),
        },
        min_replicas: Some(min),
        max_replicas: max,
        metrics: Some(vec![cpu]),
        behavior: None,
    };
    HorizontalPodAutoscaler { metadata: metadata(gateway), spec: Some(spec), status: None }
}
