//! The `portico` binary.

mod commands;
mod flags;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Follow a URL from DNS to the backend, and show the first step that is broken
    Explain(commands::explain::Args),
    /// Check the installation and its Gateways, or a cluster before an install
    Doctor(commands::doctor::Args),
    /// Print Ingresses, OpenShift Routes and Istio's objects as Gateway API objects and policies
    Migrate(commands::migrate::Args),
    /// Write a support archive, with no key or credential in it
    Collect(commands::collect::Args),
    /// Print the objects that install Portico, for `kubectl apply --server-side -f -`
    Manifests(commands::manifests::Args),
    /// Remove an installation from the cluster: its DNS records, then its load balancers, then the rest
    Uninstall(commands::uninstall::Args),
    /// Run the operator, which gives Gateways their proxies, addresses and DNS names
    Operator(commands::operator::Args),
    /// Run the control plane, which configures the proxies; the operator deploys it
    ControlPlane(commands::control_plane::Args),
    /// Run the name server of a built-in DNS zone; the operator deploys it
    Dns(commands::dns::Args),
    /// Run the service behind global rate limits; the operator deploys it
    Ratelimit(commands::ratelimit::Args),
    /// Print what would change in each DNS zone of the cluster, and change nothing
    Plan(commands::plan::Args),
    /// Print the status that each object in the files would get; needs no cluster
    Check(commands::check::Args),
    /// Print the Envoy configuration for the files, with keys redacted; needs no cluster
    Translate(commands::translate::Args),
    /// Serve the files with a local Envoy, and apply edits live; needs no cluster
    Run(commands::run::Args),
    /// Print a script that completes portico's arguments in a shell
    Completion { shell: clap_complete::Shell },
    /// Let a terminating proxy finish its work; runs beside Envoy in its Pod
    #[command(hide = true)]
    Drain(commands::drain::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Explain(args) => commands::explain::run(args).await,
            Self::Doctor(args) => commands::doctor::run(args).await,
            Self::Migrate(args) => commands::migrate::run(args).await,
            Self::Collect(args) => commands::collect::run(args).await,
            Self::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "portico", &mut script);
                Ok(output::print(&String::from_utf8(script)?).map(|()| ExitCode::SUCCESS)?)
            }
            Self::Manifests(args) => commands::manifests::run(&args),
            Self::Uninstall(args) => commands::uninstall::run(args).await,
            Self::Operator(args) => commands::operator::run(args).await,
            Self::ControlPlane(args) => commands::control_plane::run(args).await,
            Self::Dns(args) => commands::dns::run(args).await,
            Self::Ratelimit(args) => commands::ratelimit::run(args).await,
            Self::Plan(args) => commands::plan::run(args).await,
            Self::Check(args) => commands::check::run(args).await,
            Self::Translate(args) => commands::translate::run(args).await,
            Self::Run(args) => commands::run::run(args).await,
            Self::Drain(args) => commands::drain::run(args).await,
        }
    }

    /// Where 1 is an answer, a failure to find one needs a code of its own.
    fn failure_code(&self) -> u8 {
        if matches!(self, Self::Explain(_) | Self::Doctor(_) | Self::Migrate(_) | Self::Collect(_)) { 2 } else { 1 }
    }

    /// Commands that mostly wait get by on one worker, however large the machine, which keeps their memory small.
    fn needs_all_cores(&self) -> bool {
        !matches!(self, Self::Operator(_) | Self::ControlPlane(_) | Self::Dns(_) | Self::Ratelimit(_) | Self::Drain(_))
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let failure_code = command.failure_code();
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if !command.needs_all_cores() {
        builder.worker_threads(1);
    }
    let result = builder.enable_all().build().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(command.run());
        // A blocked read of standard input or a slow name lookup must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(failure_code)
    })
}
