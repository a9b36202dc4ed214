//! Flags that every long-running role takes, and logging.

use std::io::IsTerminal;
use std::net::SocketAddr;

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub const DEFAULT_NAMESPACE: &str = "portico-system";
pub const HEALTH_PORT: u16 = 8080;

#[derive(Args, Clone, Debug)]
pub struct RuntimeFlags {
    /// The namespace that Portico is installed in
    #[arg(long, env = "PORTICO_NAMESPACE", default_value = DEFAULT_NAMESPACE)]
    pub namespace: String,
    /// This replica's name in Leases and Events [default: a random one]
    #[arg(long, env = "PORTICO_POD_NAME")]
    pub pod_name: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "PORTICO_HEALTH_ADDRESS", default_value_t = super::any_address(HEALTH_PORT))]
    pub health_address: SocketAddr,
    #[command(flatten)]
    pub log: LogFlags,
}

#[derive(Args, Clone, Debug)]
pub struct LogFlags {
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, env = "PORTICO_LOG_LEVEL", default_value = "info")]
    pub log_level: Level,
    /// The form of log lines
    #[arg(long, env = "PORTICO_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
        }
    }
}

impl LogFlags {
    /// Sends logs to standard error. Only the first call in a process has an effect.
    pub fn install(&self) {
        // Libraries print request bodies and headers at their lower levels, and the Kubernetes client quotes objects
        // that it cannot parse in its warnings. Either may hold keys.
        let filter = Targets::new()
            .with_default(self.log_level.min(Level::WARN))
            .with_target("kube_client", Level::ERROR)
            .with_target("portico", self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let registry = tracing_subscriber::registry().with(filter);
        let _ = match self.log_format {
            LogFormat::Text => registry.with(lines.with_ansi(std::io::stderr().is_terminal())).try_init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true)).try_init(),
        };
    }
}
