//! `portico manifests`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use portico_packaging::{Options, objects, packages, to_yaml};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Print only Portico's CustomResourceDefinitions
    #[arg(long)]
    only_crds: bool,
    /// Print only the NetworkPolicies, which the OLM bundle lacks
    #[arg(long, conflicts_with = "only_crds")]
    only_network_policies: bool,
    /// Instead of printing, rewrite the CRDs, the Helm chart and the OLM bundle in this checkout of Portico
    #[arg(long, value_name = "FOLDER")]
    #[arg(conflicts_with_all = ["only_crds", "only_network_policies", "namespace", "controller_name", "image_pull_secret"])]
    write_packages: Option<PathBuf>,
    /// The bundle's image, for the catalog [default: the image's repository with -bundle added]
    #[arg(long, value_name = "IMAGE", requires = "write_packages")]
    bundle_image: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    if let Some(checkout) = &args.write_packages {
        return write_packages(args, checkout).map(|()| ExitCode::SUCCESS);
    }
    let objects = if args.only_crds {
        objects::definitions()
    } else if args.only_network_policies {
        objects::network_policies(&args.options)
    } else {
        objects::all(&args.options)
    };
    output::print(&to_yaml(&objects)?)?;
    Ok(ExitCode::SUCCESS)
}

fn write_packages(args: &Args, checkout: &Path) -> anyhow::Result<()> {
    let has_chart = checkout.join("charts/portico/templates/_helpers.tpl").is_file();
    anyhow::ensure!(has_chart, "{} is not a checkout of Portico: it has no charts/portico", checkout.display());
    for (path, text) in packages::files(&args.options, args.bundle_image.as_deref())? {
        let path = checkout.join(path);
        let write =
            || std::fs::create_dir_all(path.parent().unwrap_or(checkout)).and_then(|()| std::fs::write(&path, text));
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
