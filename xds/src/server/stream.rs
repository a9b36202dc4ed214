//! One proxy's ADS stream: who it is, then requests in and responses out.

use std::sync::atomic::Ordering;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryResponse;
use futures::TryStreamExt;
use portico_routing::{Key, Rejection};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tonic::Status;

use super::connection::{Credential, Peer};
use super::delivery::{Delivery, Progress};
use super::hub::{Hub, Membership, Published, STREAMS_PER_GATEWAY};
use super::identity::Identity;
use super::quota::Share;
use super::request::{Encoded, Node, Requests};
use crate::snapshot::ResourceType;

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a proxy stays with a replica that is outdated. One that is starting gets this long between its requests.
const OUTDATED_PATIENCE: Duration = Duration::from_secs(5);
const NODE_ID_LIMIT: usize = 253;

type Responses = mpsc::Sender<Result<DeltaDiscoveryResponse, Status>>;

pub(super) async fn converse(
    hub: &Hub,
    peer: Peer,
    mut requests: Requests,
    responses: &Responses,
) -> Result<(), Status> {
    let identity = match peer.credential {
        Credential::Local => None,
        Credential::Certificate(Some(identity)) => Some(identity),
        Credential::Certificate(None) => return Err(refuse(hub, "the client certificate names no Gateway".into())),
    };
    let first = timeout(FIRST_REQUEST_TIMEOUT, requests.try_next()).await;
    let Some(first) = first.map_err(|_| Status::deadline_exceeded("no request came"))?? else { return Ok(()) };
    let (gateway, node) = identify(hub, identity.as_ref(), first.node()?)?;
    tracing::debug!(%gateway, ?node, "a proxy connected");

    let crowded = || Status::resource_exhausted(format!("Gateway {gateway} has {STREAMS_PER_GATEWAY} streams already"));
    let mut membership = hub.join(gateway.clone(), node).ok_or_else(crowded)?;
    let is_current = hub.is_current().await;
    // Until the Gateway is known the proxy gets nothing, and so keeps whatever it has.
    let published = membership.snapshots.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
    let published = published.ok_or_else(|| Status::unavailable("shutting down"))?;
    authorize(hub, identity.as_ref(), &published)?;
    let mut session = Session {
        hub,
        gateway,
        identity,
        share: Share::of(peer.quota),
        delivery: Delivery::new(published.snapshot, hub.timing().cluster_grace),
        newer: None,
        changed_at: None,
        requests_due: None,
        probes_due: None,
        rejections: Vec::new(),
        is_current,
    };
    session.receive(first)?;
    session.run(&mut membership, &mut requests, responses).await
}

/// The proxy's Gateway, and its own name.
fn identify(hub: &Hub, proven: Option<&Identity>, node: Node) -> Result<(Key, String), Status> {
    let claimed = node.cluster.split_once('/').map(|(namespace, name)| Key::new(namespace, name));
    let gateway = match (claimed, proven) {
        (Some(claimed), None) => claimed,
        (Some(claimed), Some(proven)) if claimed == proven.gateway => claimed,
        (None, None) => return Err(refuse(hub, "node.cluster must be the Gateway's namespace/name".into())),
        (_, Some(Identity { gateway, .. })) => {
            let cause = format!("the certificate is that of Gateway {gateway}, and node.cluster names another");
            return Err(refuse(hub, cause));
        }
    };
    Ok((gateway, node.id[..node.id.floor_char_boundary(NODE_ID_LIMIT)].to_owned()))
}

/// Every snapshot is checked, since a stream can outlast its Gateway.
fn authorize(hub: &Hub, identity: Option<&Identity>, published: &Published) -> Result<(), Status> {
    match (identity, &published.incarnation) {
        (Some(identity), Some(incarnation)) if !identity.belongs_to(incarnation) => {
            Err(refuse(hub, format!("the certificate is that of another Gateway named {}", identity.gateway)))
        }
        _ => Ok(()),
    }
}

fn refuse(hub: &Hub, cause: String) -> Status {
    hub.counters().streams_refused.fetch_add(1, Ordering::Relaxed);
    tracing::warn!(%cause, "refused a proxy");
    Status::permission_denied(cause)
}

fn outdated() -> Status {
    Status::unavailable("this replica is out of touch with the API server, and the proxy may know better")
}

