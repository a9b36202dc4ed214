//! What Portico needs of the cluster: a version, CRDs, and before an install the rights and a load balancer.

use std::collections::BTreeSet;

use portico_operator::SUPPORTED_RELEASES;
use portico_packaging::packages::OLDEST_KUBERNETES;
use portico_routing::{GATEWAY_GROUP, Kind};
use serde_json::Value;

use super::Doctor;
use super::tree::Node;
use crate::cluster::access::Permission;
use crate::cluster::kinds::Resource;
use crate::cluster::{Failure, Json};
use crate::inspect::Finding;

const BUNDLE_VERSION: &str = "/metadata/annotations/gateway.networking.k8s.io~1bundle-version";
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

impl Doctor<'_> {
    pub(super) async fn platform(&self) -> Result<Node, Failure> {
        let cluster = &self.live.cluster;
        let version = self.if_permitted(cluster.text("/version", "read the cluster's version").await)?.flatten();
        let version: Value = version.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let version = version.text("/gitVersion");
        let too_old = (!version.is_empty() && release(version) < release(OLDEST_KUBERNETES))
            .then(|| Finding::broken("KubernetesTooOld", format!("Portico needs {OLDEST_KUBERNETES} or later")));
        let mut node = Node::new(format!("Kubernetes {version}"), too_old);

        let definitions = Resource::new("apiextensions.k8s.io", "CustomResourceDefinition");
        let definitions = self.if_permitted(cluster.metadata(&definitions).await)?;
        node.children.extend(definitions.iter().flat_map(|all| self.definitions(all)));
        if self.scope.preflight {
            let verbs =
                |(group, resource)| ["create", "patch"].map(|verb| Permission { verb, group, resource, name: "" });
            let lacking = cluster.lacking(None, "", INSTALLED.into_iter().flat_map(verbs).collect()).await?;
            node.children.push(Node::new("your permissions", super::installation::refusal("you", &lacking)));
            node.children.extend(self.load_balancers(definitions.as_deref().unwrap_or_default()).await?);
        }
        Ok(node)
    }

    fn definitions(&self, all: &[Value]) -> Vec<Node> {
        let is_installed = !self.live.installations.is_empty();
        let missing = |kinds: Vec<String>| {
            let absent: Vec<_> = kinds.into_iter().filter(|name| all.iter().all(|crd| crd.name() != name)).collect();
            (is_installed && !absent.is_empty())
                .then(|| Finding::broken("CRDMissing", format!("{} not installed", absent.join(", "))))
        };
        let of_gateway_api = all.iter().filter(|crd| crd.name().ends_with(&format!(".{GATEWAY_GROUP}")));
        let versions =
            of_gateway_api.map(|crd| Some(crd.text(BUNDLE_VERSION)).filter(|it| !it.is_empty()).unwrap_or("unknown"));
        let versions = Vec::from_iter(versions.collect::<BTreeSet<_>>());
        let unsupported =
            versions.iter().filter(|it| !SUPPORTED_RELEASES.iter().any(|release| it.starts_with(release)));
        let mut findings: Vec<_> = unsupported
            .map(|it| Finding::warning("UnsupportedVersion", format!("some CRDs are of version {it}")))
            .collect();
        findings.extend(
            (versions.len() > 1).then(|| Finding::warning("MixedVersions", "the CRDs come from several releases")),
        );
        let needed = [Kind::GatewayClass, Kind::Gateway, Kind::HttpRoute, Kind::ReferenceGrant];
        findings.extend(missing(needed.map(|kind| format!("{}.{GATEWAY_GROUP}", Resource::of(kind).plural)).into()));
        let found =
            if versions.is_empty() { "none; the operator installs them".to_owned() } else { versions.join(", ") };

        let own = portico_crds::definitions().into_iter().filter_map(|crd| crd.metadata.name).collect();
        // An upgrade brings the kinds that are new in it.
        let own = missing(own).filter(|_| !self.scope.preflight).map(|finding| Node::new("Portico's CRDs", [finding]));
        [Node::new(format!("Gateway API CRDs: {found}"), findings)].into_iter().chain(own).collect()
    }

    async fn load_balancers(&self, definitions: &[Value]) -> Result<Option<Node>, Failure> {
        let Some(nodes) = self.if_permitted(self.live.cluster.values(&Resource::core("Node"), "", "limit=20").await)?
        else {
            return Ok(None);
        };
        let mut services = self.live.ids().filter(|id| id.kind == Kind::Service);
        let served = services.find(|id| !self.live.object(id).items("/status/loadBalancer/ingress").is_empty());
        let is_cloud = |node: &Value| {
            ["aws:", "gce:", "azure:", "ibm:"].iter().any(|it| node.text("/spec/providerID").starts_with(it))
        };
        let sign = match served {
            Some(service) => format!("{service} has one"),
            None if nodes.iter().any(is_cloud) => "the Nodes are in a cloud".to_owned(),
            None if definitions.iter().any(|crd| crd.name().ends_with(".metallb.io")) => {
                "MetalLB is installed".to_owned()
            }
            None => {
                let message = "no Service has a load balancer, and there is no sign of a cloud or of MetalLB";
                return Ok(Some(Node::new("load balancers", [Finding::warning("LoadBalancerPending", message)])));
            }
        };
        Ok(Some(Node::new(format!("load balancers: {sign}"), [])))
    }
}
