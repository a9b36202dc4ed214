//! A hand-written Envoy, with one listener and one cluster and every default left alone.

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::Context;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

pub const CLUSTER: &str = "backend";

pub fn cluster(name: &str, address: SocketAddr) -> Value {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": socket(address)}}]}]);
    json!({"name": name, "load_assignment": {"cluster_name": name, "endpoints": endpoints}})
}

/// `routes` holds the connection manager's field that says where its routes are.
pub fn bootstrap(address: SocketAddr, routes: Value, clusters: &[Value]) -> Value {
    let mut manager = routes;
    manager["@type"] =
        json!("type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager");
    manager["stat_prefix"] = json!("http");
    let router = json!({"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"});
    manager["http_filters"] = json!([{"name": "router", "typed_config": router}]);
    let chain = json!({"filters": [{"name": "http", "typed_config": manager}]});
    json!({
        "node": {"id": "bare", "cluster": "bare"},
        "static_resources": {"listeners": [{"address": socket(address), "filter_chains": [chain]}], "clusters": clusters},
    })
}

/// `envoy` is the command that starts the program.
pub fn start(mut envoy: Command, bootstrap: &Value) -> anyhow::Result<Child> {
    envoy.args(["--disable-hot-restart", "--log-level", "error", "--config-yaml", &bootstrap.to_string()]);
    envoy
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .context("cannot start Envoy, which `make tools` fetches")
}

fn socket(address: SocketAddr) -> Value {
    json!({"socket_address": {"address": address.ip(), "port_value": address.port()}})
}
