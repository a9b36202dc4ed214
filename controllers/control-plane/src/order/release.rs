//! Decides which of the waiting changes may take effect.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use portico_routing::{Engine, Kind, ObjectId};
use portico_runtime::watch::Version;
use tokio::time::Instant;

use super::change::{Change, Check, Held, Objects, Stage, merge_unplanned};
use super::kept::Cause;
use super::question::{Answer, Question, Request};
use super::round::{self, Progress, Round};
use super::view::Scope;
use super::{Order, Released, Start, TICK, prefetch};
use crate::credentials::Credentials;

/// How long a change waits for its Secrets before a stand-in takes its place.
const CREDENTIALS_PATIENCE: Duration = Duration::from_secs(2);
/// A deletion waits this long for unrelated changes that came before it, since one of them may be the replacement.
const DELETION_PATIENCE: Duration = Duration::from_secs(2);
/// A round whose watches have not caught up by then is given up, and the watch starts over.
const ROUND_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum Decision {
    Wait,
    /// Its round has failed.
    Retry,
    Apply,
    StandIn,
    Keep(Cause),
}

/// The changes that must wait.
#[derive(Default)]
struct Blockers {
    /// For each scope that has such a change, the earliest version of one.
    earliest: HashMap<Scope, Version>,
    /// The first arrival among those that deletions still wait for.
    recent: Option<Instant>,
}

impl Blockers {
    fn insert(&mut self, id: &ObjectId, change: &Change, now: Instant) {
        for scope in Scope::Object(id.clone()).with_wider() {
            let earliest = self.earliest.entry(scope).or_insert(change.earliest);
            *earliest = change.earliest.min(*earliest);
        }
        if change.object.is_some() && now - change.arrived < DELETION_PATIENCE {
            self.recent = Some(self.recent.map_or(change.arrived, |first| first.min(change.arrived)));
        }
    }

    fn precede(&self, check: &Check) -> bool {
        check.needs.scopes().any(|scope| self.earliest.get(scope).is_some_and(|earliest| *earliest <= check.version))
    }

    fn hold_up(&self, change: &Change) -> bool {
        let may_leave_a_gap = change.object.is_none() && self.recent.is_some_and(|first| first <= change.arrived);
        may_leave_a_gap || change.check().is_some_and(|check| self.precede(check))
    }
}

impl Order {
    /// The changes that may take effect now. The engine must take them all before anything is published.
    pub fn release(&mut self, engine: &Engine, credentials: &mut Credentials, now: Instant) -> Released {
        if !std::mem::take(&mut self.is_due) || matches!(self.start, Start::Listing) {
            return Released::default();
        }
        let next_round = self.plan(engine, now);
        let mut decisions = self.judge_all(engine, credentials, now);
        let blockers = self.hold_back_dependants(&mut decisions, now);
        self.review_start(&blockers, now);
        let released = self.carry_out(engine, decisions, now);

        let start = if let Start::Confirming(check) = &self.start { check.as_ref() } else { None };
        let checks = self.held.values().flatten().filter_map(Change::check).chain(start);
        let in_use: HashSet<u64> = checks.filter_map(|check| check.round).collect();
        let given_up: BTreeSet<Kind> = self.rounds.values_mut().filter_map(|round| round.given_up_for.take()).collect();
        for kind in given_up {
            if !self.is_listing(kind) {
                self.requests.push(Request::ListAnew(kind));
            }
        }
        let unused = self.rounds.extract_if(.., |number, _| !in_use.contains(number));
        self.requests.extend(unused.map(|(round, _)| Request::Cancel { round }));
        self.forget_skipped_states();
        // What has just been released or given up may have been all that the next round waited for. A released change
        // is neither here nor in the engine yet, and a plan made without it would miss what depends on it.
        let next_round = if released.changes.is_empty() {
            next_round.into_iter().chain(self.plan(engine, now)).min()
        } else {
            Some(now)
        };
        let is_idle = self.held.is_empty() && self.has_started();
        let has_answers = self.rounds.iter().any(|(number, round)| !in_use.contains(number) && !round.is_asking());
        let tick = if has_answers { now } else { now + TICK };
        self.wake_at = (!is_idle).then(|| next_round.map_or(tick, |due| due.min(tick)));
        released
    }

