//! The real `portico control-plane`, reading from a [`Feed`] and serving xDS over mutual TLS.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::feed::Feed;
use super::proxy::Proxy;
use crate::Options;
use crate::objects::{GATEWAY, GATEWAY_API};
use crate::process::Process;
use crate::timing::{wait_for, wait_idle};
use crate::traffic::{Request, free_address, wait_served};

pub const CLASS: &str = "portico";
/// Nothing connects to it: the proxies are simulated.
pub const BACKEND: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1)), 8080);
const SERVER_NAME: &str = "localhost";

pub struct ControlPlane {
    pub process: Process,
    _program: Child,
    pub feed: Feed,
    xds: SocketAddr,
    authority: CertifiedIssuer<'static, KeyPair>,
    _files: TempDir,
}

impl ControlPlane {
    /// Returns once it is ready.
    pub async fn start(options: &Options, objects: impl IntoIterator<Item = Value>) -> anyhow::Result<Self> {
        let spec = json!({"controllerName": "portico.dev/gateway-controller"});
        let class =
            json!({"apiVersion": GATEWAY_API, "kind": "GatewayClass", "metadata": {"name": CLASS}, "spec": spec});
        // The operator's label, without which no control plane writes a Gateway's statuses.
        let labelled = objects.into_iter().map(|mut object| {
            if object["kind"] == "Gateway" {
                object["metadata"]["labels"]["portico.dev/revision"] = json!("default");
            }
            object
        });
        let feed = Feed::start(labelled.chain([class])).await?;

        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?;
        let (certificate, key) = issue(&authority, SanType::DnsName(SERVER_NAME.try_into()?))?;
        let kubeconfig = json!({
            "current-context": "feed",
            "contexts": [{"name": "feed", "context": {"cluster": "feed"}}],
            "clusters": [{"name": "feed", "cluster": {"server": format!("http://{}", feed.address)}}],
        });
        let files = tempfile::tempdir()?;
        let contents = [certificate, key, authority.pem(), kubeconfig.to_string()];
        for (name, content) in ["tls.crt", "tls.key", "ca.crt", "kubeconfig"].into_iter().zip(contents) {
            std::fs::write(files.path().join(name), content)?;
        }

        let (xds, health) = (free_address()?, free_address()?);
        let mut command = Command::new(&options.portico);
        command.args(["control-plane", "--log-level=warn", "--tls-dir"]).arg(files.path());
        command.args([format!("--xds-address={xds}"), format!("--health-address={health}")]);
        command.env_clear().env("KUBECONFIG", files.path().join("kubeconfig")).kill_on_drop(true);
        let mut program = command.spawn().with_context(|| format!("cannot start {}", options.portico.display()))?;
        let (process, readiness) = (Process::of(&program)?, Request::get(SERVER_NAME, "/readyz"));
        tokio::select! {
            ready = wait_served(health, &readiness) => ready?,
            status = program.wait() => bail!("the control plane ended ({})", status?),
        }
        Ok(Self { process, _program: program, feed, xds, authority, _files: files })
    }

    /// A proxy of the Gateway with this name, not yet connected.
    pub fn proxy(&self, gateway: &str) -> anyhow::Result<Proxy> {
        let uri = format!("spiffe://portico.dev/ns/{GATEWAY}/gateway/{gateway}");
        let (certificate, key) = issue(&self.authority, SanType::URI(uri.try_into()?))?;
        let tls = ClientTlsConfig::new()
            .domain_name(SERVER_NAME)
            .ca_certificate(Certificate::from_pem(self.authority.pem()))
            .identity(Identity::from_pem(certificate, key));
        let endpoint = Endpoint::from_shared(format!("https://{}", self.xds))?.tls_config(tls)?;
        Ok(Proxy::new(endpoint, format!("{GATEWAY}/{gateway}")))
    }

    /// Waits until it has written the status of `routes` routes, and has nothing more to do.
    pub async fn settle(&self, routes: usize) -> anyhow::Result<()> {
        let is_written = async || Ok((self.feed.route_status_writes() >= routes).then_some(()));
        wait_for("the routes' statuses", Duration::from_millis(100), is_written).await?;
        wait_idle(&[self.process], 5).await
    }
}

fn issue(authority: &CertifiedIssuer<'static, KeyPair>, name: SanType) -> anyhow::Result<(String, String)> {
    let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate()?);
    parameters.subject_alt_names = vec![name];
    Ok((parameters.signed_by(&key, authority)?.pem(), key.serialize_pem()))
}
