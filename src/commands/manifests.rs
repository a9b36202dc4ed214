//! `portico manifests`.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use portico_controllers::install;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: install::Options,
    /// Print only Portico's CustomResourceDefinitions
    #[arg(long)]
    only_crds: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let objects = if args.only_crds { install::definitions() } else { install::objects(&args.options) };
    match std::io::stdout().write_all(install::to_yaml(&objects)?.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
