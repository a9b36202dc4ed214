//! A watched kind, reduced to a compact type as objects arrive.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::ExponentialBuilder;
use kube::api::{DynamicObject, ListParams};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use crate::watch::{Collection, Event, Failure, Handler, Version, Watch};
use crate::{Key, NotReady, Runtime, Source, apply, lock};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

type Listener<T> = Box<dyn Fn(&Key, Option<&T>, Option<&T>) + Send>;

/// A kind that the cluster does not serve counts as empty, and is picked up when it appears.
pub struct Cache<T>(Arc<Shared<T>>);

struct Shared<T> {
    objects: Mutex<BTreeMap<Key, Arc<T>>>,
    listeners: Mutex<Vec<Listener<T>>>,
    synced: CancellationToken,
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: PartialEq + Send + Sync + 'static> Cache<T> {
    /// Holds each object as a `T`. One that does not parse is logged and left out.
    pub fn watch(runtime: &Runtime, source: Source) -> Self
    where
        T: DeserializeOwned,
    {
        let resource = source.resource.clone();
        Self::watch_with(runtime, source, move |mut object| {
            let key = Key::of(&object.metadata);
            object.types =
                Some(kube::api::TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() });
            serde_json::to_value(object)
                .and_then(serde_json::from_value)
                .inspect_err(|error| warn!(kind = resource.kind, object = %key, %error, "cannot read an object"))
                .ok()
        })
    }

    /// Holds what `reduce` makes of each object. The process is not ready until the first list is complete.
    pub fn watch_with(
        runtime: &Runtime,
        source: Source,
        reduce: impl Fn(DynamicObject) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let shared =
            Shared { objects: Mutex::default(), listeners: Mutex::default(), synced: CancellationToken::new() };
        let cache = Self(Arc::new(shared));
        let name = format!("{} watch", source.resource.kind);
        let not_ready = if source.is_optional { None } else { Some(runtime.not_ready(&name)) };
        if let Some(first_lists) = &runtime.first_lists {
            lock(first_lists).push(cache.0.synced.clone());
        }
        let filler = Filler {
            cache: cache.clone(),
            runtime: runtime.clone(),
            source,
            reduce: Box::new(reduce),
            not_ready,
            unlisted: BTreeSet::new(),
        };
        Watch::spawn(runtime, &name, filler);
        cache
    }

    fn set(&self, key: &Key, new: Option<T>) {
        let new = new.map(Arc::new);
        let old = match &new {
            Some(new) => lock(&self.0.objects).insert(key.clone(), new.clone()),
            None => lock(&self.0.objects).remove(key),
        };
        if old != new {
            lock(&self.0.listeners).iter().for_each(|listener| listener(key, old.as_deref(), new.as_deref()));
        }
    }

    /// Calls `listener` with the old and the new value after each change. It may read any cache.
    pub fn on_change(&self, listener: impl Fn(&Key, Option<&T>, Option<&T>) + Send + 'static) {
        lock(&self.0.listeners).push(Box::new(listener));
    }

    pub fn on_any_change(&self, listener: impl Fn() + Send + 'static) {
        self.on_change(move |_, _, _| listener());
    }

    /// Resolves once the first list is complete.
    pub async fn synced(&self) {
        self.0.synced.cancelled().await;
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        lock(&self.0.objects).get(key).cloned()
    }

    pub fn count(&self) -> usize {
        lock(&self.0.objects).len()
    }

    pub fn keys(&self) -> Vec<Key> {
        lock(&self.0.objects).keys().cloned().collect()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        lock(&self.0.objects).values().cloned().collect()
    }

    /// The objects that `wanted` accepts, in key order. It must not use this cache.
    pub fn filter(&self, wanted: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        lock(&self.0.objects).values().filter(|object| wanted(object)).cloned().collect()
    }

    pub fn find_map<U>(&self, find: impl Fn(&T) -> Option<U>) -> Option<U> {
        lock(&self.0.objects).values().find_map(|object| find(object))
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        let objects = lock(&self.0.objects);
        let from_here = objects.range(Key::new(namespace, "")..);
        from_here.take_while(|(key, _)| key.namespace == namespace).map(|(_, object)| object.clone()).collect()
    }
}

/// Keeps a cache in step with its watch.
struct Filler<T> {
    cache: Cache<T>,
    runtime: Runtime,
    source: Source,
    reduce: Box<dyn Fn(DynamicObject) -> Option<T> + Send + Sync>,
    not_ready: Option<NotReady>,
    /// The objects that the list under way has not shown yet.
    unlisted: BTreeSet<Key>,
}

impl<T: PartialEq + Send + Sync + 'static> Handler for Filler<T> {
    const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(5))
        .with_factor(1.5)
        .with_jitter()
        .without_max_times();

    async fn begin_list(&mut self) -> anyhow::Result<Option<(Collection, ListParams)>> {
        self.unlisted = self.cache.keys().into_iter().collect();
        Ok(Some((self.source.collection(self.runtime.client()), self.source.list_params())))
    }

    async fn end_list(&mut self, _: Version) -> anyhow::Result<()> {
        for key in std::mem::take(&mut self.unlisted) {
            self.cache.set(&key, None);
        }
        self.mark_synced();
        Ok(())
    }

    async fn take(&mut self, event: Event) {
        match event {
            Event::Applied(raw) => {
                let key = Key::of(&raw.metadata);
                self.unlisted.remove(&key);
                match self.source.parse(&raw) {
                    Ok(object) => self.store(&key, object),
                    Err(error) => {
                        warn!(kind = self.source.resource.kind, object = %key, %error, "cannot read an object");
                        self.cache.set(&key, None);
                    }
                }
            }
            Event::Deleted(raw) => self.cache.set(&Key::of(&raw.metadata), None),
            Event::Reached(_) => {}
        }
    }

    async fn failed(&mut self, error: &anyhow::Error) -> Failure {
        match error.downcast_ref().and_then(apply::code) {
            Some(404) => return self.relocate(error).await,
            Some(410) => debug!(kind = self.source.resource.kind, "the watch fell behind; listing again"),
            _ => self.report(error),
        }
        Failure::Interrupted
    }
}

impl<T: PartialEq + Send + Sync + 'static> Filler<T> {
    fn store(&self, key: &Key, mut object: DynamicObject) {
        object.metadata.managed_fields = None;
        if let Some(annotations) = &mut object.metadata.annotations {
            annotations.remove(LAST_APPLIED);
        }
        self.cache.set(key, (self.reduce)(object));
    }

    fn mark_synced(&mut self) {
        self.cache.0.synced.cancel();
        self.not_ready = None;
    }

    /// A 404 may mean that the kind is not served, that it is served at another version, or nothing at all.
    async fn relocate(&mut self, not_found: &anyhow::Error) -> Failure {
        let tried = self.source.resource.version.clone();
        match self.source.relocate(&self.runtime).await {
            Ok(false) => {
                debug!(kind = self.source.resource.kind, "the cluster does not serve this kind");
                self.mark_synced();
                return Failure::NotServed;
            }
            Ok(true) if self.source.resource.version != tried => {}
            Ok(true) => self.report(not_found),
            Err(error) => self.report(&error),
        }
        Failure::Interrupted
    }

    fn report(&self, error: &dyn fmt::Display) {
        let kind = &self.source.resource.kind;
        warn!(kind, %error, "cannot watch; will retry");
        self.runtime.count_watch_error(kind);
    }
}
