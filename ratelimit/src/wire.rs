//! The service's one call, with its request read as bytes.
//!
//! Envoy puts header values into fields that are declared as UTF-8 text. A generated server would refuse a request in
//! which they are not, and a policy that fails open would then let that client through uncounted.

use std::convert::Infallible;
use std::task::{Context, Poll};

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::{RateLimitDescriptor, rate_limit_descriptor};
use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitResponse;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::{Grpc, NamedService, UnaryService};
use tonic_prost::ProstCodec;

const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(prost::Message)]
pub struct RawRequest {
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<Descriptor>,
}

#[derive(prost::Message)]
struct Descriptor {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
}

#[derive(prost::Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

impl RawRequest {
    /// Each byte becomes one character, so distinct values stay distinct.
    pub fn into_descriptors(self) -> Vec<RateLimitDescriptor> {
        let entry = |Entry { key, value }| rate_limit_descriptor::Entry {
            key,
            value: value.into_iter().map(char::from).collect(),
        };
        let descriptor = |Descriptor { entries }| RateLimitDescriptor {
            entries: entries.into_iter().map(entry).collect(),
            ..Default::default()
        };
        self.descriptors.into_iter().map(descriptor).collect()
    }
}

#[derive(Clone)]
pub struct Endpoint<S>(pub S);

impl<S> NamedService for Endpoint<S> {
    const NAME: &'static str = "envoy.service.ratelimit.v3.RateLimitService";
}

impl<S> Service<http::Request<Body>> for Endpoint<S>
where
    S: UnaryService<RawRequest, Response = RateLimitResponse, Future: Send> + Clone + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let answerer = self.0.clone();
        let codec = ProstCodec::<RateLimitResponse, RawRequest>::default();
        Box::pin(async move {
            Ok(Grpc::new(codec).max_decoding_message_size(MAX_REQUEST_BYTES).unary(answerer, request).await)
        })
    }
}
