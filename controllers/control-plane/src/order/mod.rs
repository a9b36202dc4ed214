//! Lets changes reach the engine in the order in which they were written.
//!
//! Each kind has its own watch, and watches have no order among them. A route may arrive before the policy that was
//! created ahead of it, and the deletion of a policy before that of its route. A quiet watch also looks like one that
//! is far behind. So a change waits here until the API server has confirmed that the watches have delivered what
//! bears on it ([`needs`]), as of one resource version that includes the change ([`round`]). It then takes effect
//! together with those earlier changes ([`release`]). Endpoints never come here.
//!
//! [`Order`] does no I/O and reads no clock, so that tests can try thousands of schedules.

mod backends;
mod change;
mod kept;
mod late;
mod needs;
mod plan;
mod prefetch;
mod question;
mod release;
mod round;
mod versions;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::api::ApiResource;
use portico_routing::api::Object;
use portico_routing::kind::Role;
use portico_routing::{Engine, Kind, ObjectId};
use portico_runtime::watch::{Raw, Version, parse_version};
use tokio::time::Instant;

use self::change::{Change, Check, Held, Stage, Summary, merge_unplanned};
use self::kept::Kept;
use self::needs::Needs;
use self::prefetch::Prefetch;
pub use self::question::{Answer, Question, Reply, Request};
use self::round::Round;
use self::versions::Versions;
use self::view::View;
pub use self::view::{Listing, Scope};

/// How often the deadlines of waiting changes are looked at.
const TICK: Duration = Duration::from_millis(250);

/// Every change of these kinds takes its turn. Of the others, only the deletion of an object in use does.
pub fn is_ordered(kind: Kind) -> bool {
    match kind.role() {
        Role::Settings
        | Role::Parent
        | Role::Route(_)
        | Role::Grant
        | Role::AttachedPolicy
        | Role::BackendPolicy
        | Role::Claim
        | Role::Namespace => true,
        Role::Backend | Role::Endpoints | Role::Credential | Role::Extension => false,
    }
}

/// The ordered kinds that are custom resources. The API server keeps those in one store.
pub fn has_shared_versions(kind: Kind) -> bool {
    is_ordered(kind) && kind.is_custom_resource()
}

#[derive(Default)]
pub struct Released {
    /// Each object's new state; `None` is a deletion.
    pub changes: Vec<(ObjectId, Option<Object>)>,
    pub first_arrival: Option<Instant>,
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Applied(&'a Raw),
    Deleted(Option<Version>),
}

impl<'a> Event<'a> {
    pub fn raw(self) -> Option<&'a Raw> {
        if let Self::Applied(raw) = self { Some(raw) } else { None }
    }
}

/// The end of a watch's list.
#[derive(Default)]
pub struct List {
    pub version: Version,
    /// The UID of the CRD, for a kind that guards routes.
    pub definition: Option<String>,
}

enum Start {
    Listing,
    /// The first lists have to be confirmed against each other.
    Confirming(Option<Check>),
    /// That has failed, and is tried again at the current version.
    Unversioned,
    Done,
}

pub struct Order {
    controller_names: Vec<String>,
    view: View,
    held: Held,
    kept: Kept,
    start: Start,
    /// The highest version that a change or list is known to have. Only [`late`] changes are checked at an earlier one.
    version: Version,
    /// The highest version before which some states were skipped, as a list does. No round asks about an earlier one.
    listed_version: Version,
    /// How far the engine has come with each object, while a round at an earlier version lasts. A late change must not
    /// be paired with a state that the engine has left behind.
    released: Versions,
    rounds: BTreeMap<u64, Round>,
    rounds_started: u64,
    /// Runs ahead of the clock while rounds follow each other closely.
    paced_until: Instant,
    /// At most one request for the current version.
    version_request: Option<plan::VersionRequest>,
    requests: Vec<Request>,
    is_due: bool,
    wake_at: Option<Instant>,
}

impl Order {
    pub fn new(controller_names: &[String], now: Instant) -> Self {
        Self {
            controller_names: controller_names.to_vec(),
            view: View::default(),
            held: Held::new(),
            kept: Kept::default(),
            start: Start::Listing,
            version: 0,
            listed_version: 0,
            released: Versions::default(),
            rounds: BTreeMap::new(),
            rounds_started: 0,
            paced_until: now,
            version_request: None,
            requests: Vec::new(),
            is_due: false,
            wake_at: None,
        }
    }

    pub fn listing(&mut self, kind: Kind, resource: Option<ApiResource>) {
        let view = self.view.of_mut(kind);
        view.resource = resource;
        view.unconfirmed = Some(view.objects.keys().cloned().collect());
    }

    /// The objects that the list under way has not shown. Report them as deleted before the list's end.
    pub fn unlisted(&self, kind: Kind) -> Vec<ObjectId> {
        let keys = self.view.of(kind).into_iter().flat_map(|view| view.unconfirmed.iter().flatten());
        keys.map(|key| ObjectId::new(kind, key.clone())).collect()
    }

    pub fn listed(&mut self, kind: Kind, list: List) {
        let view = self.view.of_mut(kind);
        view.unconfirmed = None;
        view.has_listed = true;
        view.reached = list.version;
        view.definition = list.definition;
        if has_shared_versions(kind) {
            self.version = self.version.max(list.version);
            self.listed_version = self.listed_version.max(list.version);
        }
        // A list skips what happened between two of its versions, so it says nothing about an earlier one.
        let relies_on_it = |check: &Check| check.needs.confirmed.iter().any(|scope| scope.kind() == kind);
        for change in self.held.values_mut().flatten() {
            if change.check().is_some_and(relies_on_it) {
                change.stage = Stage::Waiting;
            }
        }
        if let Start::Confirming(check) = &mut self.start {
            *check = None;
        }
        self.is_due = true;
    }

