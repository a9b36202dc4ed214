//! A real Kubernetes API server on loopback, for tests that need no cluster and no root.
//!
//! The tests of one binary share one server, and each works in a namespace of its own. No controllers run beside it.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, Config, ResourceExt};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools");
const TOKEN: &str = "tests";
/// Long enough for a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
/// A static is never dropped, so a shell ends each server and removes its files when the tests' end closes its input.
const SUPERVISOR: &str = r#""$@" & read -r _; kill -KILL $!; wait; rm -rf "$0""#;

static SERVER: OnceCell<Result<ApiServer, String>> = OnceCell::const_new();

struct ApiServer {
    config: Config,
    _supervisors: [Child; 2],
}

/// A client that may do anything. The first call starts the server.
pub async fn client() -> anyhow::Result<Client> {
    Ok(Client::try_from(config().await?)?)
}

pub async fn config() -> anyhow::Result<Config> {
    let server = SERVER.get_or_init(async || ApiServer::start().await.map_err(|error| format!("{error:#}"))).await;
    Ok(server.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?.config.clone())
}

pub async fn create_namespace(name: &str) -> anyhow::Result<()> {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    Api::all(client().await?).create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() }).await?;
    Ok(())
}

/// Installs one CRD of Gateway API's standard channel.
pub async fn install_gateway_api_crd(plural: &str) -> anyhow::Result<()> {
    let path = format!("{TOOLS}/gateway-api/standard/gateway.networking.k8s.io_{plural}.yaml");
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}; run `make tools`"))?;
    install_crd(&serde_saphyr::from_str(&text)?).await
}

/// Applies a CRD, and waits until its objects can be listed.
pub async fn install_crd(crd: &CustomResourceDefinition) -> anyhow::Result<()> {
    let client = client().await?;
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    crds.patch(&crd.name_any(), &PatchParams::apply("tests"), &Patch::Apply(crd)).await?;
    let version = crd.spec.versions.iter().find(|version| version.served).context("the CRD serves no version")?;
    let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &crd.spec.names.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural);
    let objects = Api::<DynamicObject>::all_with(client, &resource);
    eventually("the CRD to be served", async || objects.list(&ListParams::default().limit(1)).await.is_ok()).await
}

/// Waits until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) -> anyhow::Result<()> {
    let wait = async {
        while !condition().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, wait).await.with_context(|| format!("gave up waiting for {what}"))
}

impl ApiServer {
    async fn start() -> anyhow::Result<Self> {
        // Another test may have installed it.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let [etcd_port, peer_port, port] = free_ports()?;
        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        let etcd_flags = [
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"),
            "--unsafe-no-fsync".to_owned(),
        ];
        let etcd = supervise("etcd", &etcd_flags, &new_folder()?)?;

        let folder = new_folder()?;
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        std::fs::write(folder.join("tls.crt"), identity.cert.pem())?;
        std::fs::write(folder.join("tls.key"), identity.signing_key.serialize_pem())?;
        std::fs::write(folder.join("tokens.csv"), format!("{TOKEN},tests,tests,system:masters\n"))?;
        let mut flags = vec![format!("--etcd-servers={etcd_url}"), format!("--secure-port={port}")];
        flags.extend(API_SERVER_FLAGS.map(str::to_owned));
        let api_server = supervise("kube-apiserver", &flags, &folder)?;

        let mut config = Config::new(format!("https://127.0.0.1:{port}").parse()?);
        config.root_cert = Some(vec![identity.cert.der().to_vec()]);
        config.auth_info.token = Some(TOKEN.to_owned().into());
        let namespaces = Api::<Namespace>::all(Client::try_from(config.clone())?);
        let started = eventually("the API server", async || namespaces.get("default").await.is_ok()).await;
        started.with_context(|| std::fs::read_to_string(folder.join("log")).unwrap_or_default())?;
        Ok(Self { config, _supervisors: [etcd, api_server] })
    }
}

const API_SERVER_FLAGS: [&str; 10] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    // The default reconciler refuses a loopback address.
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.0.0.0/24",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--token-auth-file=tokens.csv",
    "--service-account-issuer=https://127.0.0.1",
    "--service-account-key-file=tls.crt",
    "--service-account-signing-key-file=tls.key",
];

fn new_folder() -> std::io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix("portico-api-server-").tempdir()?.keep())
}

fn free_ports() -> std::io::Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let [first, second, third] = [bind()?, bind()?, bind()?];
    Ok([first.local_addr()?.port(), second.local_addr()?.port(), third.local_addr()?.port()])
}

/// Runs one of the tools in `folder`, which is removed when the tool ends.
fn supervise(tool: &str, flags: &[String], folder: &Path) -> anyhow::Result<Child> {
    let program = Path::new(TOOLS).join("bin").join(tool);
    anyhow::ensure!(program.exists(), "{} is missing; run `make tools`", program.display());
    let mut command = Command::new("sh");
    command.args(["-c", SUPERVISOR]).arg(folder).arg(program).args(flags).current_dir(folder);
    // In a group of its own, the shell outlives a Ctrl-C and still cleans up.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    Ok(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(folder.join("log"))?).spawn()?)
}
