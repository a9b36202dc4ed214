//! Portico's own Pods and permissions.

use futures::future::try_join_all;
use portico_operator::revision;
use portico_packaging::permissions::{Holder, RULES, Rule, Scope};
use portico_routing::Kind;

use super::Doctor;
use super::tree::Node;
use crate::cluster::access::Permission;
use crate::cluster::{Failure, Json};
use crate::inspect::{Finding, Installation, conditions};

const PERMISSIONS_SHOWN: usize = 10;

pub(super) fn refusal(who: &str, lacking: &[Permission<'_>]) -> Option<Finding> {
    let mut shown: Vec<String> = lacking.iter().take(PERMISSIONS_SHOWN).map(ToString::to_string).collect();
    shown.extend((lacking.len() > shown.len()).then(|| format!("and {} more", lacking.len() - shown.len())));
    (!shown.is_empty()).then(|| Finding::broken("PermissionMissing", format!("{who} may not {}", shown.join(", "))))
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
            let absence = Finding::broken("NotInstalled", "no namespace has its Deployment portico-operator");
            let title = format!("Portico {}: not installed", live.controller_names.join(", "));
            return Ok(vec![Node::new(title, (!self.scope.preflight).then_some(absence))]);
        }
        try_join_all(live.installations.iter().map(|installation| self.installation(installation))).await
    }

    async fn installation(&self, installation: &Installation) -> Result<Node, Failure> {
        let (live, namespace, names) = (self.live, installation.namespace(), &installation.controller_names);
        let own = live
            .workloads
            .iter()
            .filter(|it| it.namespace() == namespace && it.label("portico.dev/gateway-uid").is_empty());
        let deployments = [&installation.operator].into_iter().chain(own).map(|deployment| {
            let title = format!(
                "Deployment {}: {}",
                deployment.name(),
                deployment.text("/spec/template/spec/containers/0/image")
            );
            Node::new(title, live.check_workload(deployment, "PorticoNotReady"))
        });
        let is_its_own =
            |object: &serde_json::Value| names.iter().any(|name| name == object.text("/spec/controllerName"));
        let planes = live.control_planes.iter().filter(|plane| is_its_own(plane));
        let planes = planes
            .map(|plane| Node::new(format!("ControlPlane {}", plane.name()), conditions::failures(&plane["status"])));
        let has_class = live.ids().any(|id| id.kind == Kind::GatewayClass && is_its_own(&live.object(id)));
        let idle = (!has_class).then(|| Finding::warning("NoGatewayClass", "no GatewayClass names this controller"));

        let operator = installation.operator.text("/spec/template/spec/serviceAccountName");
        let mut refusals = Vec::new();
        for (holder, account) in [(Holder::Operator, operator), (Holder::ControlPlane, revision::SERVICE_ACCOUNT)] {
            let user = format!("system:serviceaccount:{namespace}:{account}");
            for (scope, place) in [(Scope::Cluster, ""), (Scope::OwnNamespace, namespace)] {
                let rules = RULES.iter().filter(|rule| rule.holder == holder && rule.scope == scope);
                let lacking = live.cluster.lacking(Some(&user), place, rules.flat_map(permissions).collect()).await;
                refusals.extend(refusal(
                    &format!("ServiceAccount {account}"),
                    &self.if_permitted(lacking)?.unwrap_or_default(),
                ));
            }
        }
        // An upgrade brings the permissions that are new in it.
        let refusals = refusals.into_iter().map(|it| if self.scope.preflight { it.softened() } else { it });
        let title = format!("Portico {} in namespace {namespace}", names.join(", "));
        Ok(Node::new(title, idle).with(deployments).with(planes).with([Node::new("permissions", refusals)]))
    }
}
