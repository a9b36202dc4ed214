//! `portico dns`.

use std::process::ExitCode;

pub use portico_controllers::dns::server::Settings as Args;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    portico_controllers::dns::server::run(args).await.map(|()| ExitCode::SUCCESS)
}
