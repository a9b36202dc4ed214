//! One replica's order of changes, between watches that lag and answers that come late or fail.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::time::Duration;

use fastrand::Rng;
use portico_control_plane::credentials::Credentials;
use portico_control_plane::order::{Answer, Event, List, Order, Question, Reply, Request};
use portico_control_plane::order::{has_shared_versions, is_ordered};
use portico_routing::api::Object;
use portico_routing::{Engine, Kind, ObjectId};
use portico_runtime::api_resource;
use portico_runtime::watch::Version;
use tokio::time::Instant;

use super::history::{self, History, Write};
use super::scene::{self, CONTROLLER, Objects, Spec};

pub const STEP: Duration = Duration::from_millis(50);
const DEFINITION: &str = "uid";

#[derive(Clone, Copy)]
enum Watch {
    Unlisted,
    /// The objects of a list at this version have been handed over, but not its end.
    Listing(Version),
    Following(Version),
}

pub struct Simulation {
    pub random: Rng,
    pub history: History,
    pub lags: BTreeMap<Kind, Duration>,
    pub longest_answer: Duration,
    /// Of requests, in percent.
    pub failures: u8,
    /// The longest that a change has waited after its watch delivered it.
    pub longest_wait: Duration,
    now: Instant,
    order: Order,
    engine: Engine,
    in_force: Objects,
    watches: BTreeMap<Kind, Watch>,
    replies: Vec<(Instant, Reply)>,
    /// What happened, for the message of a failure.
    log: String,
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        let now = Instant::now();
        let mut history = History::default();
        for (id, spec) in scene::first_objects() {
            history.write(id, Some(spec), now);
        }
        Self {
            random: Rng::with_seed(seed),
            history,
            lags: BTreeMap::new(),
            longest_answer: STEP,
            failures: 0,
            longest_wait: Duration::ZERO,
            now,
            order: Order::new(&[CONTROLLER.to_owned()], now),
            engine: Engine::new([CONTROLLER]),
            in_force: Objects::new(),
            watches: Kind::all_where(is_ordered).map(|kind| (kind, Watch::Unlisted)).collect(),
            replies: Vec::new(),
            log: format!("seed {seed}\n"),
        }
    }

    pub fn write(&mut self, id: ObjectId, spec: Option<Spec>) {
        let (before, text) = (self.history.version(), format!("{id} {spec:?}"));
        self.history.write(id, spec, self.now);
        if self.history.version() > before {
            writeln!(self.log, "written at {}: {text}", self.history.version()).unwrap();
        }
    }

    pub fn list_anew(&mut self, kind: Kind) {
        self.watches.insert(kind, Watch::Unlisted);
    }

    /// Lets [`STEP`] pass, and fails if the engine then has an open route.
    pub fn step(&mut self, credentials: &mut Credentials) {
        self.now += STEP;
        for (kind, watch) in self.watches.clone() {
            let next = self.advance(kind, watch);
            self.watches.insert(kind, next);
        }
        if self.watches.values().all(|watch| matches!(watch, Watch::Following(_))) {
            self.order.begin();
        }
        for (_, reply) in self.replies.extract_if(.., |(due, _)| *due <= self.now) {
            self.order.take_reply(reply, self.now);
        }
        if self.order.wake_at().is_some_and(|time| time <= self.now) {
            self.order.wake();
        }
        let released = self.order.release(&self.engine, credentials, self.now);
        self.longest_wait = self.longest_wait.max(self.now - released.first_arrival.unwrap_or(self.now));
        for (id, object) in released.changes {
            self.take_effect(&id, object);
        }
        for request in self.order.take_requests() {
            self.serve(request);
        }
        if self.order.has_started()
            && let Some(route) = scene::open_route(&self.in_force)
        {
            panic!("{}{route} is open among {:#?}", self.log, self.in_force);
        }
    }

    /// Ends all trouble, and fails unless the engine then comes to hold what is stored.
    pub fn settle(&mut self, credentials: &mut Credentials) {
        (self.lags, self.failures) = (BTreeMap::new(), 0);
        // A round that is given up after 30 s is a fault too, since every watch is current.
        for _ in 0..400 {
            self.step(credentials);
            if self.order.has_started() && self.order.held_count() == 0 && self.in_force == self.history.objects {
                return;
            }
        }
        panic!(
            "{}{} objects still wait, and these are in force: {:#?}",
            self.log,
            self.order.held_count(),
            self.in_force
        );
    }

    fn advance(&mut self, kind: Kind, watch: Watch) -> Watch {
        let lag = self.lags.get(&kind).copied().unwrap_or_default();
        let history = std::mem::take(&mut self.history);
        let next = match watch {
            Watch::Unlisted | Watch::Listing(_) if self.random.bool() => watch,
            Watch::Unlisted => {
                writeln!(self.log, "{kind} is listed at {}", history.version()).unwrap();
                self.order.listing(kind, Some(api_resource(kind.group(), "v1", kind.name(), kind.plural())));
                for write in history.list(kind, history.version()).into_values() {
                    self.deliver(write);
                }
                Watch::Listing(history.version())
            }
            Watch::Listing(version) => {
                for id in BTreeSet::from_iter(self.order.unlisted(kind)) {
                    self.observe(id, Event::Deleted(None), None);
                }
                self.order.listed(kind, List { version, definition: Some(DEFINITION.to_owned()) });
                Watch::Following(version)
            }
            Watch::Following(mut reached) => {
                let (now, undelivered) = (self.now, history.writes.iter().skip(usize::try_from(reached).unwrap()));
                for write in undelivered.filter(|write| write.id.kind == kind && write.time + lag <= now) {
                    self.deliver(write);
                    reached = write.version;
                    if has_shared_versions(kind) {
                        self.order.reached(kind, reached);
                    }
                }
                Watch::Following(reached)
            }
        };
        self.history = history;
        if !self.order.has_started() {
            self.in_force = self.engine_specs();
        }
        next
    }

    fn deliver(&mut self, write: &Write) {
        writeln!(self.log, "  delivered: {}", write.version).unwrap();
        match &write.stored {
            Some(stored) => self.observe(write.id.clone(), Event::Applied(&stored.raw), Some(stored.object.clone())),
            None => self.observe(write.id.clone(), Event::Deleted(Some(write.version)), None),
        }
    }

    fn observe(&mut self, id: ObjectId, event: Event<'_>, object: Option<Object>) {
        match self.order.observe(&self.engine, id, event, object, self.now) {
            Some((_, Some(object))) => self.engine.apply(object),
            Some((id, None)) => self.engine.remove(&id),
            None => {}
        }
    }

    fn engine_specs(&self) -> Objects {
        self.engine.ids().map(|id| (id.clone(), self.history.spec_of(self.engine.get(id).unwrap()))).collect()
    }

    fn take_effect(&mut self, id: &ObjectId, object: Option<Object>) {
        let spec = object.as_ref().map(|object| self.history.spec_of(object));
        writeln!(self.log, "    in force: {id} {spec:?}").unwrap();
        history::set(&mut self.in_force, id, spec);
        match object {
            Some(object) => self.engine.apply(object),
            None => self.engine.remove(id),
        }
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Ask { round, version, questions } => {
                writeln!(self.log, "  round at {version}").unwrap();
                for (question, _) in questions {
                    let answer = if self.fails() { Answer::Failed } else { self.answer(&question, version) };
                    self.reply(Reply::Answer { round, question, answer });
                }
            }
            Request::Cancel { .. } => {}
            Request::CurrentVersion => {
                let version = if self.fails() { None } else { Some(self.history.version()) };
                self.reply(Reply::CurrentVersion(version));
            }
            Request::ListAnew(kind) => self.list_anew(kind),
        }
    }

    fn answer(&self, question: &Question, version: Version) -> Answer {
        match question {
            Question::List(_) if version > self.history.version() => Answer::Failed,
            Question::List(scope) if has_shared_versions(scope.kind()) => {
                Answer::Listing(self.history.listing(scope, version))
            }
            Question::List(scope) => Answer::Listing(self.history.listing(scope, self.history.version())),
            Question::Definition(_) | Question::Namespace(_) => Answer::Live(Some(DEFINITION.to_owned())),
        }
    }

    fn fails(&mut self) -> bool {
        self.random.u8(..100) < self.failures
    }

    fn reply(&mut self, reply: Reply) {
        self.replies.push((self.now + self.longest_answer.mul_f32(self.random.f32()), reply));
    }
}
