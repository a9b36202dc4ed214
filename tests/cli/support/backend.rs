//! A backend that says what it received.

use std::collections::BTreeMap;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::*;

/// Starts a server that answers as `name`, and gives its port on 127.0.0.1. It ends with the test's runtime.
pub async fn echo_server(name: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let app = axum::Router::new().fallback(move |request: Request| async move { echo(name, request) });
    tokio::spawn(async move { axum::serve(listener, app).await });
    port
}

/// Starts a server, and gives a Service of that name with port 80 and its EndpointSlice.
pub async fn backend(name: &'static str) -> Value {
    let ports = json!([{"port": echo_server(name).await}]);
    list([service(name, json!({"ports": [{"port": 80}]})), endpoint_slice(name, name, ports, loopback(json!({})))])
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
    let headers: BTreeMap<&str, String> =
        request.headers().keys().map(|key| (key.as_str(), joined(request.headers(), key.as_str()))).collect();
    let seen = json!({"backend": name, "target": request.uri().to_string(), "headers": headers});
    ([("x-from-backend", "1")], axum::Json(seen)).into_response()
}
