//! Creates and renews the CA that signs the certificates of xDS.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use portico_crds::Reason;
use portico_runtime::{Key, Queue, Requeue};

use crate::context::Context;
use crate::context::certificates::{CHECK_PERIOD, authority_key, decode, encode, now, on_authority_change};
use crate::desired::installation_labels;
use crate::desired::pki::Authority;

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
    secret.labels_mut().extend(installation_labels(context.controller_name()));
    let written = match stored {
        Some(stored) if stored == secret => stored,
        Some(_) => api.replace(&key.name, &PostParams::default(), &secret).await?,
        None => api.create(&PostParams::default(), &secret).await?,
    };
    if renewed {
        context.runtime.events().normal(
            written.object_ref(&()),
            Reason::AuthorityCreated.as_str(),
            "Made a new xDS CA certificate",
        );
    }
    Ok(Some(CHECK_PERIOD))
}