    /// Drops what only the rounds that have ended could have needed.
    fn forget_skipped_states(&mut self) {
        let versions_in_use = self.versions_in_use();
        self.released.forget_up_to(versions_in_use.first().copied().unwrap_or(Version::MAX));
        if self.has_started() {
            for changes in self.held.values_mut() {
                merge_unplanned(changes, &versions_in_use);
            }
        }
    }

    /// One decision for each held change, in their order.
    fn judge_all(&mut self, engine: &Engine, credentials: &mut Credentials, now: Instant) -> Vec<Decision> {
        let mut decisions = self.confirm_all(now);
        let (held, view, controller_names) = (&self.held, &self.view, self.controller_names.as_slice());
        let objects = Objects { engine, held, view, controller_names };
        let (mut wanted, mut prefetches) = (HashSet::new(), Vec::new());
        for ((id, change), decision) in each(&self.held).zip(&mut decisions) {
            let mut prefetch = change.prefetch.clone();
            if let Some(object) = &change.object
                && !change.is_unplanned()
            {
                let is_read = prefetch.advance(object, &change.summary, objects, credentials);
                let mut is_patient = false;
                let mut is_fresh = true;
                if let Some(check) = change.check() {
                    is_patient = now - check.began < CREDENTIALS_PATIENCE;
                    // Their watches may be behind too, and a password that was revoked must not open what is new.
                    let mut passwords: Vec<&ObjectId> =
                        check.needs.protected.iter().flat_map(|target| engine.credentials_protecting(target)).collect();
                    if id.kind.is_policy() || engine.get(id).is_some_and(|old| !prefetch::is_same_object(old, object)) {
                        passwords.extend(&prefetch.ids);
                    }
                    for password in passwords {
                        is_fresh &= credentials.ensure_read_since(password, check.began);
                    }
                }
                *decision = match *decision {
                    Decision::Apply if is_patient && !(is_read && is_fresh) => Decision::Wait,
                    Decision::Apply if !is_read && change.check().is_some() => Decision::StandIn,
                    Decision::Apply if !is_read => Decision::Wait,
                    other => other,
                };
            }
            wanted.extend(prefetch.ids.iter().cloned());
            prefetches.push(prefetch);
        }
        credentials.set_wanted(wanted);
        for (change, prefetch) in self.held.values_mut().flatten().zip(prefetches) {
            change.prefetch = prefetch;
        }
        decisions
    }

    /// The decisions as far as the rounds decide them.
    fn confirm_all(&mut self, now: Instant) -> Vec<Decision> {
        let mut rounds = std::mem::take(&mut self.rounds);
        let decisions = each(&self.held).map(|(id, change)| match &change.stage {
            Stage::Unversioned(_) | Stage::Waiting => Decision::Wait,
            Stage::StandingIn => Decision::Apply,
            Stage::Checking(check) => {
                let Some(round) = check.round.and_then(|number| rounds.get_mut(&number)) else {
                    return Decision::Apply;
                };
                if id.kind.is_guard() && change.object.is_none() {
                    match self.judge_deletion(id, change, round) {
                        Decision::Apply => {}
                        other => return other,
                    }
                }
                self.confirm(check, round, now)
            }
        });
        let decisions = decisions.collect();
        self.rounds = rounds;
        decisions
    }

    fn confirm(&self, check: &Check, round: &mut Round, now: Instant) -> Decision {
        let mut behind = None;
        for scope in &check.needs.confirmed {
            match round.progress(&self.view, scope) {
                Progress::Confirmed => {}
                Progress::Pending => behind = Some(scope.kind()),
                Progress::Failed => return Decision::Retry,
            }
        }
        match behind {
            None => Decision::Apply,
            Some(kind) if !round.is_asking() && now - round.last_answer > ROUND_LIFETIME => {
                round.given_up_for.get_or_insert(kind);
                Decision::Retry
            }
            Some(_) => Decision::Wait,
        }
    }

    fn judge_deletion(&self, id: &ObjectId, change: &Change, round: &Round) -> Decision {
        if !self.view.is_served(id.kind) {
            return Decision::Keep(Cause::DefinitionDeleted);
        }
        for question in round::questions_about_deletion(id) {
            match (round.answer(&question), &question) {
                (Some(Answer::Live(uid)), Question::Definition(_)) if *uid != change.definition => {
                    return Decision::Keep(Cause::DefinitionDeleted);
                }
                (Some(Answer::Live(None)), _) => return Decision::Keep(Cause::NamespaceDeleted),
                (Some(Answer::Live(Some(_))), _) => {}
                (Some(_), _) => return Decision::Retry,
                (None, _) => return Decision::Wait,
            }
        }
        Decision::Apply
    }

