//! Watches the kinds that the extension server offers as `ExtensionRef` filters.

use portico_crds::ExtensionKind;
use portico_routing::ObjectId;
use portico_routing::api::CustomFilter;
use portico_runtime::{Cache, Runtime, Source, api_resource};
use serde_json::json;

#[derive(Clone)]
pub struct CustomFilters(Vec<Cache<CustomFilter>>);

impl CustomFilters {
    pub fn watch<'a>(
        runtime: &Runtime,
        kinds: impl Iterator<Item = &'a ExtensionKind>,
        changed: impl Fn(ObjectId, Option<CustomFilter>) + Clone + Send + 'static,
    ) -> Self {
        let watch = |ExtensionKind { group, version, kind, plural }: &ExtensionKind| {
            let resource = api_resource(group, version, kind, plural);
            let cache = Cache::watch_with(runtime, Source::new(resource.clone()).optional(), move |object| {
                let mut manifest = json!(object);
                (manifest["apiVersion"], manifest["kind"]) = (json!(resource.api_version), json!(resource.kind));
                CustomFilter::read(manifest)
            });
            let changed = changed.clone();
            cache.on_change(move |_, old, new| {
                new.or(old).inspect(|filter| changed(filter.id.clone(), new.cloned()));
            });
            cache
        };
        Self(kinds.map(watch).collect())
    }

    /// Waits for the first lists.
    pub async fn synced(&self) {
        futures::future::join_all(self.0.iter().map(Cache::synced)).await;
    }

    pub fn all(&self) -> Vec<CustomFilter> {
        self.0.iter().flat_map(Cache::all).map(|filter| (*filter).clone()).collect()
    }
}
