//! `portico explain`.

use std::process::ExitCode;

use portico_diagnose::explain::{Inquiry, Question};
use portico_diagnose::inspect::names::Names;
use portico_routing::Key;

use crate::flags::{InputFlags, LiveFlags, namespace_name};
use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false).conflicts_with_all(["kubeconfig", "context"])))]
pub struct Args {
    /// Such as https://shop.example.com/cart?id=7
    url: String,
    /// The request's method
    #[arg(short = 'X', long, default_value = "GET")]
    method: String,
    /// A request header, as 'Name: value'; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// Consider only the Gateway of this name
    #[arg(long, value_name = "NAME")]
    gateway: Option<String>,
    /// Consider only the Gateways in this namespace
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// Consider the Gateways in all namespaces, as is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print the steps as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    live: LiveFlags,
    #[command(flatten)]
    input: InputFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let question = Question::new(&args.url, &args.method, &args.headers)?;
    let (engine, live) = if args.input.has_paths() {
        match args.input.load() {
            Ok(workspace) => (workspace.engine, None),
            Err(mistakes) => return Ok(output::refuse(&mistakes)),
        }
    } else {
        let (engine, live) = args.live.read(args.input.chosen_controller_names()).await?;
        (engine, Some(live))
    };
    let looks_up = !question.is_by_address() && (live.is_some() || args.live.resolver.is_some());
    let names = if looks_up { Some(Names::new(args.live.resolver)?) } else { None };
    let is_meant = |key: &&Key| {
        args.namespace.as_ref().is_none_or(|it| it == key.namespace())
            && args.gateway.as_ref().is_none_or(|it| it == key.name())
    };
    let gateways: Vec<&Key> = engine.gateways().filter(is_meant).collect();
    if let Some(name) = &args.gateway
        && gateways.is_empty()
    {
        anyhow::bail!("Portico serves no Gateway named {name:?}");
    }

    let inquiry = Inquiry { engine: &engine, live: live.as_ref(), names: names.as_ref(), question: &question };
    let explanation = inquiry.explain(&gateways).await?;
    output::print(&match args.output {
        Some(format) => format.render(&serde_json::to_value(&explanation)?)?,
        None => explanation.text(output::painter()),
    })?;
    Ok(ExitCode::from(u8::from(explanation.first_broken_step.is_some())))
}
