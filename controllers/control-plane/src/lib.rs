//! The control plane: reads the cluster, translates, and serves xDS from every replica. The lease holder writes status.

pub mod admin;
mod catch_up;
pub mod credentials;
mod custom_filters;
mod dns_status;
mod fetcher;
mod gateways;
mod inquirer;
mod metrics;
pub mod order;
mod ownership;
mod peers;
mod pipeline;
mod proxy_headers;
pub mod render;
mod requests;
mod scope;
mod startup;
pub mod status;
mod watch;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use portico_common::endpoints::XDS_PORT;
use portico_crds::WatchedNamespaces;
use portico_routing::model::{TLS_CIPHERS, TlsVersion};
use portico_runtime::{Runtime, RuntimeFlags, any_address, listen};
use portico_xds::{Hub, Options, server};

#[derive(clap::Args, Clone, Debug)]
#[group(id = "control-plane")]
pub struct Settings {
    /// Serve the Gateways whose class has this controller name; may be repeated
    #[arg(long, env = "PORTICO_CONTROLLER_NAME", value_delimiter = ',', default_value = portico_crds::CONTROLLER_NAME)]
    pub controller_name: Vec<String>,
    /// The ControlPlaneRevision that this replica belongs to
    #[arg(long, env = "PORTICO_REVISION", default_value = "default")]
    pub revision: String,
    /// That revision's UID, so that its Lease is removed with it
    #[arg(long, env = "PORTICO_REVISION_UID")]
    pub revision_uid: Option<String>,
    /// A ControlPlane's spec.watchedNamespaces, as JSON [default: all namespaces]
    #[arg(long, env = "PORTICO_WATCHED_NAMESPACES", value_parser = watched_namespaces)]
    pub watched_namespaces: Option<WatchedNamespaces>,
    /// Where to serve xDS
    #[arg(long, env = "PORTICO_XDS_ADDRESS", default_value_t = any_address(XDS_PORT))]
    pub xds_address: SocketAddr,
    /// The folder with the xDS certificate (tls.crt, tls.key) and the authorities of the proxies' (ca.crt)
    #[arg(long, env = "PORTICO_TLS_DIR")]
    pub tls_dir: PathBuf,
    /// This Pod's addresses. If one is IPv6, so are the proxies', and they listen on both families
    #[arg(long, env = "PORTICO_POD_IPS", value_delimiter = ',')]
    pub pod_ips: Vec<IpAddr>,
    /// This Pod's UID, so that what it reports to other replicas is removed with it
    #[arg(long, env = "PORTICO_POD_UID")]
    pub pod_uid: Option<String>,
    /// Where to serve the admin endpoint; it must be a loopback address
    #[arg(long, env = "PORTICO_ADMIN_ADDRESS", value_parser = admin::loopback_address)]
    pub admin_address: Option<SocketAddr>,
    /// The oldest TLS version of listeners whose ClientPolicy sets none [default: 1.2]
    #[arg(long, env = "PORTICO_TLS_MIN_VERSION", value_parser = tls_version)]
    pub tls_min_version: Option<TlsVersion>,
    /// Their cipher suites for TLS 1.2 and before [default: Envoy's]
    #[arg(long, env = "PORTICO_TLS_CIPHERS", value_delimiter = ',', value_parser = TLS_CIPHERS)]
    pub tls_ciphers: Vec<String>,
    #[command(flatten)]
    pub extensions: render::ExtensionFlags,
    #[command(flatten)]
    pub runtime: RuntimeFlags,
}

fn tls_version(text: &str) -> serde_json::Result<TlsVersion> {
    serde_json::from_value(text.into())
}

fn watched_namespaces(text: &str) -> serde_json::Result<WatchedNamespaces> {
    serde_json::from_str(text)
}

impl Settings {
    fn lease_owner(&self) -> Option<OwnerReference> {
        Some(OwnerReference {
            api_version: format!("{}/v1", portico_crds::GROUP),
            kind: "ControlPlaneRevision".to_owned(),
            name: self.revision.clone(),
            uid: self.revision_uid.clone()?,
            ..OwnerReference::default()
        })
    }
}

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let runtime = Runtime::start("control-plane", &settings.runtime).await?;
    start(&runtime, &settings).await?;
    runtime.run().await
}

/// Spawns the control plane's tasks on `runtime`.
pub async fn start(runtime: &Runtime, settings: &Settings) -> anyhow::Result<()> {
    let hub = Hub::default();
    let xds = server::serve(hub.clone(), listen(settings.xds_address).await?, settings.tls_dir.clone());
    runtime.spawn("xDS server", async { Ok(xds.await?) });

    let has_ipv6 = settings.pod_ips.iter().any(IpAddr::is_ipv6);
    let bind = if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    let admin = admin::start(settings.admin_address, &hub).await?;
    let (tls_min_version, tls_ciphers) = (settings.tls_min_version, settings.tls_ciphers.clone());
    let options = Options { bind, tls_min_version, tls_ciphers, ..Options::default() };
    let pipeline = pipeline::Pipeline::start(runtime, settings, hub, options, admin)?;
    runtime.spawn("translation", pipeline.run());
    Ok(())
}
