//! Watches the kinds that the extension server offers as `ExtensionRef` filters.

use kube::api::TypeMeta;
use portico_crds::ExtensionKind;
use portico_routing::ObjectId;
use portico_routing::api::CustomFilter;
use portico_runtime::{Cache, CacheGroup, Runtime, Source, api_resource};
use serde_json::json;

#[derive(Clone)]
pub struct CustomFilters {
    caches: Vec<Cache<CustomFilter>>,
    group: CacheGroup,
}

impl CustomFilters {
    pub fn watch<'a>(
        runtime: &Runtime,
        kinds: impl Iterator<Item = &'a ExtensionKind>,
        changed: impl Fn(ObjectId, Option<CustomFilter>) + Clone + Send + 'static,
    ) -> Self {
        let cache_group = CacheGroup::new(runtime);
        let watch = |ExtensionKind { group, version, kind, plural }: &ExtensionKind| {
            let resource = api_resource(group, version, kind, plural);
            let cache = Cache::watch_with(
                cache_group.runtime(),
                Source::new(resource.clone()).optional(),
                move |mut object| {
                    object.types =
                        Some(TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() });
                    CustomFilter::read(json!(object))
                },
            );
            let changed = changed.clone();
            cache.on_change(move |_, old, new| {
                if let Some(filter) = new.or(old) {
                    changed(filter.id.clone(), new.cloned());
                }
            });
            cache
        };
        Self { caches: kinds.map(watch).collect(), group: cache_group }
    }

    /// Waits for the first lists.
    pub async fn synced(&self) {
        self.group.synced().await;
    }

    pub fn all(&self) -> Vec<CustomFilter> {
        self.caches.iter().flat_map(Cache::all).map(|filter| (*filter).clone()).collect()
    }
}
