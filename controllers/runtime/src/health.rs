//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::registry::{Metric, Registry};
use tokio::net::TcpListener;

use super::lock;

/// All addresses of both families; see [`listen`].
pub fn any_address(port: u16) -> SocketAddr {
    (Ipv6Addr::UNSPECIFIED, port).into()
}

/// Binds `address`. On a host without IPv6, `[::]` falls back to `0.0.0.0`.
pub async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
    .map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))
}

pub struct Health {
    /// What readiness waits for, with a count since names may repeat.
    waiting: Mutex<BTreeMap<String, usize>>,
    registry: Mutex<Registry>,
}

/// Keeps `/readyz` failing until it is dropped.
#[must_use]
pub struct NotReady {
    health: Arc<Health>,
    name: String,
}

impl Drop for NotReady {
    fn drop(&mut self) {
        let mut waiting = lock(&self.health.waiting);
        match waiting.get_mut(&self.name) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                waiting.remove(&self.name);
            }
        }
    }
}

impl Health {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { waiting: Mutex::default(), registry: Mutex::new(Registry::with_prefix("portico")) })
    }

    pub(super) fn not_ready(self: &Arc<Self>, name: &str) -> NotReady {
        *lock(&self.waiting).entry(name.to_owned()).or_default() += 1;
        NotReady { health: self.clone(), name: name.to_owned() }
    }

    /// Serves `metric` as `portico_<name>`.
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        lock(&self.registry).register(name, help, metric);
    }

    pub fn router(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(self.clone())
    }
}

async fn readiness(State(health): State<Arc<Health>>) -> Response {
    let waiting: Vec<String> = lock(&health.waiting).keys().cloned().collect();
    if waiting.is_empty() {
        return "ok\n".into_response();
    }
    (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for: {}\n", waiting.join(", "))).into_response()
}

async fn metrics(State(health): State<Arc<Health>>) -> Response {
    let mut text = String::new();
    match prometheus_client::encoding::text::encode(&mut text, &lock(&health.registry)) {
        Ok(()) => ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
