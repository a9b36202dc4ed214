//! The admin endpoint: the model, the xDS resources and what each proxy has acknowledged. It only reads.

mod model;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, serve};
use portico_routing::{Engine, Key};
use portico_runtime::listen;
use portico_xds::server::ProxyState;
use portico_xds::{Hub, dump};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

const INDEX: &str = "/gateways\n/proxies\n/model/NAMESPACE/NAME\n/xds/NAMESPACE/NAME\n";

/// Whoever owns the engine answers each with [`Engine::unsettled_copy`].
pub type EngineRequests = mpsc::Receiver<oneshot::Sender<Engine>>;

#[derive(Clone)]
struct Admin {
    hub: Hub,
    engine: mpsc::Sender<oneshot::Sender<Engine>>,
}

/// For a flag's value. The endpoint asks for no credentials.
pub fn loopback_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.parse::<SocketAddr>().ok().filter(|address| address.ip().is_loopback());
    address.ok_or("expected a loopback address with a port, such as 127.0.0.1:8081")
}

/// Serves until the process ends, if there is an address.
pub async fn start(address: Option<SocketAddr>, hub: &Hub) -> std::io::Result<EngineRequests> {
    let (engine, requests) = mpsc::channel(1);
    let Some(address) = address else { return Ok(requests) };
    let router = Router::new()
        .route("/", get(async || INDEX))
        .route("/gateways", get(gateways))
        .route("/proxies", get(proxies))
        .route("/model/{namespace}/{name}", get(model))
        .route("/xds/{namespace}/{name}", get(xds))
        .layer(middleware::from_fn(only_for_localhost))
        .with_state(Admin { hub: hub.clone(), engine });
    tokio::spawn(serve(listen(address).await?, router).into_future());
    Ok(requests)
}

/// Keeps out web pages whose own name has been made to resolve to this machine.
async fn only_for_localhost(request: Request, next: Next) -> Response {
    let authority = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = authority.as_ref().map_or("", |authority| authority.host().trim_matches(['[', ']']));
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, "the Host header must be localhost or a loopback address\n").into_response()
}

/// Works on another thread, so that changes keep reaching the proxies. `None` is an unknown Gateway.
async fn page(make: impl FnOnce() -> Option<Value> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(|| make().map(|value| format!("{value:#}\n"))).await {
        Ok(Some(text)) => ([(header::CONTENT_TYPE, "application/json")], text).into_response(),
        Ok(None) => (StatusCode::NOT_FOUND, "no such Gateway is served; see /gateways\n").into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn versions(hub: &Hub) -> BTreeMap<Key, String> {
    hub.snapshots().into_iter().map(|(gateway, snapshot)| (gateway, dump::version(&snapshot))).collect()
}

async fn gateways(State(Admin { hub, .. }): State<Admin>) -> Response {
    let entry = |(gateway, version): (Key, String)| json!({"gateway": gateway.to_string(), "version": version});
    page(move || Some(versions(&hub).into_iter().map(entry).collect())).await
}

async fn proxies(State(Admin { hub, .. }): State<Admin>) -> Response {
    page(move || {
        let connected: Vec<ProxyState> = hub.proxies().borrow().values().cloned().collect();
        let newest = versions(&hub);
        let entry = |proxy: &ProxyState| {
            let acknowledged = proxy.acknowledged.as_ref().map(dump::version);
            json!({
                "gateway": proxy.gateway.to_string(),
                "node": proxy.node,
                "acknowledgedVersion": acknowledged,
                "inSync": acknowledged.is_some() && acknowledged.as_ref() == newest.get(&proxy.gateway),
                "rejections": proxy.rejections,
            })
        };
        Some(connected.iter().map(entry).collect())
    })
    .await
}

async fn xds(State(admin): State<Admin>, Path((namespace, name)): Path<(String, String)>) -> Response {
    let snapshot = admin.hub.snapshots().remove(&Key::new(&namespace, &name));
    page(move || Some(dump::resources(&snapshot?).into())).await
}

async fn model(State(admin): State<Admin>, Path((namespace, name)): Path<(String, String)>) -> Response {
    let (reply, copy) = oneshot::channel();
    let _ = admin.engine.send(reply).await;
    let Ok(engine) = copy.await else { return StatusCode::SERVICE_UNAVAILABLE.into_response() };
    page(move || model::describe(engine, &Key::new(&namespace, &name))).await
}
