//! Runs one worker for each DNSZone while this replica leads, and starts it afresh when its credentials change.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use portico_crds::DNSZoneSpec;
use portico_dns::{Backoff, Credentials, ErrorKind, OwnerId, ProviderError};
use portico_runtime::{Key, lock};
use tokio::task::{AbortHandle, JoinSet};
use tracing::{Instrument, error_span, warn};

use super::connect::{self, IDENTIFYING_NAMESPACE};
use super::worker::Worker;
use crate::dns::objects::Zone;
use crate::dns::state::Dns;

/// The credentials that a zone had last, and its spec at the time.
type LastCredentials = Arc<Mutex<Option<(DNSZoneSpec, Credentials)>>>;

/// A worker's task, and what it was started with.
struct RunningWorker {
    zone: Arc<Zone>,
    conflicting_zone: Option<Key>,
    task: AbortHandle,
}

pub(crate) async fn run(dns: Arc<Dns>) -> anyhow::Result<()> {
    let mut active = dns.context.active.clone();
    while active.wait_for(|active| *active).await.is_ok() {
        tokio::select! {
            biased;
            _ = active.changed() => {}
            Err(error) = supervise(&dns) => return Err(error),
        }
        let results = std::mem::take(&mut *lock(&dns.results));
        for zone in results.keys() {
            dns.metrics.forget(&zone.name);
            dns.vanished.forget(zone);
        }
    }
    Ok(())
}

/// Stopping a worker at any point is safe, as a crash is.
async fn supervise(dns: &Arc<Dns>) -> anyhow::Result<Infallible> {
    dns.caches.synced().await;
    let owner = default_owner(dns).await;
    let mut changes = dns.changes.subscribe();
    let mut tasks = JoinSet::new();
    let mut workers: BTreeMap<Key, RunningWorker> = BTreeMap::new();
    let mut credentials: BTreeMap<String, LastCredentials> = BTreeMap::new();
    let mut http = dns.context.openshift.http();
    loop {
        let earlier_http = std::mem::replace(&mut http, dns.context.openshift.http());
        let zones = dns.zones();
        workers.retain(|key, RunningWorker { zone, conflicting_zone, task }| {
            let is_current = http == earlier_http
                && dns.zones.get(key).is_some_and(|current| current.version() == zone.version())
                && zones.conflicting(zone) == conflicting_zone.as_ref();
            if !is_current {
                task.abort();
                lock(&dns.results).remove(key);
                dns.metrics.forget(&key.name);
            }
            is_current
        });
        credentials.retain(|uid, _| zones.0.iter().any(|zone| zone.uid == *uid));
        for zone in &zones.0 {
            let start = || {
                let last = credentials.entry(zone.uid.clone()).or_default().clone();
                let work = dns.context.runtime.fence().guard(work(dns.clone(), zone.clone(), owner.clone(), last));
                let task = tasks.spawn(
                    work.instrument(error_span!("reconcile", controller = "dns-zone-worker", object = %zone.key)),
                );
                RunningWorker { zone: zone.clone(), conflicting_zone: zones.conflicting(zone).cloned(), task }
            };
            workers.entry(zone.key.clone()).or_insert_with(start);
        }
        tokio::select! {
            changed = changes.changed() => changed?,
            Some(Err(error)) = tasks.join_next() => anyhow::ensure!(error.is_cancelled(), error),
        }
    }
}

async fn default_owner(dns: &Dns) -> OwnerId {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));
    loop {
        match Api::<Namespace>::all(dns.context.runtime.client()).get_metadata(IDENTIFYING_NAMESPACE).await {
            Ok(found) => {
                return OwnerId::derive(&found.metadata.uid.unwrap_or_default(), dns.context.controller_name());
            }
            Err(error) => warn!(%error, "cannot identify the cluster, so no DNS zone is written; will retry"),
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}

async fn work(dns: Arc<Dns>, zone: Arc<Zone>, owner: OwnerId, last: LastCredentials) -> Infallible {
    let mut worker = Worker::new(dns.clone(), zone.clone(), owner);
    let Some(key) = connect::secret_key(&zone, dns.context.runtime.namespace()) else {
        return worker.run(Ok(Credentials::default())).await;
    };
    let secrets = Api::<Secret>::namespaced(dns.context.runtime.client(), &key.namespace);
    let mut versions = watcher::watch_object(secrets, &key.name).default_backoff().boxed();
    let mut current: Option<Result<Credentials, ProviderError>> = None;
    loop {
        let rotation = async {
            while let Some(version) = versions.next().await {
                let new = match version {
                    Ok(secret) => credentials_from(&zone, &key, secret, &last),
                    // The credentials in hand stay good while the API server is away.
                    Err(_) if current.is_some() => continue,
                    Err(_) => Err(ProviderError::new(ErrorKind::Retryable, format!("cannot read Secret {key}"))),
                };
                if current.as_ref() != Some(&new) {
                    return new;
                }
            }
            std::future::pending().await
        };
        let new = match current.clone() {
            None => rotation.await,
            Some(credentials) => tokio::select! {
                new = rotation => new,
                never = worker.run(credentials) => match never {},
            },
        };
        current = Some(new);
    }
}

/// A zone whose Secret is deleted along with it finishes its deletions with the credentials that it had.
fn credentials_from(
    zone: &Zone,
    key: &Key,
    secret: Option<Secret>,
    last: &LastCredentials,
) -> Result<Credentials, ProviderError> {
    let mut last = lock(last);
    if let Some((spec, credentials)) = &*last
        && secret.is_none()
        && zone.is_deleting
        && *spec == zone.spec
    {
        return Ok(credentials.clone());
    }
    let credentials = connect::credentials(key, secret)?;
    *last = Some((zone.spec.clone(), credentials.clone()));
    Ok(credentials)
}
