//! The order in which a proxy is told of changes, and what becomes of its rejections.

use std::time::{Duration, Instant};

use portico_routing::{Health, Key, Kind, ObjectId};
use portico_xds::Options;
use portico_xds::ResourceType::{Cluster, Endpoints, Filters, Listener, Routes, Scope};
use portico_xds::server::Timing;
use serde_json::json;

use crate::proxy::*;
use crate::support::{World, gateway, gateway_key, http, object, route, service, slice};

const GRACE: Duration = Duration::from_millis(200);

fn short_grace() -> Timing {
    Timing { cluster_grace: GRACE, ..Timing::default() }
}

#[tokio::test]
async fn a_cluster_arrives_before_the_route_that_uses_it_and_leaves_a_while_after() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve_with(dir.path(), short_grace()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::start(&socket).await;

    world.apply([route("a", "a.example.com", "green")]);
    hub.publish(gateway_key(), Some(world.snapshot()));

    proxy.expect(Cluster, &[GREEN]).await;
    proxy.ask(Endpoints, &[GREEN]);
    proxy.expect(Endpoints, &[GREEN]).await;
    let before_the_route = Instant::now();
    proxy.expect(Routes, &[TABLE]).await;
    proxy.expect(Cluster, &[&format!("-{BLUE}")]).await;
    assert!(before_the_route.elapsed() >= GRACE);
}

#[tokio::test]
async fn the_oldest_retired_cluster_goes_early_once_there_are_more_than_500() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::start(&socket).await;

    // Each round retires one cluster, and an early removal would come in place of the next cluster.
    for round in 0..501 {
        let (backend, cluster) = (format!("s{round}"), format!("service/default/s{round}/80"));
        world.apply([service(&backend), route("a", "a.example.com", &backend)]);
        hub.publish(gateway_key(), Some(world.snapshot()));
        proxy.expect(Cluster, &[&cluster]).await;
        proxy.ask(Endpoints, &[&cluster]);
        proxy.expect(Endpoints, &[&cluster]).await;
        proxy.expect(Routes, &[TABLE]).await;
    }

    proxy.expect(Cluster, &[&format!("-{BLUE}")]).await;
}

#[tokio::test]
async fn a_reconnecting_proxy_gets_only_what_it_missed_in_the_same_order() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve_with(dir.path(), short_grace()), blue_and_green());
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

/// Envoy fails the calls that filters have under way to a cluster that changes.
#[tokio::test]
async fn a_proxy_of_the_last_release_keeps_its_clusters_unless_they_have_been_edited() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    let http2 =
        |name| object(Kind::Service, name, json!({"ports": [{"port": 80, "appProtocol": "kubernetes.io/h2c"}]}));
    world.apply([http2("green"), route("b", "b.example.com", "green")]);
    // As an Envoy reported them that a build of that release had configured.
    let versions = [(BLUE, "4b939d33ce2292b537aa0be347216294"), (GREEN, "08bc5c523ec3f3fa5ea9bca97b100d4e")];
    let versions = versions.map(|(name, version)| (name.to_owned(), version.to_owned()));

    for (edit, changed) in [(service("blue"), &[][..]), (http2("blue"), &[BLUE])] {
        world.apply([edit]);
        hub.publish(gateway_key(), Some(world.snapshot()));
        let mut proxy = Script::connect(&socket, [(Cluster.url().to_owned(), versions.clone().into())].into()).await;
        proxy.ask(Cluster, &[]);
        proxy.expect(Cluster, changed).await;
    }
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
async fn filters_see_a_request_in_a_fixed_order() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::start(&socket).await;
    let rules = json!([{"filters": [{"type": "CORS", "cors": {"allowOrigins": ["*"]}}], "backendRefs": [{"name": "blue", "port": 80}]}]);
    let spec = json!({"parentRefs": [{"name": "edge"}], "hostnames": ["a.example.com"], "rules": rules});
    world.apply([object(Kind::HttpRoute, "a", spec)]);
    hub.publish(gateway_key(), Some(world.snapshot()));

    // While routes change, the chain holds every filter.
    let chain = proxy.expect(Filters, &[CHAIN]).await;
    let expected = [
        "portico.zstd",
        "portico.brotli",
        "portico.gzip",
        "portico.error_pages",
        "portico.ip_filter",
        "envoy.filters.http.cors",
        "portico.limit_keys",
        "portico.local_limit",
        "portico.global_limit",
        "portico.body_limit",
        "portico.listener_external_auth",
        "portico.listener_approval",
        "portico.basic_auth",
        "portico.api_key",
        "portico.oidc",
        "portico.jwt",
        "portico.jwt_rules",
        "portico.policy_external_auth",
        "portico.policy_approval",
        "portico.external_auth",
        "portico.approval",
        "portico.user_limit_keys",
        "portico.local_user_limit",
        "portico.global_user_limit",
        "portico.external_processing",
        "portico.lua",
        "portico.wasm",
        "portico.fault",
        "envoy.filters.http.stateful_session",
    ];
    let mut actual = expected;
    // The tag of the filter's configuration ends its name.
    actual.sort_by_key(|name| chain.find(&format!("{name}\x12")).unwrap());
    assert_eq!(actual, expected);
}

#[tokio::test]
async fn endpoints_overtake_a_route_table_that_the_proxy_is_slow_to_answer_for() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::start(&socket).await;
    world.apply([route("all", "*.example.com", "blue")]);
    hub.publish(gateway_key(), Some(world.snapshot()));
    assert_eq!(soon(proxy.responses.message()).await.unwrap().unwrap().type_url, Routes.url());

    world.apply([slice("blue", "192.0.2.7")]);
    hub.publish(gateway_key(), Some(world.snapshot()));

    assert!(proxy.expect(Endpoints, &[BLUE]).await.contains("192.0.2.7"));
}

#[tokio::test]
async fn a_hostname_whose_first_table_is_rejected_is_not_left_to_the_wildcard() {
    let dir = tempfile::tempdir().unwrap();
    let ((hub, socket), mut world) = (serve(dir.path()), blue_and_green());
    hub.publish(gateway_key(), Some(world.snapshot()));
    let mut proxy = Script::start(&socket).await;
    let table = "80/b.example.com";

    world.apply([route("b", "b.example.com", "blue"), route("all", "*.example.com", "blue")]);
    hub.publish(gateway_key(), Some(world.snapshot()));
    proxy.expect(Scope, &[table]).await;
    proxy.ask(Routes, &[table]);
    proxy.reject(table).await;

    let stopgap = proxy.expect(Routes, &[table]).await;
    assert!(stopgap.contains("rejected") && !stopgap.contains(BLUE), "{stopgap}");
    proxy.expect(Routes, &[WILDCARD_TABLE]).await;
    assert_eq!(soon(hub.in_sync(&gateway_key())).await[0].part, table);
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
    // Routing cannot know that the proxy lacks this file.
    let options = Options { system_authorities: dir.path().join("absent").display().to_string(), ..own_options() };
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
    let _envoy = envoy(&socket);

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
