//! `portico dns`.

use std::process::ExitCode;

pub use portico_data_plane::name_server::Settings as Args;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    portico_data_plane::name_server::run(args).await.map(|()| ExitCode::SUCCESS)
}
