//! Clients that never try a request twice.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::ensure;
use envoy_types::pb::envoy::service::auth::v3::CheckRequest;
use envoy_types::pb::envoy::service::auth::v3::authorization_client::AuthorizationClient;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::protected::Visitor;
use super::scene::{GATEWAY_NAME, Scene};
use super::zones::BIND;
use crate::harness::*;

pub const PAUSE: Duration = Duration::from_millis(100);
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// Each replica has its own watches, so two healthy ones learn of an edit at slightly different moments, and a proxy may
/// move from the one that has it to the one that has not. docs/faults.md states this allowance.
pub const SETTLING: Duration = Duration::from_secs(3);
const KINDS_OF_CLIENT: usize = 13;

async fn send(request: reqwest::RequestBuilder) -> reqwest::Result<String> {
    request.send().await?.error_for_status()?.text().await
}

/// On a connection of its own. Returns the body.
pub async fn request(address: IpAddr, hostname: &str) -> reqwest::Result<String> {
    let client = http().connect_timeout(Duration::from_secs(3)).timeout(Duration::from_secs(10)).build()?;
    send(client.get(url(&address.to_string(), 80, "/")).header("host", hostname)).await
}

async fn note_and_pause<T, E: std::fmt::Debug>(tally: &Tally, kind: &'static str, outcome: Result<T, E>) {
    tally.note(kind, outcome.map(drop));
    sleep(PAUSE).await;
}

pub struct Traffic {
    tally: Tally,
    /// How often a proxy failed a new route within [`SETTLING`] of first serving it.
    regressions: Arc<AtomicUsize>,
    clients: JoinSet<()>,
}

impl Traffic {
    pub async fn start(scene: &Scene) -> Self {
        let address: IpAddr = scene.test.wait_programmed("steady").await.parse().unwrap();
        let name = |label: &str| scene.zones.name(label, 0);
        let mut traffic = Self { tally: Tally::default(), regressions: Arc::default(), clients: JoinSet::new() };
        for (kind, client, scheme, hostname) in [
            ("http", http(), "http", name("steady")),
            ("http, kept alive", http().pool_max_idle_per_host(1), "http", name("steady")),
            ("https", https(&scene.authority.pem()), "https", name("steady")),
            ("changing endpoints", http(), "http", name("moving")),
        ] {
            let client = client.timeout(TIMEOUT).resolve(&hostname, SocketAddr::new(address, 0)).build().unwrap();
            let (tally, url) = (traffic.tally.clone(), format!("{scheme}://{hostname}/"));
            eventually(kind, async || send(client.get(&url)).await).await;
            traffic.clients.spawn(async move {
                loop {
                    note_and_pause(&tally, kind, send(client.get(&url)).await).await;
                }
            });
        }
        let names = ["steady", "shop", "a.open", "staff.open"].map(|label| scene.zones.name(label, BIND));
        for name in &names {
            wait_resolves(name, "A", &[&address.to_string()]).await;
        }
        traffic.clients.spawn(traffic.tally.clone().keep_resolving(names.into(), address));
        traffic.start_clients_of_each_proxy(scene).await;
        traffic.clients.spawn(victim(traffic.tally.clone(), pods(scene), name("victim")));
        traffic
    }

    async fn start_clients_of_each_proxy(&mut self, scene: &Scene) {
        let (tally, regressions, passing) = (self.tally.clone(), self.regressions.clone(), scene.passing.clone());
        let (grpc_name, socket_name) = (scene.zones.name("grpc", 0), scene.zones.name("steady", 0));
        let domain = scene.zones.name("", BIND);
        for pod in scene.proxies("steady").await {
            Visitor::new(pod_ip(&pod).unwrap(), &domain, &tally).wait_until_right().await;
        }
        let start = move |address| {
            let (mut clients, passing) = (JoinSet::new(), passing.clone());
            clients.spawn(grpc(tally.clone(), address, grpc_name.clone()));
            clients.spawn(web_socket(tally.clone(), address, socket_name.clone()));
            let hostnames = move || passing.lock().unwrap().iter().cloned().collect();
            clients.spawn(new_routes(tally.clone(), regressions.clone(), address, hostnames));
            Visitor::new(address, &domain, &tally).spawn(&mut clients);
            clients
        };
        self.clients.spawn(follow_proxies(pods(scene), scene.serving.clone(), start));
    }

