//! The Secrets of xDS: the CA's, and those that it issues.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use portico_common::endpoints::TLS_DIR;
use portico_runtime::{Key, Queue, Requeue};
use portico_xds::bootstrap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Context;
use super::owned::{Live, Owner};
use super::pki::{Authority, Credential, Identity};

/// How often expiry is looked at. It is far less than the third of a life that is left at renewal.
pub const CHECK_PERIOD: Duration = Duration::from_hours(1);
const AUTHORITY_SECRET: &str = "portico-xds-ca";

type Files = BTreeMap<String, String>;

fn authority_key(context: &Context) -> Key {
    Key::new(context.runtime.namespace(), AUTHORITY_SECRET)
}

pub(super) fn on_authority_change(context: &Context, changed: impl Fn() + Send + 'static) {
    let authority = authority_key(context);
    context.owned.secrets.cache.on_change(move |key, _, _| {
        if *key == authority {
            changed();
        }
    });
}

pub(super) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let (pending, key) = (queue.clone(), authority_key(context));
    on_authority_change(context, move || pending.push(key.clone()));
    context.control("xds-ca", &queue, |context| vec![authority_key(context)], reconcile);
}

/// Reads and writes past the cache, under a resource version: a CA made twice would lock out its first holders.
async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    let api = Api::<Secret>::namespaced(context.runtime.client(), &key.namespace);
    let stored = api.get_opt(&key.name).await?;
    let metadata = ObjectMeta { name: Some(key.name.clone()), ..ObjectMeta::default() };
    let mut secret = stored.clone().unwrap_or(Secret { metadata, ..Secret::default() });
    let mut authority = Authority::from_files(&decode(secret.data.take().unwrap_or_default()), now());
    let renewed = authority.renew(now(), context.settings.certificate_lifetime())?;
    secret.data = Some(encode(authority.files()));
    let labels = context.owned.secrets.labels().iter();
    secret.labels_mut().extend(labels.map(|(label, value)| ((*label).to_owned(), value.clone())));
    let written = match stored {
        Some(stored) if stored == secret => stored,
        Some(_) => api.replace(&key.name, &PostParams::default(), &secret).await?,
        None => api.create(&PostParams::default(), &secret).await?,
    };
    if renewed {
        context.runtime.events().normal(written.object_ref(&()), "AuthorityCreated", "Made a new xDS CA certificate");
    }
    Ok(Some(CHECK_PERIOD))
}

/// Keeps a valid certificate for `identity`, and the trust bundle, in the Secret at `key`.
/// Returns false while there is no CA yet.
pub(super) async fn ensure(
    context: &Context,
    key: &Key,
    owner: &Owner<'_>,
    identity: &Identity,
    metadata: Value,
) -> anyhow::Result<bool> {
    let (secrets, now) = (&context.owned.secrets, now());
    let authority = Authority::from_files(&files(secrets.cache.get(&authority_key(context)).as_deref()), now);
    if authority.is_empty() {
        return Ok(false);
    }
    let live = secrets.find(key, owner).await?;
    let stored = files(live.as_deref());
    let held = stored.get("tls.crt").zip(stored.get("tls.key")).and_then(|(crt, key)| Credential::parse(crt, key));
    let credential = match held.filter(|held| authority.still_good(held, identity, now)) {
        Some(held) => held,
        None => authority.issue(identity, now, context.settings.certificate_lifetime())?,
    };
    let files = [("tls.crt", credential.certificate), ("tls.key", credential.key), ("ca.crt", authority.bundle())];
    let mut files: Files = files.into_iter().map(|(name, text)| (name.to_owned(), text)).collect();
    if matches!(identity, Identity::Gateway { .. }) {
        files.extend(bootstrap::sds_files(TLS_DIR));
    }
    let secret = json!({"metadata": metadata, "type": "kubernetes.io/tls", "data": encode(files)});
    secrets.write(key, owner, live.as_deref(), secret).await?;
    Ok(true)
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn files(secret: Option<&Live>) -> Files {
    secret.and_then(|secret| BTreeMap::deserialize(&secret.body()["data"]).ok()).map(decode).unwrap_or_default()
}

fn decode(data: BTreeMap<String, ByteString>) -> Files {
    data.into_iter().filter_map(|(name, bytes)| Some((name, String::from_utf8(bytes.0).ok()?))).collect()
}

fn encode(files: Files) -> BTreeMap<String, ByteString> {
    files.into_iter().map(|(name, text)| (name, ByteString(text.into_bytes()))).collect()
}
