//! A new proxy opens no listener, and so is not ready, while any part of its configuration is missing.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use futures::StreamExt;
use futures::stream::BoxStream;
use portico_routing::Kind;
use portico_xds::ResourceType;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};
use tokio::sync::{mpsc, watch};
use tonic::{Request, Response, Result, Status, Streaming};

use crate::proxy::*;
use crate::support::*;

/// Longer than Envoy waits by default, and than the server waits for a silent proxy.
const DELAY: Duration = Duration::from_secs(17);

/// Passes on all responses but those of one type, which wait for `released`.
struct Relay {
    server: PathBuf,
    delayed: ResourceType,
    reached: mpsc::UnboundedSender<()>,
    released: watch::Receiver<bool>,
}

#[tonic::async_trait]
impl AggregatedDiscoveryService for Relay {
    type StreamAggregatedResourcesStream = BoxStream<'static, Result<DiscoveryResponse>>;
    type DeltaAggregatedResourcesStream = BoxStream<'static, Result<DeltaDiscoveryResponse>>;

    async fn stream_aggregated_resources(
        &self,
        _: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>> {
        Err(Status::unimplemented("proxies use the delta protocol"))
    }

    async fn delta_aggregated_resources(
        &self,
        request: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>> {
        let client = AggregatedDiscoveryServiceClient::connect(format!("unix://{}", self.server.display())).await;
        let requests = request.into_inner().filter_map(|request| std::future::ready(request.ok()));
        let responses = client.unwrap().delta_aggregated_resources(requests).await?.into_inner();
        let (delayed, reached, released) = (self.delayed, self.reached.clone(), self.released.clone());
        let pass = move |response: Result<DeltaDiscoveryResponse>| {
            let (reached, mut released) = (reached.clone(), released.clone());
            async move {
                if response.as_ref().is_ok_and(|it| it.type_url == delayed.url()) {
                    let _ = reached.send(());
                    let _ = released.wait_for(|it| *it).await;
                }
                response
            }
        };
        Ok(Response::new(responses.map(pass).buffer_unordered(64).boxed()))
    }
}

async fn waits_for(delayed: ResourceType) {
    let (dir, options) = (tempfile::tempdir().unwrap(), own_options());
    let (address, (hub, server)) = ((options.bind, 18080), serve(dir.path()));
    let https =
        json!({"name": "https", "protocol": "HTTPS", "port": 18443, "tls": {"certificateRefs": [{"name": "tls"}]}});
    let invalid = json!([{"matches": [{"path": {"type": "RegularExpression", "value": "("}}]}]);
    let others = [
        manifest(Kind::Secret, "tls", certificate("example.com")),
        object(Kind::HttpRoute, "invalid", json!({"parentRefs": [{"name": "edge"}], "rules": invalid})),
        service("app"),
    ];
    let routes = (0..500).map(|number| route(&format!("r{number}"), &format!("r{number}.example.com"), "app"));
    let world =
        World::with_options(options, gateway(json!([http(18080), https])).into_iter().chain(others).chain(routes));
    hub.publish(gateway_key(), Some(world.snapshot()));

    let ((reached, mut has_reached), (release, released)) = (mpsc::unbounded_channel(), watch::channel(false));
    let relay = AggregatedDiscoveryServiceServer::new(Relay { server, delayed, reached, released });
    let socket = dir.path().join("relay");
    let connections = tokio_stream::wrappers::UnixListenerStream::new(UnixListener::bind(&socket).unwrap());
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(relay, connections));
    let _envoy = envoy(&socket);

    soon(has_reached.recv()).await;
    let began = Instant::now();
    while began.elapsed() < DELAY {
        assert!(TcpStream::connect(address).await.is_err(), "it listens without {delayed:?}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    release.send_replace(true);
    let connect = async {
        loop {
            match TcpStream::connect(address).await {
                Ok(stream) => return stream,
                Err(_) => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    };
    let (mut stream, mut answer) = (soon(connect).await, String::new());
    stream.write_all(b"GET / HTTP/1.1\r\nhost: r499.example.com\r\nconnection: close\r\n\r\n").await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    // The route and its Service are known, and that has no Pod.
    assert!(answer.starts_with("HTTP/1.1 503"), "after {delayed:?}: {answer}");
}

#[tokio::test]
async fn a_new_proxy_waits_for_every_type_however_long_and_not_for_an_invalid_route() {
    futures::future::join_all(ResourceType::ALL.map(waits_for)).await;
}
