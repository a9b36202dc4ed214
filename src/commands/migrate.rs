//! `portico migrate`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use portico_diagnose::cluster::Cluster;
use portico_diagnose::input::{self, Sources, printable};
use portico_migrate::{Options, Severity};
use portico_packaging::to_yaml;
use portico_runtime::ClusterFlags;
use serde_json::json;

use crate::flags::namespace_name;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// Read these YAML or JSON files or folders, or - for standard input, in place of a cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., conflicts_with_all = ["kubeconfig", "context", "all_namespaces"])]
    paths: Vec<PathBuf>,
    /// The namespace to read, or that of the objects in files that name none [default: the context's]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// Read all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The class of the new Gateways
    #[arg(long, value_name = "NAME", default_value = "portico")]
    gateway_class: String,
    /// Where the Gateways for Ingresses and Routes go [default: their namespace, or `gateways` if they have several]
    #[arg(long, value_name = "NAME", value_parser = namespace_name)]
    gateway_namespace: Option<String>,
    /// The TLS Secret, as NAMESPACE/NAME, for hostnames that use the old controller's default certificate
    #[arg(long, value_name = "SECRET", value_parser = secret)]
    default_certificate: Option<(String, String)>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn secret(text: &str) -> Result<(String, String), &'static str> {
    let (namespace, name) =
        text.split_once('/').filter(|(_, name)| !name.is_empty()).ok_or("expected NAMESPACE/NAME")?;
    Ok((namespace_name(namespace)?, name.to_owned()))
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let objects = if args.paths.is_empty() {
        let cluster = Cluster::connect(&args.cluster).await?;
        let namespace = args.namespace.as_ref().unwrap_or(&cluster.default_namespace);
        cluster.migration_sources(if args.all_namespaces { "" } else { namespace }).await?
    } else {
        match input::read_any(&mut Sources::new(args.paths)) {
            Ok(objects) => objects,
            Err(mistakes) => return Ok(output::refuse(&mistakes)),
        }
    };
    let options = Options {
        gateway_class: args.gateway_class,
        gateway_namespace: args.gateway_namespace,
        default_namespace: args.namespace.unwrap_or_else(|| "default".to_owned()),
        default_certificate: args.default_certificate,
    };
    let outcome = portico_migrate::convert(objects, &options);
    ensure!(outcome.sources > 0, "found no Ingress, OpenShift Route, Istio Gateway or VirtualService");
    output::print(&match args.output {
        Format::Yaml => to_yaml(&outcome.objects)?,
        Format::Json => Format::Json.render(&json!({"apiVersion": "v1", "kind": "List", "items": outcome.objects}))?,
    })?;
    outcome.notes.iter().for_each(|note| eprintln!("{}", printable(&note.to_string())));
    Ok(ExitCode::from(u8::from(outcome.notes.iter().any(|note| note.severity == Severity::Restriction))))
}
