//! A Gateway's Pods.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EmptyDirVolumeSource, Lifecycle, LifecycleHandler, LocalObjectReference,
    PodSecurityContext, PodSpec, Probe, ResourceRequirements, SecurityContext, Sysctl, Volume,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use portico_common::endpoints::{DRAINED_PATH, TLS_DIR, XDS_PORT};
use portico_crds::{HostAccess, LogLevel};
use portico_routing::listeners::Port;
use portico_xds::bootstrap;

use super::{memory, protocol};
use crate::desired::pod;
use crate::json::variant_name;
use crate::objects::Gateway;
use crate::parameters::Resolved;

const ADMIN_DIR: &str = "/run/portico";
const ADMIN_SOCKET: &str = "/run/portico/admin.sock";
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "128Mi")];
/// The drain sidecar's resources, each with its request and its limit.
const SIDECAR_RESOURCES: [(&str, &str, &str); 2] = [("cpu", "1m", "100m"), ("memory", "8Mi", "64Mi")];
/// How long connections may stay on a listener that a change of configuration has replaced.
const LISTENER_DRAIN_SECONDS: &str = "600";
const ACCESS_LOG_FLUSH_MILLISECONDS: &str = "1000";
/// Added to the drain's own time for the grace period.
const EXIT_SECONDS: i32 = 5;

/// All that a Pod depends on. Editing listeners or routes restarts nothing, unless it opens a new port on the host.
pub struct ProxyPod<'a> {
    pub gateway: &'a Gateway,
    pub parameters: &'a Resolved,
    pub ports: &'a BTreeSet<Port>,
    pub service_account: &'a str,
    pub secret: &'a str,
    pub xds_host: &'a str,
    pub sidecar_image: &'a str,
    pub envoy_image: &'a str,
    pub image_pull_policy: &'a str,
}

