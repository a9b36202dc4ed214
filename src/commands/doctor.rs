//! `portico doctor`.

use std::process::ExitCode;

use portico_diagnose::doctor::{self, Scope};
use portico_diagnose::inspect::Level;
use portico_diagnose::inspect::names::Names;
use portico_routing::Key;

use crate::flags::{LiveFlags, namespace_name};
use crate::output::{self, Format};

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
    let (engine, mut live) = args.live.read(&args.controller_names).await?;
    let mut scope = match args.gateway {
        Some(name) => {
            let namespace = args.namespace.as_ref().unwrap_or(&live.cluster.default_namespace);
            Scope::of_gateway(Key::new(namespace, &name), &mut live)?
        }
        None => Scope { namespace: args.namespace, ..Scope::default() },
    };
    scope.preflight = args.preflight;
    let report = doctor::examine(&engine, &live, &scope, Names::new(args.live.resolver)).await?;
    output::print(&match args.output {
        Some(format) => format.render(&report.data())?,
        None => report.text(output::painter()),
    })?;
    Ok(ExitCode::from(u8::from(report.count(Level::Broken) > 0)))
}
