//! `portico plan`.

use std::io::{self, Write};
use std::process::ExitCode;

use portico_operator::dns::preview::{Preview, preview};
use portico_runtime::{ClusterFlags, DEFAULT_NAMESPACE};

#[derive(clap::Args)]
pub struct Args {
    /// The DNSZones to look at [default: all]
    #[arg(value_name = "ZONE")]
    zones: Vec<String>,
    /// The namespace that Portico is installed in
    #[arg(short, long, env = "PORTICO_NAMESPACE", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// The installation's controller name
    #[arg(long, env = "PORTICO_CONTROLLER_NAME", default_value = portico_crds::CONTROLLER_NAME)]
    controller_name: String,
    /// The form of the output
    #[arg(short, long, default_value = "text", value_parser = ["text", "json"])]
    output: String,
    #[command(flatten)]
    cluster: ClusterFlags,
}

/// Fails if a zone could not be read.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let previews = preview(args.cluster.client().await?, &args.namespace, &args.controller_name, &args.zones).await?;
    let mut out = io::stdout().lock();
    let printed = match previews.as_slice() {
        _ if args.output == "json" => writeln!(out, "{}", serde_json::to_string_pretty(&previews)?),
        [] => writeln!(out, "There is no DNSZone."),
        previews => previews.iter().try_for_each(|preview| print(&mut out, preview)),
    };
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if previews.iter().any(|preview| preview.error.is_some()) => Ok(ExitCode::FAILURE),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn print(out: &mut impl Write, preview: &Preview) -> io::Result<()> {
    let note = if preview.dry_run { ", dry run" } else { "" };
    writeln!(out, "DNSZone {} ({}{note})", preview.zone, preview.domain)?;
    match &preview.error {
        Some(error) => writeln!(out, "  cannot read the zone: {error}")?,
        None if preview.changes.is_empty() => writeln!(out, "  no changes")?,
        None => preview.changes.iter().try_for_each(|change| writeln!(out, "  {change}"))?,
    }
    preview.refused.iter().try_for_each(|(record, cause)| writeln!(out, "  refuse DNSRecord {record}: {cause}"))?;
    preview.orphans.iter().try_for_each(|name| writeln!(out, "  orphan {name}: it has our marker and no DNSRecord"))
}