async fn reached(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

struct Session<'a> {
    hub: &'a Hub,
    gateway: Key,
    identity: Option<Identity>,
    share: Share,
    delivery: Delivery,
    /// The snapshot to deliver next.
    newer: Option<Published>,
    /// When the change that is being delivered was read.
    changed_at: Option<std::time::Instant>,
    /// When to stop waiting for the proxy's requests, and for its first health checks.
    requests_due: Option<Instant>,
    probes_due: Option<Instant>,
    rejections: Vec<Rejection>,
    /// As the hub was when the stream began.
    is_current: bool,
}

impl Session<'_> {
    async fn run(
        &mut self,
        membership: &mut Membership,
        requests: &mut Requests,
        responses: &Responses,
    ) -> Result<(), Status> {
        loop {
            self.take_newer();
            self.advance(responses).await?;
            let is_complete = self.delivery.is_complete();
            let is_configured = is_complete && self.delivery.has_started();
            if is_configured {
                self.report(membership);
            }
            if is_complete && self.newer.is_some() {
                continue;
            }
            tokio::select! {
                request = requests.try_next() => match request? {
                    Some(request) => self.receive(request)?,
                    None => return Ok(()),
                },
                Ok(()) = membership.snapshots.changed() => {
                    let newest = membership.snapshots.borrow_and_update().clone();
                    if let Some(newest) = newest {
                        authorize(self.hub, self.identity.as_ref(), &newest)?;
                        self.newer = Some(newest);
                    }
                }
                () = self.hub.outdated_for(OUTDATED_PATIENCE), if is_configured => return Err(outdated()),
                () = reached(self.delivery.next_removal()), if is_complete => {}
                () = reached(self.probes_due) => {
                    self.probes_due = None;
                    self.delivery.stop_awaiting_probes();
                }
                () = reached(self.requests_due) => {
                    tracing::warn!(gateway = %self.gateway, "a proxy did not ask for a resource that it needs; going on");
                    self.requests_due = None;
                    self.delivery.stop_awaiting_requests();
                }
            }
        }
    }

    fn take_newer(&mut self) {
        if !self.delivery.is_complete() {
            if let Some(newer) = &self.newer {
                self.delivery.follow_endpoints(&newer.snapshot);
            }
        } else if let Some(newer) = self.newer.take() {
            self.delivery.aim_at(newer.snapshot);
            self.changed_at = Some(newer.since);
        }
    }

    async fn advance(&mut self, responses: &Responses) -> Result<(), Status> {
        let mut due = Vec::new();
        let progress = self.delivery.advance(Instant::now(), &mut due);
        for response in due {
            self.hub.counters().resources_sent.fetch_add(response.resources.len() as u64, Ordering::Relaxed);
            responses.send(Ok(response)).await.map_err(|_| Status::cancelled("the proxy is gone"))?;
        }
        match progress {
            Progress::AwaitingRequest => {
                self.requests_due.get_or_insert(Instant::now() + self.hub.timing().request_patience);
            }
            Progress::Complete => self.requests_due = None,
            Progress::AwaitingAnswer | Progress::AwaitingProbes(_) => {}
        }
        self.probes_due = match progress {
            Progress::AwaitingProbes(time) => self.probes_due.or(Some(Instant::now() + time)),
            _ => None,
        };
        Ok(())
    }

    fn receive(&mut self, request: Encoded) -> Result<(), Status> {
        let request = request.decode()?;
        if !self.is_current && !request.held_versions.is_empty() {
            return Err(outdated());
        }
        if request.error.is_some() {
            self.hub.counters().responses_rejected.fetch_add(1, Ordering::Relaxed);
        }
        // Endpoints flow during any wait, so an answer about them does not show that the wait will end.
        if request.type_url != ResourceType::Endpoints.url() || !request.subscribe.is_empty() {
            self.requests_due = None;
        }
        if !self.delivery.receive(request) {
            return Err(Status::resource_exhausted(
                "the subscriptions to one type come to more than 500,000 names or 64 MiB",
            ));
        }
        if !self.share.resize(self.delivery.excess_bytes()) {
            return Err(Status::resource_exhausted(format!(
                "the streams of Gateway {} hold 64 MiB more than its configuration needs",
                self.gateway
            )));
        }
        Ok(())
    }

    fn report(&mut self, membership: &Membership) {
        let rejections = self.delivery.rejections();
        for Rejection { part, message } in rejections.iter().filter(|rejection| !self.rejections.contains(rejection)) {
            tracing::warn!(gateway = %self.gateway, part, cause = ?message, "a proxy rejected its configuration");
        }
        self.rejections.clone_from(&rejections);
        membership.registration.report(self.delivery.target(), rejections);
        if let Some(since) = self.changed_at.take() {
            self.hub.delivered(since);
        }
    }
}
