//! The least that any control plane could take: a write seen by a bare watch, then Envoy taking one ready-made update.

use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Context;
use envoy_types::pb::envoy::config::route::v3::{
    Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost, route, route_action, route_match,
};
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse, Resource,
};
use envoy_types::pb::google::protobuf::Any;
use futures::stream::{BoxStream, Empty};
use futures::{AsyncBufRead, AsyncBufReadExt, StreamExt};
use prost::Message;
use serde_json::json;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Response, Status, Streaming};

use super::Stage;
use super::api::ROUTES;
use super::probe::{NOT_FOUND, Probe, served_by};
use crate::bare_envoy;
use crate::objects::App;
use crate::timing::millis;
use crate::traffic::{Request, free_address, wait_served};

const TABLE: &str = "routes";
const TABLE_TYPE: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";

pub struct Floor<'a> {
    stage: &'a Stage<'a>,
    events: Pin<Box<dyn AsyncBufRead>>,
    updates: mpsc::UnboundedSender<DeltaDiscoveryResponse>,
    probe: Probe,
    _envoy: Child,
    _server: JoinSet<Result<(), tonic::transport::Error>>,
}

impl<'a> Floor<'a> {
    pub async fn start(stage: &'a Stage<'a>) -> anyhow::Result<Self> {
        let (updates, receiver) = mpsc::unbounded_channel();
        let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into())?.with_nodelay(Some(true));
        let mut xds = bare_envoy::cluster("xds", incoming.local_addr()?);
        let service = AggregatedDiscoveryServiceServer::new(Relay(Mutex::new(Some(receiver))));
        let mut server = JoinSet::new();
        server.spawn(Server::builder().add_service(service).serve_with_incoming(incoming));

        xds["typed_extension_protocol_options"] = json!({"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
            "@type": "type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions",
            "explicit_http_config": {"http2_protocol_options": {}},
        }});
        let address = free_address()?;
        let routes = json!({"rds": {"route_config_name": TABLE, "config_source": {"ads": {}}}});
        let backend = bare_envoy::cluster(bare_envoy::CLUSTER, stage.cluster.backends[0]);
        let mut bootstrap = bare_envoy::bootstrap(address, routes, &[xds, backend]);
        let ads = json!({"api_type": "DELTA_GRPC", "grpc_services": [{"envoy_grpc": {"cluster_name": "xds"}}]});
        bootstrap["dynamic_resources"] = json!({"ads_config": ads});
        let envoy = bare_envoy::start(Command::new("envoy"), &bootstrap)?;
        updates.send(table_for("first"))?;
        wait_served(address, &Request::get("first", "/")).await?;

        let events = Box::pin(stage.api.watch(ROUTES, &App::numbered(0).namespace).await?);
        Ok(Self { stage, events, updates, probe: Probe::new(address), _envoy: envoy, _server: server })
    }

    /// The route is like those that are timed, but its parent does not exist, so that no controller has work to do.
    pub async fn time_write(&mut self, index: usize) -> anyhow::Result<f64> {
        let app = App::scratch(format!("floor-{index}"));
        let mut route = app.route_to(&App::numbered(0).name, &app.hostname(), "");
        route["spec"]["parentRefs"][0]["name"] = json!("nobody");
        let (name, mut line) = (format!("\"{}\"", app.name), String::new());
        let began = Instant::now();
        let seen = async {
            while !line.contains(&name) {
                line.clear();
                anyhow::ensure!(self.events.read_line(&mut line).await? > 0, "a watch has ended");
            }
            Ok(millis(began.elapsed()))
        };
        Ok(tokio::try_join!(self.stage.api.create(&route), seen)?.1)
    }

    /// The update replaces a table of one hostname with a table of another.
    pub async fn time_update(&mut self, index: usize) -> anyhow::Result<f64> {
        let hostname = format!("host-{index}");
        let (update, answers) = (table_for(&hostname), [NOT_FOUND, served_by(self.stage.cluster.backends[0])]);
        let push = async { self.updates.send(update).ok().context("Envoy has closed its stream") };
        self.probe.time(&Request::get(&hostname, "/"), answers, push).await
    }
}

fn table_for(hostname: &str) -> DeltaDiscoveryResponse {
    let cluster = route_action::ClusterSpecifier::Cluster(bare_envoy::CLUSTER.into());
    let everything = route_match::PathSpecifier::Prefix("/".into());
    let route = Route {
        r#match: Some(RouteMatch { path_specifier: Some(everything), ..Default::default() }),
        action: Some(route::Action::Route(RouteAction { cluster_specifier: Some(cluster), ..Default::default() })),
        ..Default::default()
    };
    let host = VirtualHost {
        name: hostname.into(),
        domains: vec![hostname.into()],
        routes: vec![route],
        ..Default::default()
    };
    let table = RouteConfiguration { name: TABLE.into(), virtual_hosts: vec![host], ..Default::default() };
    let resource = Some(Any { type_url: TABLE_TYPE.into(), value: table.encode_to_vec() });
    DeltaDiscoveryResponse {
        type_url: TABLE_TYPE.into(),
        nonce: hostname.into(),
        resources: vec![Resource { name: TABLE.into(), version: hostname.into(), resource, ..Default::default() }],
        ..Default::default()
    }
}

/// An ADS server that passes its updates on to the first proxy that asks.
struct Relay(Mutex<Option<mpsc::UnboundedReceiver<DeltaDiscoveryResponse>>>);

#[tonic::async_trait]
impl AggregatedDiscoveryService for Relay {
    type StreamAggregatedResourcesStream = Empty<Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = BoxStream<'static, Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        _: tonic::Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        Err(Status::unimplemented("only delta xDS is served"))
    }

    async fn delta_aggregated_resources(
        &self,
        request: tonic::Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>, Status> {
        let mut requests = request.into_inner();
        requests.message().await?;
        tokio::spawn(requests.count());
        let updates = self.0.lock().ok().and_then(|mut updates| updates.take());
        let updates = updates.ok_or_else(|| Status::resource_exhausted("only one stream is served"))?;
        Ok(Response::new(UnboundedReceiverStream::new(updates).map(Ok).boxed()))
    }
}
