//! Gathers the waiting changes into rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portico_routing::{Engine, Kind, ObjectId};
use portico_runtime::watch::Version;
use tokio::time::Instant;

use super::change::{Change, Check, Objects, Stage};
use super::late::{self, Awaited};
use super::needs::{Needs, Planner};
use super::question::{Question, Request};
use super::round::{self, Round};
use super::versions::Versions;
use super::view::Scope;
use super::{Order, Start, has_shared_versions, is_ordered};

/// A round waits for the answers of the one before, so that a busy API server gets fewer and larger ones. It does not
/// wait longer than this, since those may be another tenant's long lists.
const LONGEST_TURN: Duration = Duration::from_millis(100);
/// On average, rounds are at least this far apart.
const INTERVAL: Duration = Duration::from_millis(40);
const BURST: Duration = Duration::from_secs(2);

pub struct VersionRequest {
    asked: Instant,
    known_before: Version,
}

/// A held change, and the version at which it is about to be checked.
struct Planned {
    id: ObjectId,
    index: usize,
    needs: Needs,
    version: Version,
    deletes_guard: bool,
}

impl Order {
    /// Starts a round if one is due, or else returns when it will be.
    pub(super) fn plan(&mut self, engine: &Engine, now: Instant) -> Option<Instant> {
        self.request_version(now);
        let is_starting = matches!(self.start, Start::Confirming(None));
        let waiting: Vec<(ObjectId, usize)> = self.waiting().collect();
        // An object that is edited again and again starts one round at a time, and its later edits are merged. It still
        // joins others' rounds, or two such objects would each wait for the other's next edit without end.
        if waiting.iter().all(|(id, _)| self.is_asking_about(id)) && !is_starting {
            return None;
        }
        let last = self.rounds.values().next_back().filter(|round| round.is_asking());
        let due = last.map(|round| round.began + LONGEST_TURN).max(self.paced_until.checked_sub(BURST));
        if due.is_some_and(|due| due > now) {
            return due;
        }

        let planned = self.plan_changes(engine, waiting);
        let late = planned.iter().filter(|plan| plan.version < self.version);
        late::plan_later_changes_again(&mut self.held, late.map(|plan| (&plan.id, &plan.needs, plan.version)));
        let mut by_version: BTreeMap<Version, Vec<Planned>> = BTreeMap::new();
        for plan in planned {
            by_version.entry(plan.version).or_default().push(plan);
        }
        for (version, planned) in by_version {
            self.begin_checks(planned, version, now);
        }
        if is_starting {
            self.confirm_first_lists(now);
        }
        None
    }

    fn plan_changes(&self, engine: &Engine, waiting: Vec<(ObjectId, usize)>) -> Vec<Planned> {
        let (held, view, controller_names) = (&self.held, &self.view, self.controller_names.as_slice());
        let planner = Planner::new(Objects { engine, held, view, controller_names });
        let awaited = Awaited::before(self.version, held);
        let mut planned = Vec::new();
        for (id, index) in waiting {
            let change = &held[&id][index];
            let needs = planner.needs(&id, change);
            let left_behind = needs.scopes().flat_map(|scope| self.released.within(scope));
            let lowest =
                left_behind.chain([self.listed_version]).fold(change.latest.unwrap_or(self.version), Version::max);
            let version = awaited.first(&id, lowest).unwrap_or(self.version);
            let deletes_guard = id.kind.is_guard() && change.object.is_none();
            planned.push(Planned { id, index, needs, version, deletes_guard });
        }
        planned
    }

    fn begin_checks(&mut self, planned: Vec<Planned>, version: Version, now: Instant) {
        let deletions = planned.iter().filter(|plan| plan.deletes_guard);
        let questions = deletions.flat_map(|plan| round::questions_about_deletion(&plan.id)).collect();
        let scopes = planned.iter().flat_map(|plan| &plan.needs.confirmed).collect();
        let round = Some(self.start_round(scopes, questions, version, now));
        for Planned { id, index, needs, .. } in planned {
            if let Some(change) = self.held.get_mut(&id).and_then(|changes| changes.get_mut(index)) {
                change.stage = Stage::Checking(Check { round, version, needs, began: now });
            }
        }
    }

