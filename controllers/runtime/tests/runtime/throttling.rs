//! An API server that refuses every request with 429.

use axum::Json;
use axum::http::StatusCode;
use portico_runtime::{Runtime, apply, connect};
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{in_time, replica_with};

async fn throttled_replica() -> Runtime {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    let status = json!({"kind": "Status", "status": "Failure", "reason": "TooManyRequests", "code": 429});
    let router = axum::Router::new().fallback((StatusCode::TOO_MANY_REQUESTS, Json(status)));
    tokio::spawn(axum::serve(listener, router).into_future());
    replica_with(connect(config).unwrap(), "default", "throttled").await
}

#[tokio::test]
async fn a_refusal_reaches_the_caller_instead_of_being_retried_for_minutes() {
    let error = in_time(throttled_replica().await.client().apiserver_version()).await.unwrap_err();
    assert_eq!(apply::code(&error), Some(429));
}

#[tokio::test]
async fn throttling_is_no_loss_of_contact() {
    assert!(in_time(throttled_replica().await.contact().confirm()).await);
}
