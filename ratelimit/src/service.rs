//! The gRPC service.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor;
use envoy_types::pb::envoy::service::ratelimit::v3::RateLimitResponse;
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_response::Code;
use portico_routing::Key;
use portico_xds::server::{self, ServeError};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::codegen::BoxFuture;
use tonic::server::UnaryService;
use tonic::transport::server::{Router, Server};
use tonic::{Request, Response, Status};

use crate::redis_store::Redis;
use crate::wire::{Endpoint, RawRequest};
use crate::{Charge, Memory, Usage};

const MAX_DESCRIPTORS: usize = 64;
const MAX_CALLS_PER_CONNECTION: u32 = 1024;
const KEEPALIVE: Duration = Duration::from_secs(30);

enum Store {
    Memory(Mutex<Memory>),
    Redis(Box<Redis>),
}

/// By `result`: `allowed`, `refused` or `error`.
pub type Decisions = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone)]
pub struct Limiter {
    store: Arc<Store>,
    is_failing: Arc<AtomicBool>,
    pub decisions: Decisions,
}

impl Limiter {
    /// Counts in the Redis at `redis_url`, or else in memory.
    pub fn new(redis_url: Option<&str>) -> Result<Self, &'static str> {
        let store = match redis_url {
            Some(url) => Store::Redis(Box::new(Redis::new(url)?)),
            None => Store::Memory(Mutex::default()),
        };
        Ok(Self { store: store.into(), is_failing: Arc::default(), decisions: Decisions::default() })
    }

    /// Serves the proxies that have a certificate for xDS, until `stop`. `tls_dir` is as for the xDS server.
    pub async fn serve(
        self,
        listener: TcpListener,
        tls_dir: PathBuf,
        stop: impl Future<Output = ()>,
    ) -> Result<(), ServeError> {
        Ok(self.router(None).serve_with_incoming_shutdown(server::accept(listener, tls_dir)?, stop).await?)
    }

    /// Takes whoever can open the socket for a proxy of `gateway`.
    pub async fn serve_local(self, gateway: Key, listener: UnixListener) -> Result<(), ServeError> {
        Ok(self.router(Some(gateway)).serve_with_incoming(UnixListenerStream::new(listener)).await?)
    }

    fn router(self, gateway: Option<Key>) -> Router {
        Server::builder()
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEPALIVE))
            .add_service(Endpoint(Service { limiter: self, gateway }))
    }

    async fn decide(&self, gateway: &Key, descriptors: &[RateLimitDescriptor]) -> Result<RateLimitResponse, Status> {
        if descriptors.len() > MAX_DESCRIPTORS {
            return Err(Status::invalid_argument(format!("there are more than {MAX_DESCRIPTORS} descriptors")));
        }
        let charges: Result<Vec<Charge>, _> = descriptors.iter().map(Charge::read).collect();
        let charges = charges.map_err(Status::invalid_argument)?;
        let usages = self.spend(gateway, &charges).await?;
        let is_allowed = charges.iter().zip(&usages).all(|(charge, usage)| charge.fits(usage));
        Ok(RateLimitResponse {
            overall_code: if is_allowed { Code::Ok } else { Code::OverLimit }.into(),
            statuses: charges.iter().zip(&usages).map(|(charge, usage)| charge.status(usage, is_allowed)).collect(),
            ..Default::default()
        })
    }

    async fn spend(&self, gateway: &Key, charges: &[Charge]) -> Result<Vec<Usage>, Status> {
        let outcome = match &*self.store {
            Store::Memory(memory) => {
                Ok(memory.lock().unwrap_or_else(PoisonError::into_inner).spend(gateway, charges, Instant::now()))
            }
            Store::Redis(redis) => redis.spend(gateway, charges).await,
        };
        // Once for each outage, not for each request.
        match (self.is_failing.swap(outcome.is_err(), Ordering::Relaxed), &outcome) {
            (false, Err(error)) => tracing::warn!(%error, "cannot count in Redis"),
            (true, Ok(_)) => tracing::info!("counting in Redis again"),
            _ => {}
        }
        outcome.map_err(|_| Status::unavailable("the counters cannot be reached"))
    }
}

#[derive(Clone)]
struct Service {
    limiter: Limiter,
    /// `None` where the client certificate says.
    gateway: Option<Key>,
}

impl UnaryService<RawRequest> for Service {
    type Response = RateLimitResponse;
    type Future = BoxFuture<Response<RateLimitResponse>, Status>;

    fn call(&mut self, request: Request<RawRequest>) -> Self::Future {
        Box::pin(self.clone().answer(request))
    }
}

impl Service {
    async fn answer(self, request: Request<RawRequest>) -> tonic::Result<Response<RateLimitResponse>> {
        let gateway = self.gateway.clone().or_else(|| server::gateway_of(request.peer_certs()?.first()?));
        let gateway = gateway.ok_or_else(|| Status::permission_denied("the client certificate names no Gateway"))?;
        // A proxy that gives up cancels its call. The work goes on, so that a silent Redis is noticed and left.
        let limiter = self.limiter.clone();
        let descriptors = request.into_inner().into_descriptors();
        let outcome = tokio::spawn(async move { limiter.decide(&gateway, &descriptors).await }).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Status::internal("the count failed")));
        let result = match &outcome {
            Ok(response) if response.overall_code() == Code::Ok => "allowed",
            Ok(_) => "refused",
            Err(_) => "error",
        };
        self.limiter.decisions.get_or_create(&[("result", result)]).inc();
        outcome.map(Response::new)
    }
}
