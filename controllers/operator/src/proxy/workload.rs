//! A Gateway's Pods.

use std::collections::BTreeSet;

use portico_common::endpoints::DRAINED_PATH;
use portico_common::endpoints::TLS_DIR;
use portico_common::endpoints::XDS_PORT;
use portico_crds::{HostAccess, LogLevel};
use portico_routing::listeners::Port;
use portico_xds::bootstrap;
use serde_json::{Value, json};

use super::memory;
use super::service::protocol;
use crate::objects::Gateway;
use crate::parameters::Resolved;
use crate::{Installation, pod};

const ADMIN_DIR: &str = "/run/portico";
const ADMIN_SOCKET: &str = "/run/portico/admin.sock";
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "128Mi")];
/// How long connections may stay on a listener that a change of configuration has replaced.
const LISTENER_DRAIN_SECONDS: &str = "600";
const ACCESS_LOG_FLUSH_MILLISECONDS: &str = "1000";
/// Added to the drain's own time for the grace period.
const EXIT_SECONDS: i32 = 5;

/// All that a Pod depends on. Editing listeners or routes restarts nothing, but for a new port on the host.
pub struct Pod<'a> {
    pub gateway: &'a Gateway,
    pub parameters: &'a Resolved,
    pub ports: &'a BTreeSet<Port>,
    pub installation: &'a Installation,
    pub name: &'a str,
    pub secret: &'a str,
    pub xds_host: &'a str,
    pub sidecar_image: &'a str,
    pub envoy_image: &'a str,
}

