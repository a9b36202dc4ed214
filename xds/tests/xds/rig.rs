//! Envoy at the far end of a slow link that can be cut, and backends for it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use portico_routing::api::Object;
use portico_routing::{Kind, ObjectId};
use portico_xds::Hub;
use portico_xds::extension::Patched;
use portico_xds::server::Timing;
use portico_xds::settings::{GatewaySettings, RateLimitService};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::process::Child;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::client::{PASSWORD, Request, USERS, read_head};
use crate::limiter::serve_slow_limiter;
use crate::proxy::*;
use crate::support::*;

/// Each way. It makes each state that a proxy passes through last long enough for a client to meet it.
const LATENCY: Duration = Duration::from_millis(5);
const AUTHORIZATION_TIME: Duration = Duration::from_millis(50);

pub struct Rig {
    pub hub: Hub,
    pub address: IpAddr,
    world: World,
    present: Vec<ObjectId>,
    is_linked: watch::Sender<bool>,
    envoy: Option<Child>,
    dir: TempDir,
}

impl Rig {
    pub async fn start(objects: &[Object]) -> Self {
        Self::start_with(objects, &[]).await
    }

    /// With these arguments for Envoy.
    pub async fn start_with(objects: &[Object], arguments: &[&str]) -> Self {
        let (dir, options) = (tempfile::tempdir().unwrap(), own_options());
        // No step of a delivery may rely on the server's giving up on Envoy.
        let timing = Timing { request_patience: Duration::from_hours(1), ..Timing::default() };
        let (hub, server) = serve_with(dir.path(), timing);
        let (address, is_linked) = (options.bind, watch::Sender::new(true));
        let link = dir.path().join("link");
        tokio::spawn(relay(UnixListener::bind(&link).unwrap(), server, is_linked.subscribe()));
        let (world, envoy) = (World::with_options(options, []), Some(envoy_with(&link, arguments)));
        let mut rig = Self { hub, address, world, present: Vec::new(), is_linked, envoy, dir };
        rig.apply(objects).await;
        rig
    }

    /// Has global rate limits decided by a slow service, from the next change on.
    pub fn use_slow_limiter(&mut self) {
        let socket = self.dir.path().join("limiter");
        serve_slow_limiter(&socket);
        let settings =
            GatewaySettings { rate_limit_service: Some(RateLimitService::Socket(socket)), ..Default::default() };
        self.world.translator.set_settings(&gateway_key(), settings);
    }

    /// Replaces all objects at once.
    pub fn publish(&mut self, objects: &[Object]) {
        for id in std::mem::replace(&mut self.present, objects.iter().map(Object::id).collect()) {
            self.world.engine.remove(&id);
        }
        self.world.apply(objects.iter().cloned());
        for id in self.present.iter().filter(|id| id.kind.is_attached_policy()) {
            let status = json!(self.world.engine.status(id)).to_string();
            assert!(!status.contains("Invalid") && !status.contains("Unsupported"), "{id}: {status}");
        }
        let mut patched = Patched::default();
        let as_patch = |object: &Object| match object {
            Object::EnvoyPatchPolicy(policy) => Some((**policy).clone()),
            _ => None,
        };
        patched.set_policies(objects.iter().filter_map(as_patch).collect());
        self.hub.publish(gateway_key(), Some(patched.apply(self.world.snapshot())));
        assert!(patched.outcomes().values().all(Option::is_none), "{:?}", patched.outcomes());
    }

    pub async fn apply(&mut self, objects: &[Object]) {
        self.publish(objects);
        self.in_sync().await;
    }

    /// As [`apply`](Self::apply), but Envoy learns of the change only when it has connected again.
    pub async fn apply_while_away(&mut self, objects: &[Object]) {
        self.cut_link().await;
        self.publish(objects);
        self.restore_link();
        self.in_sync().await;
    }

    /// Waits until Envoy has taken everything and has opened its ports.
    pub async fn in_sync(&self) {
        assert_eq!(soon(self.hub.in_sync(&gateway_key())).await, []);
        let expected = ["total_listeners_warming: 0", "workers_started: 1"];
        let is_listening = |stats: &str| expected.iter().all(|gauge| stats.contains(gauge));
        self.wait_for_admin("/stats?filter=^listener_manager", is_listening).await;
    }

    pub async fn cut_link(&self) {
        self.is_linked.send_replace(false);
        soon(self.hub.proxies().wait_for(|proxies| proxies.is_empty())).await.unwrap();
    }

    pub fn restore_link(&self) {
        self.is_linked.send_replace(true);
    }

    pub async fn stop_envoy(&mut self) {
        self.envoy.take().unwrap().kill().await.unwrap();
        soon(self.hub.proxies().wait_for(|proxies| proxies.is_empty())).await.unwrap();
    }

    pub async fn start_envoy(&mut self) {
        self.envoy = Some(envoy(&self.dir.path().join("link")));
        self.in_sync().await;
    }

    pub async fn wait_for_answer(&self, request: Request, answer: &str) {
        soon(async {
            while request.send(self.address).await != answer {
                sleep(LATENCY).await;
            }
        })
        .await;
    }

    pub async fn wait_for_admin(&self, path: &str, is_awaited: impl Fn(&str) -> bool) {
        soon(async {
            while !is_awaited(&self.admin(path).await) {
                sleep(LATENCY).await;
            }
        })
        .await;
    }

    pub async fn admin(&self, path: &str) -> String {
        let mut stream = UnixStream::connect(self.dir.path().join("admin")).await.unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nhost: admin\r\nconnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut page = String::new();
        stream.read_to_string(&mut page).await.unwrap();
        page
    }
}

