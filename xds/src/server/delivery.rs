//! Moves one proxy from snapshot to snapshot in an order that loses no request. It does no I/O.
//!
//! 1. Secrets, clusters and their endpoints.
//! 2. Listeners. If the chain of HTTP filters is to change, a chain of all of them, which serves old and new routes alike.
//! 3. New scopes and their route tables.
//! 4. Changed route tables, which may have handed a hostname over to a new scope.
//! 5. The removal of scopes and listeners, and last of clusters and unused filters.
//!
//! Each step waits for the proxy's answer to the one before, and a step with nothing to send costs nothing.

use std::sync::LazyLock;

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use portico_routing::Rejection;

use super::subscription::Subscription;
use crate::resources::http::features::{CHAIN, FeatureSet};
use crate::snapshot::ResourceType::{self, Cluster, Endpoints, Filters, Listener, Routes, Scope, Secret};
use crate::snapshot::Snapshot;

/// Bounds what a proxy can make the server remember, for each type of resource.
const TRACKING_LIMIT: usize = 500_000;
const NAME_BYTES_LIMIT: usize = 64 << 20;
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
    Complete,
}

pub(super) struct Delivery {
    target: Snapshot,
    subscriptions: [Subscription; ResourceType::ALL.len()],
    /// Whether to wait for requests on the way to this target.
    patient: bool,
    /// The version of the filter chain that the proxy holds or has been sent.
    chain_held: Option<String>,
}

impl Delivery {
    pub fn new(target: Snapshot) -> Self {
        Self { target, subscriptions: ResourceType::ALL.map(Subscription::new), patient: true, chain_held: None }
    }

    pub fn target(&self) -> &Snapshot {
        &self.target
    }

    /// Only once the last target is [`Progress::Complete`].
    pub fn aim_at(&mut self, target: Snapshot) {
        (self.target, self.patient) = (target, true);
    }

    pub fn stop_awaiting_requests(&mut self) {
        self.patient = false;
    }

    /// Returns false when the proxy has asked for more than any configuration holds.
    pub fn receive(&mut self, request: DeltaDiscoveryRequest) -> bool {
        let Some(kind) = ResourceType::from_url(&request.type_url) else { return true };
        if kind == Filters && !request.resource_names_subscribe.is_empty() {
            self.chain_held = request.initial_resource_versions.get(CHAIN).cloned();
        }
        let subscription = &mut self.subscriptions[kind as usize];
        subscription.receive(request, self.target.of(kind));
        subscription.size() <= TRACKING_LIMIT && subscription.name_bytes <= NAME_BYTES_LIMIT
    }

    /// Whether the proxy has got as far as asking for listeners and everything that they need.
    pub fn has_started(&self) -> bool {
        self.of(Listener).active
            && (!self.of(Listener).rejected.is_empty()
                || [Scope, Routes].into_iter().all(|kind| self.of(kind).active || self.target.of(kind).is_empty()))
    }

    pub fn rejections(&self) -> Vec<Rejection> {
        let rejected = self.subscriptions.iter().flat_map(|subscription| &subscription.rejected);
        let rejection = |(name, message): (&std::sync::Arc<str>, &String)| Rejection {
            part: name.to_string(),
            message: message.clone(),
        };
        rejected.take(REPORTED_REJECTIONS).map(rejection).collect()
    }

    /// Goes as far as it can. Every step can be repeated, so it always starts from the first.
    pub fn advance(&mut self, out: &mut Vec<DeltaDiscoveryResponse>) -> Progress {
        self.try_advance(out).err().unwrap_or(Progress::Complete)
    }

