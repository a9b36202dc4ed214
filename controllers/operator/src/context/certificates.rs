//! The Secrets that hold xDS certificates.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use portico_common::endpoints::TLS_DIR;
use portico_runtime::Key;
use portico_xds::bootstrap;

use super::Context;
use super::owned::Owner;
use crate::desired::pki::{Authority, Credential, Identity};
use crate::objects::live::Live;

/// How often expiry is looked at. It is far less than the third of a life that is left at renewal.
pub const CHECK_PERIOD: Duration = Duration::from_hours(1);
const AUTHORITY_SECRET: &str = "portico-xds-ca";

type Files = BTreeMap<String, String>;

pub fn authority_key(context: &Context) -> Key {
    Key::new(context.runtime.namespace(), AUTHORITY_SECRET)
}

pub fn on_authority_change(context: &Context, changed: impl Fn() + Send + 'static) {
    let authority = authority_key(context);
    context.owned.secrets.cache.on_change(move |key, _, _| {
        if *key == authority {
            changed();
        }
    });
}

/// Keeps a valid certificate for `identity`, and the trust bundle, in the Secret at `key`.
/// Returns false while there is no CA yet.
pub async fn ensure(
    context: &Context,
    key: &Key,
    owner: &Owner<'_>,
    identity: &Identity,
    metadata: ObjectMeta,
) -> anyhow::Result<bool> {
    let (secrets, now) = (&context.owned.secrets, now());
    let authority = Authority::from_files(&files(secrets.get(&authority_key(context)).as_ref()), now);
    if authority.is_empty() {
        return Ok(false);
    }
    let live = secrets.find(key, owner).await?;
    let stored = files(live.as_ref());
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
    let secret =
        Secret { metadata, type_: Some("kubernetes.io/tls".into()), data: Some(encode(files)), ..Default::default() };
    secrets.write(key, owner, live.as_ref(), secret).await?;
    Ok(true)
}

pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn files(secret: Option<&Live<Secret>>) -> Files {
    secret.and_then(|secret| secret.object().data).map(decode).unwrap_or_default()
}

pub fn decode(data: BTreeMap<String, ByteString>) -> Files {
    data.into_iter().filter_map(|(name, bytes)| Some((name, String::from_utf8(bytes.0).ok()?))).collect()
}

pub fn encode(files: Files) -> BTreeMap<String, ByteString> {
    files.into_iter().map(|(name, text)| (name, ByteString(text.into_bytes()))).collect()
}
