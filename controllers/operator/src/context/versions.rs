//! Confirms that a decision about a Gateway rests on current objects. Watches have no order among them, so the caches
//! can show a new Gateway beside GatewayParameters that were edited before it was created.

use std::sync::LazyLock;

use futures::future::try_join_all;
use kube::api::ApiResource;
use portico_crds::GatewayParameters;
use portico_runtime::Key;

use super::Context;
use crate::objects::{GATEWAY, GATEWAY_CLASS, Gateway};

static GATEWAY_PARAMETERS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<GatewayParameters>(&()));

/// The cached versions of a Gateway, its class, and the GatewayParameters of both.
#[derive(PartialEq)]
pub(crate) struct Versions(Vec<Version>);

/// It has the generation and not the resource version, which also changes with the status.
#[derive(PartialEq)]
struct Version {
    resource: &'static ApiResource,
    key: Key,
    uid: Option<String>,
    generation: Option<i64>,
}

impl Context {
    /// Call this before anything is decided from the caches.
    pub(crate) fn versions(&self, gateway: &Gateway) -> Versions {
        let (key, uid) = (gateway.key.clone(), Some(gateway.uid.clone()));
        let mut versions = vec![Version { resource: &GATEWAY, key, uid, generation: gateway.generation() }];
        let class = self.classes.get(&Key::cluster(gateway.class_name()));
        if let Some(class) = &class {
            let (key, uid) = (class.key.clone(), Some(class.uid.clone()));
            versions.push(Version { resource: &GATEWAY_CLASS, key, uid, generation: class.generation });
        }
        for parameters in self.parameters_of(gateway, class.as_deref()) {
            let metadata = &parameters.api.metadata;
            let (key, uid) =
                (Key::new(&metadata.namespace, &metadata.name), metadata.uid.as_deref().map(str::to_owned));
            versions.push(Version { resource: &GATEWAY_PARAMETERS, key, uid, generation: metadata.generation });
        }
        Versions(versions)
    }

    /// Asks the API server whether `versions` are still its own. If they are not, a watch is about to say so.
    pub(crate) async fn are_current(&self, gateway: &Gateway, versions: &Versions) -> kube::Result<bool> {
        // An object that was missing at first may have arrived in time for the decision.
        if self.versions(gateway) != *versions {
            return Ok(false);
        }
        let reads: Vec<_> = versions.0.iter().map(|version| self.is_current(version)).collect();
        Ok(!try_join_all(reads).await?.contains(&false))
    }

    async fn is_current(&self, version: &Version) -> kube::Result<bool> {
        let live = self.writer.api(version.resource, &version.key).get_metadata_opt(&version.key.name).await?;
        Ok(live.is_some_and(|live| live.metadata.uid == version.uid && live.metadata.generation == version.generation))
    }
}
