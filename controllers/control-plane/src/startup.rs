//! What a replica waits for before it serves, and what it does without when that cannot be listed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use portico_crds::{Condition, ConditionType};
use portico_routing::status::Status;
use portico_routing::{Engine, Key, Kind, ObjectId, kind};
use portico_runtime::{NotReady, Runtime};
use tokio::time::Instant;

use super::status::StatusWriter;

/// How long an optional input may make no progress before the replica starts without it.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Kind(Kind),
    /// Without them, a listener would not expect its load balancer's PROXY protocol header.
    ProxyHeaders,
    CustomFilters,
    /// They only show in status.
    DnsRecords,
}

pub struct Startup {
    /// The required inputs that have never been listed. A cache holds up readiness by itself, and has no token here.
    required: HashMap<Input, Option<NotReady>>,
    /// The optional inputs that have never been listed.
    optional: HashSet<Input>,
    last_progress: Instant,
    has_given_up: bool,
    has_published: bool,
    /// Held until the first complete configuration is published.
    not_ready: Option<NotReady>,
    /// The Gateways that would lose something without those inputs. Their proxies keep what they have.
    withheld: BTreeSet<Key>,
}

fn is_optional(kind: Kind, has_patches: bool) -> bool {
    match kind.startup() {
        kind::Startup::Required | kind::Startup::RequiredWithCrd => false,
        kind::Startup::RequiredForPatches => !has_patches,
        kind::Startup::Optional => true,
    }
}

impl Startup {
    pub fn new(runtime: &Runtime, has_patches: bool) -> Self {
        let (optional, required): (Vec<Kind>, Vec<Kind>) =
            Kind::ALL.iter().partition(|kind| is_optional(**kind, has_patches));
        let with_token = |kind| (Input::Kind(kind), Some(runtime.not_ready(&format!("{kind} watch"))));
        Self {
            required: required.into_iter().map(with_token).chain([(Input::ProxyHeaders, None)]).collect(),
            optional: optional.into_iter().map(Input::Kind).chain([Input::CustomFilters, Input::DnsRecords]).collect(),
            last_progress: Instant::now(),
            has_given_up: false,
            has_published: false,
            not_ready: Some(runtime.not_ready("first translation")),
            withheld: BTreeSet::new(),
        }
    }

    pub fn note_object(&mut self, kind: Kind) {
        if self.optional.contains(&Input::Kind(kind)) {
            self.last_progress = Instant::now();
        }
    }

    pub fn listed(&mut self, input: Input) {
        self.optional.remove(&input);
        if self.required.remove(&input).is_some() {
            self.last_progress = Instant::now();
        }
    }

    pub fn lacks(&self, input: Input) -> bool {
        self.optional.contains(&input)
    }

    /// When [`has_inputs`](Self::has_inputs) will stop waiting.
    pub fn deadline(&self) -> Option<Instant> {
        let is_waiting = self.required.is_empty() && !self.optional.is_empty() && !self.has_given_up;
        is_waiting.then(|| self.last_progress + PATIENCE)
    }

    pub fn has_inputs(&mut self) -> bool {
        if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            tracing::warn!(inputs = ?self.optional, "these cannot be listed; starting without them");
            self.has_given_up = true;
        }
        self.required.is_empty() && self.deadline().is_none()
    }

    pub fn is_serving(&self) -> bool {
        self.not_ready.is_none()
    }

    pub fn begin_serving(&mut self, engine: &Engine) {
        if self.not_ready.take().is_some() {
            tracing::info!(gateways = engine.gateways().count(), "serving");
        }
        if !self.withheld.is_empty() {
            tracing::warn!(gateways = ?self.withheld, "not serving these, since they use a kind that cannot be listed");
        }
    }

    pub fn has_published(&self) -> bool {
        self.has_published
    }

    /// The first time, decides which Gateways to withhold. The stored statuses tell what other replicas have served.
    pub fn before_publishing(&mut self, engine: &Engine, statuses: &StatusWriter) {
        if !std::mem::replace(&mut self.has_published, true) && self.lacks_configuration() {
            self.withheld = engine.ids().flat_map(|id| incomplete_gateways(engine, statuses, id)).collect();
        }
    }

    pub fn withheld(&self) -> &BTreeSet<Key> {
        &self.withheld
    }

    /// The withheld Gateways, once nothing is missing.
    pub fn take_completed(&mut self) -> BTreeSet<Key> {
        if self.lacks_configuration() { BTreeSet::new() } else { std::mem::take(&mut self.withheld) }
    }

    fn lacks_configuration(&self) -> bool {
        self.optional.iter().any(|input| match input {
            // A kind that is required for patches is optional only while they have no effect.
            Input::Kind(kind) => kind.startup() != kind::Startup::RequiredForPatches,
            Input::ProxyHeaders | Input::CustomFilters => true,
            Input::DnsRecords => false,
        })
    }
}

/// The Gateways on which the engine has less of `id` than its stored status reports.
fn incomplete_gateways(engine: &Engine, statuses: &StatusWriter, id: &ObjectId) -> Vec<Key> {
    let (Some(stored), Some(status)) = (statuses.stored(id), engine.status(id)) else { return Vec::new() };
    match status {
        Status::Listeners(status) => {
            let lacks_routes = status.listeners.iter().any(|listener| {
                let stored = stored.listeners.iter().find(|stored| stored.name == listener.name);
                stored.is_some_and(|stored| stored.attached_routes > listener.attached_routes)
            });
            let lacks_sets = stored.attached_listener_sets.unwrap_or(0) > status.attached_listener_sets.unwrap_or(0);
            if lacks_routes || lacks_sets { engine.gateway_of(id).into_iter().cloned().collect() } else { Vec::new() }
        }
        Status::Route { parents } => {
            let is_resolved = |it: &Condition| it.type_ == ConditionType::ResolvedRefs.as_str() && it.is_true();
            let mut gateways = Vec::new();
            for parent in parents {
                let is_unresolved =
                    parent.conditions.iter().any(|it| it.r#type == ConditionType::ResolvedRefs && !it.status);
                let ours = stored.parents.iter().filter(|stored| stored.controller_name == parent.controller_name);
                let was_resolved = ours.flat_map(|stored| &stored.conditions).any(is_resolved);
                let target = parent.parent_ref.target();
                if is_unresolved
                    && was_resolved
                    && let Some(kind) = target.known_kind()
                {
                    gateways.extend(engine.gateway_of(&ObjectId::new(kind, target.key(id.key.namespace()))).cloned());
                }
            }
            gateways
        }
        Status::Class { .. } | Status::Policy { .. } => Vec::new(),
    }
}
