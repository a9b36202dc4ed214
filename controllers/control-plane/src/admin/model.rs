//! A Gateway's model as JSON. It names what it shows, so that nothing secret in a filter or a policy can slip in.

use std::collections::BTreeMap;

use portico_routing::model::{Branch, Chain, Change, Endpoint, Entry, Handler, PathMatch, Target};
use portico_routing::{Engine, Key};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Default, Serialize)]
struct Model {
    ports: BTreeMap<String, Vec<Value>>,
    tables: BTreeMap<String, Vec<Value>>,
    clusters: BTreeMap<String, Cluster>,
    secrets: BTreeMap<String, &'static str>,
}

#[derive(Default, Serialize)]
struct Cluster {
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoints: Option<Vec<Value>>,
}

/// The engine in use never holds its model whole, so this takes an unsettled copy.
pub fn describe(mut engine: Engine, gateway: &Key) -> Option<Value> {
    engine.settle();
    engine.gateways().find(|key| *key == gateway)?;
    let mut model = Model::default();
    engine.drain_changes(|key, change| match change {
        _ if key != gateway => {}
        Change::Port(port, Some(chains)) => {
            model.ports.insert(port.to_string(), chains.iter().map(chain).collect());
        }
        Change::Table(id, Some(table)) => {
            model.tables.insert(format!("{}/{}", id.port, id.hostname), table.entries.iter().map(entry).collect());
        }
        Change::Cluster(id, Some(cluster)) => {
            let shown = model.clusters.entry(id.to_string()).or_default();
            shown.protocol = Some(format!("{:?}", cluster.protocol));
            shown.tls = Some(cluster.tls.iter().any(Option::is_some));
        }
        Change::Endpoints(id, list) => {
            model.clusters.entry(id.to_string()).or_default().endpoints = Some(list.iter().map(endpoint).collect());
        }
        Change::Secret(id, Some(_)) => {
            model.secrets.insert(id.to_string(), "[redacted]");
        }
        _ => {}
    });
    Some(json!(model))
}

fn chain(chain: &Chain) -> Value {
    let handler = match &chain.handler {
        Handler::Forward(cluster) => format!("forward to {cluster}"),
        Handler::Refuse => "refuse".to_owned(),
        _ => "route requests".to_owned(),
    };
    let certificates: Vec<String> =
        chain.termination.iter().flat_map(|tls| &tls.certificates).map(ToString::to_string).collect();
    json!({"serverName": chain.server_name.as_deref(), "certificates": certificates, "handler": handler})
}

fn entry(entry: &Entry) -> Value {
    let condition = entry.condition();
    let path = match &condition.path {
        PathMatch::Exact(path) => json!({"exact": path}),
        PathMatch::Prefix(prefix) => json!({"prefix": if prefix.is_empty() { "/" } else { prefix }}),
        PathMatch::Regex(pattern) => json!({"regex": pattern}),
    };
    json!({
        "rule": entry.rule.to_string(),
        "path": path,
        "method": condition.method,
        "headers": condition.headers.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "queryParams": condition.query.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "branches": entry.rule.branches.iter().map(branch).collect::<Vec<_>>(),
    })
}

fn branch(branch: &Branch) -> Value {
    let target = match &branch.target {
        Target::Cluster(cluster) => cluster.to_string(),
        Target::Failure => "failure".to_owned(),
        _ => "answered by the proxy".to_owned(),
    };
    json!({"weight": branch.weight, "target": target})
}

fn endpoint(endpoint: &Endpoint) -> Value {
    json!({"address": endpoint.address, "weight": endpoint.weight})
}
