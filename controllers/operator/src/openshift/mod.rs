//! OpenShift: its configuration, and the DNSZones, cloud credentials and CA bundle that follow from it.

pub mod config;
pub mod credentials;
pub mod tls;
pub mod zones;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, PostParams};
use portico_common::json::remove_nulls;
use portico_common::names;
use portico_crds::{DNSZone, Visibility};
use portico_runtime::{Cache, Key, Queue, Requeue, Source, api_resource, apply};
use serde_json::{Value, json};
use tracing::{debug, info, warn};

pub use self::config::Config;
use crate::Context;

/// Where the operator's Pod has a token that the clouds accept from this cluster.
pub const TOKEN_DIR: &str = "/var/run/secrets/openshift/serviceaccount";
const SECRET: &str = "portico-cloud-credentials";
const TRUSTED_CA: &str = "portico-trusted-ca";
const REQUESTS_NAMESPACE: &str = "openshift-cloud-credential-operator";
/// Objects that are not Portico's are not watched, so their end is noticed by looking again.
const RECHECK: Duration = Duration::from_secs(60);

pub static CREDENTIALS_REQUEST: LazyLock<ApiResource> =
    LazyLock::new(|| api_resource("cloudcredential.openshift.io", "v1", "CredentialsRequest", "credentialsrequests"));

#[derive(clap::Args, Clone, Debug)]
#[group(id = "openshift")]
pub struct Settings {
    /// On OpenShift, whether to make DNSZones for the cluster's zones and to ask for cloud credentials
    #[arg(long, env = "PORTICO_OPENSHIFT_DNS", default_value_t = true, action = clap::ArgAction::Set)]
    pub openshift_dns: bool,
    #[command(flatten)]
    pub identity: credentials::Identity,
}

/// One kind of object that is made here. Unlike a proxy's objects, these are partly the administrator's to edit.
struct Made {
    resource: ApiResource,
    cache: Cache<Value>,
}

struct Kinds {
    zones: Made,
    requests: Made,
    bundles: Made,
}

pub fn start(context: &Arc<Context>) {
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
            let metadata = json!({"uid": object.metadata.uid, "labels": object.metadata.labels});
            Some(json!({"metadata": metadata, "spec": object.data["spec"]}))
        });
        cache.on_any_change(changed.clone());
        Made { resource, cache }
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
    let injection = json!({"metadata": {"labels": {"config.openshift.io/inject-trusted-cabundle": "true"}}});
    let bundle = config.has_own_authorities().then(|| (injection.clone(), injection));
    kinds.bundles.ensure(&context, &Key::new(namespace, TRUSTED_CA), bundle).await?;

    // Without these objects nothing is known, which is no reason to delete a zone.
    let Some((platform, dns)) = config.cloud().filter(|_| settings.openshift.openshift_dns) else { return Ok(None) };
    let mut has_zones = false;
    for (name, visibility) in [("openshift-public", Visibility::Public), ("openshift-private", Visibility::Private)] {
        let wanted = zones::zone(&platform, &dns, visibility).map(|mut spec| {
            spec["controllerName"] = json!(context.controller_name());
            (json!({"spec": spec}), json!({"spec": {"provider": spec["provider"]}}))
        });
        has_zones |= wanted.is_some();
        kinds.zones.ensure(&context, &Key::cluster(settings.installation.qualify(name)), wanted).await?;
    }
    let request = credentials::request(&platform, &dns, &settings.openshift.identity, namespace).filter(|_| has_zones);
    let key = Key::new(REQUESTS_NAMESPACE, settings.installation.qualify("portico"));
    kinds.requests.ensure(&context, &key, request.map(|spec| (json!({"spec": spec}), json!({"spec": spec})))).await?;
    Ok(has_zones.then_some(RECHECK))
}

impl Made {
    /// `wanted` is the object to create, and a merge patch with the part of it that has to stay so.
    async fn ensure(&self, context: &Context, key: &Key, wanted: Option<(Value, Value)>) -> anyhow::Result<()> {
        self.cache.synced().await;
        let (writer, resource, kind) = (&context.writer, &self.resource, &self.resource.kind);
        match (self.cache.get(key), wanted) {
            (None, None) => {}
            (Some(live), None) => {
                writer.delete(resource, key, live["metadata"]["uid"].as_str().unwrap_or_default()).await?;
                info!(kind, object = %key, "deleted");
            }
            (Some(live), Some((_, patch))) if is_merged(&live, &patch) => {}
            (Some(_), Some((_, patch))) => {
                writer.merge(resource, key, patch).await?;
                info!(kind, object = %key, "updated");
            }
            (None, Some((mut object, _))) => {
                (object["apiVersion"], object["kind"]) = (json!(resource.api_version), json!(kind));
                object["metadata"]["name"] = json!(key.name);
                for (label, value) in context.owned.secrets.labels() {
                    object["metadata"]["labels"][label] = json!(value);
                }
                remove_nulls(&mut object);
                let api = writer.api(resource, key);
                if api.get_metadata_opt(&key.name).await?.is_some() {
                    debug!(kind, object = %key, "it exists without Portico's labels, and is left alone");
                    return Ok(());
                }
                match api.create(&PostParams::default(), &serde_json::from_value(object)?).await {
                    Ok(_) => info!(kind, object = %key, "created"),
                    // The cloud credential operator is optional. The zones then say which Secret they lack.
                    Err(error) if apply::code(&error) == Some(404) => debug!(kind, "the cluster has no place for it"),
                    Err(error) => anyhow::bail!("cannot create {kind} {key}: {}", apply::describe(&error)),
                }
            }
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
