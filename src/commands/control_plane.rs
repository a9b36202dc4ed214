//! `portico control-plane`.

use std::process::ExitCode;

pub use portico_control_plane::Settings as Args;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    portico_control_plane::run(args).await.map(|()| ExitCode::SUCCESS)
}
