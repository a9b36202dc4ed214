//! Scenarios that run on the dev cluster's node, against any GatewayClass.

mod api;
pub mod cold_start;
pub mod commands;
pub mod edits;
mod floor;
mod pods;
pub mod policies;
mod probe;
pub mod propagation;
pub mod scale;
pub mod status;

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::try_join_all;
use serde_json::Value;

use self::api::{Api, GATEWAYS, NAMESPACES, ROUTES, SERVICES, SLICES};
use self::pods::Selector;
use crate::objects::{self, App, DOMAIN, GATEWAY, text};
use crate::process::Process;
use crate::timing::{millis, progress, wait_for, wait_idle};
use crate::traffic::{Request, start_backend, wait_served};

/// Fixed, since EndpointSlices outlive a run.
const BACKEND_PORTS: [u16; 2] = [18481, 18482];
const LISTENER_PORT: u16 = 80;

/// What is measured. Pods are named as NAMESPACE:LABEL_SELECTOR.
#[derive(clap::Args)]
pub struct Implementation {
    /// The GatewayClass; it must give a Gateway one proxy
    #[arg(long, default_value = "bench")]
    pub class: String,
    /// The control plane's Pod
    #[arg(long, value_name = "POD", default_value = "portico-system:app.kubernetes.io/name=portico-control-plane")]
    control_plane: Selector,
    /// The proxy's Pod
    #[arg(long, value_name = "POD", default_value = "bench:gateway.networking.k8s.io/gateway-name=bench")]
    proxy: Selector,
    /// The operator's Pod, where that is a separate one
    #[arg(long, value_name = "POD")]
    operator: Option<Selector>,
}

/// How the fixture's routes divide requests among themselves.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    OwnHostnames,
    OneHostname,
}

impl Shape {
    /// A route, and a request that it answers.
    fn route(self, app: &App, service: &str) -> (Value, Request) {
        let (hostname, prefix) = match self {
            Self::OwnHostnames => (app.hostname(), String::new()),
            Self::OneHostname => (format!("shared.{DOMAIN}"), format!("/{}", app.name)),
        };
        // The names differ, so that a fixture of one shape is never taken for the other.
        let name = if self == Self::OneHostname { format!("{}-path", app.name) } else { app.name.clone() };
        let route = App { name, ..app.clone() }.route_to(service, &hostname, &prefix);
        (route, Request::get(&hostname, &format!("{prefix}/a")))
    }
}

pub struct Cluster<'a> {
    api: Api,
    implementation: &'a Implementation,
    backends: [SocketAddr; 2],
}

/// A Gateway that serves its fixture, and an implementation at rest.
pub struct Stage<'a> {
    cluster: &'a Cluster<'a>,
    api: &'a Api,
    address: SocketAddr,
    routes: usize,
    shape: Shape,
    control_plane: Process,
    proxy: Process,
}

impl<'a> Cluster<'a> {
    pub async fn connect(implementation: &'a Implementation) -> anyhow::Result<Self> {
        let node = std::env::var("DEV_CLUSTER_NODE_IP").context("run this scenario through `e2e/cluster run`")?;
        let node: IpAddr = node.parse()?;
        for port in BACKEND_PORTS {
            start_backend(node, port).with_context(|| format!("cannot listen on {node}:{port}"))?;
        }
        Ok(Self { api: Api::connect().await?, implementation, backends: BACKEND_PORTS.map(|port| (node, port).into()) })
    }

