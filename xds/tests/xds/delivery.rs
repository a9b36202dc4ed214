//! The order in which a proxy is told of changes, and what becomes of its rejections.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_client::AggregatedDiscoveryServiceClient;
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use portico_routing::{Health, Key, Kind, ObjectId};
use portico_xds::ResourceType::{self, Cluster, Endpoints, Filters, Listener, Routes, Scope};
use portico_xds::{Hub, Options, bootstrap, server};
use serde_json::json;
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::support::{World, gateway, gateway_key, http, object, route, service};

const BLUE: &str = "service/default/blue/80";
const GREEN: &str = "service/default/green/80";
const CHAIN: &str = "portico.features";
const TABLE: &str = "80/a.example.com";
const TABLES: [&str; 2] = ["80/*", TABLE];

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.expect("it did not happen")
}

fn serve(dir: &Path) -> (Hub, PathBuf) {
    let (hub, socket) = (Hub::default(), dir.join("xds"));
    tokio::spawn(server::serve_local(hub.clone(), UnixListener::bind(&socket).unwrap()));
    (hub, socket)
}

/// Speaks for a proxy, one message at a time, since a real one answers too fast to show the order.
struct Script {
    requests: mpsc::UnboundedSender<DeltaDiscoveryRequest>,
    responses: tonic::Streaming<DeltaDiscoveryResponse>,
    held: HashMap<String, HashMap<String, String>>,
}

impl Script {
    async fn connect(socket: &Path, held: HashMap<String, HashMap<String, String>>) -> Self {
        let mut client =
            AggregatedDiscoveryServiceClient::connect(format!("unix://{}", socket.display())).await.unwrap();
        let (requests, stream) = mpsc::unbounded_channel();
        let responses =
            client.delta_aggregated_resources(UnboundedReceiverStream::new(stream)).await.unwrap().into_inner();
        Self { requests, responses, held }
    }

    fn ask(&self, kind: ResourceType, names: &[&str]) {
        let request = DeltaDiscoveryRequest {
            node: Some(Node { cluster: gateway_key().to_string(), ..Default::default() }),
            type_url: kind.url().into(),
            resource_names_subscribe: names.iter().map(|name| name.to_string()).collect(),
            initial_resource_versions: self.held.get(kind.url()).cloned().unwrap_or_default(),
            ..Default::default()
        };
        self.requests.send(request).unwrap();
    }

    /// Checks the next response, in which a removal is `-name`, and acknowledges it.
    async fn expect(&mut self, kind: ResourceType, wanted: &[&str]) -> String {
        let response = soon(self.responses.message()).await.unwrap().unwrap();
        let held = self.held.entry(response.type_url.clone()).or_default();
        held.extend(response.resources.iter().map(|resource| (resource.name.clone(), resource.version.clone())));
        held.retain(|name, _| !response.removed_resources.contains(name));
        let removed = response.removed_resources.iter().map(|name| format!("-{name}"));
        let names: Vec<_> = response.resources.iter().map(|resource| resource.name.clone()).chain(removed).collect();
        assert_eq!((ResourceType::from_url(&response.type_url).unwrap(), json!(names)), (kind, json!(wanted)));
        let bodies = response.resources.iter().flat_map(|resource| &resource.resource);
        let text = bodies.map(|body| String::from_utf8_lossy(&body.value)).collect();
        let answer =
            DeltaDiscoveryRequest { type_url: response.type_url, response_nonce: response.nonce, ..Default::default() };
        self.requests.send(answer).unwrap();
        text
    }

    async fn start(socket: &Path) -> Self {
        let mut proxy = Self::connect(socket, HashMap::new()).await;
        let first: [(_, &[&str]); _] = [
            (Cluster, &[BLUE]),
            (Endpoints, &[BLUE]),
            (Listener, &["tcp/80"]),
            (Filters, &[CHAIN]),
            (Scope, &TABLES),
            (Routes, &TABLES),
        ];
        for (kind, names) in first {
            proxy.ask(kind, if matches!(kind, Endpoints | Filters | Routes) { names } else { &[] });
            proxy.expect(kind, names).await;
        }
        proxy.expect(Filters, &[CHAIN]).await;
        proxy
    }
}

fn blue_and_green() -> World {
    World::new(gateway(json!([http(80)])).into_iter().chain([
        service("blue"),
        service("green"),
        route("a", "a.example.com", "blue"),
    ]))
}

#[tokio::test]
async fn a_cluster_arrives_before_the_route_that_uses_it_and_leaves_after() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::start(&socket).await;

    world.apply([route("a", "a.example.com", "green")]);
    hub.publish(gateway_key(), Some(world.snapshot()));

    proxy.expect(Cluster, &[GREEN]).await;
    proxy.ask(Endpoints, &[GREEN]);
    proxy.expect(Endpoints, &[GREEN]).await;
    proxy.expect(Routes, &[TABLE]).await;
    proxy.expect(Cluster, &[&format!("-{BLUE}")]).await;
}

