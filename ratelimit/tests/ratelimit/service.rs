//! The gRPC service, on a Unix socket.

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::Code;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_client::RateLimitServiceClient;
use envoy_types::pb::envoy::service::ratelimit::v3::{RateLimitRequest, RateLimitResponse};
use portico_ratelimit::Limiter;
use portico_routing::Key;
use tempfile::TempDir;
use tokio::net::{TcpListener, UnixListener};
use tonic::transport::Channel;

use crate::descriptor;

struct Client {
    grpc: RateLimitServiceClient<Channel>,
    _folder: TempDir,
}

impl Client {
    async fn of(limiter: &Limiter) -> Self {
        let folder = TempDir::new().unwrap();
        let socket = folder.path().join("socket");
        tokio::spawn(limiter.clone().serve_local(Key::new("shop", "web"), UnixListener::bind(&socket).unwrap()));
        let grpc = RateLimitServiceClient::connect(format!("unix://{}", socket.display())).await.unwrap();
        Self { grpc, _folder: folder }
    }

    async fn ask(&mut self, descriptors: Vec<RateLimitDescriptor>) -> tonic::Result<RateLimitResponse> {
        let request = RateLimitRequest { descriptors, ..Default::default() };
        Ok(self.grpc.should_rate_limit(request).await?.into_inner())
    }
}

fn limit(text: &str) -> RateLimitDescriptor {
    descriptor(&[("budget", "rule"), ("limit", text)])
}

fn decisions(limiter: &Limiter) -> [u64; 3] {
    ["allowed", "refused", "error"].map(|result| limiter.decisions.get_or_create(&[("result", result)]).get())
}

#[tokio::test]
async fn an_answer_says_what_is_left_and_which_limit_refused() {
    let limiter = Limiter::new(None).unwrap();
    let mut client = Client::of(&limiter).await;

    for (overall, expected) in [
        (Code::Ok, [(Code::Ok, 4), (Code::Ok, 1)]),
        (Code::Ok, [(Code::Ok, 3), (Code::Ok, 0)]),
        (Code::OverLimit, [(Code::Ok, 3), (Code::OverLimit, 0)]),
    ] {
        let answer = client.ask(vec![limit("5/day"), limit("2/day")]).await.unwrap();
        assert_eq!(answer.overall_code(), overall);
        assert_eq!(answer.statuses.iter().map(|it| (it.code(), it.limit_remaining)).collect::<Vec<_>>(), expected);
    }
    assert_eq!(decisions(&limiter), [2, 1, 0]);
}

#[tokio::test]
async fn a_malformed_request_is_an_error_and_spends_nothing() {
    let limiter = Limiter::new(None).unwrap();
    let mut client = Client::of(&limiter).await;

    for descriptors in [vec![limit("1/day"), limit("1/week")], vec![limit("1/day"); 65]] {
        assert_eq!(client.ask(descriptors).await.unwrap_err().code(), tonic::Code::InvalidArgument);
    }
    assert_eq!(client.ask(vec![limit("1/day")]).await.unwrap().overall_code(), Code::Ok);
    assert_eq!(decisions(&limiter), [1, 0, 2]);
}

#[tokio::test]
async fn a_redis_that_hangs_up_is_an_error_and_not_a_permission() {
    let redis = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let limiter = Limiter::new(Some(&format!("redis://{}", redis.local_addr().unwrap()))).unwrap();
    tokio::spawn(async move { while redis.accept().await.is_ok() {} });

    let status = Client::of(&limiter).await.ask(vec![limit("1/day")]).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (tonic::Code::Unavailable, "the counters cannot be reached"));
}

#[test]
fn a_bad_redis_url_is_not_quoted() {
    let message = Limiter::new(Some("http://user:hunter2@localhost")).err().unwrap();
    assert!(message.starts_with("expected redis://") && !message.contains("hunter2"), "{message}");
}
