//! The delta ADS server.

mod connection;
mod delivery;
mod handshakes;
mod hub;
mod identity;
mod quota;
mod request;
mod service;
mod stream;
mod subscription;
mod tls;

use std::path::PathBuf;
use std::time::Duration;

use futures::TryStreamExt;
pub use hub::{Counters, Hub, ProxyState, Timing};
pub use identity::{BACKDATE, Incarnation, gateway_of, identity_uri};
pub use tls::{TlsError, accept};
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::{Router, Server};

use self::connection::{Connection, Credential, Peer};
use self::quota::{Quota, Quotas};
use self::service::Discovery;

/// What a connection can make the server buffer before any of it is read.
const WINDOW_BYTES: u32 = 128 << 10;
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
    let mut quotas = Quotas::default();
    let admit = move |stream| std::future::ready(Ok(Connection::admit(stream, &mut quotas)));
    let connections = tls::accept(listener, tls_dir)?.try_filter_map(admit);
    Ok(router(Discovery { hub, local: None }).serve_with_incoming(connections).await?)
}

/// Serves proxies on this machine. Whoever can open the socket may ask for any Gateway.
pub async fn serve_local(hub: Hub, listener: UnixListener) -> Result<(), ServeError> {
    let local = Some(Peer { credential: Credential::Local, quota: Quota::new() });
    Ok(router(Discovery { hub, local }).serve_with_incoming(UnixListenerStream::new(listener)).await?)
}

fn router(service: Discovery) -> Router {
    Server::builder()
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .initial_connection_window_size(WINDOW_BYTES)
        .initial_stream_window_size(WINDOW_BYTES)
        .http2_keepalive_interval(Some(KEEPALIVE))
        .http2_keepalive_timeout(Some(KEEPALIVE * 2))
        .add_service(service)
}
