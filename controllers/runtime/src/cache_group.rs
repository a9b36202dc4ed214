//! Caches that are waited for together.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::{Runtime, lock};

/// Each token is cancelled when its cache's first list is complete.
pub(crate) type FirstLists = Arc<Mutex<Vec<CancellationToken>>>;

/// Every cache that is started through [`runtime`](Self::runtime) registers itself here, so none can be forgotten.
/// Groups are separate, so that a kind which cannot be listed holds up only the controllers that read it.
#[derive(Clone)]
pub struct CacheGroup {
    runtime: Runtime,
    first_lists: FirstLists,
}

impl CacheGroup {
    pub fn new(runtime: &Runtime) -> Self {
        let first_lists = FirstLists::default();
        Self {
            runtime: Runtime { shared: runtime.shared.clone(), first_lists: Some(first_lists.clone()) },
            first_lists,
        }
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Resolves once every cache that has registered so far has completed its first list.
    pub async fn synced(&self) {
        let first_lists = lock(&self.first_lists).clone();
        for first_list in first_lists {
            first_list.cancelled().await;
        }
    }
}