    fn is_asking_about(&self, id: &ObjectId) -> bool {
        let checks = self.held.get(id).into_iter().flatten().filter_map(Change::check);
        checks.filter_map(|check| self.rounds.get(&check.round?)).any(Round::is_asking)
    }

    fn waiting(&self) -> impl Iterator<Item = (ObjectId, usize)> {
        let free = self.held.iter().filter(|(id, _)| !self.is_listing(id.kind));
        free.flat_map(|(id, changes)| {
            let waiting = changes.iter().enumerate().filter(|(_, change)| matches!(change.stage, Stage::Waiting));
            waiting.map(|(index, _)| (id.clone(), index))
        })
    }

    /// Where all first lists had one version, as is usual, this asks nothing.
    fn confirm_first_lists(&mut self, now: Instant) {
        let kinds = Kind::ALL.iter().copied().filter(|kind| self.view.of(*kind).is_some_and(|view| view.has_listed));
        let kinds: Vec<Kind> = kinds.filter(|kind| is_ordered(*kind)).collect();
        let confirmed: BTreeSet<Scope> =
            kinds.iter().copied().filter(|kind| has_shared_versions(*kind)).map(Scope::Cluster).collect();
        let round = Some(self.start_round(confirmed.iter().collect(), BTreeSet::new(), self.listed_version, now));
        let needs = Needs { confirmed, preceding: kinds.into_iter().map(Scope::Cluster).collect(), ..Needs::default() };
        // What has arrived since the lists goes first too, or this replica would take proxies back in time.
        self.start = Start::Confirming(Some(Check { round, version: self.version, needs, began: now }));
    }

    fn start_round(
        &mut self,
        scopes: BTreeSet<&Scope>,
        mut questions: BTreeSet<Question>,
        version: Version,
        now: Instant,
    ) -> u64 {
        questions.extend(round::lists_for(&self.view, scopes, version).into_iter().map(Question::List));
        if !questions.is_empty() {
            self.paced_until = self.paced_until.max(now) + INTERVAL;
        }
        self.rounds_started += 1;
        let number = self.rounds_started;
        self.rounds.insert(number, Round::new(version, questions.len(), now));
        let with_resource = |question: Question| {
            let served = self.view.of(question.kind()).and_then(|view| view.resource.clone());
            (question, served)
        };
        let questions = questions.into_iter().map(with_resource).collect();
        self.requests.push(Request::Ask { round: number, version, questions });
        number
    }

    fn request_version(&mut self, now: Instant) {
        let is_unversioned = |change: &Change| matches!(change.stage, Stage::Unversioned(_));
        let is_needed = matches!(self.start, Start::Unversioned) || self.held.values().flatten().any(is_unversioned);
        if is_needed && self.version_request.is_none() {
            self.version_request = Some(VersionRequest { asked: now, known_before: self.version });
            self.requests.push(Request::CurrentVersion);
        }
    }

    pub(super) fn take_version(&mut self, current: Option<Version>) {
        let (Some(request), Some(current)) = (self.version_request.take(), current) else { return };
        if current < request.known_before {
            self.go_back_to(current);
        }
        self.version = self.version.max(current);
        for change in self.held.values_mut().flatten() {
            if matches!(change.stage, Stage::Unversioned(since) if since <= request.asked) {
                (change.stage, change.latest) = (Stage::Waiting, Some(self.version));
            }
        }
        if matches!(self.start, Start::Unversioned) {
            self.listed_version = self.version;
            self.start = Start::Confirming(None);
        }
    }

    /// Versions go back when etcd is restored from a backup. What was known of the later ones is then void.
    fn go_back_to(&mut self, version: Version) {
        (self.version, self.listed_version) = (version, version);
        self.released = Versions::default();
        // A watch that waits for a version of the old future hears nothing, and looks current.
        for kind in Kind::all_where(is_ordered) {
            if let Some(resource) = self.view.of(kind).and_then(|view| view.resource.clone()) {
                self.listing(kind, Some(resource));
                self.requests.push(Request::ListAnew(kind));
            }
        }
        for change in self.held.values_mut().flatten() {
            change.earliest = change.earliest.min(version);
            change.latest = change.latest.map(|latest| latest.min(version));
            if change.check().is_some_and(|check| check.round.is_some()) {
                change.stage = Stage::Waiting;
            }
        }
    }
}
