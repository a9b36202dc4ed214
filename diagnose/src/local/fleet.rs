//! Keeps one Envoy running for each Gateway, and feeds them over xDS as the control plane would.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, anyhow, bail};
use futures::FutureExt;
use portico_control_plane::render::{ExtensionFlags, Renderer};
use portico_ratelimit::Limiter;
use portico_routing::{Key, Rejection};
use portico_xds::{Hub, Options, ResourceType, server};
use tempfile::TempDir;
use tokio::net::UnixListener;

use super::envoy::Envoy;
use super::limits::Limits;
use crate::input::{Manifests, printable};
use crate::offline::Workspace;

const XDS_SOCKET: &str = "xds";
/// A Unix socket's whole path has room for about a hundred bytes.
const MAX_TEMPORARY_PATH: usize = 70;
const LOADING_POLL: Duration = Duration::from_millis(10);
const IDLE_POLL: Duration = Duration::from_millis(200);

/// Where Debian, Red Hat, SUSE and macOS keep the trusted authorities.
const SYSTEM_AUTHORITIES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub struct Fleet {
    program: PathBuf,
    bind: IpAddr,
    /// Only this user may enter it, since the xDS socket hands out private keys.
    sockets: TempDir,
    pub hub: Hub,
    renderer: Renderer,
    limits: Limits,
    proxies: BTreeMap<Key, Proxy>,
    started: usize,
    is_loading: bool,
}

pub enum Event {
    /// The proxies have loaded an update, but for what these lines say that they rejected.
    Loaded(Vec<String>),
    /// A patch was rejected, or the extension server is to be asked again: see [`Fleet::refresh`].
    Outdated,
}

struct Proxy {
    envoy: Envoy,
    ports: BTreeSet<Port>,
    /// It may still hold those that it no longer serves.
    ports_ever: BTreeSet<Port>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Port {
    number: u16,
    is_udp: bool,
}

impl Fleet {
    pub fn new(program: PathBuf, bind: IpAddr, extensions: &ExtensionFlags, limiter: Limiter) -> anyhow::Result<Self> {
        let parent = Some(env::temp_dir()).filter(|path| path.as_os_str().len() <= MAX_TEMPORARY_PATH);
        let mut builder = tempfile::Builder::new();
        builder.prefix("portico-").permissions(Permissions::from_mode(0o700));
        let sockets = builder.tempdir_in(parent.unwrap_or("/tmp".into())).context("cannot make a temporary folder")?;
        let listener = UnixListener::bind(sockets.path().join(XDS_SOCKET)).context("cannot listen for xDS")?;
        let hub = Hub::default();
        tokio::spawn(server::serve_local(hub.clone(), listener));

        let mut options = Options { bind, ..Options::default() };
        let mut candidates = env::var("SSL_CERT_FILE").into_iter().chain(SYSTEM_AUTHORITIES.map(String::from));
        if let Some(path) = candidates.find(|path| Path::new(path).is_file()) {
            options.system_authorities = path;
        }
        let limits = Limits::new(limiter, sockets.path());
        let renderer = Renderer::new(options, extensions, limits.locator())?;
        Ok(Self {
            program,
            bind,
            sockets,
            hub,
            renderer,
            limits,
            proxies: BTreeMap::new(),
            started: 0,
            is_loading: false,
        })
    }

    /// Serves what the engine holds. After an error the proxies serve what they did before.
    pub async fn update(&mut self, workspace: &mut Workspace) -> anyhow::Result<()> {
        workspace.render(&mut self.renderer).await;
        let mut wanted: BTreeMap<&Key, BTreeSet<Port>> =
            workspace.engine.gateways().map(|key| (key, self.ports_of(key))).collect();
        wanted.retain(|key, ports| !ports.is_empty() || self.proxies.contains_key(key));
        self.check_ports(&wanted)?;

        let mut new = Vec::new();
        for key in wanted.keys().filter(|key| !self.proxies.contains_key(key)) {
            self.started += 1;
            self.limits.serve(key)?;
            let admin_socket = self.sockets.path().join(format!("admin-{}", self.started));
            let envoy = Envoy::start(&self.program, key, &self.sockets.path().join(XDS_SOCKET), admin_socket)?;
            new.push(((*key).clone(), Proxy { envoy, ports: BTreeSet::new(), ports_ever: BTreeSet::new() }));
        }
        for (key, proxy) in self.proxies.extract_if(.., |key, _| !wanted.contains_key(key)) {
            proxy.envoy.stop().await;
            self.hub.publish(key, None);
        }
        self.proxies.extend(new);
        for (key, proxy) in &mut self.proxies {
            proxy.ports = wanted.remove(key).unwrap_or_default();
            proxy.ports_ever.extend(&proxy.ports);
            self.hub.publish(key.clone(), self.renderer.snapshot(key).cloned());
        }
        self.is_loading = true;
        Ok(())
    }

