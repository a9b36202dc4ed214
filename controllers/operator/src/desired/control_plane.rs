//! The Pods of a ControlPlaneRevision.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec};
use kube::ResourceExt;
use portico_common::endpoints::TLS_DIR;
use portico_common::names;
use portico_crds::{ControlPlaneRevision, WatchedNamespaces};
use portico_routing::api::Labels;

use super::pod;
use crate::json::sorted_text;
use crate::settings::Settings;

/// Comes with the installation, since the operator writes no RBAC.
pub const SERVICE_ACCOUNT: &str = "portico-control-plane";
const ADMIN_ADDRESS: &str = "127.0.0.1:8081";
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "50m"), ("memory", "64Mi")];

/// The name of a revision's Deployment, Service, Secret and disruption budget.
pub fn object_name(revision: &str) -> String {
    names::dns_label(&["portico-control-plane", revision])
}

/// Where a revision serves xDS. The cluster's own domain is left to the Pods' search path.
pub fn xds_host(revision: &str, namespace: &str) -> String {
    format!("{}.{namespace}.svc", object_name(revision))
}

pub fn selector(revision: &str) -> Labels {
    pod::labels([("app.kubernetes.io/name", "portico-control-plane"), (names::REVISION_LABEL, revision)])
}

/// All that a revision's Pods depend on.
pub struct ControlPlanePods<'a> {
    pub revision: &'a ControlPlaneRevision,
    pub settings: &'a Settings,
    pub controller_names: Vec<&'a str>,
    pub watched_namespaces: Option<&'a WatchedNamespaces>,
    pub tls_variables: Vec<EnvVar>,
    pub single_node: bool,
}

impl ControlPlanePods<'_> {
    pub fn deployment(&self) -> Deployment {
        let (name, given) = (self.revision.name_any(), &self.revision.spec.pods);
        let spec = PodSpec {
            service_account_name: Some(SERVICE_ACCOUNT.into()),
            security_context: Some(pod::security()),
            node_selector: given.node_selector.clone(),
            tolerations: given.tolerations.as_deref().map(pod::tolerations),
            priority_class_name: given.priority_class_name.clone(),
            containers: vec![self.container()],
            volumes: Some(vec![pod::secret_volume("xds", &object_name(&name))]),
            ..Default::default()
        };
        let replicas = given.replicas.unwrap_or(if self.single_node { 1 } else { 2 });
        pod::deployment(&selector(&name), replicas, spec)
    }

    fn container(&self) -> Container {
        let (spec, pull_policy) = (&self.revision.spec, &self.settings.installation.image_pull_policy);
        Container {
            resources: Some(pod::resources(spec.pods.resources.as_ref(), DEFAULT_REQUESTS)),
            volume_mounts: Some(vec![pod::read_only_mount("xds", TLS_DIR)]),
            ..pod::role_container("control-plane", &spec.image, pull_policy, self.args(), self.variables())
        }
    }

    fn args(&self) -> Vec<String> {
        let mut args = vec![
            "control-plane".to_owned(),
            format!("--revision={}", self.revision.name_any()),
            format!("--tls-dir={TLS_DIR}"),
        ];
        args.extend(pod::log_args(&self.settings.runtime.log));
        args.extend(self.controller_names.iter().map(|name| format!("--controller-name={name}")));
        args
    }

    /// These are variables and not flags, which an older version would refuse.
    fn variables(&self) -> Vec<EnvVar> {
        let mut variables = vec![
            EnvVar { name: "PORTICO_REVISION_UID".into(), value: self.revision.uid(), value_from: None },
            pod::variable("PORTICO_ADMIN_ADDRESS", ADMIN_ADDRESS),
            pod::field_variable("PORTICO_POD_UID", "metadata.uid"),
            pod::field_variable("PORTICO_POD_IPS", "status.podIPs"),
        ];
        variables.extend(self.tls_variables.iter().cloned());
        if let Some(watched) = self.watched_namespaces {
            variables.push(pod::variable("PORTICO_WATCHED_NAMESPACES", sorted_text(watched)));
        }
        if let Some(extensions) = &self.revision.spec.extensions {
            variables.push(pod::variable("PORTICO_EXTENSIONS", sorted_text(extensions)));
        }
        variables
    }
}
