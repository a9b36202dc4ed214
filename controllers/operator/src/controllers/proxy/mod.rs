//! Provisions each Gateway's Pods, Service, ServiceAccount and certificate.

mod host;
mod scaling;
mod service_update;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::PodSpec;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use portico_common::names;
use portico_crds::{HostAccess, Reason};
use portico_routing::api::Labels;
use portico_routing::listeners::Port;
use portico_routing::status::Problem;
use portico_runtime::{Key, Queue, Requeue, apply};

pub use self::service_update::replacing_change;
use super::address::{Plan, Reports};
use crate::context::adoption::{Orphan, adopt};
use crate::context::owned::{self, Owner};
use crate::context::versions::Versions;
use crate::context::{Context, certificates};
use crate::desired::control_plane::xds_host;
use crate::desired::pki::Identity;
use crate::desired::proxy::pods::ProxyPod;
use crate::desired::proxy::service::DesiredService;
use crate::desired::proxy::{metadata, selector, service_account, validate, workload};
use crate::objects::live::CachedObject;
use crate::objects::workload::host_ports;
use crate::objects::{GATEWAY, Gateway};
use crate::parameters::{Resolved, invalid};

/// How often to look again while waiting for another workload to become ready or to give up a port.
const WAIT_PERIOD: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("the Gateway, its class or their parameters have changed, and the watch has not shown it yet")]
struct WatchBehind;

pub(crate) fn start(context: &Arc<Context>, reports: Reports) {
    let queue = Queue::default();
    let pending = queue.clone();
    context.on_gateway_change(move |key| pending.push(key));
    let (pending, gateways) = (queue.clone(), context.gateways.clone());
    let all = move || pending.extend(gateways.keys());
    context.revisions.on_any_change(all.clone());
    context.on_cluster_facts_change(all.clone());
    certificates::on_authority_change(context, all);
    let (pending, gateways) = (queue.clone(), context.gateways.clone());
    // A namespace's Pod Security level decides about host access.
    context.namespaces.on_change(move |namespace, _, _| {
        pending.extend(gateways.in_namespace(&namespace.name).iter().map(|gateway| gateway.key.clone()));
    });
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

async fn reconcile(context: Arc<Context>, reports: Reports, key: Key) -> anyhow::Result<Requeue> {
    // What a deleted Gateway owned is for the garbage collector.
    let Some(gateway) = context.gateways.get(&key).filter(|gateway| !gateway.deleting) else {
        reports.forget(&key);
        return Ok(None);
    };
    let owner = Owner { resource: &GATEWAY, name: &key.name, uid: &gateway.uid };
    let versions = context.versions(&gateway);
    let proxy = Proxy { context: &context, gateway: &gateway, owner, key: context.object_key(&gateway), versions };
    if !context.is_ours(&gateway) {
        if context.is_foreign(&gateway) {
            proxy.remove().await?;
        }
        reports.forget(&key);
        return Ok(None);
    }
    let orphans = proxy.orphans();
    if !orphans.is_empty() {
        // Their new owner leads back here.
        adopt(&context, &gateway, &orphans).await?;
        return Ok(Some(WAIT_PERIOD));
    }
    let ports = context.exposure(&gateway, &[]).ports;
    let (parameters, service) = match proxy.plan(&ports) {
        Ok(plan) => plan,
        // A mistake in the Gateway leaves what is running as it is.
        Err(problem) => {
            reports.record(&gateway, None, Some(problem));
            proxy.renew_existing_certificate().await?;
            return Ok(Some(certificates::CHECK_PERIOD));
        }
    };
    let provisioned = proxy.provision(&parameters, &service, &ports).await;
    let problem = match &provisioned {
        Ok((problem, _)) => problem.clone(),
        Err(error) if error.is::<WatchBehind>() => return Ok(Some(WAIT_PERIOD)),
        Err(error) => match error.downcast_ref() {
            Some(owned::Error::Collision { .. }) => Some(Problem::new(Reason::NameCollision, error.to_string())),
            Some(owned::Error::Terminating { .. }) => {
                Some(Problem::new(Reason::LoadBalancerPending, error.to_string()))
            }
            Some(owned::Error::Api { error, .. }) if apply::is_namespace_terminating(error) => return Ok(None),
            Some(owned::Error::Api { error: cause, .. }) if apply::code(cause) == Some(422) => {
                Some(Problem::new(Reason::InvalidParameters, error.to_string()))
            }
            Some(owned::Error::Api { error: cause, .. }) if matches!(apply::code(cause), Some(400 | 403)) => {
                Some(Problem::new(Reason::ProvisioningFailed, error.to_string()))
            }
            // A passing fault says nothing about the Gateway.
            _ => return provisioned.map(|_| None),
        },
    };
    reports.record(&gateway, Some(Plan { parameters, expected: service.expected }), problem);
    provisioned.map(|(_, period)| Some(period))
}

struct Proxy<'a> {
    context: &'a Context,
    gateway: &'a Gateway,
    owner: Owner<'a>,
    key: Key,
    versions: Versions,
}

