//! On OpenShift, keeps the DNSZones, the request for cloud credentials and the CA bundle that the cluster calls for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, PostParams};
use portico_common::json::remove_nulls;
use portico_common::names;
use portico_crds::{DNSZone, Visibility};
use portico_routing::api::Labels;
use portico_runtime::{Cache, Key, Queue, Requeue, Source, api_resource, apply};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::{debug, info, warn};

use crate::context::Context;
use crate::context::openshift::TRUSTED_CA;
use crate::desired::openshift::{credentials, zones};
use crate::desired::{installation_labels, pod};
use crate::objects::patch::{MetadataPatch, SpecPatch};

const REQUESTS_NAMESPACE: &str = "openshift-cloud-credential-operator";
/// Objects that are not Portico's are not watched, so their end is noticed by looking again.
const RECHECK: Duration = Duration::from_secs(60);

pub static CREDENTIALS_REQUEST: LazyLock<ApiResource> =
    LazyLock::new(|| api_resource("cloudcredential.openshift.io", "v1", "CredentialsRequest", "credentialsrequests"));

/// One kind of object that is made here. Unlike a proxy's objects, these are partly the administrator's to edit.
struct ManagedKind {
    resource: ApiResource,
    cache: Cache<Existing>,
}

#[derive(PartialEq)]
struct Existing {
    uid: String,
    labels: Labels,
    spec: Value,
}

enum Desired {
    /// An object without a spec, which has to keep these labels.
    Labels(Labels),
    /// `initial` is the spec to create. `enforced` is the part of it that has to stay so, as a merge patch.
    Spec { initial: Value, enforced: Value },
}

struct Kinds {
    zones: ManagedKind,
    requests: ManagedKind,
    bundles: ManagedKind,
}

pub(crate) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let key = || Key::cluster("cluster");
    let pending = queue.clone();
    let changed = move || pending.push(key());
    context.openshift.on_change(changed.clone());
    let (shared, was_allowed) = (context.clone(), Arc::new(AtomicBool::new(true)));
    context.openshift.on_change(move || {
        let is_allowed = shared.openshift.allows_controller();
        if was_allowed.swap(is_allowed, Ordering::Relaxed) && !is_allowed {
            warn!("OpenShift's feature gates switch Gateway API off, so the operator is idle until they change");
        }
    });

    let selector = format!("{}={}", names::CONTROLLER_LABEL, names::controller_label(context.controller_name()));
    let watch = |resource: ApiResource, namespace: &str| {
        let source = Source::new(resource.clone()).namespace(namespace).labels(&selector);
        let cache = Cache::watch_with(&context.runtime, source, |object| {
            let ObjectMeta { uid, labels, .. } = object.metadata;
            let spec = object.data.get("spec").cloned().unwrap_or_default();
            Some(Existing { uid: uid.unwrap_or_default(), labels: labels.unwrap_or_default(), spec })
        });
        cache.on_any_change(changed.clone());
        ManagedKind { resource, cache }
    };
    let kinds = Arc::new(Kinds {
        zones: watch(ApiResource::erase::<DNSZone>(&()), ""),
        requests: watch(CREDENTIALS_REQUEST.clone(), REQUESTS_NAMESPACE),
        bundles: watch(ApiResource::erase::<ConfigMap>(&()), context.runtime.namespace()),
    });
    context.control("openshift", &queue, move |_| vec![key()], move |context, _| reconcile(context, kinds.clone()));
}

async fn reconcile(context: Arc<Context>, kinds: Arc<Kinds>) -> anyhow::Result<Requeue> {
    let (config, settings, namespace) = (&context.openshift, &context.settings, context.runtime.namespace());
    let injection = pod::labels([("config.openshift.io/inject-trusted-cabundle", "true")]);
    let bundle = config.has_own_authorities().then_some(Desired::Labels(injection));
    kinds.bundles.ensure(&context, &Key::new(namespace, TRUSTED_CA), bundle).await?;

    if !settings.openshift.openshift_dns {
        return Ok(None);
    }
    // Without these objects nothing is known, which is no reason to delete a zone.
    let Some((platform, dns)) = config.cloud() else { return Ok(None) };
    let mut has_zones = false;
    for (name, visibility) in [("openshift-public", Visibility::Public), ("openshift-private", Visibility::Private)] {
        let zone = zones::zone(&platform, &dns, visibility, context.controller_name())
            .map(|spec| Desired::Spec { enforced: json!({"provider": spec["provider"]}), initial: spec });
        has_zones |= zone.is_some();
        kinds.zones.ensure(&context, &Key::cluster(settings.installation.qualify(name)), zone).await?;
    }
    let request =
        if has_zones { credentials::request(&platform, &dns, &settings.openshift.identity, namespace) } else { None };
    let request = request.map(|spec| Desired::Spec { initial: spec.clone(), enforced: spec });
    kinds
        .requests
        .ensure(&context, &Key::new(REQUESTS_NAMESPACE, settings.installation.qualify("portico")), request)
        .await?;
    Ok(has_zones.then_some(RECHECK))
}

impl ManagedKind {
    async fn ensure(&self, context: &Context, key: &Key, desired: Option<Desired>) -> anyhow::Result<()> {
        self.cache.synced().await;
        match (self.cache.get(key), desired) {
            (None, None) => {}
            (None, Some(desired)) => self.create(context, key, desired).await?,
            (Some(live), None) => {
                context.writer.delete(&self.resource, key, &live.uid).await?;
                info!(kind = self.resource.kind, object = %key, "deleted");
            }
            (Some(live), Some(Desired::Labels(labels))) => {
                if labels.iter().any(|(label, value)| live.labels.get(label) != Some(value)) {
                    self.merge(context, key, MetadataPatch { metadata: pod::metadata(&labels) }).await?;
                }
            }
            (Some(live), Some(Desired::Spec { enforced, .. })) => {
                if !is_merged(&live.spec, &enforced) {
                    self.merge(context, key, SpecPatch::new(enforced)).await?;
                }
            }
        }
        Ok(())
    }

    async fn merge(&self, context: &Context, key: &Key, patch: impl Serialize) -> kube::Result<()> {
        context.writer.merge(&self.resource, key, patch).await?;
        info!(kind = self.resource.kind, object = %key, "updated");
        Ok(())
    }

    async fn create(&self, context: &Context, key: &Key, desired: Desired) -> anyhow::Result<()> {
        let (api, kind) = (context.writer.api(&self.resource, key), &self.resource.kind);
        if api.get_metadata_opt(&key.name).await?.is_some() {
            debug!(kind, object = %key, "it exists without Portico's labels, and is left alone");
            return Ok(());
        }
        let mut object = DynamicObject::new(&key.name, &self.resource);
        object.labels_mut().extend(installation_labels(context.controller_name()));
        match desired {
            Desired::Labels(labels) => object.labels_mut().extend(labels),
            Desired::Spec { initial, .. } => {
                object.data = serde_json::to_value(SpecPatch::new(initial))?;
                remove_nulls(&mut object.data);
            }
        }
        match api.create(&PostParams::default(), &object).await {
            Ok(_) => info!(kind, object = %key, "created"),
            // The cloud credential operator is optional. The zones then say which Secret they lack.
            Err(error) if apply::code(&error) == Some(404) => debug!(kind, "the cluster has no place for it"),
            Err(error) => anyhow::bail!("cannot create {kind} {key}: {}", apply::describe(&error)),
        }
        Ok(())
    }
}

/// Whether a JSON merge patch would change nothing.
fn is_merged(live: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().all(|(name, field)| is_merged(&live[name], field)),
        _ => live == patch,
    }
}
