//! How an administrator's command finds its cluster: as kubectl does.

use std::path::PathBuf;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ClusterFlags {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl ClusterFlags {
    pub async fn config(&self) -> anyhow::Result<Config> {
        let file = match (&self.kubeconfig, &self.context) {
            (None, None) if !has_default_kubeconfig() => {
                return Config::incluster().ok().context("cannot find a cluster: pass --kubeconfig or set KUBECONFIG");
            }
            (None, _) => Kubeconfig::read().context("cannot read the kubeconfig")?,
            (Some(path), _) => {
                Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?
            }
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::try_from(self.config().await?)?)
    }
}

fn has_default_kubeconfig() -> bool {
    std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
        || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists())
}
