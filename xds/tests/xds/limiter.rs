//! A rate limit service that lets every request pass, after a while.

use std::path::Path;
use std::time::Duration;

use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::Code;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_server::{
    RateLimitService, RateLimitServiceServer,
};
use envoy_types::pb::envoy::service::ratelimit::v3::{RateLimitRequest, RateLimitResponse};
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;
use tonic::{Request, Response};

const DECISION_TIME: Duration = Duration::from_millis(50);

struct SlowLimiter;

#[tonic::async_trait]
impl RateLimitService for SlowLimiter {
    async fn should_rate_limit(&self, _: Request<RateLimitRequest>) -> tonic::Result<Response<RateLimitResponse>> {
        tokio::time::sleep(DECISION_TIME).await;
        Ok(Response::new(RateLimitResponse { overall_code: Code::Ok.into(), ..Default::default() }))
    }
}

pub fn serve_slow_limiter(socket: &Path) {
    let connections = UnixListenerStream::new(UnixListener::bind(socket).unwrap());
    let router = Server::builder().add_service(RateLimitServiceServer::new(SlowLimiter));
    tokio::spawn(router.serve_with_incoming(connections));
}
