//! The `proxy` section of `GatewayParameters`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Resources, Toleration};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.replicas) && has(self.autoscaling))",
    "message": "set replicas or autoscaling, not both",
}]))]
pub struct ProxyParameters {
    /// A `DaemonSet` runs one Pod on each Node, whatever `replicas` or `autoscaling` a class has set.
    /// The default is `Deployment`.
    pub kind: Option<WorkloadKind>,
    /// A fixed number of Pods, with no autoscaler.
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: Option<i32>,
    /// Scaling by CPU use. This is the default.
    pub autoscaling: Option<Autoscaling>,
    /// Compute resources of the Envoy container. The default requests 100m of CPU and 128Mi of memory.
    /// A proxy sheds load as it nears its memory limit, or without one 2Gi or twice its request, whichever is more.
    pub resources: Option<Resources>,
    /// How a terminating Pod lets go of its traffic.
    pub drain: Option<Drain>,
    /// The PodDisruptionBudget of a Deployment. By default one Pod may be unavailable.
    pub disruption_budget: Option<DisruptionBudget>,
    /// Labels of the Nodes that may run the Pods.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Taints that the Pods tolerate.
    pub tolerations: Option<Vec<Toleration>>,
    /// How a Deployment's Pods are spread. The default prefers an even spread over Nodes and over zones.
    #[schemars(length(max = 8))]
    pub spread: Option<Vec<Spread>>,
    /// The PriorityClass of the Pods.
    pub priority_class_name: Option<String>,
    /// The Envoy image. The default is the operator's.
    #[schemars(regex(pattern = r"^\S+$"))]
    pub image: Option<String>,
    /// Names of Secrets in the Gateway's namespace to pull images with.
    pub image_pull_secrets: Option<Vec<String>>,
    /// A ServiceAccount in the Gateway's namespace to run as, in place of the generated one.
    pub service_account_name: Option<String>,
    /// Labels for the Pods alone.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the Pods alone.
    pub annotations: Option<BTreeMap<String, String>>,
    /// Envoy's log level. The default is `warn`. From `debug` on, the log holds requests' headers.
    pub log_level: Option<LogLevel>,
    /// Envoy's worker threads. By default Envoy decides from the machine.
    #[schemars(range(min = 1, max = 1024))]
    pub concurrency: Option<i32>,
    /// Serves the listeners' ports on the Nodes' own addresses. The namespace must allow privileged Pods.
    pub host_access: Option<HostAccess>,
    /// The port of readiness and metrics; the next one is taken too. The default is 19001. Gateways on the host
    /// network of one Node need different ones.
    #[schemars(range(min = 1024, max = 65534))]
    pub status_port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The fewest Pods. The default is two, or one on a cluster with a single Node.
    #[schemars(range(min = 1, max = 1000))]
    pub min_replicas: Option<i32>,
    /// The most Pods. The default is ten, or `minReplicas` if that is more.
    #[schemars(range(min = 1, max = 1000))]
    pub max_replicas: Option<i32>,
    /// The mean CPU use to aim for, in percent of the request. The default is 80.
    #[serde(rename = "targetCPUUtilization")]
    #[schemars(range(min = 1, max = 10000))]
    pub target_cpu_utilization: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// How long the Pod goes on accepting connections while it fails its health check. The default is 15.
    #[schemars(range(min = 0, max = 3600))]
    pub delay_seconds: Option<i32>,
    /// How long after that it waits for open requests and TCP connections to end. The default is 60.
    #[schemars(range(min = 0, max = 86400))]
    pub timeout_seconds: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    Deployment,
    DaemonSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HostAccess {
    None,
    HostPorts,
    HostNetwork,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
    Critical,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DisruptionBudget {
    /// False makes no budget.
    pub enabled: Option<bool>,
    /// How many Pods may be evicted at once.
    #[schemars(range(min = 0, max = 1000))]
    pub max_unavailable: Option<i32>,
    /// How many Pods must stay. It cannot be set with `maxUnavailable`.
    #[schemars(range(min = 0, max = 1000))]
    pub min_available: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    /// The Node label whose values the Pods are spread over.
    #[schemars(length(min = 1))]
    pub topology_key: String,
    /// By how many Pods two values may differ. The default is 1.
    #[schemars(range(min = 1, max = 1000))]
    pub max_skew: Option<i32>,
    /// Whether a Pod waits rather than break the spread. The default is false.
    pub required: Option<bool>,
}
