//! The flags that several commands share.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use portico_control_plane::render::{ExtensionFlags, Renderer, installed_rate_limit_service};
use portico_crds::CONTROLLER_NAME;
use portico_diagnose::cluster::Cluster;
use portico_diagnose::input::{self, Manifests, Sources, Unreadable};
use portico_diagnose::inspect::{self, Live};
use portico_diagnose::offline::Workspace;
use portico_routing::{Engine, hostname};
use portico_runtime::{ClusterFlags, DEFAULT_NAMESPACE};
use portico_xds::Options;

const OPENSHIFT_CONTROLLER_NAME: &str = "openshift.io/gateway-controller/v1";

#[derive(clap::Args)]
pub struct InputFlags {
    /// YAML or JSON files, folders of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// The controllers whose GatewayClasses are Portico's; may be repeated
    #[arg(long = "controller-name", value_name = "NAME", default_values = [CONTROLLER_NAME, OPENSHIFT_CONTROLLER_NAME])]
    controller_names: Vec<String>,

    #[command(flatten)]
    pub extensions: ExtensionFlags,
}

impl InputFlags {
    pub fn has_paths(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Empty unless the user has chosen.
    pub fn chosen_controller_names(&self) -> &[String] {
        if self.controller_names == [CONTROLLER_NAME, OPENSHIFT_CONTROLLER_NAME] { &[] } else { &self.controller_names }
    }

    pub fn sources(&self) -> Sources {
        Sources::new(self.paths.clone()).with_filter_kinds(self.extensions.kinds().cloned().collect())
    }

    /// A renderer that gives what the proxies of a default installation would get.
    pub fn renderer(&self) -> anyhow::Result<Renderer> {
        Renderer::new(Options::default(), &self.extensions, installed_rate_limit_service(DEFAULT_NAMESPACE))
    }

    pub fn load(&self) -> Result<Workspace, Unreadable> {
        Ok(self.workspace(input::read(&mut self.sources())?))
    }

    pub fn workspace(&self, manifests: Manifests) -> Workspace {
        Workspace::new(manifests, &self.controller_names, &self.extensions)
    }
}

#[derive(clap::Args)]
pub struct LiveFlags {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Ask this name server, as IP or IP:PORT, in place of the system's
    #[arg(long, value_name = "ADDRESS", value_parser = server_address)]
    pub resolver: Option<SocketAddr>,
}

impl LiveFlags {
    /// Reads the cluster, for the installations with these controller names or else for all.
    pub async fn read(&self, controller_names: &[String]) -> anyhow::Result<(Engine, Live)> {
        Ok(inspect::read(Cluster::connect(&self.cluster).await?, controller_names).await?)
    }
}

fn server_address(text: &str) -> Result<SocketAddr, &'static str> {
    match text.parse::<IpAddr>() {
        Ok(address) => Ok(SocketAddr::new(address, 53)),
        Err(_) => text.parse().map_err(|_| "expected an IP address, with or without a port"),
    }
}

/// Checks a flag's value, which becomes part of a URL.
pub fn namespace_name(text: &str) -> Result<String, &'static str> {
    if hostname::is_valid(text) && !text.contains(['.', '*']) && text.len() <= 63 {
        Ok(text.to_owned())
    } else {
        Err("a namespace's name has lower-case letters, digits and dashes")
    }
}
