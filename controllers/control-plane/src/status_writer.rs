//! Brings stored statuses in line with the engine's.
//!
//! It queues names, not statuses, and works each one out when its turn comes. So a burst of edits costs one write, and
//! nothing is dropped under load.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::Api;
use kube::api::{ApiResource, Patch, PatchParams};
use portico_crds::Reason;
use portico_routing::api::Text;
use portico_routing::status::Status;
use portico_routing::{Kind, ObjectId};
use portico_runtime::watch::Raw;
use portico_runtime::{self as runtime, Runtime, apply};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::metrics::StatusWrites;
use super::status_merge::{self, ANCESTORS, PARENTS};
use super::status_text::{StatusText, Templates};

const FIELD_MANAGER: &str = "portico-control-plane";
const CONCURRENT_WRITES: usize = 16;
/// Keeps a long queue from delaying the next change on its way to the proxies.
const CHECKS_PER_TURN: usize = 32;
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// A parent's count of attached routes changes with every route; it is written at most this often.
const PARENT_PAUSE: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(15);
/// Reasons that every new Gateway passes through, and that deserve no Event.
const PASSING_REASONS: [Reason; 3] = [Reason::Pending, Reason::AddressNotAssigned, Reason::NoResources];

struct Stored {
    uid: Box<str>,
    version: Text,
    status: Option<StatusText>,
    failures: u8,
    /// Whether the control plane has ever written this ListenerSet's status.
    was_ours: bool,
}

type Write = BoxFuture<'static, (ObjectId, anyhow::Result<Raw>)>;

pub struct StatusWriter {
    runtime: Runtime,
    controller_names: Vec<String>,
    writes: StatusWrites,
    leading: bool,
    pub served: HashMap<Kind, ApiResource>,
    stored: BTreeMap<ObjectId, Stored>,
    templates: Templates,

    /// To be checked: either in the queue, or to join it when no longer busy.
    outdated: HashSet<ObjectId>,
    queue: VecDeque<ObjectId>,
    /// Being written, or pausing after a write.
    busy: HashSet<ObjectId>,
    pausing: BTreeSet<(Instant, ObjectId)>,
    in_flight: FuturesUnordered<Write>,
}

impl StatusWriter {
    pub fn new(runtime: &Runtime, controller_names: &[String], writes: StatusWrites) -> Self {
        Self {
            runtime: runtime.clone(),
            controller_names: controller_names.to_vec(),
            writes,
            leading: false,
            served: HashMap::new(),
            stored: BTreeMap::new(),
            templates: Templates::default(),
            outdated: HashSet::new(),
            queue: VecDeque::new(),
            busy: HashSet::new(),
            pausing: BTreeSet::new(),
            in_flight: FuturesUnordered::new(),
        }
    }

    pub fn set_leading(&mut self, leading: bool) {
        self.leading = leading;
        (self.outdated, self.queue, self.busy, self.pausing, self.in_flight) = Default::default();
        self.touch_where(|_| true);
    }

    /// The reply to a write may overtake the watch, so a watch's older version is passed over. A list is always right.
    pub fn observe(&mut self, id: &ObjectId, raw: &Raw, listed: bool) {
        let number = |version: &str| version.parse::<u64>().ok();
        let held = self.stored.get(id).and_then(|stored| number(&stored.version));
        if !listed && held.zip(number(raw.version())).is_some_and(|(held, seen)| seen <= held) {
            return;
        }
        let status = raw.status.as_ref().map(|status| self.templates.hold(status.get()));
        let uid = raw.metadata.uid.as_deref().unwrap_or_default().into();
        let was_ours = id.kind == Kind::ListenerSet && raw.text.get().contains(FIELD_MANAGER);
        self.stored.insert(id.clone(), Stored { uid, version: raw.version().into(), status, failures: 0, was_ours });
        self.touch(id.clone());
    }

    /// The status that the object has in the cluster.
    pub fn stored(&self, id: &ObjectId) -> Option<Value> {
        self.stored.get(id)?.status.as_ref().map(StatusText::to_json)
    }

    pub fn forget(&mut self, id: &ObjectId) {
        self.stored.remove(id);
    }

    pub fn touch(&mut self, id: ObjectId) {
        if self.leading && self.outdated.insert(id.clone()) && !self.busy.contains(&id) {
            self.enqueue(id);
        }
    }

    pub fn touch_where(&mut self, wanted: impl Fn(Kind) -> bool) {
        let ids: Vec<_> = self.stored.keys().filter(|id| wanted(id.kind)).cloned().collect();
        ids.into_iter().for_each(|id| self.touch(id));
    }

    /// A Gateway does not wait behind its routes.
    fn enqueue(&mut self, id: ObjectId) {
        if id.kind == Kind::Gateway { self.queue.push_front(id) } else { self.queue.push_back(id) }
    }

    fn has_work(&self) -> bool {
        !self.queue.is_empty() && self.in_flight.len() < CONCURRENT_WRITES
    }

