//! Parts that all of Portico's Pods, and the objects around them, have in common.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction, ObjectFieldSelector,
    PodSecurityContext, PodSpec, PodTemplateSpec, Probe, ResourceRequirements, SeccompProfile, SecretVolumeSource,
    SecurityContext, Service, ServicePort, ServiceSpec, Toleration, TopologySpreadConstraint, Volume, VolumeMount,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use portico_crds::Resources;
use portico_routing::api::Labels;
use portico_runtime::{HEALTH_PORT, LogFlags};

use crate::parameters::quantity;

pub const REVISION_HISTORY_LIMIT: i32 = 2;

pub fn labels<const N: usize>(entries: [(&str, &str); N]) -> Labels {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn metadata(labels: &Labels) -> ObjectMeta {
    ObjectMeta { labels: Some(labels.clone()), ..Default::default() }
}

pub fn label_selector(labels: &Labels) -> LabelSelector {
    LabelSelector { match_labels: Some(labels.clone()), match_expressions: None }
}

/// With [`container_security`], meets the `restricted` level. It names no user, so that a platform may assign one.
pub fn security() -> PodSecurityContext {
    PodSecurityContext {
        run_as_non_root: Some(true),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..Default::default()
    }
}

pub fn container_security() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) }),
        ..Default::default()
    }
}

pub fn variable(name: &str, value: impl Into<String>) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.into()), value_from: None }
}

pub fn field_variable(name: &str, field_path: &str) -> EnvVar {
    let field = ObjectFieldSelector { field_path: field_path.into(), api_version: None };
    let source = EnvVarSource { field_ref: Some(field), ..Default::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

/// The flags that make another role log as the operator does.
pub fn log_args(log: &LogFlags) -> [String; 2] {
    [
        format!("--log-level={}", log.log_level.as_str().to_lowercase()),
        format!("--log-format={}", log.log_format.as_str()),
    ]
}

pub fn tcp_port(name: &str, number: u16) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: number.into(),
        protocol: Some("TCP".into()),
        ..Default::default()
    }
}

pub fn http_get(path: &str, port: u16) -> HTTPGetAction {
    HTTPGetAction { path: Some(path.into()), port: IntOrString::Int(port.into()), ..Default::default() }
}

pub fn secret_volume(name: &str, secret: &str) -> Volume {
    let source = SecretVolumeSource { secret_name: Some(secret.into()), ..Default::default() };
    Volume { name: name.into(), secret: Some(source), ..Default::default() }
}

pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..Default::default() }
}

pub fn read_only_mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { read_only: Some(true), ..mount(volume, path) }
}

pub fn tolerations(given: &[portico_crds::Toleration]) -> Vec<Toleration> {
    let convert = |portico_crds::Toleration { key, operator, value, effect, toleration_seconds }| Toleration {
        key,
        operator,
        value,
        effect,
        toleration_seconds,
    };
    given.iter().cloned().map(convert).collect()
}

/// A container that runs one of Portico's roles, with the variables and probes of the shared runtime.
pub fn role_container(
    name: &str,
    image: &str,
    pull_policy: &str,
    args: Vec<String>,
    variables: Vec<EnvVar>,
) -> Container {
    let mut env = vec![
        field_variable("PORTICO_NAMESPACE", "metadata.namespace"),
        field_variable("PORTICO_POD_NAME", "metadata.name"),
    ];
    env.extend(variables);
    let probe = |path: &str, period_seconds: i32, failure_threshold: i32| Probe {
        http_get: Some(http_get(path, HEALTH_PORT)),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        failure_threshold: Some(failure_threshold),
        ..Default::default()
    };
    Container {
        name: name.into(),
        image: Some(image.into()),
        image_pull_policy: Some(pull_policy.into()),
        args: Some(args),
        env: Some(env),
        ports: Some(vec![tcp_port("metrics", HEALTH_PORT)]),
        readiness_probe: Some(probe("/readyz", 1, 3)),
        liveness_probe: Some(probe("/healthz", 10, 6)),
        security_context: Some(container_security()),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Default::default()
    }
}

/// `given`, with a default request for each resource that it says nothing about.
pub fn resources(given: Option<&Resources>, default_requests: [(&str, &str); 2]) -> ResourceRequirements {
    let (mut requests, mut limits) = (BTreeMap::new(), BTreeMap::new());
    if let Some(given) = given {
        requests.extend(given.requests.iter().map(|(name, value)| (name.clone(), Quantity(quantity::text(value)))));
        limits.extend(given.limits.iter().map(|(name, value)| (name.clone(), Quantity(quantity::text(value)))));
    }
    for (name, value) in default_requests {
        if !limits.contains_key(name) {
            requests.entry(name.to_owned()).or_insert_with(|| Quantity(value.to_owned()));
        }
    }
    ResourceRequirements { requests: Some(requests), limits: (!limits.is_empty()).then_some(limits), claims: None }
}

