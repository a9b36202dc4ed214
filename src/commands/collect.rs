//! `portico collect`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use flate2::write::GzEncoder;
use portico_diagnose::doctor::{self, Scope};
use portico_diagnose::inspect::names::Names;
use portico_diagnose::inspect::{self, LiveFlags};
use portico_diagnose::{collect, offline};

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
    let (engine, live) = inspect::read(&args.live.cluster, &args.controller_names).await?;
    let report = doctor::examine(&engine, &live, &Scope::default(), Names::new(args.live.resolver)).await?;
    let files = collect::files(&engine, &live, &report).await?;
    write(&path, &files, now.as_second().unsigned_abs()).with_context(|| format!("cannot write {}", path.display()))?;
    offline::print(&format!(
        "Wrote {} files to {}. It names your hostnames, addresses and objects.\n",
        files.len(),
        path.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// The archive appears whole or not at all, and only its owner can read it.
fn write(path: &Path, files: &BTreeMap<String, String>, time: u64) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut archive = tar::Builder::new(GzEncoder::new(tempfile::NamedTempFile::new_in(folder)?, Default::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(time);
        archive.append_data(&mut header, format!("portico/{name}"), text.as_bytes())?;
    }
    let mut file = archive.into_inner()?.finish()?;
    file.flush()?;
    file.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
}