    fn try_advance(&mut self, out: &mut Vec<DeltaDiscoveryResponse>) -> Result<(), Progress> {
        self.update(Secret, None, out);
        self.update(Cluster, Some(Endpoints), out);
        self.update(Endpoints, None, out);
        self.await_request(!self.of(Cluster).active)?;
        self.await_children(Cluster, Endpoints)?;
        self.await_answers(&[Secret, Endpoints])?;
        // Envoy answers for clusters once they are warm, which with health checks takes a first probe.
        self.await_request(!self.of(Cluster).is_answered())?;

        self.update(Listener, None, out);
        if !self.holds_chain_of(&self.target) {
            self.send_chain(&ALL_FILTERS, out);
        }
        let routes_requests =
            self.of(Scope).active && !self.target.of(Scope).is_empty() && self.of(Listener).rejected.is_empty();
        self.await_request(routes_requests && !self.of(Filters).wants(CHAIN))?;
        self.await_answers(&[Filters])?;

        self.update(Scope, Some(Routes), out);
        self.subscriptions[Routes as usize].send(self.target.of(Routes), out);
        self.await_children(Scope, Routes)?;
        self.await_answers(&[Listener, Scope, Routes])?;

        self.update(Routes, None, out);
        self.await_answers(&[Routes])?;

        // A reconnecting proxy asks type by type. Until it has asked for routes, its old ones may use what is obsolete.
        let removes = [Scope, Listener, Cluster].into_iter().any(|kind| !self.of(kind).obsolete.is_empty());
        self.await_request(removes && !self.has_started())?;
        self.remove(Listener, out);
        self.remove(Scope, out);
        self.await_answers(&[Listener, Scope])?;
        self.remove(Cluster, out);
        // The old version of a rejected table stays in force, and may need a filter that no other does.
        if self.of(Routes).rejected.is_empty() && self.has_started() {
            self.send_chain(&self.target.clone(), out);
        }
        Ok(())
    }

    fn holds_chain_of(&self, snapshot: &Snapshot) -> bool {
        self.chain_held == chain_version(snapshot)
    }

    fn send_chain(&mut self, snapshot: &Snapshot, out: &mut Vec<DeltaDiscoveryResponse>) {
        if self.of(Filters).wants(CHAIN) && !self.holds_chain_of(snapshot) {
            self.chain_held = chain_version(snapshot);
            out.push(self.subscriptions[Filters as usize].response(vec![CHAIN.into()], snapshot.of(Filters)));
        }
    }

    fn of(&self, kind: ResourceType) -> &Subscription {
        &self.subscriptions[kind as usize]
    }

    /// A proxy that gets a cluster or a scope waits for its `child`, without asking again if it has asked before.
    fn update(&mut self, kind: ResourceType, child: Option<ResourceType>, out: &mut Vec<DeltaDiscoveryResponse>) {
        let subscription = &mut self.subscriptions[kind as usize];
        subscription.compare(self.target.of(kind));
        let sent = subscription.send(self.target.of(kind), out);
        if let Some(child) = child {
            let children = self.target.of(child);
            self.subscriptions[child as usize].owed.extend(sent.into_iter().filter(|name| children.contains_key(name)));
        }
    }

    fn remove(&mut self, kind: ResourceType, out: &mut Vec<DeltaDiscoveryResponse>) {
        self.subscriptions[kind as usize].send_removals(self.target.of(kind), out);
    }

    fn await_children(&mut self, parent: ResourceType, child: ResourceType) -> Result<(), Progress> {
        let Ok([parent, child]) = self.subscriptions.get_disjoint_mut([parent as usize, child as usize]) else {
            return Ok(());
        };
        if !child.is_answered() {
            return Err(Progress::AwaitingAnswer);
        }
        let waiting = child.forget_unwanted(|name| self.patient && !parent.rejected.contains_key(name));
        self.await_request(waiting)
    }

    fn await_request(&self, outstanding: bool) -> Result<(), Progress> {
        if outstanding && self.patient { Err(Progress::AwaitingRequest) } else { Ok(()) }
    }

    fn await_answers(&self, kinds: &[ResourceType]) -> Result<(), Progress> {
        if kinds.iter().all(|kind| self.of(*kind).is_answered()) { Ok(()) } else { Err(Progress::AwaitingAnswer) }
    }
}

fn chain_version(snapshot: &Snapshot) -> Option<String> {
    snapshot.of(Filters).get(CHAIN).map(|chain| chain.version())
}
