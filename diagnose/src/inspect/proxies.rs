//! Whether Pods run, and whether a Gateway's proxies hold its newest configuration.

use std::time::Duration;

use futures::future::try_join_all;
use portico_common::names::GATEWAY_UID_LABEL;
use serde_json::Value;

use super::{Finding, Live, is_owned_by};
use crate::cluster::Json;

const ADMIN_PORT: u16 = 8081;
/// A change that is on its way is no fault.
const SECOND_LOOK: Duration = Duration::from_secs(1);

/// The entries of `/proxies` from all replicas of the control plane, or why they could not be had.
pub type Connections = Result<Vec<Value>, String>;

fn is_ready(pod: &Value) -> bool {
    pod.condition("Ready").is_some_and(|ready| ready["status"] == "True")
        && pod["metadata"]["deletionTimestamp"].is_null()
}

impl Live {
    pub fn own_pods(&self) -> impl Iterator<Item = &Value> {
        let is_ours = |pod: &&Value| self.installations.iter().any(|it| it.namespace() == pod.namespace());
        self.pods.iter().flatten().filter(is_ours).filter(|pod| pod.label(GATEWAY_UID_LABEL).is_empty())
    }

    pub async fn connections(&self) -> Connections {
        let ask = async || {
            let replicas = self.own_pods().filter(|pod| pod.label("app.kubernetes.io/name") == "portico-control-plane");
            let running = replicas.filter(|pod| is_ready(pod));
            let pages = try_join_all(running.map(|pod| self.cluster.ask_pod(pod, ADMIN_PORT, "/proxies"))).await;
            Connections::Ok(
                pages.map_err(|error| error.to_string())?.iter().flat_map(|page| page.items("")).cloned().collect(),
            )
        };
        if self.pods.is_none() || self.installations.is_empty() {
            return Err("the control plane's Pods are not known".to_owned());
        }
        let first: Vec<Value> = ask().await?;
        if first.iter().all(|proxy| proxy["inSync"] == true) {
            return Ok(first);
        }
        tokio::time::sleep(SECOND_LOOK).await;
        let mut second: Vec<Value> = ask().await?;
        // Under steady change a proxy may be behind both times, but it has moved on.
        let is_stuck = |proxy: &Value| first.contains(proxy);
        second.iter_mut().filter(|proxy| !is_stuck(proxy)).for_each(|proxy| proxy["inSync"] = true.into());
        Ok(second)
    }

    /// Why a Deployment or DaemonSet has fewer ready Pods than it wants.
    pub fn check_workload(&self, workload: &Value, reason: &str) -> Option<Finding> {
        let count = |pointers: [&str; 2]| pointers.iter().find_map(|it| workload.pointer(it)?.as_u64()).unwrap_or(0);
        let wanted = count(["/spec/replicas", "/status/desiredNumberScheduled"]);
        let ready = count(["/status/readyReplicas", "/status/numberReady"]);
        let selector = workload["spec"]["selector"]["matchLabels"].as_object()?;
        let nearby = self.pods.iter().flatten().filter(|pod| pod.namespace() == workload.namespace());
        let mut pods = nearby.filter(|pod| selector.iter().all(|(key, value)| value == pod.label(key)));
        let refusal = workload.condition("ReplicaFailure").map(|it| it.text("/message").to_owned());
        let cause = refusal.or_else(|| pods.find_map(obstacle));
        if ready > 0 && ready >= wanted && cause.is_none() {
            return None;
        }
        let cause = cause.map(|cause| format!("; {cause}")).unwrap_or_default();
        let message =
            format!("{} {} has {ready} of {wanted} Pods ready{cause}", workload.text("/kind"), workload.key());
        Some(if ready == 0 { Finding::broken(reason, message) } else { Finding::warning(reason, message) })
    }

    /// A summary, and what is wrong.
    pub fn check_proxies(&self, gateway: &Value, connections: &Connections) -> (String, Vec<Finding>) {
        let workloads = self.workloads.iter().filter(|workload| is_owned_by(workload, gateway));
        // A workload that was taken back from an earlier Gateway selects its Pods by that Gateway's UID.
        let selected =
            workloads.clone().find_map(|it| it["spec"]["selector"]["matchLabels"][GATEWAY_UID_LABEL].as_str());
        let uid = selected.unwrap_or(gateway.text("/metadata/uid"));
        let mut findings: Vec<_> = workloads.filter_map(|it| self.check_workload(it, "ProxiesNotReady")).collect();
        let own = self.pods.iter().flatten().filter(|pod| pod.label(GATEWAY_UID_LABEL) == uid);
        let ready: Vec<&str> = own.filter(|pod| is_ready(pod)).map(Json::name).collect();
        let connections = match connections {
            Ok(connections) => connections,
            Err(cause) => {
                return (format!("{} ready; their configuration is not checked, since {cause}", ready.len()), findings);
            }
        };
        let (key, mut in_sync) = (gateway.key().to_string(), 0);
        for name in &ready {
            let proxy = connections.iter().find(|proxy| proxy["node"] == *name && proxy["gateway"] == key);
            findings.push(match proxy.map(|proxy| (proxy, proxy.items("/rejections").first())) {
                None => Finding::broken("ProxyOutOfSync", format!("Pod {name} is not connected to the control plane")),
                Some((_, Some(refused))) => Finding::broken(
                    "ProxyRejected",
                    format!("Pod {name} rejected {}: {}", refused.text("/part"), refused.text("/message")),
                ),
                Some((proxy, None)) if proxy["inSync"] != true => {
                    Finding::broken("ProxyOutOfSync", format!("Pod {name} has not taken the newest configuration"))
                }
                Some(_) => {
                    in_sync += 1;
                    continue;
                }
            });
        }
        (format!("{} ready, {in_sync} with the newest configuration", ready.len()), findings)
    }
}

fn obstacle(pod: &Value) -> Option<String> {
    let unscheduled = pod.condition("PodScheduled").filter(|it| it["status"] == "False");
    let containers = ["/status/initContainerStatuses", "/status/containerStatuses"].map(|list| pod.items(list));
    let mut waiting = containers.into_iter().flatten().filter_map(|container| container.pointer("/state/waiting"));
    let is_passing = |state: &Value| matches!(state.text("/reason"), "ContainerCreating" | "PodInitializing");
    let state = unscheduled.or_else(|| waiting.find(|state| !is_passing(state)))?;
    Some(format!("Pod {}: {}: {}", pod.name(), state.text("/reason"), state.text("/message")))
}
