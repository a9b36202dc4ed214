//! `portico check`: the status that each object in the files would get.

use std::process::ExitCode;

use portico_diagnose::offline::{self, CheckResult, Finding};
use portico_routing::Kind;
use serde_json::json;

use crate::flags::InputFlags;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    /// Print a List of the objects with their status, in place of a summary
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut workspace = match args.input.load() {
        Ok(workspace) => workspace,
        Err(mistakes) => return Ok(output::refuse(&mistakes)),
    };
    // Nothing else has a status that depends on translation.
    if args.input.extensions.extensions.server.is_some()
        || workspace.engine.ids().any(|id| id.kind == Kind::EnvoyPatchPolicy)
    {
        workspace.render(&mut args.input.renderer()?).await;
    }
    let findings = workspace.findings();
    let count = |result| findings.iter().filter(|finding| finding.result == result).count();
    let (fine, failed, skipped) = (count(CheckResult::Fine), count(CheckResult::Failed), count(CheckResult::Skipped));

    if let Some(format) = args.output {
        let items = findings.iter().map(Finding::to_json).collect::<Result<Vec<_>, _>>()?;
        output::print(&format.render(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?)?;
        // A missing parent shows in no status.
        eprint!("{}", offline::failures(&findings));
    } else if findings.is_empty() {
        output::print("The files hold no Gateway, route or policy.\n")?;
    } else {
        let lines: String = findings.iter().map(ToString::to_string).collect();
        output::print(&format!("{lines}{fine} ok, {failed} failed, {skipped} skipped\n"))?;
    }
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