    /// Resolves when [`flush`](Self::flush) may have something to do. It can be cancelled without loss.
    pub async fn progress(&mut self) {
        let resume = self.pausing.first().map(|(until, _)| *until);
        let has_work = self.has_work();
        tokio::select! {
            biased;
            Some((id, outcome)) = self.in_flight.next() => self.finish(id, outcome),
            () = sleep_until(resume.unwrap_or_else(Instant::now)), if resume.is_some() => {
                if let Some((_, id)) = self.pausing.pop_first() {
                    self.release(id);
                }
            }
            () = tokio::task::yield_now(), if has_work => {}
            () = std::future::pending() => {}
        }
    }

    /// Starts some writes. `wanted` gives an object's status, both typed and as it is to be stored.
    /// `elsewhere` says whether its entry for a parent or ancestor is another revision's.
    pub fn flush(
        &mut self,
        wanted: impl Fn(&ObjectId) -> Option<(Status, Value)>,
        elsewhere: impl Fn(&ObjectId, &Value) -> bool,
    ) {
        for _ in 0..CHECKS_PER_TURN {
            let Some(id) = self.has_work().then(|| self.queue.pop_front()).flatten() else { return };
            self.outdated.remove(&id);
            let write = wanted(&id).and_then(|(status, json)| self.write(&id, &status, json, |it| elsewhere(&id, it)));
            if let Some(write) = write {
                self.busy.insert(id);
                self.in_flight.push(write);
            }
        }
    }

    fn write(
        &self,
        id: &ObjectId,
        status: &Status,
        mut wanted: Value,
        elsewhere: impl Fn(&Value) -> bool,
    ) -> Option<Write> {
        let (resource, stored) = (self.served.get(&id.kind)?, self.stored.get(id)?);
        let current = stored.status.as_ref().map(StatusText::to_json).unwrap_or_default();
        let (patch, parameters) = if id.kind.is_parent() {
            let is_orphan = status.conditions().is_empty();
            if is_orphan && !stored.was_ours {
                return None;
            }
            // CRDs from before ListenerSet refuse the field.
            if !self.served.contains_key(&Kind::ListenerSet) {
                wanted.as_object_mut()?.remove("attachedListenerSets");
            }
            let status = status_merge::listeners(wanted, &current)?;
            let object = json!({"apiVersion": resource.api_version, "kind": resource.kind, "status": status});
            (Patch::Apply(object), PatchParams::apply(FIELD_MANAGER).force())
        } else {
            // The list is atomic and shared with other controllers, so it is replaced only as it was read.
            let list = if id.kind.is_route() { PARENTS } else { ANCESTORS };
            let entries = list.merge(wanted, &current, &self.controller_names, elsewhere)?;
            let patch = json!({"metadata": {"resourceVersion": stored.version}, "status": {list.field: entries}});
            (Patch::Merge(patch), PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() })
        };

        let is_news = |condition: &&portico_routing::status::Condition| {
            condition.is_failure()
                && !PASSING_REASONS.contains(&condition.reason)
                && !status_merge::reports(&current, condition.reason.as_str(), &condition.message)
        };
        let news = status.conditions().into_iter().find(is_news).cloned();
        let about = runtime::reference(resource, &runtime::Key::new(id.key.namespace(), id.key.name()), &stored.uid);
        let api = Api::<Raw>::namespaced_with(self.runtime.client(), id.key.namespace(), resource);
        let (id, events) = (id.clone(), self.runtime.events().clone());
        let write = async move {
            let outcome =
                async { Ok(timeout(WRITE_TIMEOUT, api.patch_status(id.key.name(), &parameters, &patch)).await??) }
                    .await;
            if let (Ok(_), Some(news)) = (&outcome, news) {
                events.warning(about, news.reason.as_str(), &news.message);
            }
            (id, outcome)
        };
        Some(write.boxed())
    }

    fn finish(&mut self, id: ObjectId, outcome: anyhow::Result<Raw>) {
        let mut pause = id.kind.is_parent().then_some(PARENT_PAUSE);
        let code = outcome.as_ref().err().and_then(|error| apply::code(error.downcast_ref()?));
        let result = match (&outcome, self.stored.get_mut(&id)) {
            (_, None) => "gone",
            (Ok(raw), Some(_)) => {
                let was_outdated = self.outdated.contains(&id);
                self.observe(&id, raw, false);
                // The reply only repeats what was just written.
                if !was_outdated {
                    self.outdated.remove(&id);
                }
                "written"
            }
            (Err(error), Some(stored)) => {
                pause = Some(FIRST_RETRY.saturating_mul(1 << stored.failures.min(16)).min(LAST_RETRY));
                stored.failures = stored.failures.saturating_add(1);
                self.outdated.insert(id.clone());
                if matches!(code, Some(404 | 409)) {
                    "conflict"
                } else {
                    tracing::warn!(object = %id, "cannot write its status; trying again: {error:#}");
                    "failed"
                }
            }
        };
        self.writes.get_or_create(&[("kind", id.kind.name()), ("result", result)]).inc();
        match pause {
            Some(pause) => drop(self.pausing.insert((Instant::now() + pause, id))),
            None => self.release(id),
        }
    }

    fn release(&mut self, id: ObjectId) {
        self.busy.remove(&id);
        if self.outdated.contains(&id) {
            self.enqueue(id);
        }
    }
}
