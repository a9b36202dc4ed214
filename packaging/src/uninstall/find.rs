//! What each step of an uninstall still has to do.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ListParams};
use portico_common::names;
use portico_common::names::OPERATOR;
use portico_crds::{ControlPlane, ControlPlaneRevision, DNSRecord, DNSZone};
use portico_operator::controllers::openshift::CREDENTIALS_REQUEST;
use portico_operator::dns::ZONE_LABEL;
use portico_operator::objects::{GATEWAY, GATEWAY_CLASS};
use portico_operator::{INGRESS_OPERATOR_CRD, OPENSHIFT_CONTROLLER_NAME};
use portico_routing::GATEWAY_GROUP;
use portico_runtime::{Key, api_resource};

use super::cluster::{Cluster, kind, labelled, named};
use super::object::{Object, StatusEntry};
use super::published::{StayingNames, names_that_stay};
use super::target::{Action, Remaining, Target};
use super::{Removal, Step, UNINSTALLING_ANNOTATION};
use crate::objects::{CONTROLLER_ANNOTATION, PART_OF};

/// OpenShift's name is Portico's only where OpenShift's own operator is absent.
pub(super) async fn controller_names(cluster: &Cluster, own: &str) -> anyhow::Result<Vec<String>> {
    let stands_in = own == portico_crds::CONTROLLER_NAME
        && cluster.list(&kind::<CustomResourceDefinition>(), "", named(INGRESS_OPERATOR_CRD)).await?.is_empty()
        && cluster
            .list(&kind::<Deployment>(), "openshift-ingress-operator", named("ingress-operator"))
            .await?
            .is_empty();
    Ok([own].into_iter().chain(stands_in.then_some(OPENSHIFT_CONTROLLER_NAME)).map(str::to_owned).collect())
}

