//! Clusters and their endpoints, which must be usable before a route refers to them.
//!
//! Envoy uses a cluster once it has warmed, which with a health check takes a first probe of every endpoint. While any
//! cluster is warming it answers for none, and a new proxy does not start. A probe may hang, so nothing here waits for
//! one. A new cluster is first given no endpoints, which warms it at once. A changed one needs no waiting, since its old
//! version serves meanwhile.

use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use imbl::ordmap::DiffItem;
use prost::Message;
use tokio::time::Instant;

use super::{Delivery, Progress, Responses, Step};
use crate::server::request::Request;
use crate::server::subscription::Name;
use crate::snapshot::ResourceType::{Cluster, Endpoints, Listener, Secret};
use crate::snapshot::{Resource, Resources, Snapshot};

#[derive(Default)]
pub(super) struct ClusterState {
    /// Whether the proxy can use all of the target's clusters.
    are_usable: bool,
    /// Whether the proxy's answer about clusters may be waiting for a probe.
    answer_may_hang: bool,
    first_probes: FirstProbes,
    /// Those of the newest snapshot that has been looked at.
    newest_endpoints: Resources,
}

/// Where the new clusters that have a health check stand.
#[derive(Default, PartialEq)]
enum FirstProbes {
    #[default]
    Done,
    /// They have been sent an empty list of endpoints.
    Warming,
    /// They are warm, and are getting their endpoints.
    Running,
}

impl ClusterState {
    pub fn aim_at(&mut self, target: &Snapshot) {
        self.are_usable = false;
        self.newest_endpoints = target.of(Endpoints).clone();
    }
}

/// The one field of a cluster that matters here.
#[derive(Message)]
struct HealthChecks {
    #[prost(message, repeated, tag = "8")]
    health_checks: Vec<()>,
}

impl Delivery {
    pub(super) fn deliver_clusters(&mut self, out: &mut Responses) -> Step {
        self.send_clusters(out);
        self.warm_new_clusters(out)?;
        self.update(Endpoints, out);
        self.await_answers(&[Secret])?;

        if !self.clusters.are_usable {
            self.await_request(!self.of(Cluster).active)?;
            self.await_answers(&[Endpoints])?;
            self.forget_orphans(Cluster, Endpoints);
            self.await_request(!self.of(Endpoints).owed.is_empty())?;
            self.await_request(!self.of(Cluster).is_answered() && !self.clusters.answer_may_hang)?;
            self.clusters.are_usable = self.of(Cluster).active;
        }
        // Until a probe has passed, Envoy would send requests to all endpoints alike.
        if self.clusters.first_probes == FirstProbes::Running { Err(Progress::AwaitingProbes) } else { Ok(()) }
    }

    pub fn stop_awaiting_probes(&mut self) {
        if self.clusters.first_probes == FirstProbes::Running {
            self.clusters.first_probes = FirstProbes::Done;
        }
    }

    /// Takes the endpoints of a snapshot that has to wait its turn, so that no other change holds them up.
    pub fn follow_endpoints(&mut self, newest: &Snapshot) {
        // A wait for the answer about endpoints could otherwise go on for as long as they keep changing.
        if self.progress == Progress::AwaitingAnswer && !self.clusters.are_usable {
            return;
        }
        let seen = std::mem::replace(&mut self.clusters.newest_endpoints, newest.of(Endpoints).clone());
        for change in seen.diff(newest.of(Endpoints)) {
            if let DiffItem::Update { new: (name, endpoints), .. } = change
                && self.target.of(Cluster).get(name) == newest.of(Cluster).get(name)
            {
                self.target.insert(Endpoints, name.clone(), endpoints.clone());
            }
        }
    }

    pub(super) fn retire_clusters(&mut self, now: Instant, out: &mut Responses) {
        for name in self.of_mut(Cluster).take_obsolete() {
            self.retired.insert(name, now);
        }
        let expired = self.retired.take_expired(now);
        self.of_mut(Cluster).send_removals(expired, out);
    }

    fn send_clusters(&mut self, out: &mut Responses) {
        if self.of(Cluster).is_answered() {
            self.clusters.answer_may_hang = false;
        }
        // Envoy asks for clusters first, unless it reconnects while one is warming. It takes them all the same.
        if self.of(Listener).active && !self.of(Cluster).active {
            self.subscriptions[Cluster as usize].receive(Request::default(), self.target.of(Cluster));
            self.clusters.answer_may_hang = true;
        }
        let sent = self.update(Cluster, out);
        for name in &sent {
            self.retired.remove(name);
            self.clusters.answer_may_hang |= self.has_health_check(name);
        }
        self.owe_children(sent, Endpoints);
    }

    fn warm_new_clusters(&mut self, out: &mut Responses) -> Step {
        let mut empty = Vec::new();
        for name in std::mem::take(&mut self.of_mut(Endpoints).never_received) {
            if self.has_health_check(&name) {
                let endpoints = ClusterLoadAssignment { cluster_name: name.to_string(), ..Default::default() };
                empty.push((name, Resource::new(endpoints.encode_to_vec())));
            }
        }
        if !empty.is_empty() {
            out.push(self.of_mut(Endpoints).stopgap_response(empty));
            self.clusters.first_probes = FirstProbes::Warming;
            self.clusters.are_usable = false;
        }
        if self.clusters.first_probes == FirstProbes::Warming {
            // A cluster with a client certificate is warm only once it has that too.
            self.await_answers(&[Endpoints, Secret])?;
            self.clusters.first_probes = FirstProbes::Running;
        }
        Ok(())
    }

    fn has_health_check(&self, name: &Name) -> bool {
        let Some(cluster) = self.target.of(Cluster).get(name) else { return false };
        HealthChecks::decode(cluster.body()).is_ok_and(|cluster| !cluster.health_checks.is_empty())
    }
}
