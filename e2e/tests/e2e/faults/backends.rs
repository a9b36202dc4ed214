//! The servers on the node that answer the scene's routes, and the backend that is replaced again and again.

use std::net::IpAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use envoy_types::pb::envoy::service::auth::v3::authorization_server::{Authorization, AuthorizationServer};
use envoy_types::pb::envoy::service::auth::v3::{CheckRequest, CheckResponse};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tonic::transport::server::TcpIncoming;

use super::churn::apply;
use super::scene::Scene;
use super::traffic::{SETTLING, request};
use crate::harness::*;

/// The answer of the backend behind every protected route, and of no other.
pub const SECRET: &str = "secret";

pub struct Backends {
    pub public: Server,
    vault: Server,
    authorizer: Server,
    grpc_port: u16,
    /// Those of the Service `moving`, oldest first. Only the last is in its EndpointSlice.
    moving: Mutex<Vec<Server>>,
    pub removed: AtomicUsize,
    _grpc: JoinSet<()>,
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
        let listener = TcpListener::bind((node_ip(), 0)).await.unwrap();
        let grpc_port = listener.local_addr().unwrap().port();
        let mut grpc = JoinSet::new();
        grpc.spawn(async move {
            let (server, service) = (tonic::transport::Server::builder(), AuthorizationServer::new(Agreeable));
            server.serve_with_incoming(service, TcpIncoming::from(listener)).await.unwrap();
        });
        Self {
            public: Server::answering("ok").await,
            vault: Server::answering(SECRET).await,
            authorizer: Server::slow_authorizer().await,
            grpc_port,
            moving: Mutex::new(vec![Server::answering("first").await]),
            removed: AtomicUsize::new(0),
            _grpc: grpc,
        }
    }

    pub fn services(&self) -> Vec<Value> {
        let ports = [
            ("public", self.public.port),
            ("vault", self.vault.port),
            ("slow-0", self.vault.port),
            ("slow-1", self.vault.port),
            ("authorizer", self.authorizer.port),
            ("grpc", self.grpc_port),
            ("moving", self.moving.lock().unwrap()[0].port),
        ];
        ports.into_iter().flat_map(|(name, port)| node_service(name, port)).collect()
    }
}

/// Moves the Service `moving` to a new server, and stops the old one once every proxy has left it. A proxy that goes
/// back to earlier endpoints then fails its requests.
pub async fn keep_replacing(scene: &Scene) {
    loop {
        let (name, _) = scene.fresh("server");
        let next = Server::answering(&name).await;
        let [_, slice] = node_service("moving", next.port);
        scene.backends.moving.lock().unwrap().push(next);
        apply(scene, &[slice]).await;

        let mut last_doubt = Instant::now();
        while last_doubt.elapsed() < SETTLING {
            tokio::time::sleep(Duration::from_millis(500)).await;
            // A new proxy may start from the last configuration of a replica that is cut off.
            if scene.is_rolling.load(Ordering::Relaxed) || !all_proxies_answer(scene, &name).await {
                last_doubt = Instant::now();
            }
        }
        scene.backends.moving.lock().unwrap().remove(0);
        scene.backends.removed.fetch_add(1, Ordering::Relaxed);
    }
}

async fn all_proxies_answer(scene: &Scene, wanted: &str) -> bool {
    let proxies: Vec<IpAddr> = scene.serving.lock().unwrap().clone();
    for address in &proxies {
        if !request(*address, &scene.zones.name("moving", 0)).await.is_ok_and(|body| body == wanted) {
            return false;
        }
    }
    !proxies.is_empty()
}