#[tokio::test]
async fn a_reconnecting_proxy_gets_only_what_it_missed_in_the_same_order() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let held = Script::start(&socket).await.held;

    world.apply([route("a", "a.example.com", "green")]);
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::connect(&socket, held).await;

    proxy.ask(Cluster, &[]);
    proxy.expect(Cluster, &[GREEN]).await;
    proxy.ask(Endpoints, &[BLUE, GREEN]);
    proxy.expect(Endpoints, &[GREEN, &format!("-{BLUE}")]).await;
    proxy.ask(Filters, &[CHAIN]);
    for kind in [Listener, Scope] {
        proxy.ask(kind, &[]);
        proxy.expect(kind, &[]).await;
    }
    proxy.ask(Routes, &TABLES);
    proxy.expect(Routes, &[TABLE]).await;
    proxy.expect(Cluster, &[&format!("-{BLUE}")]).await;
}

#[tokio::test]
async fn a_filter_arrives_before_the_route_that_uses_it_and_leaves_after() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::start(&socket).await;
    let filters = json!([{"type": "CORS", "cors": {"allowOrigins": ["*"]}}]);
    let rules = json!([{"filters": filters, "backendRefs": [{"name": "blue", "port": 80}]}]);
    let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": ["a.example.com"], "rules": rules});

    for (route, is_used) in [(object(Kind::HttpRoute, "a", spec), true), (route("a", "a.example.com", "blue"), false)] {
        world.apply([route]);
        hub.publish(gateway_key(), Some(world.snapshot()));

        assert!(proxy.expect(Filters, &[CHAIN]).await.contains("http.cors"));
        proxy.expect(Routes, &[TABLE]).await;
        let chain = proxy.expect(Filters, &[CHAIN]).await;
        assert_eq!((chain.contains("http.cors"), chain.contains("session")), (is_used, false));
    }
}

#[tokio::test]
async fn a_proxy_that_never_answers_holds_up_no_other() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let (_silent, mut lively) = (Script::start(&socket).await, Script::start(&socket).await);

    for round in 0..50 {
        let rules = json!([{"matches": [{"path": {"value": format!("/{round}")}}], "backendRefs": [{"name": "blue", "port": 80}]}]);
        let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": ["a.example.com"], "rules": rules});
        world.apply([object(Kind::HttpRoute, "a", spec)]);
        hub.publish(gateway_key(), Some(world.snapshot()));
        lively.expect(Routes, &[TABLE]).await;
    }
}

#[tokio::test]
async fn what_envoy_rejects_is_pinned_on_its_route_and_the_rest_keeps_updating() {
    let dir = tempfile::tempdir().unwrap();
    let (hub, socket) = serve(dir.path());
    let address = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), 1);
    // Routing cannot know that the proxy lacks this file.
    let options = Options {
        bind: address.into(),
        system_authorities: dir.path().join("absent").display().to_string(),
        ..Options::default()
    };
    let policy = object(
        Kind::BackendTlsPolicy,
        "tls",
        json!({
            "targetRefs": [{"group": "", "kind": "Service", "name": "green"}],
            "validation": {"hostname": "green.example.com", "wellKnownCACertificates": "System"},
        }),
    );
    let sites = ["blue", "green", "red"]
        .into_iter()
        .flat_map(|name| [service(name), route(name, &format!("{name}.example.com"), name)]);
    let mut world =
        World::with_options(options, gateway(json!([http(18080)])).into_iter().chain(sites).chain([policy.clone()]));
    hub.publish(gateway_key(), Some(world.snapshot()));
    let config = bootstrap::for_local(&gateway_key().to_string(), "test", &socket, &dir.path().join("admin"));
    let _envoy = tokio::process::Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/bin/envoy"))
        .args([
            "--disable-hot-restart",
            "--concurrency",
            "1",
            "--log-level",
            "off",
            "--config-yaml",
            &config.to_string(),
        ])
        .kill_on_drop(true)
        .spawn()
        .expect("run `make tools` first");

    // Envoy holds back its answer about clusters until they have warmed, so it may come after the rest.
    let mut reports = hub.rejections();
    let rejections = soon(reports.wait_for(|all| !all.is_empty())).await.unwrap()[&gateway_key()].clone();
    assert_eq!(rejections.iter().map(|it| it.part.as_str()).collect::<Vec<_>>(), [GREEN]);
    assert!(rejections[0].message.contains("absent"), "{rejections:?}");

    world.engine.set_health(&gateway_key(), Some(Health { rejections, ..Health::default() }));
    world.apply([route("later", "later.example.com", "red")]);
    let failures = |kind, name| {
        let status = world.engine.status(&ObjectId::new(kind, Key::new("default", name))).unwrap();
        status
            .conditions()
            .iter()
            .filter(|it| it.is_failure())
            .map(|it| format!("{}/{}", it.r#type, it.reason))
            .collect::<Vec<_>>()
    };
    assert_eq!(failures(Kind::Gateway, "edge"), ["Programmed/ProxyRejected"]);
    assert_eq!(failures(Kind::HttpRoute, "green"), ["Programmed/ProxyRejected"]);
    assert_eq!(failures(Kind::HttpRoute, "blue"), [""; 0]);

    hub.publish(gateway_key(), Some(world.snapshot()));
    assert_eq!(soon(hub.in_sync(&gateway_key())).await.len(), 1);

    world.engine.remove(&policy.id());
    world.apply([]);
    hub.publish(gateway_key(), Some(world.snapshot()));
    soon(reports.wait_for(|all| all.is_empty())).await.unwrap();
}