    /// Returns what the clients saw, and how often a new route regressed within the allowance.
    pub async fn finish(mut self) -> (Counts, usize) {
        assert!(self.clients.try_join_next().is_none(), "a client has stopped");
        self.clients.shutdown().await;
        let counts = self.tally.take();
        assert_eq!(counts.sent.len(), KINDS_OF_CLIENT, "{:?}", counts.sent);
        (counts, self.regressions.load(Ordering::Relaxed))
    }
}

fn pods(scene: &Scene) -> kube::Api<Pod> {
    kube::Api::namespaced(scene.test.client.clone(), &scene.test.namespace)
}

/// As a load balancer does, gives each of `steady`'s Pods clients from when it is first ready until it is told to end.
async fn follow_proxies(pods: kube::Api<Pod>, serving: Arc<Mutex<Vec<IpAddr>>>, start: impl Fn(IpAddr) -> JoinSet<()>) {
    let selector = ListParams::default().labels(&format!("{GATEWAY_NAME}=steady"));
    let mut clients = BTreeMap::<IpAddr, JoinSet<()>>::new();
    loop {
        if let Ok(list) = pods.list(&selector).await {
            let staying = list.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
            let staying: Vec<_> = staying.map(|pod| json!(pod)).collect();
            clients.retain(|address, _| staying.iter().any(|pod| pod_ip(pod) == Some(*address)));
            for address in staying.iter().filter(|pod| is_ready(pod)).filter_map(pod_ip) {
                let running = clients.entry(address).or_insert_with(|| start(address));
                assert!(running.try_join_next().is_none(), "a client of {address} has stopped");
            }
            *serving.lock().unwrap() = clients.keys().copied().collect();
        }
        sleep(5 * PAUSE).await;
    }
}

async fn grpc(tally: Tally, address: IpAddr, hostname: String) {
    let endpoint = tonic::transport::Endpoint::from_shared(url(&address.to_string(), 80, "")).unwrap();
    let endpoint = endpoint.origin(format!("http://{hostname}").parse().unwrap()).timeout(TIMEOUT);
    let mut client = AuthorizationClient::new(endpoint.connect_lazy());
    loop {
        note_and_pause(&tally, "grpc", client.check(CheckRequest::default()).await).await;
    }
}

/// One socket has to last for as long as its proxy does.
async fn web_socket(tally: Tally, address: IpAddr, hostname: String) {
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
            note_and_pause(&tally, "websocket", anyhow::Ok(())).await;
        }
    };
    loop {
        note_and_pause(&tally, "websocket", converse().await).await;
    }
}

/// Once a proxy has served a new route for [`SETTLING`], it has to until the route is deleted.
async fn new_routes(tally: Tally, regressions: Arc<AtomicUsize>, address: IpAddr, hostnames: impl Fn() -> Vec<String>) {
    let mut first_served = BTreeMap::<String, Instant>::new();
    loop {
        let current = hostnames();
        first_served.retain(|hostname, _| current.contains(hostname));
        for hostname in current {
            let age = first_served.get(&hostname).map(Instant::elapsed);
            let outcome = request(address, &hostname).await;
            if !hostnames().contains(&hostname) {
                continue;
            }
            if age.is_some_and(|age| age > SETTLING) {
                note_and_pause(&tally, "new routes", outcome.map_err(|error| (hostname, error))).await;
            } else if outcome.is_ok() {
                first_served.entry(hostname).or_insert_with(Instant::now);
            } else if age.is_some() {
                regressions.fetch_add(1, Ordering::Relaxed);
            }
        }
        sleep(PAUSE).await;
    }
}

/// These proxies may be gone or frozen, but one that answers has to answer right, ready or not.
async fn victim(tally: Tally, pods: kube::Api<Pod>, hostname: String) {
    let selector = ListParams::default().labels(&format!("{GATEWAY_NAME}=victim"));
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
                outcome => note_and_pause(&tally, "restarting proxies", outcome).await,
            }
        }
        sleep(PAUSE).await;
    }
}
