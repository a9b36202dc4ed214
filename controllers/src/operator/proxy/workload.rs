//! A Gateway's Pods and their autoscaler.

use portico_xds::bootstrap;
use serde_json::{Value, json};

use crate::drain;
use crate::operator::certificates::TLS_DIR;
use crate::operator::objects::Gateway;
use crate::operator::parameters::Resolved;
use crate::operator::revision::XDS_PORT;
use crate::operator::{Installation, pod};

const ADMIN_DIR: &str = "/run/portico";
const ADMIN_SOCKET: &str = "/run/portico/admin.sock";
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "128Mi")];
/// How long connections may stay on a listener that a change of configuration has replaced.
const LISTENER_DRAIN_SECONDS: &str = "600";
/// Added to the drain's own time for the grace period.
const EXIT_SECONDS: i32 = 5;

/// All that a Pod depends on. Listeners and routes are not among it, so that editing them restarts nothing.
pub struct Pod<'a> {
    pub gateway: &'a Gateway,
    pub parameters: &'a Resolved,
    pub installation: &'a Installation,
    pub name: &'a str,
    pub secret: &'a str,
    pub xds_host: &'a str,
    pub sidecar_image: &'a str,
}

impl Pod<'_> {
    pub fn spec(&self) -> Value {
        let drain_seconds = self.parameters.drain_delay_seconds + self.parameters.drain_timeout_seconds;
        let mut containers = vec![self.envoy()];
        if drain_seconds > 0 {
            containers[0]["lifecycle"] =
                json!({"preStop": {"httpGet": {"path": drain::DRAINED_PATH, "port": bootstrap::STATUS_PORT + 1}}});
            containers.push(self.sidecar());
        }
        let mut security = pod::security();
        security["sysctls"] = json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]);
        json!({
            "serviceAccountName": self.name,
            "automountServiceAccountToken": false,
            "securityContext": security,
            "terminationGracePeriodSeconds": drain_seconds + EXIT_SECONDS,
            "containers": containers,
            "volumes": [{"name": "xds", "secret": {"secretName": self.secret}}, {"name": "admin", "emptyDir": {}}],
        })
    }

    fn envoy(&self) -> Value {
        // The kubelet fills in $(…). Probes go to the Pod's first address, whichever family that is.
        let bootstrap = bootstrap::for_pod(&bootstrap::Pod {
            gateway: &self.gateway.key.to_string(),
            xds_host: self.xds_host,
            xds_port: XDS_PORT,
            tls_dir: TLS_DIR,
            admin_socket: ADMIN_SOCKET,
            status_address: "$(POD_IP)",
        });
        json!({
            "name": "envoy",
            "image": self.installation.envoy_image,
            "imagePullPolicy": self.installation.image_pull_policy,
            "args": [
                "--service-node", "$(POD_NAME)",
                "--log-level", "warn",
                "--disable-hot-restart",
                "--drain-time-s", LISTENER_DRAIN_SECONDS,
                "--config-yaml", bootstrap.to_string(),
            ],
            "env": [pod::field_variable("POD_NAME", "metadata.name"), pod::field_variable("POD_IP", "status.podIP")],
            "ports": [{"name": "metrics", "containerPort": bootstrap::STATUS_PORT, "protocol": "TCP"}],
            "readinessProbe": {
                "httpGet": {"path": bootstrap::READINESS_PATH, "port": bootstrap::STATUS_PORT},
                "periodSeconds": 1,
                "timeoutSeconds": 3,
                "failureThreshold": 3,
            },
            "resources": pod::resources(self.parameters.resources.as_ref(), DEFAULT_REQUESTS),
            "securityContext": pod::container_security(),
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
            |name: &str| self.parameters.resources.as_ref().is_some_and(|given| given.limits.contains_key(name));
        let limits = json!({"cpu": limited("cpu").then_some("100m"), "memory": limited("memory").then_some("64Mi")});
        json!({
            "name": "drain",
            "image": self.sidecar_image,
            "imagePullPolicy": self.installation.image_pull_policy,
            "args": [
                "drain",
                format!("--admin-socket={ADMIN_SOCKET}"),
                format!("--delay-seconds={}", self.parameters.drain_delay_seconds),
                format!("--timeout-seconds={}", self.parameters.drain_timeout_seconds),
            ],
            "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}, "limits": limits},
            "securityContext": pod::container_security(),
            "volumeMounts": [{"name": "admin", "mountPath": ADMIN_DIR}],
        })
    }
}

pub fn autoscaler_spec(deployment: &str, min: i32, max: i32, cpu_percent: i32) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": cpu_percent});
    json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment},
        "minReplicas": min,
        "maxReplicas": max,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    })
}
