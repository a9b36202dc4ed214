//! `portico ratelimit`.

use std::process::ExitCode;

pub use portico_data_plane::rate_limit::Settings as Args;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    portico_data_plane::rate_limit::run(args).await.map(|()| ExitCode::SUCCESS)
}
