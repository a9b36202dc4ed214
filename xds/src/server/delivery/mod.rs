//! Moves one proxy from snapshot to snapshot in an order that opens no route and loses no request. It does no I/O.
//!
//! 1. Secrets, [clusters] and their endpoints.
//! 2. Listeners. If the chain of HTTP filters is to change, a chain of all of them, which serves old and new routes alike.
//! 3. Scopes and route [tables].
//! 4. The removal of listeners and scopes, and then of unused filters. Clusters are [retired], and removed later.
//!
//! Each step waits for the proxy's answer to the one before, and a step with nothing to send costs nothing.

mod bridge;
mod clusters;
mod released;
mod retired;
mod tables;

use std::sync::LazyLock;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryResponse;
use portico_routing::Rejection;
use tokio::time::Instant;

use self::clusters::ClusterState;
use self::retired::Retired;
use self::tables::TableState;
use super::request::Request;
use super::subscription::{Name, Subscription};
use crate::resources::endpoints;
use crate::resources::http::features::{CHAIN, FeatureSet};
use crate::snapshot::ResourceType::{self, Cluster, Filters, Listener, Routes, Scope, Secret};
use crate::snapshot::{Resources, Snapshot};

/// Bounds what a proxy can make the server remember, for each type of resource.
const TRACKING_LIMIT: usize = 500_000;
const NAME_BYTES_LIMIT: usize = 64 << 20;
/// What a stream may hold without drawing on its Gateway's quota: enough to track each resource that it is served.
const ALLOWANCE_BYTES: usize = 64 << 10;
const ALLOWANCE_BYTES_PER_RESOURCE: usize = 128;
const REPORTED_REJECTIONS: usize = 32;