/// Whether any of Portico's objects belongs to another installation.
pub(super) async fn has_others(cluster: &Cluster, own: &str) -> anyhow::Result<bool> {
    for resource in [kind::<ControlPlane>(), kind::<DNSZone>(), kind::<DNSRecord>()] {
        if cluster.all(&resource).await?.iter().any(|object| object.spec.controller_name != own) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn with(action: impl Fn() -> Action, objects: Vec<Object>) -> Vec<Target> {
    objects.into_iter().map(|object| Target { object, action: action() }).collect()
}

impl Removal {
    pub async fn targets(&self, step: Step) -> anyhow::Result<Vec<Target>> {
        let deleted = match step {
            Step::Dns => {
                let mut classes = self.classes().await?;
                classes.retain(|class| class.annotation(UNINSTALLING_ANNOTATION).is_none());
                let mut targets = with(|| Action::Withdraw, classes);
                targets.extend(with(|| Action::Delete, self.ours(&kind::<DNSRecord>()).await?));
                return Ok(targets);
            }
            Step::Operator => return Ok(with(|| Action::Delete, self.operator_objects().await?)),
            Step::LoadBalancers => self.generated(&kind::<Service>()).await?,
            Step::Workloads => self.workloads().await?,
            Step::Statuses => return self.statuses().await,
            Step::Settings => self.settings().await?,
            Step::Installation => self.installed().await?,
        };
        Ok(with(|| Action::DeleteNow, deleted))
    }

    /// Objects in the installation's namespace, if it has one.
    pub(super) async fn at_home(&self, resource: &ApiResource, which: ListParams) -> anyhow::Result<Vec<Object>> {
        if self.namespace.is_empty() {
            Ok(Vec::new())
        } else {
            self.cluster.list(resource, &self.namespace, which).await
        }
    }

    /// The objects of one of Portico's kinds that name this controller.
    async fn ours(&self, resource: &ApiResource) -> anyhow::Result<Vec<Object>> {
        let mut objects = self.cluster.all(resource).await?;
        objects.retain(|object| object.spec.controller_name == self.controller_name);
        Ok(objects)
    }

    async fn generated(&self, resource: &ApiResource) -> anyhow::Result<Vec<Object>> {
        let selector = format!("{}={}", names::CONTROLLER_LABEL, names::controller_label(&self.controller_name));
        self.cluster.list(resource, "", labelled(&selector)).await
    }

    /// The entries of other controllers, if any entry is this installation's.
    fn without_ours(&self, entries: &[StatusEntry]) -> Option<Vec<StatusEntry>> {
        let others: Vec<_> =
            entries.iter().filter(|entry| !self.answers_to.contains(&entry.controller_name)).cloned().collect();
        (others.len() < entries.len()).then_some(others)
    }

    async fn classes(&self) -> anyhow::Result<Vec<Object>> {
        let mut classes = self.cluster.all(&GATEWAY_CLASS).await?;
        classes.retain(|class| self.answers_to.contains(&class.spec.controller_name));
        Ok(classes)
    }

    /// The published names that will outlive the installation.
    pub(super) async fn names_that_stay(&self) -> anyhow::Result<StayingNames> {
        let whole = |objects: Vec<Object>| Vec::from_iter(objects.into_iter().map(|object| object.whole));
        let zones = whole(self.ours(&kind::<DNSZone>()).await?);
        let records = whole(self.ours(&kind::<DNSRecord>()).await?);
        Ok(names_that_stay(&zones, &records, self.removes_dns()))
    }

    /// The Deployment and its Pods, after whatever of OLM's would bring them back.
    async fn operator_objects(&self) -> anyhow::Result<Vec<Object>> {
        let mut objects = Vec::new();
        let label = |name| self.operator.as_ref().and_then(|operator| operator.label(name));
        if let Some(csv) = label("olm.owner") {
            let olm = |kind, plural| api_resource("operators.coreos.com", "v1alpha1", kind, plural);
            objects = self.at_home(&olm("Subscription", "subscriptions"), ListParams::default()).await?;
            objects.retain(|subscription| subscription.status.installed_csv == csv);
            objects.extend(self.at_home(&olm("ClusterServiceVersion", "clusterserviceversions"), named(csv)).await?);
        }
        if let Some(extension) = label("olm.operatorframework.io/owner-name") {
            anyhow::ensure!(
                self.removes_crds(),
                "deleting ClusterExtension {extension} deletes Portico's CRDs, which are to stay"
            );
            let resource = api_resource("olm.operatorframework.io", "v1", "ClusterExtension", "clusterextensions");
            // Only while the operator is there: its end waits for the CRDs, and they for a later step.
            let found = self.cluster.list(&resource, "", named(extension)).await?;
            objects.extend(found.into_iter().filter(|it| !it.is_being_deleted()));
        }
        objects.extend(self.at_home(&kind::<Deployment>(), named(OPERATOR)).await?);
        objects.extend(self.pods(OPERATOR).await?);
        Ok(objects)
    }

    async fn pods(&self, role: &str) -> anyhow::Result<Vec<Object>> {
        self.at_home(&kind::<Pod>(), labelled(&format!("app.kubernetes.io/name={role}"))).await
    }

    async fn workloads(&self) -> anyhow::Result<Vec<Object>> {
        let mut objects = self.ours(&kind::<ControlPlane>()).await?;
        objects.extend(self.ours(&kind::<ControlPlaneRevision>()).await?);
        for resource in [
            kind::<HorizontalPodAutoscaler>(),
            kind::<Deployment>(),
            kind::<DaemonSet>(),
            kind::<PodDisruptionBudget>(),
            kind::<ServiceAccount>(),
            kind::<Secret>(),
            kind::<ConfigMap>(),
        ] {
            objects.extend(self.generated(&resource).await?);
        }
        // They could still write a status.
        objects.extend(self.pods("portico-control-plane").await?);
        Ok(objects)
    }

    async fn statuses(&self) -> anyhow::Result<Vec<Target>> {
        let classes = self.classes().await?;
        let mut gateways = self.cluster.all(&GATEWAY).await?;
        gateways.retain(|gateway| classes.iter().any(|it| gateway.spec.gateway_class_name == it.key.name));
        let ours: BTreeSet<Key> = gateways.iter().map(|gateway| gateway.key.clone()).collect();
        gateways.retain(|gateway| gateway.is_reported() || gateway.label(names::REVISION_LABEL).is_some());
        let mut targets = with(|| Action::Release(Remaining::Nothing), gateways);

        let mut kinds = self.cluster.kinds_of(GATEWAY_GROUP).await?;
        kinds.extend(self.cluster.kinds_of(portico_crds::GROUP).await?);
        kinds.retain(|it| ["Route", "Policy", "ListenerSet"].iter().any(|ending| it.kind.ends_with(ending)));
        for resource in kinds {
            for object in self.cluster.all(&resource).await? {
                let is_our_set = object.spec.parent_ref.as_ref().is_some_and(|parent| {
                    ours.contains(&Key::new(parent.namespace.as_ref().unwrap_or(&object.key.namespace), &parent.name))
                });
                let remaining = if let Some(parents) = self.without_ours(&object.status.parents) {
                    Remaining::Parents { parents }
                } else if let Some(ancestors) = self.without_ours(&object.status.ancestors) {
                    Remaining::Ancestors { ancestors }
                } else if is_our_set && object.is_reported() {
                    Remaining::Nothing
                } else {
                    continue;
                };
                targets.push(Target { object, action: Action::Release(remaining) });
            }
        }
        Ok(targets)
    }

    async fn settings(&self) -> anyhow::Result<Vec<Object>> {
        let mut objects = self.ours(&kind::<DNSRecord>()).await?;
        // external-dns deletes the records of a DNSEndpoint that goes.
        let endpoints = api_resource("externaldns.k8s.io", "v1alpha1", "DNSEndpoint", "dnsendpoints");
        let mut handed_over = self.at_home(&endpoints, labelled(ZONE_LABEL)).await?;
        handed_over.retain(|endpoint| endpoint.spec.endpoints.is_empty());
        objects.extend(handed_over);
        objects.extend(self.at_home(&kind::<ConfigMap>(), labelled(ZONE_LABEL)).await?);
        objects.extend(self.ours(&kind::<DNSZone>()).await?);
        objects.extend(self.generated(&CREDENTIALS_REQUEST).await?);
        objects.extend(self.classes().await?);
        let leases = self.at_home(&kind::<Lease>(), ListParams::default()).await?;
        objects.extend(leases.into_iter().filter(|lease| lease.key.name.starts_with("portico-")));
        Ok(objects)
    }

    fn removes_crds(&self) -> bool {
        !self.options.keep_crds && !self.shares_cluster
    }

    async fn installed(&self) -> anyhow::Result<Vec<Object>> {
        let mut objects = Vec::new();
        let (label, value) = PART_OF;
        let selector = format!("{label}={value}");
        // The accounts go last, since they are how a second run finds the installation.
        for resource in [
            kind::<PodDisruptionBudget>(),
            kind::<NetworkPolicy>(),
            kind::<ClusterRoleBinding>(),
            kind::<ClusterRole>(),
            kind::<RoleBinding>(),
            kind::<Role>(),
            kind::<ServiceAccount>(),
        ] {
            objects.extend(self.cluster.list(&resource, "", labelled(&selector)).await?);
        }
        objects.retain(|object| object.annotation(CONTROLLER_ANNOTATION) == Some(&self.controller_name));
        if self.removes_crds() {
            for resource in self.cluster.kinds_of(portico_crds::GROUP).await? {
                let name = format!("{}.{}", resource.plural, resource.group);
                objects.extend(self.cluster.list(&kind::<CustomResourceDefinition>(), "", named(&name)).await?);
            }
        }
        Ok(objects)
    }
}
