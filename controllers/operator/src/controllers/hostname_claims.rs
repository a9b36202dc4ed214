//! Writes down who holds each hostname of an exclusive Gateway, so that age no longer decides it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ApiResource, PostParams};
use kube::{Api, ResourceExt};
use portico_common::names;
use portico_crds::{HostnameClaim, HostnameClaimSpec};
use portico_routing::admission::Holding;
use portico_runtime::{Key, Queue, Requeue, apply};
use serde::Serialize;

use crate::context::Context;
use crate::context::adoption::{Orphan, adopt};
use crate::objects::patch::SpecPatch;
use crate::objects::{GATEWAY, Gateway};

const CONCURRENT_WRITES: usize = 8;
/// For each holder, since one that keeps renaming its routes could otherwise pile up claims without end.
const MOST_UNUSED_CLAIMS: usize = 1024;

static HOSTNAME_CLAIM: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<HostnameClaim>(&()));

pub(crate) fn start(context: &Arc<Context>) {
    let queue = Queue::default();
    let pending = queue.clone();
    context.on_gateway_change(move |key| pending.push(key));
    context.on_routes_change(&queue);
    context.control("hostname-claims", &queue, |context| context.gateways.keys(), reconcile);
}

async fn reconcile(context: Arc<Context>, key: Key) -> anyhow::Result<Requeue> {
    // The claims of a deleted Gateway are for the garbage collector.
    let Some(gateway) = context.gateways.get(&key).filter(|it| !it.deleting && context.is_ours(it)) else {
        return Ok(None);
    };
    let is_exclusive = context.is_exclusive(&gateway);
    let routes = if is_exclusive { context.routes_of(&gateway).await } else { Vec::new() };
    let mut claims = context.hostname_claims.in_namespace(&key.namespace);
    claims.retain(|claim| claim.spec.gateway_name == key.name);
    if !is_exclusive && claims.is_empty() {
        return Ok(None);
    }
    let orphans = orphans(&claims);
    if !orphans.is_empty() {
        adopt(&context, &gateway, &orphans).await?;
    }
    let exposure = context.exposure(&gateway, &routes);
    let Some(seconds) = exposure.release_after_seconds else { return Ok(None) };
    let (now, release_after) = (Timestamp::now(), SignedDuration::from_secs(seconds.into()));

    let usage = |claim: &HostnameClaimSpec| {
        match exposure.holders.get(claim.hostname.as_str()).filter(|holding| *holding.namespace == claim.holder) {
            Some(holding) if holding.is_used => Usage::Used,
            // A later namespace of the same name may be another team's.
            Some(_) if context.namespaces.get(&Key::cluster(&claim.holder)).is_some() => Usage::Unused,
            _ => Usage::Lost,
        }
    };
    let mut next_release: Requeue = None;
    let mut updates = Vec::new();
    for (claim, wanted) in renew(&claims, usage, now, release_after) {
        if let Some(since) = wanted.as_ref().and_then(|spec| spec.unused_since.as_ref()) {
            let left = Duration::try_from(release_after - now.duration_since(since.0)).unwrap_or_default();
            next_release = Some(next_release.map_or(left, |earlier| earlier.min(left)));
        }
        updates.push(update(&context, claim, wanted));
    }
    futures::stream::iter(updates).buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;

    let recorded: BTreeSet<&str> = claims.iter().map(|claim| claim.spec.hostname.as_str()).collect();
    let mut missing = Vec::new();
    for (hostname, holding) in &exposure.holders {
        if holding.is_used && !recorded.contains(&**hostname) {
            missing.push(create(&context, &gateway, hostname, holding));
        }
    }
    futures::stream::iter(missing).buffer_unordered(CONCURRENT_WRITES).try_collect::<()>().await?;
    Ok(next_release)
}

/// What a claim's holder does with its hostname.
#[derive(Clone, Copy)]
pub enum Usage {
    Used,
    Unused,
    /// The namespace is gone, or no longer holds the name.
    Lost,
}

