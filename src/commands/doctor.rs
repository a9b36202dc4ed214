//! `portico doctor`.

use std::process::ExitCode;

use portico_diagnose::cluster::kinds::namespace_name;
use portico_diagnose::doctor::{self, Scope};
use portico_diagnose::inspect::names::Names;
use portico_diagnose::inspect::{self, Level, LiveFlags, Painter};
use portico_diagnose::offline::{self, Format};
use portico_routing::{Key, Kind, ObjectId};

#[derive(clap::Args)]
pub struct Args {
    /// Check only this Gateway, in the namespace of -n or of the context
    #[arg(value_name = "GATEWAY", conflicts_with = "all_namespaces")]
    gateway: Option<String>,
    /// Check only the Gateways in this namespace
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// Check the Gateways in all namespaces, as is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Check too that you could install or upgrade Portico here
    #[arg(long)]
    preflight: bool,
    /// Check only the installation with this controller name; may be repeated
    #[arg(long = "controller-name", value_name = "NAME")]
    controller_names: Vec<String>,
    /// Print the findings and the tree as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    live: LiveFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (engine, mut live) = inspect::read(&args.live.cluster, &args.controller_names).await?;
    let home = args.namespace.as_ref().unwrap_or(&live.cluster.default_namespace);
    let gateway = args.gateway.map(|name| Key::new(home, &name));
    if let Some(id) = gateway.clone().map(|key| ObjectId::new(Kind::Gateway, key)) {
        let class = live.object(&id)["spec"]["gatewayClassName"].as_str().map(Key::global);
        let class = ObjectId::new(Kind::GatewayClass, class.ok_or_else(|| anyhow::anyhow!("{id} does not exist"))?);
        let controller = live.object(&class)["spec"]["controllerName"].as_str().map(str::to_owned);
        if let Some(name) = controller {
            anyhow::ensure!(live.controller_names.contains(&name), "{id} belongs to another controller, {name}");
            live.installations.retain(|installation| installation.controller_names.contains(&name));
        }
    }
    let namespace = gateway.as_ref().map(|key| key.namespace().to_owned()).or(args.namespace);
    let scope = Scope { namespace, gateway, preflight: args.preflight };
    let report = doctor::examine(&engine, &live, &scope, Names::new(args.live.resolver)).await?;
    offline::print(&match args.output {
        Some(format) => format.render(&report.data())?,
        None => report.text(Painter::for_standard_output()),
    })?;
    Ok(ExitCode::from(u8::from(report.count(Level::Broken) > 0)))
}
