//! One proxy's ADS stream: who it is, then requests in and responses out.

use std::sync::atomic::Ordering;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::AggregatedDiscoveryService;
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use portico_routing::{Key, Rejection};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::delivery::{Delivery, Progress};
use super::hub::{Hub, Membership, Published, STREAMS_PER_GATEWAY};
use super::tls;

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a silent proxy is given to ask for a resource that it was told of. Only a proxy that has rejected
/// something stays silent; it must not be left without later updates.
const REQUEST_PATIENCE: Duration = Duration::from_secs(15);
/// How long a proxy stays with a replica that is outdated. One that is starting gets this long between its requests.
const OUTDATED_PATIENCE: Duration = Duration::from_secs(5);
const NODE_ID_LIMIT: usize = 253;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Authentication {
    Certificate,
    None,
}

pub(super) struct Service {
    pub hub: Hub,
    pub authentication: Authentication,
}

type Responses = mpsc::Sender<Result<DeltaDiscoveryResponse, Status>>;

#[tonic::async_trait]
impl AggregatedDiscoveryService for Service {
    type StreamAggregatedResourcesStream = futures::stream::Empty<Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = ReceiverStream<Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        _: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        Err(Status::unimplemented("only delta xDS is served"))
    }

    async fn delta_aggregated_resources(
        &self,
        request: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>, Status> {
        let proven = match self.authentication {
            Authentication::None => None,
            Authentication::Certificate => {
                let gateway = request.peer_certs().and_then(|chain| tls::gateway_of(chain.first()?));
                Some(gateway.ok_or_else(|| refuse(&self.hub, "the client certificate names no Gateway".into()))?)
            }
        };
        let (responses, receiver) = mpsc::channel(1);
        let hub = self.hub.clone();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = converse(&hub, proven, request.into_inner(), &responses) => outcome,
                () = responses.closed() => Ok(()),
            };
            if let Err(status) = outcome {
                let _ = responses.send(Err(status)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }
}

fn refuse(hub: &Hub, cause: String) -> Status {
    hub.counters().streams_refused.fetch_add(1, Ordering::Relaxed);
    tracing::warn!(%cause, "refused a proxy");
    Status::permission_denied(cause)
}

async fn converse(
    hub: &Hub,
    proven: Option<Key>,
    mut requests: Streaming<DeltaDiscoveryRequest>,
    responses: &Responses,
) -> Result<(), Status> {
    let first = timeout(FIRST_REQUEST_TIMEOUT, requests.message()).await;
    let Some(mut first) = first.map_err(|_| Status::deadline_exceeded("no request came"))?? else { return Ok(()) };
    let mut node = first.node.take().unwrap_or_default();
    node.id.truncate(node.id.floor_char_boundary(NODE_ID_LIMIT));
    let claimed = node.cluster.split_once('/').map(|(namespace, name)| Key::new(namespace, name));
    let gateway = match (claimed, proven) {
        (Some(claimed), None) => claimed,
        (Some(claimed), Some(proven)) if claimed == proven => claimed,
        (None, None) => return Err(refuse(hub, "node.cluster must be the Gateway's namespace/name".into())),
        (_, Some(proven)) => {
            return Err(refuse(
                hub,
                format!("the certificate is that of Gateway {proven}, and node.cluster names another"),
            ));
        }
    };
    tracing::debug!(%gateway, node = ?node.id, "a proxy connected");

    let crowded = || Status::resource_exhausted(format!("Gateway {gateway} has {STREAMS_PER_GATEWAY} streams already"));
    let mut membership = hub.join(gateway.clone(), node.id).ok_or_else(crowded)?;
    let is_current = hub.is_current().await;
    // Until the Gateway is known the proxy gets nothing, and so keeps whatever it has.
    let snapshot = membership.snapshots.wait_for(Option::is_some).await.ok().and_then(|it| Some(it.clone()?.snapshot));
    let mut session = Session {
        hub,
        gateway,
        delivery: Delivery::new(snapshot.ok_or_else(|| Status::unavailable("shutting down"))?),
        rejections: Vec::new(),
        is_current,
    };
    session.receive(first)?;
    session.run(&mut membership, &mut requests, responses).await
}

fn outdated() -> Status {
    Status::unavailable("this replica is out of touch with the API server, and the proxy may know better")
}

struct Session<'a> {
    hub: &'a Hub,
    gateway: Key,
    delivery: Delivery,
    rejections: Vec<Rejection>,
    /// As the hub was when the stream began.
    is_current: bool,
}

impl Session<'_> {
    async fn run(
        &mut self,
        membership: &mut Membership,
        requests: &mut Streaming<DeltaDiscoveryRequest>,
        responses: &Responses,
    ) -> Result<(), Status> {
        let mut changed_at = None;
        loop {
            let mut due = Vec::new();
            let progress = self.delivery.advance(&mut due);
            for response in due {
                self.hub.counters().resources_sent.fetch_add(response.resources.len() as u64, Ordering::Relaxed);
                responses.send(Ok(response)).await.map_err(|_| Status::cancelled("the proxy is gone"))?;
            }
            let is_configured = progress == Progress::Complete && self.delivery.has_started();
            if is_configured {
                self.report(membership);
                changed_at.take().inspect(|since| self.hub.delivered(*since));
            }
            tokio::select! {
                request = requests.message() => match request? {
                    Some(request) => self.receive(request)?,
                    None => return Ok(()),
                },
                Ok(()) = membership.snapshots.changed(), if progress == Progress::Complete => {
                    if let Some(Published { snapshot, since }) = membership.snapshots.borrow_and_update().clone() {
                        self.delivery.aim_at(snapshot);
                        changed_at = Some(since);
                    }
                }
                () = self.hub.outdated_for(OUTDATED_PATIENCE), if is_configured => return Err(outdated()),
                () = sleep(REQUEST_PATIENCE), if progress == Progress::AwaitingRequest => {
                    tracing::warn!(gateway = %self.gateway, "a proxy did not ask for a resource that it needs; going on");
                    self.delivery.stop_awaiting_requests();
                }
            }
        }
    }

    fn receive(&mut self, request: DeltaDiscoveryRequest) -> Result<(), Status> {
        if !self.is_current && !request.initial_resource_versions.is_empty() {
            return Err(outdated());
        }
        if request.error_detail.is_some() {
            self.hub.counters().responses_rejected.fetch_add(1, Ordering::Relaxed);
        }
        if self.delivery.receive(request) {
            Ok(())
        } else {
            Err(Status::resource_exhausted("the subscriptions to one type come to more than 500,000 names or 64 MiB"))
        }
    }

    fn report(&mut self, membership: &Membership) {
        let rejections = self.delivery.rejections();
        for Rejection { part, message } in rejections.iter().filter(|rejection| !self.rejections.contains(rejection)) {
            tracing::warn!(gateway = %self.gateway, part, cause = ?message, "a proxy rejected its configuration");
        }
        self.rejections.clone_from(&rejections);
        membership.seat.report(self.delivery.target(), rejections);
    }
}