async fn relay(listener: UnixListener, server: PathBuf, mut is_linked: watch::Receiver<bool>) {
    while let Ok((mut near, _)) = listener.accept().await {
        if is_linked.wait_for(|is_linked| *is_linked).await.is_err() {
            return;
        }
        let (mut far, mut is_linked) = (UnixStream::connect(&server).await.unwrap(), is_linked.clone());
        tokio::spawn(async move {
            let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
            tokio::select! {
                () = copy_slowly(from_near, to_far) => {}
                () = copy_slowly(from_far, to_near) => {}
                _ = is_linked.wait_for(|is_linked| !is_linked) => {}
            }
        });
    }
}

async fn copy_slowly(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        sleep(LATENCY).await;
        if to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}

/// Starts an HTTP server on 127.0.0.1 and gives its port. `respond` gives a status line's end and any headers.
pub async fn server<F>(respond: impl Fn(String) -> F + Copy + Send + 'static) -> u16
where
    F: Future<Output = String> + Send,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut stream = BufReader::new(stream);
                while let Ok(head) = read_head(&mut stream).await {
                    let response = format!("HTTP/1.1 {}\r\ncontent-length: 0\r\n\r\n", respond(head).await);
                    let _ = stream.write_all(response.as_bytes()).await;
                }
            });
        }
    });
    port
}

pub async fn named_server(name: &'static str) -> u16 {
    server(move |_| async move { format!("200 OK\r\nbackend: {name}") }).await
}

/// A Service whose port 80 leads to `port` on 127.0.0.1.
pub fn local_service(name: &str, port: u16) -> Vec<Object> {
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": [{"port": port}],
        "endpoints": [{"addresses": ["127.0.0.1"]}],
    });
    vec![service(name), manifest(Kind::EndpointSlice, name, slice)]
}

/// Another Service, whose server answers with the same name.
pub fn twin_of(backend: &str) -> String {
    format!("{backend}-twin")
}

/// The backends `blue` and `green`, their twins, and all that a [`Guard`] refers to.
pub async fn backends() -> Vec<Object> {
    let authorize = async |head: String| {
        sleep(AUTHORIZATION_TIME).await;
        if head.contains(PASSWORD) { "200 OK" } else { "403 Forbidden" }.to_owned()
    };
    let secret = json!({"stringData": {".htpasswd": USERS, "client-secret": "secret"}});
    [
        local_service("blue", named_server("blue").await),
        local_service("green", named_server("green").await),
        local_service(&twin_of("blue"), named_server("blue").await),
        local_service(&twin_of("green"), named_server("green").await),
        local_service("authorizer", server(authorize).await),
        vec![manifest(Kind::Secret, "credentials", secret)],
    ]
    .concat()
}

pub fn path_route(name: &str, hostname: Option<&str>, path: &str, backend: &str) -> Object {
    let rules = json!([{"matches": [{"path": {"value": path}}], "backendRefs": [{"name": backend, "port": 80}]}]);
    let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": Vec::from_iter(hostname), "rules": rules});
    object(Kind::HttpRoute, name, spec)
}

/// A rule that pools `backend` with its twin.
pub fn sticky_rule(path: &str, backend: &str) -> Value {
    let backends = json!([{"name": backend, "port": 80}, {"name": twin_of(backend), "port": 80}]);
    json!({"matches": [{"path": {"value": path}}], "sessionPersistence": {}, "backendRefs": backends})
}

/// Sets one field of an Envoy resource.
pub fn patch(kind: &str, name: &str, path: &str, value: Value) -> Object {
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge"});
    let patch = json!({"type": kind, "name": name, "op": "add", "path": path, "value": value});
    object(Kind::EnvoyPatchPolicy, "patch", json!({"targetRefs": [target], "patches": [patch]}))
}

fn route_policy(kind: Kind, name: &str, route: &str, feature: &str, settings: Value) -> Object {
    object(kind, name, json!({"targetRefs": [{"kind": "HTTPRoute", "name": route}], feature: settings}))
}

pub fn health_check(route: &str, timeout: &str) -> Object {
    let check = json!({"protocol": "HTTP", "path": "/healthz", "timeout": timeout});
    route_policy(Kind::TrafficPolicy, route, route, "backend", json!({"healthCheck": check}))
}

/// Fails the requests that the rate limit service has not let pass.
pub fn global_limit(route: &str) -> Object {
    let limit = json!({"rules": [{"requests": 1, "unit": "Day"}], "failureMode": "Deny", "timeout": "60s"});
    route_policy(Kind::TrafficPolicy, route, route, "rateLimit", json!({"global": limit}))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    /// Answers 401.
    Password,
    /// Answers 403, or lets the request pass, after a while.
    SlowAuthorizer,
    /// Answers 302. Each number is another policy, with secrets of its own.
    Login(u8),
}

impl Guard {
    pub fn on(self, route: &str) -> Object {
        let (credentials, authorizer) = (json!({"name": "credentials"}), json!({"name": "authorizer", "port": 80}));
        let (name, feature, settings) = match self {
            Self::Password => (route.to_owned(), "basicAuth", json!({"secretRef": credentials})),
            Self::SlowAuthorizer => {
                let settings = json!({"protocol": "HTTP", "backendRef": authorizer, "timeout": "60s"});
                (route.to_owned(), "externalAuth", settings)
            }
            Self::Login(number) => {
                let settings = json!({
                    "authorizationEndpoint": "https://id.example.com/login",
                    "tokenEndpoint": {"url": "http://id.example.com/token", "backendRef": authorizer},
                    "clientID": "shop",
                    "clientSecretRef": credentials,
                });
                (format!("{route}-{number}"), "oidc", settings)
            }
        };
        route_policy(Kind::SecurityPolicy, &name, route, feature, settings)
    }
}
