//! `portico uninstall`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use portico_packaging::uninstall::{Options, Removal, Step};
use portico_runtime::ClusterFlags;

/// A cluster may have thousands of routes.
const SHOWN_OF_A_KIND: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Print what would be done, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.cluster.config().await?;
    let server = config.cluster_url.to_string();
    let removal = Removal::prepare(config.try_into()?, args.options).await?;
    let (name, preview) = (&removal.controller_name, preview(&removal).await?);
    let mut out = io::stdout();
    if preview.is_empty() {
        writeln!(out, "Nothing of {name} is in the cluster at {server}")?;
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(out, "To remove {name} from the cluster at {server}\n{preview}")?;
    for remark in removal.remarks().await? {
        writeln!(out, "{remark}")?;
    }
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    anyhow::ensure!(args.yes || is_confirmed()?, "nothing was changed; pass --yes to go ahead");
    writeln!(out)?;
    for step in removal.steps() {
        removal.run(step).await?;
        // A reader that has gone away is no reason to stop halfway.
        let _ = writeln!(out, "{}: done", step.title());
    }
    Ok(ExitCode::SUCCESS)
}

async fn preview(removal: &Removal) -> anyhow::Result<String> {
    let (mut text, steps) = (String::new(), removal.steps());
    for &step in &steps {
        let mut targets = removal.targets(step).await?;
        // Pods go with their Deployments, and the records are gone by then if they have a step of their own.
        let is_repeated = |kind: &str| kind == "DNSRecord" && step != Step::Dns && steps.contains(&Step::Dns);
        targets.retain(|target| target.kind() != "Pod" && !is_repeated(target.kind()));
        if !targets.is_empty() {
            text += &format!("\n{}\n", step.title());
        }
        for of_kind in targets.chunk_by(|a, b| a.kind() == b.kind()) {
            text.extend(of_kind.iter().take(SHOWN_OF_A_KIND).map(|target| format!("  {target}\n")));
            if of_kind.len() > SHOWN_OF_A_KIND {
                text += &format!("  and {} more of this kind\n", of_kind.len() - SHOWN_OF_A_KIND);
            }
        }
    }
    Ok(text)
}

fn is_confirmed() -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    eprint!("\nAll traffic through these Gateways will stop. Type yes to go ahead: ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == "yes")
}
