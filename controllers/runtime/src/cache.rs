//! A watched kind, reduced to a compact type as objects arrive.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::{Runtime, Source, apply, lock};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(10);
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) type WatchErrors = Family<[(&'static str, String); 1], Counter>;

pub fn api_resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// An object's place. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster(name: impl Into<String>) -> Self {
        Self::new("", name)
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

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
        runtime.spawn(&name, cache.clone().follow(runtime.clone(), source, not_ready, Box::new(reduce)));
        cache
    }

    async fn follow(
        self,
        runtime: Runtime,
        mut source: Source,
        mut not_ready: Option<super::NotReady>,
        reduce: Box<dyn Fn(DynamicObject) -> Option<T> + Send + Sync>,
    ) -> anyhow::Result<()> {
        let kind = &source.resource.kind.clone();
        let store = |mut object: DynamicObject| {
            let key = Key::of(&object.metadata);
            object.metadata.managed_fields = None;
            object.metadata.annotations.as_mut().map(|annotations| annotations.remove(LAST_APPLIED));
            self.set(&key, reduce(object));
            key
        };
        let complain = |error: &dyn fmt::Display| {
            warn!(kind, %error, "cannot watch; will retry");
            runtime.count_watch_error(kind);
        };
        let mut unlisted = BTreeSet::new();
        let mut retry = FIRST_RETRY;
        let mut events = source.events(&runtime);
        let mut returned = Box::pin(runtime.contact().returned());
        let (mut relists, mut relisting) = (runtime.0.relists.subscribe(), None);
        let mut pause_until = None;
        loop {
            let next = async {
                if let Some(time) = pause_until {
                    sleep_until(time).await;
                }
                events.next().await
            };
            let event = tokio::select! {
                Some(event) = next => Some(event),
                () = &mut returned => {
                    returned.set(runtime.contact().returned());
                    None
                }
                request = relists.recv() => {
                    relisting = request.ok();
                    None
                }
            };
            pause_until = None;
            let Some(event) = event else {
                (events, retry) = (source.events(&runtime), FIRST_RETRY);
                continue;
            };
            match event {
                Ok(Event::Init) => unlisted = self.keys().into_iter().collect(),
                Ok(Event::InitApply(object)) => drop(unlisted.remove(&store(object))),
                Ok(Event::InitDone) => {
                    std::mem::take(&mut unlisted).iter().for_each(|key| self.set(key, None));
                    self.0.synced.cancel();
                    not_ready.take();
                    relisting.take();
                    retry = FIRST_RETRY;
                }
                Ok(Event::Apply(object)) => {
                    store(object);
                    retry = FIRST_RETRY;
                }
                Ok(Event::Delete(object)) => self.set(&Key::of(&object.metadata), None),
                Err(error) => {
                    match status_code(&error) {
                        Some(404) => {
                            let tried = source.resource.version.clone();
                            match source.relocate(&runtime).await {
                                Ok(false) => {
                                    debug!(kind, "the cluster does not serve this kind");
                                    self.0.synced.cancel();
                                    not_ready.take();
                                    relisting.take();
                                }
                                Ok(true) if source.resource.version != tried => {}
                                Ok(true) => complain(&error),
                                Err(error) => complain(&error),
                            }
                            events = source.events(&runtime);
                        }
                        Some(410) => debug!(kind, "the watch fell behind; listing again"),
                        _ => complain(&error),
                    }
                    pause_until = Some(Instant::now() + retry.mul_f64(0.5 + fastrand::f64() / 2.0));
                    retry = LAST_RETRY.min(retry.mul_f64(1.5));
                }
            }
        }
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
        self.filter(|_| true)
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

pub fn map_event<T, U>(event: Event<T>, convert: impl FnOnce(T) -> U) -> Event<U> {
    match event {
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(convert(object)),
        Event::InitDone => Event::InitDone,
        Event::Apply(object) => Event::Apply(convert(object)),
        Event::Delete(object) => Event::Delete(convert(object)),
    }
}

pub fn status_code(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => apply::code(error),
        watcher::Error::WatchError(status) => Some(status.code),
        watcher::Error::NoResourceVersion => None,
    }
}