    pub fn reached(&mut self, kind: Kind, version: Version) {
        self.view.of_mut(kind).reached = version;
        self.is_due = true;
    }

    pub fn is_listing(&self, kind: Kind) -> bool {
        self.view.of(kind).is_some_and(|view| view.unconfirmed.is_some())
    }

    /// Takes an event of an ordered kind, and what could be read of its object. Returns what needs no wait.
    pub fn observe(
        &mut self,
        engine: &Engine,
        id: ObjectId,
        event: Event<'_>,
        object: Option<Object>,
        now: Instant,
    ) -> Option<(ObjectId, Option<Object>)> {
        let view = self.view.of_mut(id.kind);
        let version = match event {
            Event::Applied(raw) => {
                let version = parse_version(raw.version());
                view.objects.insert(id.key.clone(), version);
                self.kept.remove(&id);
                Some(version)
            }
            Event::Deleted(version) => {
                view.objects.remove(&id.key);
                version
            }
        };
        let is_listing = view.unconfirmed.as_mut().map(|keys| keys.remove(&id.key)).is_some();
        self.is_due = true;
        if !view.has_listed && matches!(self.start, Start::Listing) {
            return Some((id, object));
        }
        let newest = match self.held.get(&id).and_then(|changes| changes.last()) {
            Some(change) => change.object.as_ref(),
            None => engine.get(&id),
        };
        if newest == object.as_ref() {
            return None;
        }
        // A list does not show the versions that the object had before, so the change may be of any age.
        let version = if has_shared_versions(id.kind) && !is_listing { version } else { None };
        self.hold(engine, id, object, event.raw().map(Summary::of).unwrap_or_default(), version, now);
        None
    }

    /// Takes the deletion of an object of another kind that is in use.
    pub fn hold_deletion(&mut self, engine: &Engine, id: ObjectId, now: Instant) {
        self.hold(engine, id, None, Summary::default(), None, now);
    }

    /// That object exists again.
    pub fn cancel_deletion(&mut self, id: &ObjectId) {
        self.is_due |= self.held.remove(id).is_some();
    }

    fn hold(
        &mut self,
        engine: &Engine,
        id: ObjectId,
        object: Option<Object>,
        summary: Summary,
        version: Option<Version>,
        now: Instant,
    ) {
        self.version = self.version.max(version.unwrap_or_default());
        let mut change = Change {
            object,
            summary,
            earliest: version.unwrap_or_default(),
            latest: version,
            arrived: now,
            definition: self.view.of(id.kind).and_then(|view| view.definition.clone()),
            stage: if version.is_some() { Stage::Waiting } else { Stage::Unversioned(now) },
            prefetch: Prefetch::default(),
        };
        let is_new_policy = id.kind.is_policy() && engine.get(&id).is_none() && !self.holds(&id);
        if is_new_policy && change.object.is_some() && !change.summary.disables_features {
            let needs = Needs::of_new_policy(&id, &change);
            change.stage = Stage::Checking(Check { round: None, version: self.version, needs, began: now });
        }
        let versions_in_use = self.versions_in_use();
        let changes = self.held.entry(id).or_default();
        changes.push(change);
        // The first lists are in the engine already, and may have needed a state that is skipped now.
        if merge_unplanned(changes, &versions_in_use) && !self.has_started() {
            self.listed_version = self.version;
        }
        self.is_due = true;
    }

    fn versions_in_use(&self) -> BTreeSet<Version> {
        self.rounds.values().map(|round| round.version).collect()
    }

    /// The kinds that a replica cannot do without have been listed.
    pub fn begin(&mut self) {
        if matches!(self.start, Start::Listing) {
            self.start = Start::Confirming(None);
            self.is_due = true;
        }
    }

    /// Whether the engine has come to hold a state that the cluster really had.
    pub fn has_started(&self) -> bool {
        matches!(self.start, Start::Done)
    }

    /// Whether some change that a list of the kind has brought still waits.
    pub fn is_catching_up(&self, kind: Kind) -> bool {
        let mut changes = self.held.iter().filter(|(id, _)| id.kind == kind).flat_map(|(_, changes)| changes);
        changes.any(|change| change.earliest == 0 && !matches!(change.stage, Stage::StandingIn))
    }

    pub fn holds(&self, id: &ObjectId) -> bool {
        self.held.contains_key(id)
    }

    pub fn held_count(&self) -> usize {
        self.held.len()
    }

    pub fn kept_count(&self) -> usize {
        self.kept.count()
    }

    /// The kept policies that the engine can do without now.
    pub fn take_obsolete(&mut self, engine: &Engine) -> Vec<ObjectId> {
        self.kept.take_obsolete(engine)
    }

    pub fn credentials_arrived(&mut self) {
        self.is_due = true;
    }

    /// When to call [`wake`](Self::wake) even if nothing arrives.
    pub fn wake_at(&self) -> Option<Instant> {
        self.wake_at
    }

    pub fn wake(&mut self) {
        self.wake_at = None;
        self.is_due = true;
    }

    /// What [`release`](Self::release) wants of the API server.
    pub fn take_requests(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.requests)
    }

    pub fn take_reply(&mut self, reply: Reply, now: Instant) {
        match reply {
            Reply::Answer { round, question, answer } => {
                if let Some(round) = self.rounds.get_mut(&round) {
                    round.take_answer(question, answer, now);
                }
            }
            Reply::CurrentVersion(version) => self.take_version(version),
        }
        self.is_due = true;
    }
}