impl ProxyPod<'_> {
    pub fn spec(&self) -> PodSpec {
        let proxy = &self.parameters.proxy;
        let drain_seconds = self.parameters.drain_delay_seconds + self.parameters.drain_timeout_seconds;
        let containers = if drain_seconds > 0 {
            vec![Container { lifecycle: Some(self.wait_for_drain()), ..self.envoy() }, self.sidecar()]
        } else {
            vec![self.envoy()]
        };
        let pull_secret = |name: &String| LocalObjectReference { name: name.clone() };
        let admin_volume =
            Volume { name: "admin".into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Default::default() };
        PodSpec {
            service_account_name: Some(proxy.service_account_name.as_deref().unwrap_or(self.service_account).into()),
            image_pull_secrets: proxy.image_pull_secrets.as_ref().map(|names| names.iter().map(pull_secret).collect()),
            node_selector: proxy.node_selector.clone(),
            tolerations: proxy.tolerations.as_deref().map(pod::tolerations),
            priority_class_name: proxy.priority_class_name.clone(),
            host_network: self.on_host_network().then_some(true),
            dns_policy: self.on_host_network().then(|| "ClusterFirstWithHostNet".into()),
            automount_service_account_token: Some(false),
            security_context: Some(self.security()),
            termination_grace_period_seconds: Some((drain_seconds + EXIT_SECONDS).into()),
            containers,
            volumes: Some(vec![pod::secret_volume("xds", self.secret), admin_volume]),
            ..Default::default()
        }
    }

    fn on_host_network(&self) -> bool {
        self.parameters.host_access == HostAccess::HostNetwork
    }

    fn security(&self) -> PodSecurityContext {
        let mut security = pod::security();
        if !self.on_host_network() {
            let low_ports = Sysctl { name: "net.ipv4.ip_unprivileged_port_start".into(), value: "0".into() };
            security.sysctls = Some(vec![low_ports]);
        }
        security
    }

    /// Host ports are declared on the host network too, so that the scheduler keeps their users apart.
    fn own_port(&self, name: &str, number: u16) -> ContainerPort {
        ContainerPort { host_port: self.on_host_network().then_some(number.into()), ..pod::tcp_port(name, number) }
    }

    fn envoy(&self) -> Container {
        let proxy = &self.parameters.proxy;
        Container {
            name: "envoy".into(),
            image: Some(proxy.image.as_deref().unwrap_or(self.envoy_image).into()),
            image_pull_policy: Some(self.image_pull_policy.into()),
            args: Some(self.envoy_args()),
            env: Some(vec![
                pod::field_variable("POD_NAME", "metadata.name"),
                pod::field_variable("POD_IP", "status.podIP"),
                pod::field_variable("POD_ZONE", "metadata.labels['topology.kubernetes.io/zone']"),
                memory::limit_variable(),
            ]),
            ports: Some(self.envoy_ports()),
            readiness_probe: Some(Probe {
                http_get: Some(pod::http_get(bootstrap::READINESS_PATH, self.parameters.status_port)),
                period_seconds: Some(1),
                timeout_seconds: Some(3),
                failure_threshold: Some(3),
                ..Default::default()
            }),
            resources: Some(pod::resources(proxy.resources.as_ref(), DEFAULT_REQUESTS)),
            security_context: Some(self.envoy_security()),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            volume_mounts: Some(vec![pod::read_only_mount("xds", TLS_DIR), pod::mount("admin", ADMIN_DIR)]),
            ..Default::default()
        }
    }

    fn envoy_args(&self) -> Vec<String> {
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
            "--service-node".into(),
            "$(POD_NAME)".into(),
            "--service-zone".into(),
            "$(POD_ZONE)".into(),
            "--log-level".into(),
            variant_name(proxy.log_level.unwrap_or(LogLevel::Warn)),
            "--disable-hot-restart".into(),
            "--file-flush-interval-msec".into(),
            ACCESS_LOG_FLUSH_MILLISECONDS.into(),
            "--drain-time-s".into(),
            LISTENER_DRAIN_SECONDS.into(),
            "--config-yaml".into(),
            bootstrap.to_string(),
        ];
        if let Some(threads) = proxy.concurrency {
            args.extend(["--concurrency".into(), threads.to_string()]);
        }
        args
    }

    fn envoy_ports(&self) -> Vec<ContainerPort> {
        let mut ports = Vec::new();
        if self.parameters.host_access != HostAccess::None {
            ports.extend(self.ports.iter().map(|port| ContainerPort {
                container_port: port.number.into(),
                host_port: Some(port.number.into()),
                protocol: Some(protocol(*port).into()),
                ..Default::default()
            }));
        }
        ports.push(self.own_port("metrics", self.parameters.status_port));
        ports
    }

    /// The sysctl for low ports cannot be set for the host, and only root keeps a capability that it is given.
    fn envoy_security(&self) -> SecurityContext {
        let mut security = pod::container_security();
        if self.on_host_network() && self.ports.iter().any(|port| port.number < 1024) {
            security.run_as_user = Some(0);
            security.run_as_non_root = Some(false);
            security.capabilities.get_or_insert_default().add = Some(vec!["NET_BIND_SERVICE".into()]);
        }
        security
    }

    fn wait_for_drain(&self) -> Lifecycle {
        let drained = pod::http_get(DRAINED_PATH, self.parameters.drain_port());
        let pre_stop = LifecycleHandler { http_get: Some(drained), ..Default::default() };
        Lifecycle { pre_stop: Some(pre_stop), ..Default::default() }
    }

    fn sidecar(&self) -> Container {
        Container {
            name: "drain".into(),
            image: Some(self.sidecar_image.into()),
            image_pull_policy: Some(self.image_pull_policy.into()),
            args: Some(vec![
                "drain".into(),
                format!("--admin-socket={ADMIN_SOCKET}"),
                format!("--port={}", self.parameters.drain_port()),
                format!("--delay-seconds={}", self.parameters.drain_delay_seconds),
                format!("--timeout-seconds={}", self.parameters.drain_timeout_seconds),
            ]),
            ports: Some(vec![self.own_port("drain", self.parameters.drain_port())]),
            resources: Some(self.sidecar_resources()),
            security_context: Some(pod::container_security()),
            volume_mounts: Some(vec![pod::mount("admin", ADMIN_DIR)]),
            ..Default::default()
        }
    }

    /// The sidecar has a limit wherever Envoy has, since a quota that demands limits demands them of every container.
    fn sidecar_resources(&self) -> ResourceRequirements {
        let of_envoy = self.parameters.proxy.resources.as_ref();
        let (mut requests, mut limits) = (BTreeMap::new(), BTreeMap::new());
        for (name, request, limit) in SIDECAR_RESOURCES {
            requests.insert(name.to_owned(), Quantity(request.into()));
            if of_envoy.is_some_and(|resources| resources.limits.contains_key(name)) {
                limits.insert(name.to_owned(), Quantity(limit.into()));
            }
        }
        ResourceRequirements { requests: Some(requests), limits: Some(limits), claims: None }
    }
}
