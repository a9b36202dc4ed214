//! `portico drain`.

use std::process::ExitCode;

pub use portico_data_plane::drain::Flags as Args;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    portico_data_plane::drain::run(args).await.map(|()| ExitCode::SUCCESS)
}
