//! `portico collect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use portico_diagnose::collect;
use portico_diagnose::doctor::{self, Scope};
use portico_diagnose::inspect::names::Names;

use crate::flags::LiveFlags;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The archive to write, which must not exist yet [default: portico-TIME.tar.gz]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Collect only the installation with this controller name; may be repeated
    #[arg(long = "controller-name", value_name = "NAME")]
    controller_names: Vec<String>,
    #[command(flatten)]
    live: LiveFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let now = jiff::Timestamp::now();
    let path = args.file.unwrap_or_else(|| format!("portico-{}.tar.gz", now.strftime("%Y%m%d-%H%M%S")).into());
    let (engine, live) = args.live.read(&args.controller_names).await?;
    let report = doctor::examine(&engine, &live, &Scope::default(), Names::new(args.live.resolver)).await?;
    let files = collect::files(&engine, &live, &report).await?;
    collect::write_archive(&path, &files, now.as_second().unsigned_abs())
        .with_context(|| format!("cannot write {}", path.display()))?;
    output::print(&format!(
        "Wrote {} files to {}. It names your hostnames, addresses and objects.\n",
        files.len(),
        path.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}