impl Pod<'_> {
    pub fn spec(&self) -> Value {
        let drain_seconds = self.parameters.drain_delay_seconds + self.parameters.drain_timeout_seconds;
        let mut containers = vec![self.envoy()];
        if drain_seconds > 0 {
            containers[0]["lifecycle"] =
                json!({"preStop": {"httpGet": {"path": DRAINED_PATH, "port": self.parameters.status_port + 1}}});
            containers.push(self.sidecar());
        }
        let mut security = pod::security();
        if !self.on_host_network() {
            security["sysctls"] = json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]);
        }
        let proxy = &self.parameters.proxy;
        let pull_secrets =
            proxy.image_pull_secrets.as_ref().map(|names| names.iter().map(|name| json!({"name": name})));
        json!({
            "serviceAccountName": proxy.service_account_name.as_deref().unwrap_or(self.name),
            "imagePullSecrets": pull_secrets.map(Vec::from_iter),
            "nodeSelector": proxy.node_selector,
            "tolerations": proxy.tolerations,
            "priorityClassName": proxy.priority_class_name,
            "hostNetwork": self.on_host_network().then_some(true),
            "dnsPolicy": self.on_host_network().then_some("ClusterFirstWithHostNet"),
            "automountServiceAccountToken": false,
            "securityContext": security,
            "terminationGracePeriodSeconds": drain_seconds + EXIT_SECONDS,
            "containers": containers,
            "volumes": [{"name": "xds", "secret": {"secretName": self.secret}}, {"name": "admin", "emptyDir": {}}],
        })
    }

    fn on_host_network(&self) -> bool {
        self.parameters.host_access == HostAccess::HostNetwork
    }

    /// Host ports are declared on the host network too, so that the scheduler keeps their users apart.
    fn own_port(&self, name: &str, number: u16) -> Value {
        json!({"name": name, "containerPort": number, "protocol": "TCP", "hostPort": self.on_host_network().then_some(number)})
    }

    fn envoy_ports(&self) -> Vec<Value> {
        let on_host = self.ports.iter().filter(|_| self.parameters.host_access != HostAccess::None);
        let on_host =
            on_host.map(|it| json!({"containerPort": it.number, "hostPort": it.number, "protocol": protocol(*it)}));
        on_host.chain([self.own_port("metrics", self.parameters.status_port)]).collect()
    }

    /// The sysctl for low ports cannot be set for the host, and only root keeps a capability that it is given.
    fn envoy_security(&self) -> Value {
        let mut security = pod::container_security();
        if self.on_host_network() && self.ports.iter().any(|port| port.number < 1024) {
            (security["runAsUser"], security["runAsNonRoot"]) = (json!(0), json!(false));
            security["capabilities"]["add"] = json!(["NET_BIND_SERVICE"]);
        }
        security
    }

    fn envoy(&self) -> Value {
        let proxy = &self.parameters.proxy;
        // The kubelet fills in $(…). Probes go to the Pod's first address, whichever family that is.
        let bootstrap = bootstrap::for_pod(&bootstrap::Pod {
            gateway: &self.gateway.key.to_string(),
            xds_host: self.xds_host,
            xds_port: XDS_PORT,
            tls_dir: TLS_DIR,
            admin_socket: ADMIN_SOCKET,
            status_address: "$(POD_IP)",
            status_port: self.parameters.status_port,
            memory_bounds: &memory::bounds(proxy.resources.as_ref()),
        });
        let mut args = vec![
            json!("--service-node"),
            json!("$(POD_NAME)"),
            json!("--service-zone"),
            json!("$(POD_ZONE)"),
            json!("--log-level"),
            json!(proxy.log_level.unwrap_or(LogLevel::Warn)),
            json!("--disable-hot-restart"),
            json!("--file-flush-interval-msec"),
            json!(ACCESS_LOG_FLUSH_MILLISECONDS),
            json!("--drain-time-s"),
            json!(LISTENER_DRAIN_SECONDS),
            json!("--config-yaml"),
            json!(bootstrap.to_string()),
        ];
        args.extend(proxy.concurrency.iter().flat_map(|threads| [json!("--concurrency"), json!(threads.to_string())]));
        let variables = [
            pod::field_variable("POD_NAME", "metadata.name"),
            pod::field_variable("POD_IP", "status.podIP"),
            pod::field_variable("POD_ZONE", "metadata.labels['topology.kubernetes.io/zone']"),
            json!(memory::limit_variable()),
        ];
        json!({
            "name": "envoy",
            "image": proxy.image.as_deref().unwrap_or(self.envoy_image),
            "imagePullPolicy": self.installation.image_pull_policy,
            "args": args,
            "env": variables,
            "ports": self.envoy_ports(),
            "readinessProbe": {
                "httpGet": {"path": bootstrap::READINESS_PATH, "port": self.parameters.status_port},
                "periodSeconds": 1,
                "timeoutSeconds": 3,
                "failureThreshold": 3,
            },
            "resources": pod::resources(proxy.resources.as_ref(), DEFAULT_REQUESTS),
            "securityContext": self.envoy_security(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                {"name": "xds", "mountPath": TLS_DIR, "readOnly": true},
                {"name": "admin", "mountPath": ADMIN_DIR},
            ],
        })
    }

    fn sidecar(&self) -> Value {
        // Limits follow Envoy's, since a quota that demands them demands them of every container.
        let limited =
            |name: &str| self.parameters.proxy.resources.as_ref().is_some_and(|given| given.limits.contains_key(name));
        let limits = json!({"cpu": limited("cpu").then_some("100m"), "memory": limited("memory").then_some("64Mi")});
        json!({
            "name": "drain",
            "image": self.sidecar_image,
            "imagePullPolicy": self.installation.image_pull_policy,
            "args": [
                "drain",
                format!("--admin-socket={ADMIN_SOCKET}"),
                format!("--port={}", self.parameters.status_port + 1),
                format!("--delay-seconds={}", self.parameters.drain_delay_seconds),
                format!("--timeout-seconds={}", self.parameters.drain_timeout_seconds),
            ],
            "ports": [self.own_port("drain", self.parameters.status_port + 1)],
            "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}, "limits": limits},
            "securityContext": pod::container_security(),
            "volumeMounts": [{"name": "admin", "mountPath": ADMIN_DIR}],
        })
    }
}