/// Each claim with the spec that it should have, or `None` if it is to be released.
pub fn renew(
    claims: &[Arc<HostnameClaim>],
    usage: impl Fn(&HostnameClaimSpec) -> Usage,
    now: Timestamp,
    release_after: SignedDuration,
) -> Vec<(&HostnameClaim, Option<HostnameClaimSpec>)> {
    let mut claims: Vec<&HostnameClaim> = claims.iter().map(AsRef::as_ref).collect();
    claims.sort_by_key(|claim| Reverse(claim.spec.unused_since.as_ref().map(|since| since.0)));
    let mut unused: BTreeMap<&str, usize> = BTreeMap::new();
    let mut renewed = Vec::new();
    for claim in claims {
        let wanted = match usage(&claim.spec) {
            Usage::Used => claim.spec.renewed(true, now, release_after),
            // Only a stored time ranks a claim alike in every pass, so that a cache that is behind releases no more.
            Usage::Unused if claim.spec.unused_since.is_none() => claim.spec.renewed(false, now, release_after),
            Usage::Unused => {
                let count = unused.entry(&claim.spec.holder).or_default();
                *count += 1;
                if *count > MOST_UNUSED_CLAIMS { None } else { claim.spec.renewed(false, now, release_after) }
            }
            Usage::Lost => None,
        };
        renewed.push((claim, wanted));
    }
    renewed
}

fn orphans(claims: &[Arc<HostnameClaim>]) -> Vec<Orphan<'static>> {
    let ownerless = claims.iter().filter(|claim| claim.owner_references().is_empty());
    let orphan = |claim: &Arc<HostnameClaim>| {
        Some(Orphan { resource: &HOSTNAME_CLAIM, key: Key::of(&claim.metadata), uid: claim.uid()? })
    };
    ownerless.filter_map(orphan).collect()
}

/// Part of a merge patch, in which `None` removes the field.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClaimUse {
    unused_since: Option<Time>,
}

async fn update(context: &Context, claim: &HostnameClaim, wanted: Option<HostnameClaimSpec>) -> kube::Result<()> {
    let key = Key::of(&claim.metadata);
    match wanted {
        None => context.writer.delete(&HOSTNAME_CLAIM, &key, &claim.uid().unwrap_or_default()).await,
        Some(spec) if spec == claim.spec => Ok(()),
        Some(spec) => {
            // A cache that is behind must not stamp a claim again, which would change its rank.
            let patch = SpecPatch::for_version(claim.resource_version(), ClaimUse { unused_since: spec.unused_since });
            match context.writer.merge(&HOSTNAME_CLAIM, &key, patch).await {
                // The watch is about to bring the newer version, and with it another pass.
                Err(error) if apply::code(&error) == Some(409) => Ok(()),
                result => result,
            }
        }
    }
}

/// The name follows from the hostname, so a cache that is behind can never replace a holder.
async fn create(context: &Context, gateway: &Gateway, hostname: &str, holding: &Holding) -> anyhow::Result<()> {
    let spec = HostnameClaimSpec {
        gateway_name: gateway.key.name.clone(),
        hostname: hostname.to_owned(),
        holder: holding.namespace.to_string(),
        unused_since: None,
    };
    let mut claim = HostnameClaim::new(&names::hashed(&[&gateway.key.name, hostname]), spec);
    let owner = apply::owner_reference(&GATEWAY, &gateway.key.name, &gateway.uid);
    claim.metadata.owner_references = Some(vec![owner]);
    claim.metadata.labels = Some(names::gateway_labels(&gateway.key.name, &gateway.uid));
    let api = Api::<HostnameClaim>::namespaced(context.runtime.client(), &gateway.key.namespace);
    let parameters = PostParams { field_manager: Some(context.writer.manager().to_owned()), ..PostParams::default() };
    match api.create(&parameters, &claim).await {
        Err(error) if apply::code(&error) != Some(409) && !apply::is_namespace_terminating(&error) => Err(error.into()),
        _ => Ok(()),
    }
}
