//! SecurityPolicy, TrafficPolicy and ClientPolicy.

mod ambiguity;
mod approvals;
mod attachment;
mod backends;
mod changes;
mod clients;
mod extension;
mod hidden_clients;
mod invalid;
pub mod jwt;
mod limits;
mod memory;
mod oidc;
mod rate_limits;
mod required;
mod responses;
mod security;
mod tls;

use std::net::{Ipv4Addr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

pub use crate::support::*;

/// The ways in which a request reaches a route: by its own table, by its lower-case form, and by falling through.
const HOSTS: [&str; 5] = ["exact.test", "EXACT.test:80", "any.wild.test", "falls.wild.test", "other.example"];
/// One exact hostname and one wildcard, for features whose state each of them keeps apart.
const TWO_HOSTS: [&str; 2] = ["exact.test", "any.wild.test"];

fn policy(kind: &str, name: &str, targets: impl Into<Value>, spec: Value) -> Value {
    with(object(kind, name, with(spec, "targetRefs", targets)), "apiVersion", "portico.dev/v1")
}

fn target(kind: &str, name: &str, section: Option<&str>) -> Value {
    json!({"kind": kind, "name": name, "sectionName": section})
}

fn on_gateway(kind: &str, name: &str, spec: Value) -> Value {
    policy(kind, name, [target("Gateway", GATEWAY, None)], spec)
}

fn on_route(kind: &str, name: &str, route: &str, spec: Value) -> Value {
    policy(kind, name, [target("HTTPRoute", route, None)], spec)
}

/// A policy on the rule of this name in [`site`], for all its hostnames.
fn on_rule(kind: &str, name: &str, spec: Value) -> Value {
    policy(kind, name, ["named", "any"].map(|route| target("HTTPRoute", route, Some(name))), spec)
}

/// A Gateway on which every one of [`HOSTS`] has these rules, and `/` to the Service `app`.
fn site_with(rules: impl IntoIterator<Item = Value>) -> Value {
    let rules: Vec<_> = rules.into_iter().chain([rule("/", "app")]).collect();
    list([
        plain_gateway(),
        route("named", &["exact.test", "*.wild.test"], rules.clone()),
        route("any", &[], rules),
        route("unrelated", &["falls.wild.test"], [rule("/unrelated", "app")]),
    ])
}

/// The rule of this name, for the path of this name.
fn named_rule(name: &str, service: &str) -> Value {
    with(rule(&format!("/{name}"), service), "name", name)
}

/// A site with a rule to `app` for each name, and a policy of this kind on it.
fn site(kind: &str, policies: &[(&str, Value)]) -> Value {
    let rules = policies.iter().map(|(name, _)| named_rule(name, "app"));
    let policies: Vec<_> = policies.iter().map(|(name, spec)| on_rule(kind, name, spec.clone())).collect();
    list([site_with(rules), list(policies)])
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn config_map(name: &str, field: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, field: data})
}

/// As `Status/Reason: message`, for the policy's first ancestor.
fn verdict(checked: &Checked, name: &str, condition: &str) -> String {
    describe(&checked.status(name)["ancestors"][0], condition)
}

/// A connection from 127.0.0.`host`.
async fn connect_from(host: u8, address: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::new(127, 0, 0, host), 0).into()).unwrap();
    socket.connect(address).await.unwrap()
}

async fn send_from(host: u8, run: &Run, request: http::request::Builder) -> Reply {
    Connection::over(connect_from(host, run.port(HTTP)).await).await.send(request).await
}

/// Writes `text`, and gives all that comes back until the connection ends.
async fn exchange(mut stream: TcpStream, text: &str) -> String {
    let mut answer = Vec::new();
    // A refusal may reset the connection.
    let _ = stream.write_all(text.as_bytes()).await;
    let _ = tokio::time::timeout(DEADLINE, stream.read_to_end(&mut answer)).await.unwrap();
    String::from_utf8_lossy(&answer).into_owned()
}

/// The whole response to a GET.
async fn fetch(run: &Run, host: &str, path: &str) -> String {
    let request = format!("GET {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
    exchange(TcpStream::connect(run.port(HTTP)).await.unwrap(), &request).await
}

/// Serves `app` over TLS, and gives its port.
pub async fn serve_tls(app: axum::Router, config: rustls::ServerConfig) -> u16 {
    let plain = serve(app).await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = acceptor.accept(stream);
            tokio::spawn(async move {
                let mut inner = TcpStream::connect(("127.0.0.1", plain)).await?;
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut inner).await
            });
        }
    });
    port
}

/// alice:wonder, as `htpasswd -s` writes it and as a browser sends it.
const ALICE: (&str, &str) = ("alice:{SHA}w3QkzGJswDXW5OKZHAJw0FELjfM=", "Basic YWxpY2U6d29uZGVy");

fn users() -> Value {
    secret("users", json!({".htpasswd": format!("# staff\n{}\n", ALICE.0)}))
}

fn basic_auth() -> Value {
    json!({"basicAuth": {"secretRef": {"name": "users"}, "userHeader": "X-User"}})
}
