//! What Portico needs of the cluster: a version, CRDs, and before an install the rights and a load balancer.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node as ClusterNode, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use portico_crds::Reason;
use portico_operator::SUPPORTED_RELEASES;
use portico_packaging::packages::OLDEST_KUBERNETES;
use portico_routing::{GATEWAY_GROUP, Kind};
use serde::Deserialize;

use super::Doctor;
use super::tree::Node;
use crate::cluster::access::Permission;
use crate::cluster::kinds::Resource;
use crate::cluster::{Failure, Head, MetadataExt};
use crate::inspect::Finding;

const BUNDLE_VERSION: &str = "gateway.networking.k8s.io/bundle-version";
const INSTALLED: [(&str, &str); 6] = [
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("rbac.authorization.k8s.io", "clusterroles"),
    ("rbac.authorization.k8s.io", "clusterrolebindings"),
    ("", "namespaces"),
    ("", "serviceaccounts"),
    ("apps", "deployments"),
];

fn release(version: &str) -> Vec<u32> {
    version.trim_start_matches('v').split(['.', '-', '+']).take(2).filter_map(|number| number.parse().ok()).collect()
}

/// The part of the API server's `/version` page that every distribution has.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct VersionInfo {
    git_version: String,
}

fn bundle_version(crd: &ObjectMeta) -> &str {
    match crd.annotations.as_ref().and_then(|annotations| annotations.get(BUNDLE_VERSION)) {
        Some(version) if !version.is_empty() => version,
        _ => "unknown",
    }
}

fn has_load_balancer(service: &Service) -> bool {
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    ingress.is_some_and(|ingress| !ingress.is_empty())
}

fn is_in_cloud(node: &ClusterNode) -> bool {
    let provider = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).unwrap_or_default();
    ["aws:", "gce:", "azure:", "ibm:"].iter().any(|cloud| provider.starts_with(cloud))
}

impl Doctor<'_> {
    pub(super) async fn platform(&self) -> Result<Node, Failure> {
        let cluster = &self.live.cluster;
        let version = self.if_permitted(cluster.text("/version", "read the cluster's version").await)?.flatten();
        let info: VersionInfo = version.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let version = info.git_version.as_str();
        let too_old = (!version.is_empty() && release(version) < release(OLDEST_KUBERNETES))
            .then(|| Finding::broken(Reason::KubernetesTooOld, format!("Portico needs {OLDEST_KUBERNETES} or later")));
        let mut node = Node::new(format!("Kubernetes {version}"), too_old);

        let definitions = Resource::new("apiextensions.k8s.io", "CustomResourceDefinition");
        let mut crds = Vec::new();
        if let Some(listed) = self.if_permitted(cluster.list_metadata(&definitions).await)? {
            crds.extend(self.readable::<Head>(&listed).into_iter().map(|crd| crd.metadata));
            node.children.push(self.gateway_api_crds(&crds));
            node.children.extend(self.own_crds(&crds));
        }
        if self.scope.preflight {
            let verbs =
                |(group, resource)| ["create", "patch"].map(|verb| Permission { verb, group, resource, name: "" });
            let lacking = cluster.lacking(None, "", INSTALLED.into_iter().flat_map(verbs).collect()).await?;
            node.children.push(Node::new("your permissions", super::installation::refusal("you", &lacking)));
            node.children.extend(self.load_balancers(&crds).await?);
        }
        Ok(node)
    }

    fn gateway_api_crds(&self, crds: &[ObjectMeta]) -> Node {
        let of_gateway_api = crds.iter().filter(|crd| crd.name().ends_with(&format!(".{GATEWAY_GROUP}")));
        let versions = Vec::from_iter(of_gateway_api.map(bundle_version).collect::<BTreeSet<_>>());
        let mut findings = Vec::new();
        for version in &versions {
            if !SUPPORTED_RELEASES.iter().any(|release| version.starts_with(release)) {
                let message = format!("some CRDs are of version {version}");
                findings.push(Finding::warning(Reason::UnsupportedVersion, message));
            }
        }
        if versions.len() > 1 {
            findings.push(Finding::warning(Reason::MixedVersions, "the CRDs come from several releases"));
        }
        let needed = [Kind::GatewayClass, Kind::Gateway, Kind::HttpRoute, Kind::ReferenceGrant];
        findings.extend(self.missing_crds(needed.map(Kind::crd_name).into(), crds));
        let found =
            if versions.is_empty() { "none; the operator installs them".to_owned() } else { versions.join(", ") };
        Node::new(format!("Gateway API CRDs: {found}"), findings)
    }

    fn own_crds(&self, crds: &[ObjectMeta]) -> Option<Node> {
        // An upgrade brings the kinds that are new in it.
        if self.scope.preflight {
            return None;
        }
        let needed = portico_crds::definitions().into_iter().filter_map(|crd| crd.metadata.name).collect();
        Some(Node::new("Portico's CRDs", [self.missing_crds(needed, crds)?]))
    }

    fn missing_crds(&self, mut needed: Vec<String>, crds: &[ObjectMeta]) -> Option<Finding> {
        needed.retain(|name| crds.iter().all(|crd| crd.name() != name));
        if needed.is_empty() || self.live.installations.is_empty() {
            return None;
        }
        Some(Finding::broken(Reason::CRDMissing, format!("{} not installed", needed.join(", "))))
    }

    async fn load_balancers(&self, crds: &[ObjectMeta]) -> Result<Option<Node>, Failure> {
        let nodes = self.live.cluster.list(&Resource::core("Node"), "", "limit=20").await;
        let Some(nodes) = self.if_permitted(nodes)? else { return Ok(None) };
        let sign = match self.live.services().find(has_load_balancer) {
            Some(service) => format!("Service {} has one", service.metadata.key()),
            None if self.readable(&nodes).iter().any(is_in_cloud) => "the Nodes are in a cloud".to_owned(),
            None if crds.iter().any(|crd| crd.name().ends_with(".metallb.io")) => "MetalLB is installed".to_owned(),
            None => {
                let message = "no Service has a load balancer, and there is no sign of a cloud or of MetalLB";
                return Ok(Some(Node::new("load balancers", [Finding::warning(Reason::LoadBalancerPending, message)])));
            }
        };
        Ok(Some(Node::new(format!("load balancers: {sign}"), [])))
    }
}
