//! Each Gateway's Deployment, Service, ServiceAccount, certificate, autoscaler and disruption budget.

mod service;
mod workload;

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use portico_routing::listeners::{self, Port};
use portico_routing::status::Problem;
use serde_json::{Value, json};

use super::address::Reports;
use super::objects::{GATEWAY, Gateway};
use super::owned::{self, Live, Owner};
use super::parameters::{Resolved, Scaling};
use super::pki::Identity;
use super::{Context, certificates, pod, revision};
use crate::runtime::apply::{self, Writer};
use crate::runtime::{Key, Queue, Requeue, names};

pub use service::requested_addresses;

pub(super) fn start(context: &Arc<Context>, reports: Reports) {
    let queue = Queue::default();
    let pending = queue.clone();
    context.on_gateway_change(move |key| pending.push(key));
    let (pending, gateways) = (queue.clone(), context.gateways.clone());
    let all = move || pending.extend(gateways.keys());
    context.revisions.on_any_change(all.clone());
    context.on_topology_change(all.clone());
    certificates::on_authority_change(context, all);
    for kind in context.owned.all() {
        let (pending, gateways) = (queue.clone(), context.gateways.clone());
        kind.cache.on_change(move |key, old, new| match (old, new) {
            (Some(old), Some(new)) if old.differs_in_status_only(new) => {}
            // Another Gateway may be waiting for the name.
            (_, None) => {
                pending.extend(gateways.in_namespace(&key.namespace).iter().map(|gateway| gateway.key.clone()))
            }
            _ => {
                let owners = old.into_iter().chain(new).filter_map(|live| live.owner_name(&GATEWAY.kind));
                pending.extend(owners.map(|name| Key::new(&key.namespace, name)));
            }
        });
    }
    context.control(
        "proxy",
        &queue,
        |context| context.gateways.keys(),
        move |context, key| reconcile(context, reports.clone(), key),
    );
}

/// Where a Gateway's Service, Deployment and their companions are.
pub(super) fn object_key(gateway: &Gateway) -> Key {
    Key::new(&gateway.key.namespace, names::dns_label(&[&gateway.key.name, gateway.class_name()]))
}

fn secret_key(gateway: &Gateway) -> Key {
    Key::new(&gateway.key.namespace, names::dns_label(&[&gateway.key.name, gateway.class_name(), "xds"]))
}

async fn reconcile(context: Arc<Context>, reports: Reports, key: Key) -> anyhow::Result<Requeue> {
    // What a deleted Gateway owned is for the garbage collector.
    let Some(gateway) = context.gateways.get(&key).filter(|gateway| !gateway.deleting) else {
        reports.forget(&key);
        return Ok(None);
    };
    let owner = Owner { resource: &GATEWAY, name: &key.name, uid: &gateway.uid };
    let proxy = Proxy { context: &context, gateway: &gateway, owner, key: object_key(&gateway) };
    if !context.is_ours(&gateway) {
        if context.is_foreign(&gateway) {
            proxy.remove().await?;
        }
        reports.forget(&key);
        return Ok(None);
    }
    let outcome = proxy.provision().await;
    let problem = match &outcome {
        Ok(problem) => problem.clone(),
        Err(error) => match error.downcast_ref() {
            Some(owned::Error::Collision { .. }) => Some(Problem::new("NameCollision", error.to_string())),
            Some(owned::Error::Terminating { .. }) => Some(Problem::new("LoadBalancerPending", error.to_string())),
            Some(owned::Error::Api { error: cause, .. }) if matches!(apply::code(cause), Some(400 | 403 | 422)) => {
                Some(Problem::new("ProvisioningFailed", error.to_string()))
            }
            // A passing fault says nothing about the Gateway.
            _ => return outcome.map(|_| None),
        },
    };
    reports.record(&gateway, problem);
    outcome.map(|_| Some(certificates::CHECK_PERIOD))
}

struct Proxy<'a> {
    context: &'a Context,
    gateway: &'a Gateway,
    owner: Owner<'a>,
    key: Key,
}

