//! Keeps calls within Route53's five a second.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use tokio::sync::Semaphore;

const REQUESTS_PER_SECOND: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct Quota {
    calls: Arc<Semaphore>,
    /// One fewer, so that a changed address never waits behind listings and polls.
    reads: Arc<Semaphore>,
}

impl Quota {
    /// The limit is the account's. Keys do not tell which account is theirs, so all zones at an endpoint share one.
    pub fn shared(endpoint: Option<String>) -> Arc<Self> {
        static QUOTAS: Mutex<BTreeMap<Option<String>, Weak<Quota>>> = Mutex::new(BTreeMap::new());
        let mut quotas = QUOTAS.lock().unwrap_or_else(PoisonError::into_inner);
        quotas.retain(|_, quota| quota.strong_count() > 0);
        quotas.get(&endpoint).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (calls, reads) = (Semaphore::new(REQUESTS_PER_SECOND), Semaphore::new(REQUESTS_PER_SECOND - 1));
            let quota = Arc::new(Self { calls: calls.into(), reads: reads.into() });
            quotas.insert(endpoint, Arc::downgrade(&quota));
            quota
        })
    }

    /// A call holds its slot until a second after its reply. That keeps the rate within the limit as the service
    /// sees it, whatever the latency.
    pub async fn spend<T>(self: &Arc<Self>, access: Access, call: impl Future<Output = T>) -> T {
        let read = if access == Access::Read { Some(self.reads.clone().acquire_owned().await) } else { None };
        let held = (self.calls.clone().acquire_owned().await, read, self.clone());
        let result = call.await;
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            drop(held);
        });
        result
    }
}
