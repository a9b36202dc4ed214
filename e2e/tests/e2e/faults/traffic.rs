//! Clients that never try a request twice, and the servers on the node that answer some of them.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::ensure;
use envoy_types::pb::envoy::service::auth::v3::authorization_client::AuthorizationClient;
use envoy_types::pb::envoy::service::auth::v3::authorization_server::{Authorization, AuthorizationServer};
use envoy_types::pb::envoy::service::auth::v3::{CheckRequest, CheckResponse};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::transport::server::TcpIncoming;

use super::scene::Scene;
use crate::harness::*;

const PAUSE: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(30);
/// Two healthy replicas learn of a route at slightly different moments, and a proxy may move between them.
const SETTLING: Duration = Duration::from_secs(3);

pub struct Backends {
    /// Two for HTTP, then one for gRPC.
    pub ports: Vec<u16>,
    _servers: JoinSet<()>,
}

/// Any gRPC service would do.
struct Agreeable;

#[tonic::async_trait]
impl Authorization for Agreeable {
    async fn check(&self, _: tonic::Request<CheckRequest>) -> tonic::Result<tonic::Response<CheckResponse>> {
        Ok(CheckResponse::default().into())
    }
}

impl Backends {
    pub async fn start() -> Self {
        let (mut ports, mut servers) = (Vec::new(), JoinSet::new());
        for is_grpc in [false, false, true] {
            let listener = TcpListener::bind((node_ip(), 0)).await.unwrap();
            ports.push(listener.local_addr().unwrap().port());
            servers.spawn(async move {
                if is_grpc {
                    let (server, service) = (tonic::transport::Server::builder(), AuthorizationServer::new(Agreeable));
                    server.serve_with_incoming(service, TcpIncoming::from(listener)).await.unwrap();
                } else {
                    axum::serve(listener, axum::Router::new().fallback(async || "ok")).await.unwrap();
                }
            });
        }
        Self { ports, _servers: servers }
    }
}

async fn send(request: reqwest::RequestBuilder) -> reqwest::Result<()> {
    request.send().await?.error_for_status()?.bytes().await.map(drop)
}

/// On a connection of its own.
pub async fn request(address: IpAddr, hostname: &str) -> reqwest::Result<()> {
    let client = http().connect_timeout(Duration::from_secs(3)).timeout(Duration::from_secs(10)).build()?;
    send(client.get(url(&address.to_string(), 80, "/")).header("host", hostname)).await
}

#[derive(Default)]
struct Tally {
    sent: BTreeMap<&'static str, usize>,
    failures: Vec<String>,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Tally>>);

impl Log {
    async fn note<E: std::fmt::Debug>(&self, kind: &'static str, outcome: Result<(), E>) {
        {
            let mut tally = self.0.lock().unwrap();
            *tally.sent.entry(kind).or_default() += 1;
            tally.failures.extend(outcome.err().map(|error| format!("{} {kind}: {error:?}", jiff::Timestamp::now())));
        }
        sleep(PAUSE).await;
    }
}

pub struct Traffic {
    log: Log,
    clients: JoinSet<()>,
}

impl Traffic {
    pub async fn start(scene: &Scene) -> Self {
        let address: IpAddr = scene.test.wait_programmed("steady").await.parse().unwrap();
        let name = |label: &str| scene.zones.name(label, 0);
        let mut traffic = Self { log: Log::default(), clients: JoinSet::new() };
        for (kind, client, scheme, hostname) in [
            ("http", http(), "http", name("steady")),
            ("http, kept alive", http().pool_max_idle_per_host(1), "http", name("steady")),
            ("https", https(&scene.authority.pem()), "https", name("steady")),
            ("changing endpoints", http(), "http", name("moving")),
        ] {
            let client = client.timeout(TIMEOUT).resolve(&hostname, SocketAddr::new(address, 0)).build().unwrap();
            let (log, url) = (traffic.log.clone(), format!("{scheme}://{hostname}/"));
            eventually(kind, async || send(client.get(&url)).await).await;
            traffic.clients.spawn(async move {
                loop {
                    log.note(kind, send(client.get(&url)).await).await;
                }
            });
        }
        for pod in scene.proxies("steady").await {
            let address = pod_ip(&pod).unwrap();
            traffic.clients.spawn(grpc(traffic.log.clone(), address, name("grpc")));
            traffic.clients.spawn(web_socket(traffic.log.clone(), address, name("steady")));
            let passing = scene.passing.clone();
            let hostnames = move || passing.lock().unwrap().iter().cloned().collect();
            traffic.clients.spawn(settled_routes(traffic.log.clone(), address, hostnames));
        }
        let pods = kube::Api::namespaced(scene.test.client.clone(), &scene.test.namespace);
        traffic.clients.spawn(victim(traffic.log.clone(), pods, name("victim")));
        traffic
    }

