//! Writes a Gateway's Deployment or DaemonSet, with its autoscaler and disruption budget.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use portico_crds::HostAccess;
use portico_runtime::apply::Writer;
use serde::Serialize;

use super::Proxy;
use crate::context::owned::Error;
use crate::desired::proxy::workload::{self, DesiredWorkload};
use crate::objects::live::Live;
use crate::objects::patch::SpecPatch;
use crate::objects::workload::Workload;
use crate::parameters::{Resolved, Scaling};

impl Proxy<'_> {
    pub(super) async fn dry_run_workload(&self, wanted: &DesiredWorkload) -> Result<(), Error> {
        let Self { context, owner, key, .. } = self;
        match wanted {
            DesiredWorkload::Deployment(deployment) => {
                context.owned.deployments.dry_run_update(key, owner, (**deployment).clone()).await
            }
            DesiredWorkload::DaemonSet(daemon_set) => {
                context.owned.daemon_sets.dry_run_update(key, owner, (**daemon_set).clone()).await
            }
        }
    }

    /// Returns false while a workload of the other kind has to stay, because the new one has no ready Pod yet.
    pub(super) async fn ensure_workload(&self, parameters: &Resolved, wanted: DesiredWorkload) -> Result<bool, Error> {
        let Self { context, gateway, owner, key, .. } = self;
        let owned = &context.owned;
        let (live, other_kind) = match wanted {
            DesiredWorkload::Deployment(deployment) => {
                (self.ensure_deployment(parameters.scaling, *deployment).await?, owned.daemon_sets.kind())
            }
            DesiredWorkload::DaemonSet(daemon_set) => {
                (self.ensure_daemon_set(*daemon_set).await?, owned.deployments.kind())
            }
        };
        match workload::budget(gateway, parameters, &self.selector()) {
            Some(budget) => owned.budgets.ensure(key, owner, budget).await?,
            None => owned.budgets.prune(&key.namespace, owner.uid).await?,
        }

        let serves = live.is_some_and(|live| live.has_ready_pod()) || parameters.scaling == Scaling::Fixed(0);
        if serves || parameters.host_access != HostAccess::None {
            other_kind.prune(&key.namespace, owner.uid).await?;
            return Ok(true);
        }
        Ok(!other_kind.cache.get(key).is_some_and(|old| old.is_owned_by(owner.uid)))
    }

    /// Returns the Deployment as it was before.
    async fn ensure_deployment(&self, scaling: Scaling, wanted: Deployment) -> Result<Option<Workload>, Error> {
        let Self { context, gateway, owner, key, .. } = self;
        let owned = &context.owned;
        let live = owned.deployments.find(key, owner).await?;
        if let Scaling::Automatic { min, max, cpu_percent } = scaling {
            let live_autoscaler = owned.autoscalers.find(key, owner).await?;
            if let Some(live) = &live {
                self.hand_over_replicas(live, min, live_autoscaler.is_some()).await?;
            }
            owned.deployments.write(key, owner, live.as_ref(), wanted).await?;
            let autoscaler = workload::autoscaler(gateway, &key.name, min, max, cpu_percent);
            owned.autoscalers.write(key, owner, live_autoscaler.as_ref(), autoscaler).await?;
        } else {
            owned.deployments.write(key, owner, live.as_ref(), wanted).await?;
            owned.autoscalers.prune(&key.namespace, owner.uid).await?;
        }
        Ok(live.map(Workload::Deployment))
    }

    /// Returns the DaemonSet as it was before.
    async fn ensure_daemon_set(&self, wanted: DaemonSet) -> Result<Option<Workload>, Error> {
        let Self { context, owner, key, .. } = self;
        let live = context.owned.daemon_sets.find(key, owner).await?;
        context.owned.daemon_sets.write(key, owner, live.as_ref(), wanted).await?;
        context.owned.autoscalers.prune(&key.namespace, owner.uid).await?;
        Ok(live.map(Workload::DaemonSet))
    }

    /// A field that its only manager stops applying is reset, here to one replica. So a second manager takes the
    /// count over until the autoscaler does. It also lifts a count below the minimum, as no autoscaler leaves zero.
    async fn hand_over_replicas(&self, live: &Live<Deployment>, min: i32, autoscaled: bool) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Scale {
            replicas: i32,
        }
        let replicas = live.spec().replicas.unwrap_or(0);
        if autoscaled && replicas >= min {
            return Ok(());
        }
        let deployments = &self.context.owned.deployments;
        let patch = SpecPatch::for_uid(&live.uid, Scale { replicas: replicas.max(min) });
        let writer = Writer::new(self.context.runtime.client(), "portico-replicas");
        let applied = writer.apply(&deployments.resource, &self.key, patch).await;
        applied.map_err(|error| deployments.failed(&self.key, error))?;
        Ok(())
    }
}
