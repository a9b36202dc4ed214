//! Whether a Gateway's proxies run and hold its newest configuration.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use portico_common::names::GATEWAY_UID_LABEL;
use portico_crds::Reason;
use portico_routing::Rejection;
use serde::{Deserialize, Serialize};

use super::workloads::is_ready;
use super::{Finding, Live, StoredGateway};
use crate::cluster::MetadataExt;

const ADMIN_PORT: u16 = 8081;
/// A change that is on its way is no fault.
const SECOND_LOOK: Duration = Duration::from_secs(1);

/// An entry of the control plane's `/proxies` page.
#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Connection {
    gateway: String,
    /// The name of the proxy's Pod.
    node: String,
    acknowledged_version: Option<String>,
    in_sync: bool,
    rejections: Vec<Rejection>,
}

/// The connections to all replicas of the control plane, or why they could not be listed.
pub type Connections = Result<Vec<Connection>, String>;

impl Live {
    /// The Pods of the operator and of what it deploys for itself.
    pub fn own_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods().iter().filter(|pod| {
            self.installations.iter().any(|installation| installation.namespace() == pod.metadata.namespace())
                && pod.metadata.label(GATEWAY_UID_LABEL).is_none()
        })
    }

    pub async fn connections(&self) -> Connections {
        if self.pods.is_none() || self.installations.is_empty() {
            return Err("the control plane's Pods are not known".to_owned());
        }
        let first = self.list_connections().await?;
        if first.iter().all(|connection| connection.in_sync) {
            return Ok(first);
        }
        tokio::time::sleep(SECOND_LOOK).await;
        let mut second = self.list_connections().await?;
        for connection in &mut second {
            // Under steady change a proxy may be behind both times, but it has moved on.
            if !first.contains(connection) {
                connection.in_sync = true;
            }
        }
        Ok(second)
    }

    async fn list_connections(&self) -> Connections {
        let is_replica = |pod: &&Pod| pod.metadata.label("app.kubernetes.io/name") == Some("portico-control-plane");
        let replicas = self.own_pods().filter(is_replica).filter(|pod| is_ready(pod));
        let pages = replicas.map(|pod| self.cluster.ask_pod::<Vec<Connection>>(pod, ADMIN_PORT, "/proxies"));
        Ok(try_join_all(pages).await.map_err(|error| error.to_string())?.into_iter().flatten().collect())
    }

    /// A summary, and what is wrong.
    pub fn check_proxies(&self, gateway: StoredGateway<'_>, connections: &Connections) -> (String, Vec<Finding>) {
        let workloads = self.workloads.iter().filter(|workload| workload.metadata.is_owned_by(gateway.uid()));
        // A workload that was taken back from an earlier Gateway selects its Pods by that Gateway's UID.
        let selected = workloads.clone().find_map(|workload| workload.match_labels.as_ref()?.get(GATEWAY_UID_LABEL));
        let uid = selected.map_or(gateway.uid(), String::as_str);
        let mut findings: Vec<_> = workloads.filter_map(|it| it.check(self.pods(), Reason::ProxiesNotReady)).collect();
        let own = self.pods().iter().filter(|pod| pod.metadata.label(GATEWAY_UID_LABEL) == Some(uid));
        let ready: Vec<&str> = own.filter(|pod| is_ready(pod)).map(|pod| pod.metadata.name()).collect();
        let connections = match connections {
            Ok(connections) => connections,
            Err(cause) => {
                return (format!("{} ready; their configuration is not checked, since {cause}", ready.len()), findings);
            }
        };
        let key = gateway.metadata.key().to_string();
        let mut in_sync = 0;
        for name in &ready {
            let connection = connections.iter().find(|it| it.node == *name && it.gateway == key);
            match check_connection(name, connection) {
                Some(finding) => findings.push(finding),
                None => in_sync += 1,
            }
        }
        (format!("{} ready, {in_sync} with the newest configuration", ready.len()), findings)
    }
}

fn check_connection(pod: &str, connection: Option<&Connection>) -> Option<Finding> {
    let Some(connection) = connection else {
        let message = format!("Pod {pod} is not connected to the control plane");
        return Some(Finding::broken(Reason::ProxyOutOfSync, message));
    };
    if let Some(Rejection { part, message }) = connection.rejections.first() {
        Some(Finding::broken(Reason::ProxyRejected, format!("Pod {pod} rejected {part}: {message}")))
    } else if !connection.in_sync {
        Some(Finding::broken(Reason::ProxyOutOfSync, format!("Pod {pod} has not taken the newest configuration")))
    } else {
        None
    }
}