    /// A fixture whose every route has answered a request.
    pub async fn stage(&self, routes: usize, shape: Shape) -> anyhow::Result<Stage<'_>> {
        let stage = self.unused_stage(routes, shape).await?;
        stage.use_routes(0..routes).await?;
        Ok(stage)
    }

    /// Adds to and takes from whatever an earlier scenario or run has left, until it is this fixture. Only its last
    /// route is sent a request.
    pub async fn unused_stage(&self, routes: usize, shape: Shape) -> anyhow::Result<Stage<'_>> {
        let api = &self.api;
        for namespace in api::without(&objects::namespaces(routes), &api.list_set(NAMESPACES, App::FIXTURE).await?) {
            api.create(namespace).await?;
        }
        self.ensure_gateway().await?;
        self.remove(App::SCRATCH).await?;

        let apps: Vec<App> = (0..routes).map(App::numbered).collect();
        let wanted: Vec<Value> = apps.iter().map(|app| shape.route(app, &app.name).0).collect();
        let slices: Vec<Value> = apps.iter().map(|app| app.slice(self.backends[0])).collect();
        api.converge(SERVICES, App::FIXTURE, &apps.iter().map(App::service).collect::<Vec<_>>()).await?;
        api.converge(SLICES, App::FIXTURE, &slices).await?;
        api.converge(ROUTES, App::FIXTURE, &wanted).await?;

        let ip = wait_for("the Gateway's address", Duration::from_millis(200), async || {
            Ok(text(&self.gateway().await?["status"]["addresses"][0]["value"]).parse::<IpAddr>().ok())
        });
        let address = (ip.await?, LISTENER_PORT).into();
        self.wait_attached(routes, Duration::from_millis(200)).await?;
        let control_plane = self.implementation.control_plane.find(api).await?.process;
        let proxy = self.implementation.proxy.find(api).await?.process;
        let stage = Stage { cluster: self, api, address, routes, shape, control_plane, proxy };
        stage.use_routes(routes - 1..routes).await?;
        Ok(stage)
    }

    /// Replaces the Pods, so that their peak memory owes nothing to what they did before.
    pub async fn restart(&self) -> anyhow::Result<()> {
        self.restart_controllers().await?;
        self.implementation.proxy.restart(&self.api).await
    }

    pub async fn clean(&self) -> anyhow::Result<()> {
        self.api.converge(GATEWAYS, App::FIXTURE, &[]).await?;
        self.remove(App::SCRATCH).await?;
        self.remove(App::FIXTURE).await?;
        self.api.converge(NAMESPACES, App::FIXTURE, &[]).await?;
        let are_gone = async || Ok(self.api.list_set(NAMESPACES, App::FIXTURE).await?.is_empty().then_some(()));
        wait_for("the namespaces to go", Duration::from_millis(500), are_gone).await
    }

    async fn ensure_gateway(&self) -> anyhow::Result<()> {
        let class = &self.implementation.class;
        self.api.get(&format!("{}/{class}", api::collection((objects::GATEWAY_API, "gatewayclasses"), ""))).await?;
        match self.api.list(GATEWAYS, GATEWAY, "").await?.first() {
            Some(gateway) if gateway["spec"]["gatewayClassName"] == **class => return Ok(()),
            Some(gateway) => self.api.delete(GATEWAYS, gateway).await?,
            None => {}
        }
        progress(format!("  starting afresh with a Gateway of class {class}"));
        self.restart_controllers().await?;
        self.api.create(&objects::gateway(GATEWAY, class, LISTENER_PORT)).await
    }

    async fn restart_controllers(&self) -> anyhow::Result<()> {
        for selector in self.implementation.operator.iter().chain([&self.implementation.control_plane]) {
            selector.restart(&self.api).await?;
        }
        Ok(())
    }

    async fn remove(&self, set: &str) -> anyhow::Result<()> {
        for kind in [ROUTES, SLICES, SERVICES] {
            self.api.converge(kind, set, &[]).await?;
        }
        Ok(())
    }

    async fn gateway(&self) -> anyhow::Result<Value> {
        self.api.get(&format!("{}/{GATEWAY}", api::collection(GATEWAYS, GATEWAY))).await
    }

    async fn wait_attached(&self, routes: usize, pause: Duration) -> anyhow::Result<()> {
        wait_for(&format!("attachedRoutes to be {routes}"), pause, async || {
            Ok((self.gateway().await?["status"]["listeners"][0]["attachedRoutes"] == routes).then_some(()))
        })
        .await
    }
}

impl Stage<'_> {
    /// Waits for each of these routes to answer, and then for rest.
    async fn use_routes(&self, numbers: Range<usize>) -> anyhow::Result<()> {
        for app in numbers.map(App::numbered) {
            wait_served(self.address, &self.shape.route(&app, &app.name).1).await?;
        }
        self.wait_idle(10).await
    }

    async fn wait_idle(&self, windows: u32) -> anyhow::Result<()> {
        wait_idle(&[self.control_plane, self.proxy], windows).await
    }

    /// The quickest way to list the fixture: all kinds at once, each in one page, and nothing parsed.
    async fn time_list(&self) -> anyhow::Result<f64> {
        let (paths, began) = ([ROUTES, SERVICES, SLICES].map(|kind| api::collection(kind, "")), Instant::now());
        try_join_all(paths.iter().map(|path| self.api.get_text(path))).await?;
        Ok(millis(began.elapsed()))
    }

    /// Creates a Service that no route uses yet.
    async fn add_backend(&self, app: &App, backend: usize) -> anyhow::Result<()> {
        self.api.create(&app.service()).await?;
        self.api.create(&app.slice(self.cluster.backends[backend])).await
    }
}
