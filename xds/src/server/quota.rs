//! What the proxies of one Gateway may take of the server between them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use portico_routing::Key;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::hub::STREAMS_PER_GATEWAY;
use super::identity::Identity;

/// Envoy makes a connection for each stream. The rest is room for the next streams to be told that there are too many.
pub(super) const CONNECTIONS: usize = STREAMS_PER_GATEWAY + 512;
/// Of one request, and of all that are being read. A reconnecting proxy lists every resource of a type in one.
pub(super) const REQUEST_BYTES: usize = 64 << 20;
/// Of what streams hold beyond what their configuration accounts for.
const EXCESS_BYTES: usize = 64 << 20;

pub(super) struct Quota {
    connections: Arc<Semaphore>,
    reading: Arc<Semaphore>,
    excess: AtomicUsize,
}

impl Quota {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            connections: Arc::new(Semaphore::new(CONNECTIONS)),
            reading: Arc::new(Semaphore::new(REQUEST_BYTES)),
            excess: AtomicUsize::new(0),
        })
    }

    pub fn room_for_connection(&self) -> Option<OwnedSemaphorePermit> {
        self.connections.clone().try_acquire_owned().ok()
    }

    /// Waits for its turn. `bytes` is at most [`REQUEST_BYTES`].
    pub async fn room_to_read(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.reading.clone().acquire_many_owned(bytes.try_into().ok()?).await.ok()
    }
}

/// One stream's part of the excess.
pub(super) struct Share {
    quota: Arc<Quota>,
    bytes: usize,
}

impl Share {
    pub fn of(quota: Arc<Quota>) -> Self {
        Self { quota, bytes: 0 }
    }

    /// Returns false, and stays as it was, if the quota has no room for that.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let resized = |total: usize| Some(total - self.bytes + bytes).filter(|total| *total <= EXCESS_BYTES);
        let fits = self.quota.excess.fetch_update(Ordering::Relaxed, Ordering::Relaxed, resized).is_ok();
        if fits {
            self.bytes = bytes;
        }
        fits
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// By Gateway and UID, so that the certificate of a deleted Gateway takes nothing from its successor. Certificates that
/// name no Gateway share one.
#[derive(Default)]
pub(super) struct Quotas(HashMap<Option<Holder>, Weak<Quota>>);

type Holder = (Key, Option<String>);

impl Quotas {
    pub fn of(&mut self, identity: Option<&Identity>) -> Arc<Quota> {
        let holder = identity.map(|identity| (identity.gateway.clone(), identity.uid.clone()));
        if let Some(quota) = self.0.get(&holder).and_then(Weak::upgrade) {
            return quota;
        }
        self.0.retain(|_, quota| quota.strong_count() > 0);
        let quota = Quota::new();
        self.0.insert(holder, Arc::downgrade(&quota));
        quota
    }
}