impl Proxy<'_> {
    /// Comes before each step that exposes the Gateway or gives up its address.
    async fn confirm_versions(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.context.are_current(self.gateway, &self.versions).await?, WatchBehind);
        Ok(())
    }

    /// Whether `pod` is the Gateway's first, or changes which ports it opens on its Node.
    fn changes_exposure(&self, pod: &PodSpec) -> bool {
        let workloads = self.context.owned.workloads(|cache| cache.get(&self.key));
        !workloads.iter().any(|it| it.is_owned_by(self.owner.uid) && host_ports(&it.pod_spec()) == host_ports(pod))
    }

    fn orphans(&self) -> Vec<Orphan<'_>> {
        let mut orphans = Vec::new();
        // One with the Gateway's own UID under another name is somebody's copy.
        let is_copy = |live: &CachedObject| {
            live.gateway_uid.as_ref() == Some(&self.gateway.uid)
                && live.key != self.key
                && live.key != self.context.secret_key(self.gateway)
        };
        for kind in self.context.owned.all() {
            for live in kind.cache.in_namespace(&self.key.namespace) {
                if live.is_orphan_of(&self.gateway.key.name) && !is_copy(&live) {
                    orphans.push(Orphan { resource: &kind.resource, key: live.key.clone(), uid: live.uid.clone() });
                }
            }
        }
        orphans
    }

    /// The labels that select the Gateway's Pods. A workload's selector is immutable, so one that was taken back from
    /// an earlier Gateway goes on with that Gateway's UID.
    fn selector(&self) -> Labels {
        let workloads = self.context.owned.workloads(|cache| cache.get(&self.key));
        let own = workloads.iter().find(|workload| workload.is_owned_by(self.owner.uid));
        let selected_uid = own.and_then(|workload| workload.selector().remove(names::GATEWAY_UID_LABEL));
        selector(selected_uid.as_ref().unwrap_or(&self.gateway.uid))
    }

    /// The Gateway's settings and Service, or the mistake in it.
    fn plan(&self, ports: &BTreeSet<Port>) -> Result<(Resolved, DesiredService), Problem> {
        let parameters = self.context.resolve_parameters(self.gateway).map_err(invalid)?;
        let namespace = self.context.namespaces.get(&Key::cluster(&self.key.namespace));
        let service = validate(self.gateway, &parameters, ports, namespace.as_ref().map(|it| &it.metadata.labels))?;
        Ok((parameters, service))
    }

    /// Returns what stood in the way, and when to look again.
    async fn provision(
        &self,
        parameters: &Resolved,
        service: &DesiredService,
        ports: &BTreeSet<Port>,
    ) -> anyhow::Result<(Option<Problem>, Duration)> {
        let Self { context, gateway, owner, key, .. } = self;
        let at_rest = certificates::CHECK_PERIOD;
        if ports.is_empty() {
            self.remove().await?;
            return Ok((Some(Problem::new(Reason::ServiceNotFound, "No listener has a usable port")), at_rest));
        }
        let secret = context.secret_key(gateway);
        let has_certificate = self.ensure_certificate(&secret, metadata(gateway)).await?;
        context.owned.service_accounts.ensure(key, owner, service_account(gateway)).await?;
        // The revision, its label and the CA each lead back here when they appear.
        let revision = gateway.placement.revision.as_ref().and_then(|name| context.our_revision(name));
        let (Some(revision), true) = (revision, has_certificate) else {
            if parameters.host_access != HostAccess::None {
                return Ok((None, at_rest));
            }
            // A load balancer takes long, and so is asked for early.
            return Ok((self.ensure_service(service, parameters.platform).await?, at_rest));
        };

        let installation = &context.settings.installation;
        let pod = ProxyPod {
            gateway,
            parameters,
            ports,
            service_account: &key.name,
            secret: &secret.name,
            xds_host: &xds_host(&revision.name_any(), context.runtime.namespace()),
            sidecar_image: &revision.spec.image,
            envoy_image: revision.spec.envoy_image.as_ref().unwrap_or(&installation.envoy_image),
            image_pull_policy: &installation.image_pull_policy,
        }
        .spec();
        // The Service changes only for Pods that can follow it.
        if let Some(conflict) = self.host_port_conflict(parameters.scaling, &pod).await? {
            return Ok((Some(conflict), WAIT_PERIOD));
        }
        if self.changes_exposure(&pod) {
            self.confirm_versions().await?;
        }
        let workload = workload::build(gateway, parameters, &self.selector(), pod);
        self.dry_run_workload(&workload).await?;
        let problem = self.ensure_service(service, parameters.platform).await?;
        let settled = self.ensure_workload(parameters, workload).await?;
        Ok((problem, if settled { at_rest } else { WAIT_PERIOD }))
    }

    async fn ensure_certificate(&self, key: &Key, metadata: ObjectMeta) -> anyhow::Result<bool> {
        let gateway = portico_routing::Key::new(&self.gateway.key.namespace, &self.gateway.key.name);
        let identity = Identity::Gateway { key: gateway, uid: self.gateway.uid.clone() };
        certificates::ensure(self.context, key, &self.owner, &identity, metadata).await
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

    async fn remove(&self) -> anyhow::Result<()> {
        if self.context.live_service(self.gateway).is_some() {
            self.confirm_versions().await?;
        }
        for kind in self.context.owned.all() {
            kind.prune(&self.key.namespace, self.owner.uid).await?;
        }
        Ok(())
    }
}
