//! A server on a socket, and proxies for it: a scripted one, and Envoy.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use portico_xds::ResourceType::{self, Cluster, Endpoints, Filters, Listener, Routes, Scope};
use portico_xds::server::Timing;
use portico_xds::{Hub, Options, bootstrap, server};
use serde_json::json;
use tokio::net::UnixListener;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::support::{World, gateway, gateway_key, http, route, service};

pub const BLUE: &str = "service/default/blue/80";
pub const GREEN: &str = "service/default/green/80";
pub const CHAIN: &str = "portico.features";
pub const TABLE: &str = "80/a.example.com";
pub const WILDCARD_TABLE: &str = "80/*";
pub const TABLES: [&str; 2] = [WILDCARD_TABLE, TABLE];

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("it did not happen")
}

pub fn serve(dir: &Path) -> (Hub, PathBuf) {
    serve_with(dir, Timing::default())
}

pub fn serve_with(dir: &Path, timing: Timing) -> (Hub, PathBuf) {
    let (hub, socket) = (Hub::new(timing), dir.join("xds"));
    tokio::spawn(server::serve_local(hub.clone(), UnixListener::bind(&socket).unwrap()));
    (hub, socket)
}

pub type Connection = AggregatedDiscoveryServiceClient<tonic::transport::Channel>;

pub async fn connection(socket: &Path) -> Connection {
    Connection::connect(format!("unix://{}", socket.display())).await.unwrap()
}

/// Speaks for a proxy, one message at a time, since a real one answers too fast to show the order.
pub struct Script {
    pub requests: mpsc::UnboundedSender<DeltaDiscoveryRequest>,
    pub responses: tonic::Streaming<DeltaDiscoveryResponse>,
    pub held: HashMap<String, HashMap<String, String>>,
}

impl Script {
    pub async fn connect(socket: &Path, held: HashMap<String, HashMap<String, String>>) -> Self {
        Self::over(&mut connection(socket).await, held).await
    }

    pub async fn over(client: &mut Connection, held: HashMap<String, HashMap<String, String>>) -> Self {
        let (requests, stream) = mpsc::unbounded_channel();
        let responses =
            client.delta_aggregated_resources(UnboundedReceiverStream::new(stream)).await.unwrap().into_inner();
        Self { requests, responses, held }
    }

    pub fn ask(&self, kind: ResourceType, names: &[&str]) {
        let request = DeltaDiscoveryRequest {
            node: Some(Node { cluster: gateway_key().to_string(), ..Default::default() }),
            type_url: kind.url().into(),
            resource_names_subscribe: names.iter().map(|name| name.to_string()).collect(),
            initial_resource_versions: self.held.get(kind.url()).cloned().unwrap_or_default(),
            ..Default::default()
        };
        self.requests.send(request).unwrap();
    }

    /// Checks the next response, in which a removal is `-name`, and acknowledges it.
    pub async fn expect(&mut self, kind: ResourceType, wanted: &[&str]) -> String {
        let response = soon(self.responses.message()).await.unwrap().unwrap();
        let held = self.held.entry(response.type_url.clone()).or_default();
        held.extend(response.resources.iter().map(|resource| (resource.name.clone(), resource.version.clone())));
        held.retain(|name, _| !response.removed_resources.contains(name));
        let removed = response.removed_resources.iter().map(|name| format!("-{name}"));
        let names: Vec<_> = response.resources.iter().map(|resource| resource.name.clone()).chain(removed).collect();
        assert_eq!((ResourceType::from_url(&response.type_url).unwrap(), json!(names)), (kind, json!(wanted)));
        let bodies = response.resources.iter().flat_map(|resource| &resource.resource);
        let text = bodies.map(|body| String::from_utf8_lossy(&body.value)).collect();
        let answer =
            DeltaDiscoveryRequest { type_url: response.type_url, response_nonce: response.nonce, ..Default::default() };
        self.requests.send(answer).unwrap();
        text
    }

    /// Rejects the next response, which must hold this one resource.
    pub async fn reject(&mut self, name: &str) {
        let response = soon(self.responses.message()).await.unwrap().unwrap();
        assert_eq!(Vec::from_iter(response.resources.iter().map(|resource| &resource.name)), [name]);
        let answer = DeltaDiscoveryRequest {
            type_url: response.type_url,
            response_nonce: response.nonce,
            error_detail: Some(Default::default()),
            ..Default::default()
        };
        self.requests.send(answer).unwrap();
    }

    pub async fn start(socket: &Path) -> Self {
        let mut proxy = Self::connect(socket, HashMap::new()).await;
        let first: [(_, &[&str]); _] =
            [(Cluster, &[BLUE]), (Endpoints, &[BLUE]), (Listener, &["tcp/80"]), (Filters, &[CHAIN]), (Scope, &TABLES)];
        for (kind, names) in first {
            proxy.ask(kind, if matches!(kind, Endpoints | Filters) { names } else { &[] });
            proxy.expect(kind, names).await;
        }
        proxy.ask(Routes, &TABLES);
        proxy.expect(Routes, &[TABLE]).await;
        proxy.expect(Routes, &[WILDCARD_TABLE]).await;
        proxy.expect(Filters, &[CHAIN]).await;
        proxy
    }
}

pub fn blue_and_green() -> World {
    World::new(gateway(json!([http(80)])).into_iter().chain([
        service("blue"),
        service("green"),
        route("a", "a.example.com", "blue"),
    ]))
}

/// With a loopback address that no other test listens on.
pub fn own_options() -> Options {
    Options { bind: Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), 1).into(), ..Options::default() }
}

pub fn envoy(socket: &Path) -> Child {
    envoy_with(socket, &[])
}

/// Its admin socket is `admin`, beside `socket`.
pub fn envoy_with(socket: &Path, arguments: &[&str]) -> Child {
    let config = bootstrap::for_local(&gateway_key().to_string(), "test", socket, &socket.with_file_name("admin"));
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/bin/envoy"))
        .args(["--disable-hot-restart", "--concurrency", "1", "--log-level", "off", "--config-yaml"])
        .arg(config.to_string())
        .args(arguments)
        .stdout(std::process::Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .expect("run `make tools` first")
}

/// For a test that holds both ends of more connections than the usual soft limit allows.
pub fn raise_open_files_limit() {
    let own = std::process::id().to_string();
    assert!(std::process::Command::new("prlimit").args(["--pid", &own, "--nofile=16384:"]).status().unwrap().success());
}
