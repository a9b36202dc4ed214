//! The sidecar that lets a terminating proxy finish its work.
//!
//! Envoy exits at once on SIGTERM, and its image has no shell for a `preStop` command. So its `preStop` hook is a
//! request to this sidecar, which answers when Envoy has drained. Only the sidecar's own SIGTERM starts the drain: the
//! request merely waits, and is therefore harmless coming from anyone else.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use clap::Args;
use portico_common::endpoints::DRAINED_PATH;
use portico_runtime::{self as runtime, LogFlags};
use portico_xds::bootstrap::{STATUS_PORT, STATUS_STAT_PREFIX};
use reqwest::{Client, Method};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

/// When Envoy's container is stopped alone, no SIGTERM comes here and its hook must not wait for one.
const SIGNAL_WAIT: Duration = Duration::from_secs(10);
const ADMIN_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_PERIOD: Duration = Duration::from_millis(250);
const GAUGES: &str = "/stats?type=Gauges&filter=downstream_(cx_active%7Crq_active%7Ccx_tx_bytes_buffered)$";

#[derive(Args, Debug)]
pub struct Flags {
    /// Envoy's admin socket
    #[arg(long, env = "PORTICO_ADMIN_SOCKET")]
    admin_socket: PathBuf,
    /// The port that Envoy's preStop hook asks
    #[arg(long, env = "PORTICO_PORT", default_value_t = STATUS_PORT + 1)]
    port: u16,
    /// How long Envoy goes on accepting connections
    #[arg(long, env = "PORTICO_DELAY_SECONDS")]
    delay_seconds: u64,
    /// How long to wait after that for open requests and connections
    #[arg(long, env = "PORTICO_TIMEOUT_SECONDS")]
    timeout_seconds: u64,
    #[command(flatten)]
    log: LogFlags,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    flags.log.install();
    let terminated = runtime::termination()?;
    let (started, finished) = (CancellationToken::new(), CancellationToken::new());
    let wait = {
        let (started, finished) = (started.clone(), finished.clone());
        async move || {
            if timeout(SIGNAL_WAIT, started.cancelled()).await.is_ok() {
                finished.cancelled().await;
            }
        }
    };
    let listener = runtime::listen(runtime::any_address(flags.port)).await?;
    let server = axum::serve(listener, Router::new().route(DRAINED_PATH, get(wait)));
    let server = tokio::spawn(server.with_graceful_shutdown(finished.clone().cancelled_owned()).into_future());

    terminated.await;
    started.cancel();
    if let Err(error) = drain(&flags).await {
        warn!("stopped draining: {error:#}");
    }
    finished.cancel();
    let _ = timeout(Duration::from_secs(1), server).await;
    Ok(())
}

async fn drain(flags: &Flags) -> anyhow::Result<()> {
    let client = Client::builder().unix_socket(flags.admin_socket.clone()).tls_certs_only([]).timeout(ADMIN_TIMEOUT);
    let client = &client.build()?;
    // From here on Envoy also asks its HTTP clients to close their connections.
    match admin(client, Method::POST, "/healthcheck/fail").await {
        Err(error) if error.is_connect() => return Err(error).context("Envoy is not running"),
        Err(error) => warn!(%error, "cannot fail the health check"),
        Ok(_) => {}
    }
    info!(seconds = flags.delay_seconds, "failing the health check, and still accepting connections");
    sleep(Duration::from_secs(flags.delay_seconds)).await;
    admin(client, Method::POST, "/drain_listeners").await?;
    let idle = async {
        loop {
            // First, so that a connection accepted at the last moment has time to send its request.
            sleep(POLL_PERIOD).await;
            if !is_busy(&admin(client, Method::GET, GAUGES).await?) {
                info!("drained");
                return anyhow::Ok(());
            }
        }
    };
    timeout(Duration::from_secs(flags.timeout_seconds), idle).await.context("connections are still open")?
}

/// Whether Envoy's gauges show a request, an unsent response or a connection that is not HTTP.
/// Idle HTTP connections do not count, since a server may close them at any time.
pub fn is_busy(gauges: &str) -> bool {
    let (mut connections, mut http_connections, mut http_work) = (0, 0, 0);
    for (name, value) in gauges.lines().filter_map(|line| line.rsplit_once(": ")) {
        let value: u64 = value.trim().parse().unwrap_or(0);
        let Some((family, rest)) = name.split_once('.') else { continue };
        let Some((scope, gauge)) = rest.rsplit_once('.') else { continue };
        let ours = matches!(scope.split('.').next(), Some("admin" | STATUS_STAT_PREFIX));
        let per_thread =
            scope.rsplit('.').next().is_some_and(|last| last == "main_thread" || last.starts_with("worker_"));
        match (family, gauge) {
            _ if ours => {}
            ("listener", "downstream_cx_active") if !per_thread => connections += value,
            ("http", "downstream_cx_active") => http_connections += value,
            ("http", _) => http_work += value,
            _ => {}
        }
    }
    http_work > 0 || connections > http_connections
}

async fn admin(client: &Client, method: Method, path: &str) -> reqwest::Result<String> {
    client.request(method, format!("http://admin{path}")).send().await?.error_for_status()?.text().await
}
