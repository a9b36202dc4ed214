//! `portico operator`.

use std::process::ExitCode;

pub use portico_operator::Settings as Args;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    portico_operator::run(args).await.map(|()| ExitCode::SUCCESS)
}
