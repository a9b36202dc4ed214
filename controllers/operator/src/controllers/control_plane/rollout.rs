//! Moves Gateways to the wanted revision, and removes the revisions that they have left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::ApiResource;
use portico_crds::{Condition, ConditionType, ControlPlaneRevision, Reason, UpdateStrategy};
use portico_runtime::{Key, Requeue, apply, lock};
use tracing::{info, warn};

use super::moves::{Member, Pods, Steps, Update};
use crate::context::Context;
use crate::context::revisions::readiness;
use crate::objects::patch::MetadataPatch;
use crate::objects::placement::{PIN_ANNOTATION, Placement, PlacementEdit};
use crate::objects::{GATEWAY, Gateway};

/// How often the deadline of moves is looked at.
const MOVE_PERIOD: Duration = Duration::from_secs(2);

/// When this leader first moved each Gateway towards one target, or found it moving.
#[derive(Default)]
pub(super) struct MoveTimes {
    target: String,
    since: BTreeMap<Key, Timestamp>,
}

impl MoveTimes {
    fn of(&self, gateway: &Key, target: &str) -> Option<Timestamp> {
        if self.target == target { self.since.get(gateway).copied() } else { None }
    }

    fn record(&mut self, update: &Update<'_>, steps: &Steps) {
        if self.target != update.target || steps.remaining == 0 {
            *self = Self { target: update.target.to_owned(), since: BTreeMap::new() };
        }
        let started = steps.start.iter().filter(|(_, revision, _)| revision == update.target).map(|(key, ..)| key);
        for key in started.chain(&steps.under_way) {
            self.since.entry(key.clone()).or_insert(update.now);
        }
    }
}

fn member(context: &Context, gateway: &Gateway, moving_since: Option<Timestamp>) -> Option<Member> {
    let placement = &gateway.placement;
    let revision = placement.revision.clone().filter(|name| context.our_revision(name).is_some())?;
    let programmed =
        Condition::find(&gateway.status.conditions, ConditionType::Programmed).is_some_and(Condition::is_true);
    Some(Member {
        key: gateway.key.clone(),
        pods: pods(context, gateway, &revision),
        revision,
        pin: placement.pin.clone(),
        last_move: placement.last_move.clone(),
        programmed,
        moving_since,
    })
}

fn pods(context: &Context, gateway: &Gateway, revision: &str) -> Pods {
    let mut workloads = context.owned.workloads(|cache| cache.in_namespace(&gateway.key.namespace));
    workloads.retain(|workload| workload.is_owned_by(&gateway.uid));
    if !workloads.iter().any(|workload| workload.has_ready_pod()) {
        Pods::NoneReady
    } else if workloads.iter().all(|workload| workload.revision() == Some(revision) && workload.is_rolled_out()) {
        Pods::Current
    } else {
        Pods::Mixed
    }
}

