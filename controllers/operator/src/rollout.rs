//! Moves Gateways to the wanted revision, and removes the revisions that they have left.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::ApiResource;
use portico_common::names;
use portico_crds::{Condition, ControlPlaneRevision, UpdateStrategy};
use portico_runtime::{Key, Requeue, apply, lock};
use serde_json::json;
use tracing::{info, warn};

use super::Context;
use super::moves::{Member, Pods, Steps, Update};
use super::objects::{GATEWAY, Gateway, MOVE_ANNOTATION, PIN_ANNOTATION};
use super::owned::Live;

/// A ControlPlane's condition.
pub const UPDATED: &str = "Updated";
/// A revision's condition.
pub const IN_USE: &str = "InUse";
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

/// The revision's `Ready`, unless it is about an earlier spec.
pub fn readiness(revision: &ControlPlaneRevision) -> Option<&Condition> {
    let ready = Condition::find(&revision.status.as_ref()?.conditions, "Ready");
    ready.filter(|ready| ready.observed_generation == revision.metadata.generation)
}

/// Calls `changed` when [`Context::is_in_use`] may have changed.
pub fn on_use_change(context: &Context, changed: impl Fn() + Clone + Send + 'static) {
    context.control_planes.on_any_change(changed.clone());
    for kind in [&context.owned.deployments, &context.owned.daemon_sets] {
        let changed = changed.clone();
        kind.cache.on_change(move |_, old, new| {
            if old.map(Live::revision) != new.map(Live::revision) {
                changed();
            }
        });
    }
    context.gateways.on_change(move |_, old, new| {
        if old.map(|it| &it.placement) != new.map(|it| &it.placement) {
            changed();
        }
    });
}

impl Context {
    /// Whether the ControlPlane wants the revision, or any proxy may be connected to it.
    pub(super) fn is_in_use(&self, revision: &str) -> bool {
        let is_it = |name: &Option<String>| name.as_deref() == Some(revision);
        let status = self.control_plane().and_then(|plane| plane.status.clone()).unwrap_or_default();
        let by_gateway = |gateway: &Gateway| {
            let placement = &gateway.placement;
            let has_left = placement.last_move.as_ref().is_some_and(|last| last.from.contains(revision));
            (is_it(&placement.revision) || is_it(&placement.pin) || has_left).then_some(())
        };
        // A Gateway with invalid parameters keeps its Pods, whatever its label says.
        let by_proxies =
            |workload: &Live| workload.owner_name(&GATEWAY.kind).and(workload.revision()) == Some(revision);
        let workloads = [&self.owned.deployments, &self.owned.daemon_sets];
        is_it(&status.active_revision)
            || is_it(&status.target_revision)
            || self.gateways.find_map(by_gateway).is_some()
            || workloads.iter().any(|kind| !kind.cache.filter(by_proxies).is_empty())
    }

    fn member(&self, gateway: &Gateway, target: &str) -> Option<Member> {
        let placement = &gateway.placement;
        let revision = placement.revision.clone().filter(|name| self.our_revision(name).is_some())?;
        let programmed = Condition::find(&gateway.status.conditions, "Programmed").is_some_and(Condition::is_true);
        Some(Member {
            key: gateway.key.clone(),
            pods: self.pods(gateway, &revision),
            revision,
            pin: placement.pin.clone(),
            last_move: placement.last_move.clone(),
            programmed,
            moving_since: lock(&self.move_times).of(&gateway.key, target),
        })
    }

    fn pods(&self, gateway: &Gateway, revision: &str) -> Pods {
        let (mut any_ready, mut all_current) = (false, true);
        for (kind, [total, updated, ready]) in [
            (&self.owned.deployments, ["replicas", "updatedReplicas", "readyReplicas"]),
            (&self.owned.daemon_sets, ["desiredNumberScheduled", "updatedNumberScheduled", "numberReady"]),
        ] {
            for workload in kind.cache.in_namespace(&gateway.key.namespace) {
                if workload.is_owned_by(&gateway.uid) {
                    let status = workload.status();
                    any_ready |= status[ready].as_i64() > Some(0);
                    all_current &= workload.revision() == Some(revision)
                        && status["observedGeneration"] == workload.body()["metadata"]["generation"]
                        && status[updated] == status[total];
                }
            }
        }
        match (any_ready, all_current) {
            (false, _) => Pods::NoneReady,
            (true, false) => Pods::Mixed,
            (true, true) => Pods::Current,
        }
    }
}

/// Takes the next steps towards `target`, and returns the ControlPlane's `Updated`.
pub async fn advance(
    context: &Context,
    strategy: &UpdateStrategy,
    target: &str,
    target_ready: &Condition,
) -> kube::Result<(Condition, Requeue)> {
    let mut concerned = context.gateways.filter(|gateway| {
        let placement = &gateway.placement;
        placement.revision.as_deref() != Some(target) || placement.pin.is_some() || placement.last_move.is_some()
    });
    concerned.retain(|gateway| !gateway.deleting && context.is_ours(gateway));
    let members: Vec<Member> = concerned.iter().filter_map(|gateway| context.member(gateway, target)).collect();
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
    lock(&context.move_times).record(&update, &steps);
    for (key, revision, record) in &steps.start {
        let (labels, annotations) =
            (json!({names::REVISION_LABEL: revision}), json!({MOVE_ANNOTATION: json!(record).to_string()}));
        let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
        info!(gateway = %key, revision, "moving");
        edit(context, key, patch).await?;
    }
    for key in &steps.finish {
        edit(context, key, json!({"metadata": {"annotations": {MOVE_ANNOTATION: null}}})).await?;
    }

    let not_yet = |reason: &str, message: String| Condition::new(UPDATED, false, reason, message);
    let updated = if !target_ready.is_true() {
        let reason = if target_ready.reason == "Progressing" { "Progressing" } else { "RevisionFailed" };
        not_yet(reason, format!("Revision {target} is not ready: {}", target_ready.message))
    } else if let Some((gateway, fault)) = &steps.halted_by {
        let remedy = format!("Repair it, annotate it with {PIN_ANNOTATION}, or set spec.updateStrategy.rollbackTo");
        not_yet("Halted", format!("Gateway {gateway} {fault} on revision {target}, so no other moves. {remedy}"))
    } else if steps.remaining > 0 {
        not_yet("Progressing", format!("Gateways that have yet to move to revision {target}: {}", steps.remaining))
    } else {
        Condition::new(
            UPDATED,
            true,
            "Updated",
            format!("Revision {target} has all Gateways{}", pins(context, &members)),
        )
    };
    Ok((updated, (steps.remaining > 0).then_some(MOVE_PERIOD)))
}

/// A Gateway that refuses the edit, as one with no room for another annotation does, must not stop the others' moves.
async fn edit(context: &Context, gateway: &Key, patch: serde_json::Value) -> kube::Result<()> {
    match context.writer.merge(&GATEWAY, gateway, patch).await {
        Err(error) if matches!(apply::code(&error), Some(400 | 403 | 413 | 422)) => {
            warn!(%gateway, %error, "cannot record its move");
            Ok(())
        }
        outcome => outcome.map(drop),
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
        let unused = revision.status.as_ref().and_then(|status| Condition::find(&status.conditions, IN_USE));
        let since = unused.filter(|in_use| !in_use.is_true()).and_then(|it| it.last_transition_time.as_ref());
        let Some(since) = since.filter(|_| name != target && !context.is_in_use(&name)) else { continue };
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