    /// Returns the number of requests of each kind, and the failures.
    pub async fn finish(mut self) -> (BTreeMap<&'static str, usize>, Vec<String>) {
        assert!(self.clients.try_join_next().is_none(), "a client has stopped");
        self.clients.shutdown().await;
        let Tally { sent, failures } = std::mem::take(&mut *self.log.0.lock().unwrap());
        assert_eq!(sent.len(), 8, "{sent:?}");
        (sent, failures)
    }
}

async fn grpc(log: Log, address: IpAddr, hostname: String) {
    let endpoint = tonic::transport::Endpoint::from_shared(url(&address.to_string(), 80, "")).unwrap();
    let endpoint = endpoint.origin(format!("http://{hostname}").parse().unwrap()).timeout(TIMEOUT);
    let mut client = AuthorizationClient::new(endpoint.connect_lazy());
    loop {
        log.note("grpc", client.check(CheckRequest::default()).await.map(drop)).await;
    }
}

/// One socket has to last for the whole run.
async fn web_socket(log: Log, address: IpAddr, hostname: String) {
    let converse = async || -> anyhow::Result<()> {
        let mut socket = TcpStream::connect((address, 80)).await?;
        let upgrade = format!(
            "GET /ws HTTP/1.1\r\nhost: {hostname}\r\norigin: http://{hostname}\r\nconnection: upgrade\r\n\
             upgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        );
        socket.write_all(upgrade.as_bytes()).await?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(socket.read_u8().await?);
        }
        ensure!(head.starts_with(b"HTTP/1.1 101"), "{}", String::from_utf8_lossy(&head));
        loop {
            // A text frame of two bytes, under a mask of zeros.
            socket.write_all(b"\x81\x82\0\0\0\0hi").await?;
            let mut echo = [0; 4];
            timeout(TIMEOUT, socket.read_exact(&mut echo)).await??;
            ensure!(echo == *b"\x81\x02hi", "the echo is {echo:?}");
            log.note("websocket", anyhow::Ok(())).await;
        }
    };
    loop {
        log.note("websocket", converse().await).await;
    }
}

/// Once a proxy serves a new route, it has to until the route is deleted.
async fn settled_routes(log: Log, address: IpAddr, hostnames: impl Fn() -> Vec<String>) {
    let mut first_served = BTreeMap::<String, Instant>::new();
    loop {
        let current = hostnames();
        first_served.retain(|hostname, _| current.contains(hostname));
        for hostname in current {
            let is_settled = first_served.get(&hostname).is_some_and(|at| at.elapsed() > SETTLING);
            let outcome = request(address, &hostname).await;
            if is_settled && hostnames().contains(&hostname) {
                log.note("new routes", outcome.map_err(|error| (hostname, error))).await;
            } else if outcome.is_ok() {
                first_served.entry(hostname).or_insert_with(Instant::now);
            }
        }
        sleep(PAUSE).await;
    }
}

/// These proxies may be gone or frozen, but one that answers has to answer right, ready or not.
async fn victim(log: Log, pods: kube::Api<k8s_openapi::api::core::v1::Pod>, hostname: String) {
    let selector = kube::api::ListParams::default().labels("gateway.networking.k8s.io/gateway-name=victim");
    let addresses = async || -> Vec<IpAddr> {
        let found = pods.list(&selector).await.into_iter().flatten();
        found.filter_map(|pod| pod.status?.pod_ip?.parse().ok()).collect()
    };
    loop {
        for address in addresses().await.repeat(3) {
            match request(address, &hostname).await {
                Err(error) if !error.is_status() => {}
                // The address may have passed to another Gateway's Pod.
                Err(_) if !addresses().await.contains(&address) => {}
                outcome => log.note("restarting proxies", outcome).await,
            }
        }
        sleep(PAUSE).await;
    }
}