static ALL_FILTERS: LazyLock<Snapshot> = LazyLock::new(|| {
    let mut snapshot = Snapshot::default();
    snapshot.set(Filters, &CHAIN.into(), Some(FeatureSet::ALL.encode_chain()));
    snapshot
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// The proxy has yet to answer a response.
    AwaitingAnswer,
    /// The proxy should ask for something that it was told of. It may never do so, if it rejected what refers to it.
    AwaitingRequest,
    /// The first health checks of a new cluster are under way, and are given this long.
    AwaitingProbes(Duration),
    Complete,
}

/// `Ok` lets the next step begin.
type Step = Result<(), Progress>;
type Responses = Vec<DeltaDiscoveryResponse>;

pub(super) struct Delivery {
    target: Snapshot,
    /// Whether one of the target's listeners has a connection manager. Only then will the proxy ask for tables.
    serves_http: bool,
    /// The most resources that a target has had.
    largest_target: usize,
    subscriptions: [Subscription; ResourceType::ALL.len()],
    progress: Progress,
    /// Whether to wait for requests on the way to this target.
    patient: bool,
    /// The version of the filter chain that the proxy holds or has been sent.
    chain_held: Option<String>,
    clusters: ClusterState,
    tables: TableState,
    retired: Retired,
}

impl Delivery {
    pub fn new(target: Snapshot, cluster_grace: Duration) -> Self {
        let mut delivery = Self {
            target: Snapshot::default(),
            serves_http: false,
            largest_target: 0,
            subscriptions: ResourceType::ALL.map(Subscription::new),
            progress: Progress::Complete,
            patient: true,
            chain_held: None,
            clusters: ClusterState::default(),
            tables: TableState::default(),
            retired: Retired::new(cluster_grace),
        };
        delivery.aim_at(target);
        delivery
    }

    pub fn target(&self) -> &Snapshot {
        &self.target
    }

    pub fn is_complete(&self) -> bool {
        self.progress == Progress::Complete
    }

    /// Only once the last target [is complete](Self::is_complete).
    pub fn aim_at(&mut self, target: Snapshot) {
        if !self.target.of(Listener).ptr_eq(target.of(Listener)) {
            self.serves_http = has_connection_manager(target.of(Listener));
        }
        let size = ResourceType::ALL.into_iter().map(|kind| target.of(kind).len()).sum();
        self.largest_target = self.largest_target.max(size);
        self.retired.make_room_for(target.of(Cluster).len());
        self.clusters.aim_at(&target);
        self.tables.aim_anew();
        self.target = target;
        self.patient = true;
        self.progress = Progress::AwaitingAnswer;
    }

    pub fn stop_awaiting_requests(&mut self) {
        self.patient = false;
    }

    /// When [`advance`](Self::advance) will next have a retired cluster to remove.
    pub fn next_removal(&self) -> Option<Instant> {
        self.retired.next_expiry()
    }

    /// Returns false when the proxy has asked for more than any configuration holds.
    pub fn receive(&mut self, mut request: Request) -> bool {
        let Some(kind) = ResourceType::from_url(&request.type_url) else { return true };
        if kind == Cluster {
            released::accept_clusters(&mut request.held_versions, self.target.of(Cluster));
        }
        if kind == Filters && !request.subscribe.is_empty() {
            self.chain_held = request.held_versions.get(CHAIN).cloned();
            if self.chain_held.is_none() {
                self.tables.forget_scopes();
            }
        }
        let subscription = &mut self.subscriptions[kind as usize];
        subscription.receive(request, self.target.of(kind));
        subscription.size() <= TRACKING_LIMIT && subscription.name_bytes <= NAME_BYTES_LIMIT
    }

    /// How much more the proxy makes the server hold than its configuration accounts for.
    pub fn excess_bytes(&self) -> usize {
        let held = self.subscriptions.iter().map(Subscription::footprint).sum::<usize>() + self.retired.name_bytes();
        held.saturating_sub(ALLOWANCE_BYTES + ALLOWANCE_BYTES_PER_RESOURCE * self.largest_target)
    }

    /// Whether the proxy has got as far as asking for listeners and everything that they need.
    pub fn has_started(&self) -> bool {
        let has_asked = |kind| self.of(kind).active || self.target.of(kind).is_empty();
        let has_asked_for_tables = self.of(Filters).wants(CHAIN) && has_asked(Scope) && has_asked(Routes);
        self.of(Listener).active && (has_asked_for_tables || !self.needs_tables())
    }

    pub fn rejections(&self) -> Vec<Rejection> {
        let rejected = self.subscriptions.iter().flat_map(|subscription| &subscription.rejected);
        let rejection =
            |(name, message): (&Name, &String)| Rejection { part: name.to_string(), message: message.clone() };
        rejected.take(REPORTED_REJECTIONS).map(rejection).collect()
    }

    /// Goes as far as it can. Every step can be repeated, so it always starts from the first.
    pub fn advance(&mut self, now: Instant, out: &mut Responses) -> Progress {
        self.progress = self.try_advance(now, out).err().unwrap_or(Progress::Complete);
        self.progress
    }

    fn try_advance(&mut self, now: Instant, out: &mut Responses) -> Step {
        self.update(Secret, out);
        self.deliver_clusters(out)?;

        self.update(Listener, out);
        if !self.holds_chain_of(&self.target) {
            self.send_chain(&ALL_FILTERS, out);
        }
        // A proxy has scopes and tables only while it has a connection manager, be it one that is draining.
        let takes_tables = self.of(Filters).wants(CHAIN) && self.of(Scope).active;
        self.await_request(!takes_tables && self.of(Listener).active && self.needs_tables())?;
        self.await_answers(&[Filters])?;
        if takes_tables {
            self.deliver_tables(out)?;
        }
        self.await_answers(&[Listener])?;

        // A reconnecting proxy asks type by type. Until it has asked for routes, its old ones may use what is obsolete.
        let removes = [Scope, Listener, Cluster].into_iter().any(|kind| self.of(kind).has_obsolete());
        self.await_request(removes && !self.has_started())?;
        self.remove(Listener, out);
        self.remove(Scope, out);
        self.await_answers(&[Listener, Scope])?;
        self.retire_clusters(now, out);
        // The old version of a rejected table stays in force, and may need a filter that no other does.
        if self.of(Routes).rejected.is_empty() && takes_tables && self.has_started() {
            self.send_chain(&self.target.clone(), out);
        }
        Ok(())
    }

    /// A proxy that has rejected a listener may have none that needs them.
    fn needs_tables(&self) -> bool {
        self.serves_http && self.of(Listener).rejected.is_empty()
    }

    fn holds_chain_of(&self, snapshot: &Snapshot) -> bool {
        self.chain_held == chain_version(snapshot)
    }

    fn send_chain(&mut self, snapshot: &Snapshot, out: &mut Responses) {
        if self.of(Filters).wants(CHAIN) && !self.holds_chain_of(snapshot) {
            self.chain_held = chain_version(snapshot);
            out.push(self.of_mut(Filters).response(vec![CHAIN.into()], snapshot.of(Filters)));
        }
    }

    fn of(&self, kind: ResourceType) -> &Subscription {
        &self.subscriptions[kind as usize]
    }

    fn of_mut(&mut self, kind: ResourceType) -> &mut Subscription {
        &mut self.subscriptions[kind as usize]
    }

    /// Sends what has changed, and returns its names.
    fn update(&mut self, kind: ResourceType, out: &mut Responses) -> Vec<Name> {
        let (subscription, target) = (&mut self.subscriptions[kind as usize], self.target.of(kind));
        subscription.compare(target);
        let due = subscription.take_due(|_| true);
        subscription.send(due.clone(), target, out);
        due
    }

    /// A proxy that gets a cluster or a scope waits for its `child`, without asking again if it has asked before.
    fn owe_children(&mut self, names: Vec<Name>, child: ResourceType) {
        let children = self.target.of(child);
        self.subscriptions[child as usize].owed.extend(names.into_iter().filter(|name| children.contains_key(name)));
    }

    /// Stops owing the children that the proxy is not going to ask for.
    fn forget_orphans(&mut self, parent: ResourceType, child: ResourceType) {
        if let Ok([parent, child]) = self.subscriptions.get_disjoint_mut([parent as usize, child as usize]) {
            child.forget_unwanted(|name| self.patient && !parent.rejected.contains_key(endpoints::cluster_of(name)));
        }
    }

    fn remove(&mut self, kind: ResourceType, out: &mut Responses) {
        let subscription = self.of_mut(kind);
        let obsolete = subscription.take_obsolete();
        subscription.send_removals(obsolete, out);
    }

    fn await_request(&self, outstanding: bool) -> Step {
        if outstanding && self.patient { Err(Progress::AwaitingRequest) } else { Ok(()) }
    }

    fn await_answers(&self, kinds: &[ResourceType]) -> Step {
        if kinds.iter().all(|kind| self.of(*kind).is_answered()) { Ok(()) } else { Err(Progress::AwaitingAnswer) }
    }
}

fn chain_version(snapshot: &Snapshot) -> Option<String> {
    snapshot.of(Filters).get(CHAIN).map(|chain| chain.version())
}

/// Looks for the chain's name as an encoded field, which spares decoding thousands of filter chains.
fn has_connection_manager(listeners: &Resources) -> bool {
    let mut field = Vec::new();
    crate::resources::proto::append_field(&mut field, 1, CHAIN.as_bytes());
    listeners.values().any(|listener| listener.body().windows(field.len()).any(|bytes| bytes == field))
}
