//! `portico translate`: the configuration that each Gateway's proxies would get.

use std::process::ExitCode;

use portico_xds::{Options, ResourceType, Translator};
use serde_json::{Value, json};

use crate::offline::{self, Format, InputFlags};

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
        Err(mistakes) => return Ok(offline::refuse(&mistakes)),
    };
    let mut gateways = Vec::new();
    for (gateway, snapshot) in Translator::new(Options::default()).update(&mut workspace.engine) {
        let mut entry = json!({"gateway": gateway.to_string()});
        for kind in ResourceType::ALL {
            let resources = snapshot.iter().flat_map(|snapshot| snapshot.resources(kind));
            let resources = resources.map(|(_, packed)| portico_xds::json::redacted(&packed.type_url, &packed.value));
            entry[section(kind)] = resources.collect::<Result<Value, _>>()?;
        }
        gateways.push(entry);
    }
    offline::print(&args.output.render(&json!({"gateways": gateways}))?)?;
    eprint!("{}", offline::failures(&workspace.findings()));
    Ok(ExitCode::SUCCESS)
}

fn section(kind: ResourceType) -> &'static str {
    match kind {
        ResourceType::Secret => "secrets",
        ResourceType::Cluster => "clusters",
        ResourceType::Endpoints => "endpoints",
        ResourceType::Listener => "listeners",
        ResourceType::Filters => "filters",
        ResourceType::Scope => "scoped_routes",
        ResourceType::Routes => "routes",
    }
}
