//! The gRPC service. It is written out so that the server can [read requests](super::request) itself.

use std::convert::Infallible;
use std::task::{Context, Poll};

use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryResponse;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::SERVICE_NAME;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::body::Body;
use tonic::codec::{Codec, EncodeBody};
use tonic::codegen::Service;
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::server::NamedService;
use tonic_prost::ProstCodec;

use super::connection::Peer;
use super::hub::Hub;
use super::{request, stream};

const DELTA_METHOD: &str = "/DeltaAggregatedResources";

#[derive(Clone)]
pub(super) struct Discovery {
    pub hub: Hub,
    /// Stands for every client, where connections have no certificate.
    pub local: Option<Peer>,
}

impl Discovery {
    fn open_stream(&self, request: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        if !request.uri().path().ends_with(DELTA_METHOD) {
            return Err(Status::unimplemented("only delta xDS is served"));
        }
        let peer = request.extensions().get::<Peer>().or(self.local.as_ref()).cloned();
        let peer = peer.ok_or_else(|| Status::unauthenticated("the connection has no client certificate"))?;
        let requests = request::read(request.into_body(), peer.quota.clone());
        let (responses, receiver) = mpsc::channel(1);
        let hub = self.hub.clone();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = stream::converse(&hub, peer, requests, &responses) => outcome,
                () = responses.closed() => Ok(()),
            };
            if let Err(status) = outcome {
                let _ = responses.send(Err(status)).await;
            }
        });

        let encoder = ProstCodec::<DeltaDiscoveryResponse, ()>::default().encoder();
        let body = EncodeBody::new_server(encoder, ReceiverStream::new(receiver), None, Default::default(), None);
        let mut response = http::Response::new(Body::new(body));
        response.headers_mut().insert(http::header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
        Ok(response)
    }
}

impl NamedService for Discovery {
    const NAME: &'static str = SERVICE_NAME;
}

impl Service<http::Request<Body>> for Discovery {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = std::future::Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        std::future::ready(Ok(self.open_stream(request).unwrap_or_else(Status::into_http)))
    }
}
