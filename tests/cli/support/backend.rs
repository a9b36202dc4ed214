//! A backend that says what it received.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::*;

/// Serves `app` on 127.0.0.1 until the test's runtime ends, and gives its port.
pub async fn serve(app: axum::Router) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move { axum::serve(listener, app).await });
    port
}

pub fn echo_app(name: &'static str) -> axum::Router {
    axum::Router::new().fallback(move |request: Request| async move { echo(name, request) })
}

pub async fn echo_server(name: &'static str) -> u16 {
    serve(echo_app(name)).await
}

/// Starts a server that answers as `name`, and gives its Service.
pub async fn backend(name: &'static str) -> Value {
    local_service(name, echo_server(name).await)
}

/// A Service whose port 80 leads to `port` on 127.0.0.1, with its EndpointSlice.
pub fn local_service(name: &str, port: u16) -> Value {
    let slice = endpoint_slice(name, name, json!([{"port": port}]), loopback(json!({})));
    list([service(name, json!({"ports": [{"port": 80}]})), slice])
}

/// The requests that a server has received.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Value>>>);

impl Log {
    pub fn push(&self, seen: Value) {
        self.0.lock().unwrap().push(seen);
    }

    pub fn all(&self) -> Vec<Value> {
        self.0.lock().unwrap().clone()
    }

    /// Starts a server that writes to this log and answers with `respond`, and gives its Service.
    pub async fn backend(&self, name: &'static str, respond: fn(&Request) -> Response) -> Value {
        let log = self.clone();
        let handler = move |request: Request| async move {
            log.push(describe(name, &request));
            respond(&request)
        };
        local_service(name, serve(axum::Router::new().fallback(handler)).await)
    }
}

/// The endpoints of a slice: one, on 127.0.0.1.
pub fn loopback(conditions: Value) -> Value {
    json!([{"addresses": ["127.0.0.1"], "conditions": conditions}])
}

fn echo(name: &str, request: Request) -> Response {
    if request.headers().contains_key("upgrade") {
        tokio::spawn(async move {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.unwrap()));
            tokio::io::copy(&mut from, &mut to).await
        });
        let headers = [("connection", "upgrade"), ("upgrade", "websocket")];
        return (http::StatusCode::SWITCHING_PROTOCOLS, headers).into_response();
    }
    ([("x-from-backend", "1")], axum::Json(describe(name, &request))).into_response()
}

fn describe(name: &str, request: &Request) -> Value {
    let headers: BTreeMap<&str, String> =
        request.headers().keys().map(|key| (key.as_str(), joined(request.headers(), key.as_str()))).collect();
    json!({"backend": name, "target": request.uri().to_string(), "headers": headers})
}
