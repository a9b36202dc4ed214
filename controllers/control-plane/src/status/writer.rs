//! Brings stored statuses in line with the engine's.
//!
//! It queues names, not statuses, and works each one out when its turn comes. So a burst of edits costs one write, and
//! nothing is dropped under load.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::Api;
use kube::api::{ApiResource, Patch, PatchParams};
use portico_routing::api::{ParentReference, Text};
use portico_routing::{Kind, ObjectId};
use portico_runtime::watch::Raw;
use portico_runtime::{self as runtime, Runtime, apply, reconcile_span};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::Serialize;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use super::merge::{self, ANCESTOR_LIMIT, MergedEntry, PARENT_LIMIT};
use super::text::{StatusText, Templates};
use super::{DesiredStatus, ListenersStatus, Shape, StoredStatus};

/// The controller's name in log lines.
const CONTROLLER: &str = "status";
const FIELD_MANAGER: &str = "portico-control-plane";
const CONCURRENT_WRITES: usize = 16;
/// Keeps a long queue from delaying the next change on its way to the proxies.
const CHECKS_PER_TURN: usize = 32;
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// A parent's count of attached routes changes with every route; it is written at most this often.
const PARENT_PAUSE: Duration = Duration::from_millis(250);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(15))
    .without_max_times();

/// Counts writes by kind and result.
pub type StatusWrites = Family<[(&'static str, &'static str); 2], Counter>;

