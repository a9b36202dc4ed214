//! `portico ratelimit`. It needs nothing from the cluster but its certificate.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;
use portico_common::endpoints::rate_limit::PORT;
use portico_ratelimit::Limiter;
use portico_runtime::{HEALTH_PORT, Health, LogFlags, any_address, listen, termination};
use tokio::time::sleep;

/// Calls keep arriving until every Node has taken the Pod out of its Service.
const LAME_DUCK: Duration = Duration::from_secs(5);
const LAST_CALLS: Duration = Duration::from_secs(2);

#[derive(clap::Args, Clone)]
pub struct StoreFlags {
    /// Count global rate limits in this Redis or Valkey, such as redis://HOST:6379, and not in memory
    #[arg(long, env = "PORTICO_REDIS_URL", value_name = "URL", hide_env_values = true)]
    redis_url: Option<String>,
}

impl StoreFlags {
    pub fn limiter(&self) -> anyhow::Result<Limiter> {
        Limiter::new(self.redis_url.as_deref()).map_err(|cause| anyhow!("the Redis URL cannot be used: {cause}"))
    }
}

#[derive(clap::Args, Clone)]
pub struct Settings {
    /// Where to serve Envoy's rate limit service API
    #[arg(long, env = "PORTICO_RATELIMIT_ADDRESS", default_value_t = any_address(PORT))]
    address: SocketAddr,
    /// The folder with the server's certificate (tls.crt, tls.key) and the authorities of the proxies' (ca.crt)
    #[arg(long, env = "PORTICO_TLS_DIR")]
    tls_dir: PathBuf,
    #[command(flatten)]
    store: StoreFlags,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "PORTICO_HEALTH_ADDRESS", default_value_t = any_address(HEALTH_PORT))]
    health_address: SocketAddr,
    #[command(flatten)]
    log: LogFlags,
}

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    settings.log.install();
    let stopping = termination()?.then(|()| sleep(LAME_DUCK)).shared();
    let limiter = settings.store.limiter()?;
    let listener = listen(settings.address).await?;
    let health = Health::new();
    health.register("ratelimit_decisions", "Answers to proxies, by result", limiter.decisions.clone());
    tokio::spawn(axum::serve(listen(settings.health_address).await?, health.router()).into_future());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), redis = settings.store.redis_url.is_some(), "serving");
    tokio::select! {
        outcome = limiter.serve(listener, settings.tls_dir, stopping.clone()) => Ok(outcome?),
        () = stopping.then(|()| sleep(LAST_CALLS)) => Ok(()),
    }
}
