//! Clusters and their endpoints, which must be usable before a route refers to them.
//!
//! Envoy uses a cluster once it has warmed, which with a health check takes a first probe of every endpoint. While any
//! cluster is warming it answers for none, and a new proxy does not start. A probe may hang, so the wait for one is short.
//! A new cluster that is not warm by then is made again with no endpoints, which warms it at once, and gets them
//! afterwards. A changed cluster needs no waiting, since its old version serves meanwhile.

use std::collections::BTreeSet;
use std::mem::take;
use std::time::Duration;

use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use imbl::ordmap::DiffItem;
use prost::Message;
use tokio::time::Instant;

use super::{Delivery, Progress, Responses, Step};
use crate::resources::endpoints::{DIGEST_MARK, cluster_of};
use crate::server::request::Request;
use crate::server::subscription::Name;
use crate::snapshot::ResourceType::{Cluster, Endpoints, Listener, Secret};
use crate::snapshot::{Resource, Resources, Snapshot};

/// How long a running proxy's routes wait for first probes.
const WARMING_TIME: Duration = Duration::from_millis(250);
/// The same for a proxy that is starting, which probes all its clusters at once.
const FIRST_WARMING_TIME: Duration = Duration::from_secs(2);
/// For the probes of a cluster that was made again. Until some pass, Envoy sends requests to all its endpoints alike.
const HEAD_START: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct ClusterState {
    /// Whether the proxy can use all of the target's clusters.
    are_usable: bool,
    /// Whether the proxy's answer about clusters may be waiting for a probe.
    answer_may_hang: bool,
    /// The endpoints of the new clusters that have a health check.
    warming: BTreeSet<Name>,
    first_probes: FirstProbes,
    /// Those of the newest snapshot that has been looked at.
    newest_endpoints: Resources,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum FirstProbes {
    #[default]
    Done,
    Awaited,
    Overdue,
    /// The clusters have been made again with no endpoints.
    Emptied,
    /// They are warm, and are getting their endpoints.
    Restarted,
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
        self.note_new_clusters();
        self.hurry_overdue_clusters(out)?;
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
        self.await_first_probes()
    }

    pub fn stop_awaiting_probes(&mut self) {
        self.clusters.first_probes = match self.clusters.first_probes {
            FirstProbes::Awaited => FirstProbes::Overdue,
            FirstProbes::Restarted => FirstProbes::Done,
            other => other,
        };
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
                && self.target.of(Cluster).get(cluster_of(name)) == newest.of(Cluster).get(cluster_of(name))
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
        let endpoints = sent.into_iter().map(|cluster| self.endpoints_of(cluster)).collect();
        self.owe_children(endpoints, Endpoints);
    }

    fn endpoints_of(&self, cluster: Name) -> Name {
        let prefix = Name::from(format!("{cluster}{DIGEST_MARK}"));
        match self.target.of(Endpoints).range(prefix.clone()..).next() {
            Some((name, _)) if name.starts_with(&*prefix) => name.clone(),
            _ => cluster,
        }
    }

    /// Whether the proxy asks for the same cluster's endpoints under another name, as an older version of it does.
    fn has_older_version(&self, endpoints: &str) -> bool {
        let (wanted, cluster) = (self.of(Endpoints), cluster_of(endpoints));
        let prefix = format!("{cluster}{DIGEST_MARK}");
        (cluster != endpoints && wanted.wants(cluster))
            || wanted.wanted_with_prefix(&prefix).any(|name| **name != *endpoints)
    }

    /// A proxy that has never had a cluster's endpoints has no version of it that serves.
    fn note_new_clusters(&mut self) {
        for name in take(&mut self.of_mut(Endpoints).never_received) {
            if matches!(self.clusters.first_probes, FirstProbes::Done | FirstProbes::Awaited)
                && self.has_health_check(cluster_of(&name))
                && !self.has_older_version(&name)
            {
                self.clusters.warming.insert(name);
                self.clusters.first_probes = FirstProbes::Awaited;
            }
        }
    }

    fn hurry_overdue_clusters(&mut self, out: &mut Responses) -> Step {
        if self.clusters.first_probes == FirstProbes::Overdue {
            let names = Vec::from_iter(self.clusters.warming.iter().map(|name| Name::from(cluster_of(name))));
            let empty = self.clusters.warming.iter().map(|name| (name.clone(), no_endpoints(name))).collect();
            let clusters = &mut self.subscriptions[Cluster as usize];
            clusters.send_removals(names.clone(), out);
            out.push(clusters.response(names, self.target.of(Cluster)));
            out.push(self.of_mut(Endpoints).stopgap_response(empty));
            self.clusters.answer_may_hang = true;
            self.clusters.are_usable = false;
            self.clusters.first_probes = FirstProbes::Emptied;
        }
        if self.clusters.first_probes == FirstProbes::Emptied {
            // A cluster with a client certificate is warm only once it has that too.
            self.await_answers(&[Endpoints, Secret])?;
            let emptied = take(&mut self.clusters.warming);
            self.of_mut(Endpoints).owed.extend(emptied);
            self.clusters.first_probes = FirstProbes::Restarted;
        }
        Ok(())
    }

    fn await_first_probes(&mut self) -> Step {
        match self.clusters.first_probes {
            // A proxy that is starting shows that its clusters are warm by asking for listeners.
            FirstProbes::Awaited if !self.of(Listener).active => Err(Progress::AwaitingProbes(FIRST_WARMING_TIME)),
            FirstProbes::Awaited if !self.of(Cluster).is_answered() => Err(Progress::AwaitingProbes(WARMING_TIME)),
            FirstProbes::Restarted => Err(Progress::AwaitingProbes(HEAD_START)),
            _ => {
                self.clusters.warming.clear();
                self.clusters.first_probes = FirstProbes::Done;
                Ok(())
            }
        }
    }

    fn has_health_check(&self, name: &str) -> bool {
        let Some(cluster) = self.target.of(Cluster).get(name) else { return false };
        HealthChecks::decode(cluster.body()).is_ok_and(|cluster| !cluster.health_checks.is_empty())
    }
}

fn no_endpoints(name: &str) -> Resource {
    Resource::new(ClusterLoadAssignment { cluster_name: name.into(), ..Default::default() }.encode_to_vec())
}
