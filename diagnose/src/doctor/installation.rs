//! Portico's own Pods and permissions.

use futures::future::try_join_all;
use portico_common::names::GATEWAY_UID_LABEL;
use portico_crds::Reason;
use portico_operator::desired::control_plane;
use portico_packaging::permissions::{Holder, RULES, Rule, Scope};

use super::Doctor;
use super::tree::Node;
use crate::cluster::access::Permission;
use crate::cluster::{Failure, MetadataExt};
use crate::inspect::{Finding, Installation, conditions};

const PERMISSIONS_SHOWN: usize = 10;

pub(super) fn refusal(who: &str, lacking: &[Permission<'_>]) -> Option<Finding> {
    if lacking.is_empty() {
        return None;
    }
    let mut shown: Vec<String> = lacking.iter().take(PERMISSIONS_SHOWN).map(ToString::to_string).collect();
    if lacking.len() > PERMISSIONS_SHOWN {
        shown.push(format!("and {} more", lacking.len() - PERMISSIONS_SHOWN));
    }
    Some(Finding::broken(Reason::PermissionMissing, format!("{who} may not {}", shown.join(", "))))
}

fn permissions(rule: &Rule) -> impl Iterator<Item = Permission<'static>> {
    let (group, verbs, name) = (rule.group, rule.verbs, rule.names.first().copied().unwrap_or_default());
    rule.resources
        .iter()
        .flat_map(move |resource| verbs.iter().map(move |verb| Permission { verb, group, resource, name }))
}

impl Doctor<'_> {
    pub(super) async fn installations(&self) -> Result<Vec<Node>, Failure> {
        let live = self.live;
        if live.installations.is_empty() && !live.refusals.iter().any(|refusal| refusal.contains("deployments")) {
            let absence = Finding::broken(Reason::NotInstalled, "no namespace has its Deployment portico-operator");
            let title = format!("Portico {}: not installed", live.controller_names.join(", "));
            return Ok(vec![Node::new(title, (!self.scope.preflight).then_some(absence))]);
        }
        try_join_all(live.installations.iter().map(|installation| self.installation(installation))).await
    }

    async fn installation(&self, installation: &Installation) -> Result<Node, Failure> {
        let live = self.live;
        let Installation { operator, controller_names } = installation;
        let namespace = installation.namespace();
        let mut node = Node::new(format!("Portico {} in namespace {namespace}", controller_names.join(", ")), []);
        if !live.classes().any(|class| controller_names.contains(&class.spec.controller_name)) {
            node.findings.push(Finding::warning(Reason::NoGatewayClass, "no GatewayClass names this controller"));
        }

        let generated = live.workloads.iter().filter(|workload| {
            workload.metadata.namespace() == namespace && workload.metadata.label(GATEWAY_UID_LABEL).is_none()
        });
        for deployment in [operator].into_iter().chain(generated) {
            let image = deployment.main_container().and_then(|container| container.image.as_deref());
            let title = format!("Deployment {}: {}", deployment.metadata.name(), image.unwrap_or_default());
            node.children.push(Node::new(title, deployment.check(live.pods(), Reason::PorticoNotReady)));
        }
        for plane in live.control_planes.iter().filter(|plane| controller_names.contains(&plane.spec.controller_name)) {
            let findings = plane.status.iter().flat_map(|status| conditions::failures(&status.conditions));
            node.children.push(Node::new(format!("ControlPlane {}", plane.metadata.name()), findings));
        }
        node.children.push(Node::new("permissions", self.missing_permissions(installation).await?));
        Ok(node)
    }

    async fn missing_permissions(&self, installation: &Installation) -> Result<Vec<Finding>, Failure> {
        let namespace = installation.namespace();
        let operator = installation.operator.pod.service_account_name.as_deref().unwrap_or_default();
        let mut findings = Vec::new();
        for (holder, account) in [(Holder::Operator, operator), (Holder::ControlPlane, control_plane::SERVICE_ACCOUNT)]
        {
            let user = format!("system:serviceaccount:{namespace}:{account}");
            for (scope, place) in [(Scope::Cluster, ""), (Scope::OwnNamespace, namespace)] {
                let rules = RULES.iter().filter(|rule| rule.holder == holder && rule.scope == scope);
                let lacking =
                    self.live.cluster.lacking(Some(&user), place, rules.flat_map(permissions).collect()).await;
                let lacking = self.if_permitted(lacking)?.unwrap_or_default();
                if let Some(finding) = refusal(&format!("ServiceAccount {account}"), &lacking) {
                    // An upgrade brings the permissions that are new in it.
                    findings.push(if self.scope.preflight { finding.softened() } else { finding });
                }
            }
        }
        Ok(findings)
    }
}