pub fn spread(selector: &Labels, topology_key: &str, max_skew: i32, required: bool) -> TopologySpreadConstraint {
    TopologySpreadConstraint {
        topology_key: topology_key.into(),
        max_skew,
        when_unsatisfiable: if required { "DoNotSchedule" } else { "ScheduleAnyway" }.into(),
        label_selector: Some(label_selector(selector)),
        // Counting the old Pods of a rolling update would leave the new ones bunched.
        match_label_keys: Some(vec!["pod-template-hash".into()]),
        ..Default::default()
    }
}

pub fn template(metadata: ObjectMeta, pod: PodSpec) -> PodTemplateSpec {
    PodTemplateSpec { metadata: Some(metadata), spec: Some(PodSpec { enable_service_links: Some(false), ..pod }) }
}

/// How many Pods a rolling update may take away, and how many it may add.
pub struct RollingUpdate {
    pub max_unavailable: IntOrString,
    pub max_surge: IntOrString,
}

impl RollingUpdate {
    /// There are never fewer ready Pods during an update.
    pub fn start_first() -> Self {
        Self { max_unavailable: IntOrString::Int(0), max_surge: IntOrString::String("25%".into()) }
    }

    pub fn stop_first() -> Self {
        Self { max_unavailable: IntOrString::Int(1), max_surge: IntOrString::Int(0) }
    }

    pub fn of_deployment(self) -> DeploymentStrategy {
        let limits =
            RollingUpdateDeployment { max_unavailable: Some(self.max_unavailable), max_surge: Some(self.max_surge) };
        DeploymentStrategy { type_: Some("RollingUpdate".into()), rolling_update: Some(limits) }
    }
}

/// The spec of a Deployment that never has fewer ready Pods during an update. Unless `pod` has constraints of its own,
/// the Pods are spread over Nodes and zones where they can be.
pub fn deployment_spec(
    selector: &Labels,
    replicas: Option<i32>,
    pod_metadata: ObjectMeta,
    mut pod: PodSpec,
) -> DeploymentSpec {
    pod.topology_spread_constraints.get_or_insert_with(|| {
        ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| spread(selector, key, 1, false)).into()
    });
    DeploymentSpec {
        replicas,
        revision_history_limit: Some(REVISION_HISTORY_LIMIT),
        selector: label_selector(selector),
        strategy: Some(RollingUpdate::start_first().of_deployment()),
        template: template(pod_metadata, pod),
        ..Default::default()
    }
}

/// Lets Nodes be drained one Pod at a time, even with a single replica or with broken ones.
pub fn budget_spec(selector: &Labels) -> PodDisruptionBudgetSpec {
    PodDisruptionBudgetSpec {
        max_unavailable: Some(IntOrString::Int(1)),
        min_available: None,
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
        selector: Some(label_selector(selector)),
    }
}

pub fn service_port(name: &str, protocol: &str, port: u16, target_port: u16) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        protocol: Some(protocol.into()),
        port: port.into(),
        target_port: Some(IntOrString::Int(target_port.into())),
        ..Default::default()
    }
}

/// The Deployment of one of Portico's roles. Like its Pods, it has the labels of `selector`.
pub fn deployment(selector: &Labels, replicas: i32, pod: PodSpec) -> Deployment {
    let spec = deployment_spec(selector, Some(replicas), metadata(selector), pod);
    Deployment { metadata: metadata(selector), spec: Some(spec), status: None }
}

pub fn budget(selector: &Labels) -> PodDisruptionBudget {
    PodDisruptionBudget { metadata: metadata(selector), spec: Some(budget_spec(selector)), status: None }
}

/// The Service of one of Portico's roles, for the role's own TCP port and for its metrics.
pub fn service(selector: &Labels, port_name: &str, port: u16) -> Service {
    let ports =
        vec![service_port(port_name, "TCP", port, port), service_port("metrics", "TCP", HEALTH_PORT, HEALTH_PORT)];
    let spec = ServiceSpec { selector: Some(selector.clone()), ports: Some(ports), ..Default::default() };
    Service { metadata: metadata(selector), spec: Some(spec), status: None }
}
