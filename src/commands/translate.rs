//! `portico translate`: the configuration that each Gateway's proxies would get.

use std::process::ExitCode;

use portico_diagnose::offline;
use portico_xds::dump;
use serde_json::{Map, json};

use crate::flags::InputFlags;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,

    #[arg(short, long, value_name = "FORMAT", default_value = "json")]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut workspace = match args.input.load() {
        Ok(workspace) => workspace,
        Err(mistakes) => return Ok(output::refuse(&mistakes)),
    };
    let mut renderer = args.input.renderer()?;
    workspace.render(&mut renderer).await;
    let mut gateways = Vec::new();
    for gateway in workspace.engine.gateways() {
        let mut entry = Map::from_iter([("gateway".to_owned(), json!(gateway.to_string()))]);
        entry.extend(dump::resources(&renderer.snapshot(gateway).cloned().unwrap_or_default()));
        gateways.push(entry);
    }
    output::print(&args.output.render(&json!({"gateways": gateways}))?)?;
    eprint!("{}", offline::failures(&workspace.findings()));
    Ok(ExitCode::SUCCESS)
}