    /// Serves `manifests` in place of the workspace's. After an error both are as they were before.
    pub async fn apply_edit(&mut self, workspace: &mut Workspace, manifests: Manifests) -> anyhow::Result<()> {
        let previous = workspace.replace(manifests);
        let result = self.update(workspace).await;
        if result.is_err() {
            workspace.replace(previous);
        }
        result
    }

    /// As [`update`](Self::update), but there is nothing to load if nothing comes of it. Says whether anything did.
    pub async fn refresh(&mut self, workspace: &mut Workspace) -> anyhow::Result<bool> {
        let (was_loading, before) = (self.is_loading, self.hub.snapshots());
        self.update(workspace).await?;
        let differs = self.hub.snapshots() != before;
        self.is_loading = was_loading || differs;
        Ok(differs)
    }

    /// Listeners have stable names of the form `tcp/80`.
    fn ports_of(&self, gateway: &Key) -> BTreeSet<Port> {
        let listeners =
            self.renderer.snapshot(gateway).into_iter().flat_map(|all| all.resources(ResourceType::Listener));
        let port = |name: &str| {
            let (transport, number) = name.split_once('/')?;
            Some(Port { number: number.parse().ok()?, is_udp: transport == "udp" })
        };
        listeners.filter_map(|(name, _)| port(name)).collect()
    }

    /// Envoy binds with `SO_REUSEPORT`, so it would share a port with another Envoy and not complain.
    fn check_ports(&self, wanted: &BTreeMap<&Key, BTreeSet<Port>>) -> anyhow::Result<()> {
        let mut users = BTreeMap::new();
        for (gateway, port) in wanted.iter().flat_map(|(gateway, ports)| ports.iter().map(move |port| (gateway, port)))
        {
            let address = self.address(*port);
            if let Some(other) = users.insert(port, gateway) {
                bail!(
                    "Gateways {other} and {gateway} both need {address}: change a port, or run each with its own --bind"
                );
            }
            if self.proxies.values().any(|proxy| proxy.ports_ever.contains(port)) {
                continue;
            }
            let socket = (self.bind, port.number);
            let bound =
                if port.is_udp { UdpSocket::bind(socket).map(drop) } else { TcpListener::bind(socket).map(drop) };
            bound.map_err(|error| {
                let cause = match error.kind() {
                    ErrorKind::AddrInUse => "the port is already in use".to_owned(),
                    ErrorKind::PermissionDenied => "permission denied; a port below 1024 needs privileges".to_owned(),
                    ErrorKind::AddrNotAvailable => "--bind is not an address of this machine".to_owned(),
                    _ => error.to_string(),
                };
                anyhow!("Gateway {gateway} cannot listen on {address}: {cause}")
            })?;
        }
        Ok(())
    }

    fn address(&self, port: Port) -> String {
        format!("{}{}", SocketAddr::new(self.bind, port.number), if port.is_udp { "/udp" } else { "" })
    }

    /// Fails if one of the proxies exits.
    pub async fn next_event(&mut self) -> anyhow::Result<Event> {
        loop {
            for (gateway, proxy) in &mut self.proxies {
                if let Some(status) = proxy.envoy.exit_status() {
                    bail!("the Envoy of Gateway {gateway} ended ({status})");
                }
            }
            let answers = if self.is_loading { self.answers().await } else { None };
            if self.renderer.learn_from(&self.hub) {
                return Ok(Event::Outdated);
            } else if let Some(rejections) = answers {
                self.is_loading = false;
                return Ok(Event::Loaded(rejections));
            } else if self.renderer.retry_at().is_some_and(|due| !due.elapsed().is_zero()) {
                return Ok(Event::Outdated);
            }
            tokio::time::sleep(if self.is_loading { LOADING_POLL } else { IDLE_POLL }).await;
        }
    }

    async fn answers(&self) -> Option<Vec<String>> {
        let mut lines = Vec::new();
        for (gateway, proxy) in &self.proxies {
            let rejections = self.hub.in_sync(gateway).now_or_never()?;
            // A listener that lacks a rejected part may never open.
            if rejections.is_empty() && !proxy.envoy.is_listening().await {
                return None;
            }
            lines.extend(rejections.iter().map(|Rejection { part, message }| {
                printable(&format!("Envoy rejected {part} of Gateway {gateway}: {message}"))
            }));
        }
        Some(lines)
    }

    pub async fn stop(self) {
        for proxy in self.proxies.into_values() {
            proxy.envoy.stop().await;
        }
    }
}

/// What is served, and where.
impl fmt::Display for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let serving = self.proxies.iter().filter(|(_, proxy)| !proxy.ports.is_empty());
        let describe = |(gateway, proxy): (&Key, &Proxy)| {
            let addresses: Vec<String> = proxy.ports.iter().map(|port| self.address(*port)).collect();
            format!("Gateway {gateway} on {}", addresses.join(", "))
        };
        let gateways: Vec<String> = serving.map(describe).collect();
        if gateways.is_empty() {
            f.write_str("nothing yet: no Gateway in the files has a usable listener")
        } else {
            f.write_str(&gateways.join("; "))
        }
    }
}