/// Takes the next steps towards `target`, and returns the ControlPlane's `Updated`.
pub(super) async fn advance(
    context: &Context,
    move_times: &Mutex<MoveTimes>,
    strategy: &UpdateStrategy,
    target: &str,
    target_ready: &Condition,
) -> kube::Result<(Condition, Requeue)> {
    let mut concerned = context.gateways.filter(|gateway| {
        let placement = &gateway.placement;
        placement.revision.as_deref() != Some(target) || placement.pin.is_some() || placement.last_move.is_some()
    });
    concerned.retain(|gateway| !gateway.deleting && context.is_ours(gateway));
    let moving_since = |gateway: &Gateway| lock(move_times).of(&gateway.key, target);
    let members: Vec<Member> =
        concerned.iter().filter_map(|gateway| member(context, gateway, moving_since(gateway))).collect();
    let ready = context.our_revisions().into_iter().filter(|it| readiness(it).is_some_and(Condition::is_true));
    let mut ready: BTreeSet<String> = ready.map(|revision| revision.name_any()).collect();
    ready.retain(|name| name != target || target_ready.is_true());
    let update = Update {
        target,
        ready,
        max_concurrent: strategy.max_concurrent_gateways.unwrap_or(3).into(),
        deadline: SignedDuration::from_secs(strategy.progress_deadline_seconds.unwrap_or(600).into()),
        now: Timestamp::now(),
    };
    let steps = update.steps(&members);
    lock(move_times).record(&update, &steps);
    for (key, revision, record) in &steps.start {
        info!(gateway = %key, revision, "moving");
        edit(context, key, Placement::patch(Some(revision), Some(record))).await?;
    }
    for key in &steps.finish {
        edit(context, key, Placement::finish_move_patch()).await?;
    }

    let not_yet = |reason: Reason, message: String| Condition::new(ConditionType::Updated, false, reason, message);
    let updated = if !target_ready.is_true() {
        let reason =
            if target_ready.reason == Reason::Progressing { Reason::Progressing } else { Reason::RevisionFailed };
        not_yet(reason, format!("Revision {target} is not ready: {}", target_ready.message))
    } else if let Some((gateway, fault)) = &steps.halted_by {
        let remedy = format!("Repair it, annotate it with {PIN_ANNOTATION}, or set spec.updateStrategy.rollbackTo");
        not_yet(Reason::Halted, format!("Gateway {gateway} {fault} on revision {target}, so no other moves. {remedy}"))
    } else if steps.remaining > 0 {
        not_yet(
            Reason::Progressing,
            format!("Gateways that have yet to move to revision {target}: {}", steps.remaining),
        )
    } else {
        Condition::new(
            ConditionType::Updated,
            true,
            Reason::Updated,
            format!("Revision {target} has all Gateways{}", pins(context, &members)),
        )
    };
    Ok((updated, (steps.remaining > 0).then_some(MOVE_PERIOD)))
}

/// A Gateway that refuses the edit, as one with no room for another annotation does, must not stop the others' moves.
async fn edit(context: &Context, gateway: &Key, patch: MetadataPatch<PlacementEdit>) -> kube::Result<()> {
    match context.writer.merge(&GATEWAY, gateway, patch).await {
        Err(error) if matches!(apply::code(&error), Some(400 | 403 | 413 | 422)) => {
            warn!(%gateway, %error, "cannot record its move");
            Ok(())
        }
        result => result,
    }
}

fn pins(context: &Context, members: &[Member]) -> String {
    let pinned: Vec<_> = members.iter().filter_map(|member| Some((&member.key, member.pin.as_ref()?))).collect();
    let mut text = if pinned.is_empty() { String::new() } else { format!(" but {} pinned", pinned.len()) };
    if let Some((gateway, pin)) = pinned.iter().find(|(_, pin)| context.our_revision(pin).is_none()) {
        text += &format!(". Gateway {gateway} is pinned to {pin:?}, which is not a revision");
    }
    text
}

/// Deletes the revisions but `target` that have been unused for long enough. Returns when the next one will have been.
pub async fn prune(context: &Context, strategy: &UpdateStrategy, target: &str) -> kube::Result<Requeue> {
    let grace = SignedDuration::from_secs(strategy.prune_after_seconds.unwrap_or(3600).into());
    let mut waits = Vec::new();
    for revision in context.our_revisions() {
        let name = revision.name_any();
        let unused =
            revision.status.as_ref().and_then(|status| Condition::find(&status.conditions, ConditionType::InUse));
        let since = unused.filter(|in_use| !in_use.is_true()).and_then(|it| it.last_transition_time.as_ref());
        let Some(since) = since else { continue };
        if name == target || context.is_in_use(&name) {
            continue;
        }
        match Duration::try_from(grace - Timestamp::now().duration_since(since.0)) {
            Ok(wait) => waits.push(wait),
            Err(_) => delete(context, &revision).await?,
        }
    }
    Ok(waits.into_iter().min())
}

pub async fn delete(context: &Context, revision: &ControlPlaneRevision) -> kube::Result<()> {
    let resource = ApiResource::erase::<ControlPlaneRevision>(&());
    context.writer.delete(&resource, &Key::of(&revision.metadata), &revision.uid().unwrap_or_default()).await?;
    info!(name = revision.name_any(), "removed an unused revision");
    Ok(())
}