    /// Changes that wait only for each other go together.
    fn hold_back_dependants(&self, decisions: &mut [Decision], now: Instant) -> Blockers {
        let must_wait = |decision: Decision| matches!(decision, Decision::Wait | Decision::Retry);
        let mut blockers = Blockers::default();
        for ((id, change), decision) in each(&self.held).zip(&*decisions) {
            if must_wait(*decision) && !matches!(change.stage, Stage::StandingIn) {
                blockers.insert(id, change, now);
            }
        }
        // A stand-in still uses the Secret that its object has turned away from.
        let mut standing_in = HashSet::new();
        for ((id, change), decision) in each(&self.held).zip(&*decisions) {
            if *decision == Decision::StandIn || (matches!(change.stage, Stage::StandingIn) && must_wait(*decision)) {
                standing_in.insert(Scope::Object(id.clone()));
            }
        }
        let is_in_use = |id: &ObjectId, change: &Change| {
            let mut users = change.check().into_iter().flat_map(|check| &check.needs.confirmed);
            id.kind.is_credential() && users.any(|user| standing_in.contains(user))
        };
        let mut is_stable = false;
        while !std::mem::replace(&mut is_stable, true) {
            for ((id, change), decision) in each(&self.held).zip(&mut *decisions) {
                if !must_wait(*decision) && (blockers.hold_up(change) || is_in_use(id, change)) {
                    *decision = Decision::Wait;
                    blockers.insert(id, change, now);
                    is_stable = false;
                }
            }
        }
        blockers
    }

    fn review_start(&mut self, blockers: &Blockers, now: Instant) {
        let Start::Confirming(Some(check)) = &self.start else { return };
        let Some((number, mut round)) = check.round.and_then(|number| self.rounds.remove_entry(&number)) else {
            return;
        };
        match self.confirm(check, &mut round, now) {
            Decision::Apply if !blockers.precede(check) => self.start = Start::Done,
            Decision::Retry => self.start = Start::Unversioned,
            _ => {}
        }
        self.rounds.insert(number, round);
    }

    fn carry_out(&mut self, engine: &Engine, decisions: Vec<Decision>, now: Instant) -> Released {
        let mut decisions = decisions.into_iter();
        let (mut released, mut first_arrival) = (Vec::new(), None);
        for (id, changes) in &mut self.held {
            let mut last_ready = None;
            for (index, (change, decision)) in changes.iter_mut().zip(&mut decisions).enumerate() {
                match decision {
                    Decision::Wait => {}
                    // The round may have failed because its version was compacted.
                    Decision::Retry => (change.stage, change.latest) = (Stage::Unversioned(now), None),
                    _ => last_ready = Some((index, decision)),
                }
            }
            if let Some((index, decision)) = last_ready {
                let mut superseded = changes.drain(..=index).collect::<Vec<_>>();
                let Some(mut change) = superseded.pop() else { continue };
                if let Some(check) = change.check().filter(|check| check.round.is_some()) {
                    self.released.insert(id, change.latest.unwrap_or(check.version));
                }
                first_arrival = first_arrival.into_iter().chain([change.arrived]).min();
                match (decision, &change.object) {
                    (Decision::Keep(cause), _) => {
                        let last_state = superseded.into_iter().rev().find_map(|earlier| earlier.object);
                        if changes.is_empty() && (last_state.is_some() || engine.get(id).is_some()) {
                            self.kept.insert(id.clone(), cause);
                        }
                        released.push((id.clone(), last_state.or_else(|| engine.get(id).cloned())));
                    }
                    (Decision::StandIn, Some(object)) => {
                        tracing::warn!(object = %id, "it waits for a Secret or ConfigMap that cannot be read yet");
                        let stand_in = prefetch::stand_in(engine.get(id), object);
                        if stand_in != change.object {
                            change.stage = Stage::StandingIn;
                            changes.insert(0, change);
                        }
                        released.extend(stand_in.map(|object| (id.clone(), Some(object))));
                    }
                    _ => released.push((id.clone(), change.object)),
                }
            }
        }
        self.held.retain(|_, changes| !changes.is_empty());
        Released { changes: released, first_arrival }
    }
}

fn each(held: &Held) -> impl Iterator<Item = (&ObjectId, &Change)> {
    held.iter().flat_map(|(id, changes)| changes.iter().map(move |change| (id, change)))
}
