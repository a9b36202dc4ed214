//! The `Greeting` filter: its `spec.text` becomes the response header `x-greeting`.

use std::future::ready;

use axum::Router;
use axum::routing::{MethodRouter, post};
use envoy_types::pb::envoy::config::core::v3::{HeaderValue, HeaderValueOption};
use portico_xds::extension::protocol::{AFTER_ROUTE, RouteRequest, RouteResponse};
use prost::Message;
use serde_json::Value;
use tonic::{Request, Response};

pub fn service() -> Router {
    Router::new().route(AFTER_ROUTE, unary(after_route))
}

/// An error would hold up the whole Gateway. Giving no route fails only the one whose Greeting is bad.
fn after_route(request: RouteRequest) -> RouteResponse {
    let headers: Option<Vec<_>> = request.filters.iter().map(|filter| header(filter)).collect();
    let route = request.route.zip(headers).map(|(mut route, headers)| {
        route.response_headers_to_add.extend(headers);
        route
    });
    RouteResponse { route }
}

fn header(greeting: &str) -> Option<HeaderValueOption> {
    let greeting: Value = serde_json::from_str(greeting).ok()?;
    let text = greeting["spec"]["text"].as_str().filter(|text| !text.contains(char::is_control))?;
    // Envoy reads the value as a format string.
    let header = HeaderValue { key: "x-greeting".into(), value: text.replace('%', "%%"), ..Default::default() };
    Some(HeaderValueOption { header: Some(header), ..Default::default() })
}

/// One gRPC method. Code generated from `extension.proto` would do the same.
pub fn unary<Q, A>(hook: impl Fn(Q) -> A + Clone + Send + Sync + 'static) -> MethodRouter
where
    Q: Message + Default + 'static,
    A: Message + 'static,
{
    post(move |request: axum::extract::Request| async move {
        let method = tower::service_fn(move |request: Request<Q>| ready(Ok(Response::new(hook(request.into_inner())))));
        tonic::server::Grpc::new(tonic_prost::ProstCodec::<A, Q>::default()).unary(method, request).await
    })
}
