//! Leader election on a Lease.
//!
//! No two clocks are compared. A candidate takes the Lease once it has itself seen no change to it for the Lease's
//! duration, and the holder steps down when less than that has passed since it *sent* its last successful renewal.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Fence, Runtime};

const LEASE_SECONDS: i32 = 15;
const STEP_DOWN_AFTER: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Election {
    api: Api<Lease>,
    name: String,
    owner: Option<OwnerReference>,
    identity: String,
    leading: watch::Sender<bool>,
    fence: Fence,
    gauge: Gauge,
}

/// The Lease's resource version, and since when this replica has seen it.
type Observation = Option<(Option<String>, Instant)>;

impl Election {
    pub(super) fn new(
        runtime: &Runtime,
        name: &str,
        owner: Option<OwnerReference>,
        leading: watch::Sender<bool>,
        gauge: Gauge,
    ) -> Self {
        let api = Api::namespaced(runtime.client(), runtime.namespace());
        let (identity, fence) = (runtime.identity().to_owned(), runtime.fence());
        Self { api, name: name.to_owned(), owner, identity, leading, fence, gauge }
    }

    pub(super) async fn run(self, shutdown: CancellationToken) -> anyhow::Result<()> {
        let (claims, claimed_until) = watch::channel(None);
        tokio::select! {
            () = shutdown.cancelled() => {}
            () = self.campaign(claims) => {}
            () = self.announce(claimed_until) => {}
        }
        self.fence.close_at(Instant::now());
        self.set_leading(false);
        match timeout(REQUEST_TIMEOUT, self.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!(lease = self.name, %error, "cannot release the lease"),
            Err(_) => warn!(lease = self.name, "releasing the lease timed out"),
        }
        Ok(())
    }

    async fn campaign(&self, claimed_until: watch::Sender<Option<Instant>>) {
        let mut seen = None;
        loop {
            let started = Instant::now();
            match timeout(REQUEST_TIMEOUT, self.claim(&mut seen)).await {
                Ok(Ok(held)) => {
                    claimed_until.send_replace(held.then_some(started + STEP_DOWN_AFTER));
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
                Ok(Err(error)) => warn!(lease = self.name, %error, "cannot claim the lease"),
                Err(_) => warn!(lease = self.name, "claiming the lease timed out"),
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Runs beside [`campaign`](Self::campaign), so that a hanging request cannot delay stepping down.
    async fn announce(&self, mut claimed_until: watch::Receiver<Option<Instant>>) {
        loop {
            let deadline = claimed_until.borrow_and_update().filter(|deadline| *deadline > Instant::now());
            self.fence.close_at(deadline.unwrap_or_else(Instant::now));
            self.set_leading(deadline.is_some());
            tokio::select! {
                _ = claimed_until.changed() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            }
        }
    }

    fn set_leading(&self, leading: bool) {
        if self.leading.send_if_modified(|was| std::mem::replace(was, leading) != leading) {
            self.gauge.set(leading.into());
            info!(lease = self.name, "{}", if leading { "became the leader" } else { "no longer the leader" });
        }
    }

    async fn claim(&self, seen: &mut Observation) -> kube::Result<bool> {
        let Some(mut lease) = self.api.get_opt(&self.name).await? else {
            // A deleted Lease may still have a holder that has not noticed.
            let duration = Duration::from_secs(LEASE_SECONDS.unsigned_abs().into());
            if seen.is_some() && !*self.leading.borrow() && unchanged_for(seen, None) < duration {
                return Ok(false);
            }
            let owner_references = self.owner.clone().map(|owner| vec![owner]);
            let metadata = ObjectMeta { name: Some(self.name.clone()), owner_references, ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(self.held(LeaseSpec::default())) };
            return self.api.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        let spec = lease.spec.take().unwrap_or_default();
        let unchanged = unchanged_for(seen, lease.metadata.resource_version.clone());
        let duration = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs().into());
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if !holder.is_empty() && holder != self.identity && unchanged < duration {
            return Ok(false);
        }
        lease.spec = Some(self.held(spec));
        self.api.replace(&self.name, &PostParams::default(), &lease).await.map(|_| true)
    }

    fn held(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = MicroTime(jiff::Timestamp::now());
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        LeaseSpec { renew_time: Some(now), lease_duration_seconds: Some(LEASE_SECONDS), ..spec }
    }

    async fn release(&self) -> kube::Result<()> {
        let Some(mut lease) = self.api.get_opt(&self.name).await? else { return Ok(()) };
        if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity)) {
            spec.holder_identity = None;
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

fn unchanged_for(seen: &mut Observation, version: Option<String>) -> Duration {
    seen.take_if(|(known, _)| *known != version);
    seen.get_or_insert((version, Instant::now())).1.elapsed()
}
