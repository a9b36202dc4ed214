//! The delta ADS server.

mod delivery;
mod hub;
mod stream;
mod subscription;
mod tls;

use std::path::PathBuf;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::AggregatedDiscoveryServiceServer;
pub use hub::{Counters, Hub, ProxyState};
pub use tls::{TlsError, accept, gateway_of, identity_uri};
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::{Router, Server};

use self::stream::{Authentication, Service};

/// A reconnecting proxy lists every resource that it holds in one request.
const MAX_REQUEST_BYTES: usize = 64 << 20;
const MAX_STREAMS_PER_CONNECTION: u32 = 4;
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("the xDS server failed")]
    Transport(#[from] tonic::transport::Error),
}

/// Serves each proxy the Gateway that its client certificate names. `tls_dir` holds `tls.crt`, `tls.key` and `ca.crt`,
/// which may be replaced at any time.
pub async fn serve(hub: Hub, listener: TcpListener, tls_dir: PathBuf) -> Result<(), ServeError> {
    let connections = tls::accept(listener, tls_dir)?;
    Ok(router(hub, Authentication::Certificate).serve_with_incoming(connections).await?)
}

/// Serves proxies on this machine. Whoever can open the socket may ask for any Gateway.
pub async fn serve_local(hub: Hub, listener: UnixListener) -> Result<(), ServeError> {
    Ok(router(hub, Authentication::None).serve_with_incoming(UnixListenerStream::new(listener)).await?)
}

fn router(hub: Hub, authentication: Authentication) -> Router {
    let service = AggregatedDiscoveryServiceServer::new(Service { hub, authentication });
    Server::builder()
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE * 2))
        .add_service(service.max_decoding_message_size(MAX_REQUEST_BYTES))
}