impl Proxy<'_> {
    /// A mistake in the Gateway is returned as a problem, and leaves what is running as it is.
    async fn provision(&self) -> anyhow::Result<Option<Problem>> {
        let Self { context, gateway, owner, key } = self;
        let ports = context.exposure(gateway).ports;
        let selector = json!({names::GATEWAY_UID_LABEL: gateway.uid});
        let (parameters, service) = match self.plan(&ports, &selector) {
            Ok(plan) => plan,
            Err(problem) => return self.renew_existing_certificate().await.map(|()| Some(problem)),
        };
        if ports.is_empty() {
            self.remove().await?;
            return Ok(Some(Problem::new("ServiceNotFound", "No listener has a usable port")));
        }

        let owned = &context.owned;
        let certified = self.ensure_certificate(&secret_key(gateway), self.metadata()).await?;
        let account = json!({"metadata": self.metadata(), "automountServiceAccountToken": false});
        owned.service_accounts.ensure(key, owner, account).await?;
        if let Some(problem) = service::ensure(&owned.services, key, owner, service).await? {
            return Ok(Some(problem));
        }
        // The revision, its label and the CA each lead back here when they appear.
        let revision = gateway.revision.as_ref().and_then(|name| context.our_revision(name));
        let Some(revision) = revision.filter(|_| certified) else { return Ok(None) };

        let pod = workload::Pod {
            gateway,
            parameters: &parameters,
            installation: &context.settings.installation,
            name: &key.name,
            secret: &secret_key(gateway).name,
            xds_host: &revision::xds_host(context, &revision.name_any()),
            sidecar_image: &revision.spec.image,
        };
        self.ensure_deployment(&selector, parameters.scaling, pod.spec()).await?;
        let budget = json!({"metadata": self.metadata(), "spec": pod::budget_spec(&selector)});
        owned.budgets.ensure(key, owner, budget).await?;
        // Objects named after an earlier class.
        self.prune(Some(&key.name), Some(&secret_key(gateway).name)).await?;
        Ok(None)
    }

    /// The Gateway's settings and Service, or the mistake in it.
    fn plan(&self, ports: &BTreeSet<Port>, selector: &Value) -> Result<(Resolved, Value), Problem> {
        let parameters = self.context.resolve_parameters(self.gateway);
        let parameters = parameters.map_err(|cause| Problem::new("InvalidParameters", cause))?;
        if let Some(problem) = listeners::unsupported_address(&self.gateway.api) {
            return Err(problem);
        }
        let spec = service::spec(self.gateway, parameters.service_type, ports, selector)?;
        Ok((parameters, json!({"metadata": service::annotate(self.metadata(), self.gateway), "spec": spec})))
    }

    fn metadata(&self) -> Value {
        let infrastructure = &self.gateway.api.spec.infrastructure;
        let mut labels = infrastructure.labels.clone();
        labels.extend(names::gateway_labels(&self.gateway.key.name, &self.gateway.uid));
        labels.insert(names::GATEWAY_CLASS_LABEL.to_owned(), names::label_value(self.gateway.class_name()));
        json!({"labels": labels, "annotations": Some(&infrastructure.annotations).filter(|all| !all.is_empty())})
    }

    async fn ensure_deployment(&self, selector: &Value, scaling: Scaling, pod: Value) -> Result<(), owned::Error> {
        let Self { context, owner, key, .. } = self;
        let (deployments, autoscalers) = (&context.owned.deployments, &context.owned.autoscalers);
        let live = deployments.find(key, owner).await?;
        let wanted = |replicas| json!({"metadata": self.metadata(), "spec": pod::deployment_spec(selector, replicas, self.metadata(), pod)});
        match scaling {
            Scaling::Fixed(replicas) => {
                autoscalers.prune(&key.namespace, owner.uid, None).await?;
                deployments.write(key, owner, live.as_deref(), wanted(Some(replicas))).await.map(drop)
            }
            Scaling::Automatic { min, max, cpu_percent } => {
                let autoscaler = autoscalers.find(key, owner).await?;
                if let Some(live) = &live {
                    self.hand_over_replicas(live, min, autoscaler.is_some()).await?;
                }
                deployments.write(key, owner, live.as_deref(), wanted(None)).await?;
                let spec = workload::autoscaler_spec(&key.name, min, max, cpu_percent);
                let wanted = json!({"metadata": self.metadata(), "spec": spec});
                autoscalers.write(key, owner, autoscaler.as_deref(), wanted).await.map(drop)
            }
        }
    }

    /// A field that its only manager stops applying is reset, here to one replica. So a second manager takes the
    /// count over until the autoscaler does. It also lifts a count below the minimum, as no autoscaler leaves zero.
    async fn hand_over_replicas(&self, live: &Live, min: i32, autoscaled: bool) -> Result<(), owned::Error> {
        let replicas = live.body()["spec"]["replicas"].as_i64().unwrap_or(0);
        if autoscaled && replicas >= min.into() {
            return Ok(());
        }
        let deployments = &self.context.owned.deployments;
        let count = json!({"metadata": {"uid": live.uid}, "spec": {"replicas": replicas.max(min.into())}});
        let writer = Writer::new(self.context.runtime.client(), "portico-replicas");
        let applied = writer.apply(&deployments.resource, &self.key, count).await;
        applied.map(drop).map_err(|error| deployments.failed(&self.key, error))
    }

    async fn ensure_certificate(&self, key: &Key, metadata: Value) -> anyhow::Result<bool> {
        let Key { namespace, name } = self.gateway.key.clone();
        certificates::ensure(self.context, key, &self.owner, &Identity::Gateway { namespace, name }, metadata).await
    }

    /// Proxies that are left as they are must not lose xDS, however long the Gateway stays wrong.
    async fn renew_existing_certificate(&self) -> anyhow::Result<()> {
        for secret in self.context.owned.secrets.cache.in_namespace(&self.key.namespace) {
            if secret.is_owned_by(self.owner.uid) && !secret.is_deleting() {
                self.ensure_certificate(&secret.key, secret.applied_metadata()).await?;
            }
        }
        Ok(())
    }

    async fn remove(&self) -> Result<(), owned::Error> {
        self.prune(None, None).await
    }

    async fn prune(&self, keep: Option<&str>, keep_secret: Option<&str>) -> Result<(), owned::Error> {
        for kind in self.context.owned.all() {
            let keep = if kind.resource.kind == "Secret" { keep_secret } else { keep };
            kind.prune(&self.key.namespace, self.owner.uid, keep).await?;
        }
        Ok(())
    }
}
