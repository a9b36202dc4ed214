//! HTTP servers on the node, which a test can start and stop at an exact moment.

use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::node_ip;

/// The bearer token that [`Server::slow_authorizer`] accepts.
pub const TOKEN: &str = "good";
/// Long enough that most changes of configuration find a request waiting for its verdict.
const DELIBERATION: Duration = Duration::from_millis(200);

/// When it is dropped, it stops listening and closes its connections.
pub struct Server {
    pub port: u16,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub async fn answering(body: &str) -> Self {
        let body = body.to_owned();
        Self::start(Router::new().fallback(async move || body)).await
    }

    pub async fn slow_authorizer() -> Self {
        Self::start(Router::new().fallback(async |headers: HeaderMap| {
            tokio::time::sleep(DELIBERATION).await;
            match headers.get(header::AUTHORIZATION) {
                Some(value) if *value == format!("Bearer {TOKEN}") => StatusCode::OK,
                _ => StatusCode::UNAUTHORIZED,
            }
        }))
        .await
    }

    async fn start(router: Router) -> Self {
        let listener = TcpListener::bind((node_ip(), 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (stop, stopped) = oneshot::channel();
        let dropped = async { stopped.await.unwrap_or_default() };
        tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(dropped).into_future());
        Self { port, _stop: stop }
    }
}

/// A Service with port 8080, and an EndpointSlice that leads it to `port` on the node.
pub fn node_service(name: &str, port: u16) -> [Value; 2] {
    let spec = json!({"clusterIP": "None", "ports": [{"port": 8080}]});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "ports": [{"name": "", "port": port}], "endpoints": [{"addresses": [node_ip()]}],
    });
    [json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}), slice]
}
