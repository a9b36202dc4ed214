//! `portico drain`.

use std::process::ExitCode;

pub use portico_controllers::drain::Flags as Args;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    portico_controllers::drain::run(args).await.map(|()| ExitCode::SUCCESS)
}