#[derive(Debug, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum StatusPatch {
    /// A server-side apply, since the operator writes other fields of a Gateway's status.
    Listeners { api_version: String, kind: String, status: ListenersStatus },
    /// The list is atomic and shared with other controllers, so it is replaced only at the version that was read.
    Entries { metadata: Precondition, status: EntryList },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Precondition {
    resource_version: Text,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
enum EntryList {
    Parents(Vec<MergedEntry>),
    Ancestors(Vec<MergedEntry>),
}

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
    served: HashMap<Kind, ApiResource>,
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
        self.abandon_work();
        self.touch_where(|_| true);
    }

    fn abandon_work(&mut self) {
        self.outdated = HashSet::new();
        self.queue = VecDeque::new();
        self.busy = HashSet::new();
        self.pausing.clear();
        self.in_flight.clear();
    }

    /// Says at which version the cluster serves a kind, or with `None` that it does not.
    pub fn set_served(&mut self, kind: Kind, resource: Option<ApiResource>) {
        match resource {
            Some(resource) => self.served.insert(kind, resource),
            None => self.served.remove(&kind),
        };
    }

    /// Whether every status has been checked, and written where it had to be.
    pub fn is_idle(&self) -> bool {
        self.outdated.is_empty() && self.busy.is_empty()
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
    pub fn stored(&self, id: &ObjectId) -> Option<StoredStatus> {
        self.stored.get(id)?.status.as_ref().map(StatusText::parse)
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
            Some((id, reply)) = self.in_flight.next() => self.finish(id, reply),
            () = sleep_until(resume.unwrap_or_else(Instant::now)), if resume.is_some() => {
                if let Some((_, id)) = self.pausing.pop_first() {
                    self.release(id);
                }
            }
            () = tokio::task::yield_now(), if has_work => {}
            () = std::future::pending() => {}
        }
    }

    /// Starts some writes. `is_elsewhere` says whether an object's entry for a parent or ancestor is another revision's.
    pub fn flush(
        &mut self,
        desired: impl Fn(&ObjectId) -> Option<DesiredStatus>,
        is_elsewhere: impl Fn(&ObjectId, &ParentReference) -> bool,
    ) {
        for _ in 0..CHECKS_PER_TURN {
            if !self.has_work() {
                return;
            }
            let Some(id) = self.queue.pop_front() else { return };
            self.outdated.remove(&id);
            let Some(desired) = desired(&id) else { continue };
            if let Some(write) = self.write(&id, desired, |reference| is_elsewhere(&id, reference)) {
                self.busy.insert(id);
                self.in_flight.push(write);
            }
        }
    }

    /// `None` if there is nothing to write.
    fn write(
        &self,
        id: &ObjectId,
        desired: DesiredStatus,
        is_elsewhere: impl Fn(&ParentReference) -> bool,
    ) -> Option<Write> {
        let (resource, stored) = (self.served.get(&id.kind)?, self.stored.get(id)?);
        let current = stored.status.as_ref().map(StatusText::parse).unwrap_or_default();
        let patch = self.patch(desired.shape, resource, stored, &current, is_elsewhere)?;
        let (patch, parameters) = match patch {
            StatusPatch::Listeners { .. } => (Patch::Apply(patch), PatchParams::apply(FIELD_MANAGER).force()),
            StatusPatch::Entries { .. } => {
                (Patch::Merge(patch), PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() })
            }
        };

        let new_failure = desired.failures.into_iter().find(|it| !current.reports(it.reason.as_str(), &it.message));
        let about = runtime::reference(resource, &runtime::Key::new(id.key.namespace(), id.key.name()), &stored.uid);
        let api = Api::<Raw>::namespaced_with(self.runtime.client(), id.key.namespace(), resource);
        let span = reconcile_span(CONTROLLER, id);
        let (id, events) = (id.clone(), self.runtime.events().clone());
        let write = async move {
            let reply = match timeout(WRITE_TIMEOUT, api.patch_status(id.key.name(), &parameters, &patch)).await {
                Ok(reply) => reply.map_err(anyhow::Error::from),
                Err(late) => Err(late.into()),
            };
            if let (Ok(_), Some(failure)) = (&reply, new_failure) {
                events.warning(about, failure.reason.as_str(), &failure.message);
            }
            (id, reply)
        };
        Some(write.instrument(span).boxed())
    }

    fn patch(
        &self,
        desired: Shape,
        resource: &ApiResource,
        stored: &Stored,
        current: &StoredStatus,
        is_elsewhere: impl Fn(&ParentReference) -> bool,
    ) -> Option<StatusPatch> {
        let is_own = |controller: &str, reference: Option<&ParentReference>| {
            self.controller_names.iter().any(|name| name == controller) && !reference.is_some_and(&is_elsewhere)
        };
        let list = match desired {
            Shape::Orphan(_) if !stored.was_ours => return None,
            Shape::Listeners(mut status) | Shape::Orphan(mut status) => {
                // CRDs from before ListenerSet refuse the field.
                if !self.served.contains_key(&Kind::ListenerSet) {
                    status.attached_listener_sets = None;
                }
                return Some(StatusPatch::Listeners {
                    api_version: resource.api_version.clone(),
                    kind: resource.kind.clone(),
                    status: merge::listeners(status, current)?,
                });
            }
            Shape::Parents(own) => EntryList::Parents(merge::entries(own, &current.parents, PARENT_LIMIT, is_own)?),
            Shape::Ancestors(own) => {
                EntryList::Ancestors(merge::entries(own, &current.ancestors, ANCESTOR_LIMIT, is_own)?)
            }
        };
        Some(StatusPatch::Entries { metadata: Precondition { resource_version: stored.version.clone() }, status: list })
    }

    fn finish(&mut self, id: ObjectId, reply: anyhow::Result<Raw>) {
        let _span = reconcile_span(CONTROLLER, &id).entered();
        let mut pause = id.kind.is_parent().then_some(PARENT_PAUSE);
        let result = match (reply, self.stored.get_mut(&id)) {
            (_, None) => "gone",
            (Ok(raw), Some(_)) => {
                let was_outdated = self.outdated.contains(&id);
                self.observe(&id, &raw, false);
                // The reply only repeats what was just written.
                if !was_outdated {
                    self.outdated.remove(&id);
                }
                "written"
            }
            (Err(error), Some(stored)) => {
                pause = BACKOFF.build().nth(stored.failures.into());
                stored.failures = stored.failures.saturating_add(1);
                self.outdated.insert(id.clone());
                if matches!(error.downcast_ref().and_then(apply::code), Some(404 | 409)) {
                    "conflict"
                } else {
                    tracing::warn!(object = %id, "cannot write its status; trying again: {error:#}");
                    "failed"
                }
            }
        };
        self.writes.get_or_create(&[("kind", id.kind.name()), ("result", result)]).inc();
        if let Some(pause) = pause {
            self.pausing.insert((Instant::now() + pause, id));
        } else {
            self.release(id);
        }
    }

    fn release(&mut self, id: ObjectId) {
        self.busy.remove(&id);
        if self.outdated.contains(&id) {
            self.enqueue(id);
        }
    }
}
