//! The choice among Pods, their health, and the connections to them.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::StatusCode;
use tokio::net::TcpListener;

use super::*;

/// The Service `app`, with one Pod at each port, each in a zone of its own: `zone-0` and so on.
fn pods(ports: &[u16]) -> Value {
    let slice = |(index, port)| {
        let endpoints = json!([{"addresses": [format!("127.0.0.{}", index + 1)], "zone": format!("zone-{index}")}]);
        endpoint_slice(&format!("app-{index}"), "app", json!([{"port": port}]), endpoints)
    };
    list([service("app", json!({"ports": [{"port": 80}]})), list(Vec::from_iter(ports.iter().enumerate().map(slice)))])
}

/// Starts the Pods of [`pods`].
async fn start_pods(apps: impl IntoIterator<Item = axum::Router>) -> Value {
    let mut ports = Vec::new();
    for (app, host) in apps.into_iter().zip(1..) {
        let listener = TcpListener::bind((Ipv4Addr::new(127, 0, 0, host), 0)).await.unwrap();
        ports.push(listener.local_addr().unwrap().port());
        tokio::spawn(async move { axum::serve(listener, app).await });
    }
    pods(&ports)
}

fn backend_settings(spec: Value) -> Value {
    json!({"backend": spec})
}

/// Who answers forty requests on one connection, and so from one worker of the proxy.
async fn answerers(run: &Run, request: impl Fn(u32) -> http::request::Builder) -> Vec<String> {
    let mut connection = Connection::plain(run.port(HTTP)).await;
    let mut answers = Vec::new();
    for index in 0..40 {
        answers.push(connection.send(request(index)).await.answer());
    }
    answers
}

async fn distinct(run: &Run, request: impl Fn(u32) -> http::request::Builder) -> Vec<String> {
    BTreeSet::from_iter(answerers(run, request).await).into_iter().collect()
}

#[tokio::test]
async fn algorithms_rotate_spread_and_hash() {
    let balance = |spec| backend_settings(json!({"loadBalancing": spec}));
    let hash = |key| balance(json!({"algorithm": "ConsistentHash", "hashOn": key}));
    let policies = [
        ("rotate", balance(json!({"algorithm": "RoundRobin"}))),
        ("random", balance(json!({"algorithm": "Random"}))),
        ("header", hash(json!({"type": "Header", "name": "X-Key"}))),
        ("cookie", hash(json!({"type": "Cookie", "name": "key"}))),
        ("query", hash(json!({"type": "Query", "name": "key"}))),
        ("address", hash(json!({"type": "ClientAddress"}))),
    ];
    let run = Run::start(&[site("TrafficPolicy", &policies), start_pods(["a", "b"].map(echo_app)).await]).await;

    for host in TWO_HOSTS {
        assert!(
            answerers(&run, |_| request(host, "/rotate")).await.windows(2).all(|pair| pair[0] != pair[1]),
            "{host}"
        );
        assert_eq!(distinct(&run, |_| request(host, "/random")).await, ["a", "b"], "{host}");
        assert_eq!(distinct(&run, |_| request(host, "/address")).await.len(), 1, "{host}");
        for path in ["/header", "/cookie", "/query"] {
            let keyed = |key| {
                request(host, &format!("{path}?key={key}")).header("x-key", key).header("cookie", format!("key={key}"))
            };
            assert_eq!(distinct(&run, |_| keyed(7)).await.len(), 1, "{host}{path}");
            assert_eq!(distinct(&run, keyed).await, ["a", "b"], "{host}{path}");
        }
    }
}

#[tokio::test]
async fn a_proxy_stays_in_its_zone_while_that_has_a_pod() {
    let folder = tempfile::TempDir::new().unwrap();
    let envoy = folder.path().join("envoy-in-zone");
    std::fs::write(&envoy, "#!/bin/sh\nexec envoy --service-zone zone-1 \"$@\"\n").unwrap();
    std::fs::set_permissions(&envoy, PermissionsExt::from_mode(0o700)).unwrap();
    let site = site("TrafficPolicy", &[("near", backend_settings(json!({"loadBalancing": {"preferSameZone": true}})))]);
    let objects = [site.clone(), start_pods(["far", "near"].map(echo_app)).await];
    let mut run = Run::spawn(&objects, own_address(), &["--envoy", envoy.to_str().unwrap()]);
    run.wait_for("Serving").await;

    for host in TWO_HOSTS {
        eventually("only the zone is used", async || distinct(&run, |_| request(host, "/near")).await == ["near"])
            .await;
        assert_eq!(distinct(&run, |_| request(host, "/")).await, ["far", "near"], "{host}");
    }
    run.apply(&[site, start_pods([echo_app("far")]).await]).await;
    eventually("the other zone is used", async || distinct(&run, |_| request("exact.test", "/near")).await == ["far"])
        .await;
}

#[tokio::test]
async fn a_sticky_cookie_keeps_a_client_on_its_pod() {
    let policies = [("sticky", json!({"stickyCookie": {"name": "pod", "lifetime": "1h"}}))];
    let run = Run::start(&[site("TrafficPolicy", &policies), start_pods(["a", "b"].map(echo_app)).await]).await;

    for host in TWO_HOSTS {
        let first = run.get(host, "/sticky").await;
        let cookie = first.header("set-cookie");
        assert!(cookie.starts_with("pod=") && cookie.contains("Max-Age=3600"), "{cookie}");
        let returning = |_| request(host, "/sticky").header("cookie", cookie.split(';').next().unwrap());
        assert_eq!(distinct(&run, returning).await, [first.answer()], "{host}");
        assert_eq!(distinct(&run, |_| request(host, "/sticky")).await, ["a", "b"], "{host}");
    }
}

#[tokio::test]
async fn a_failing_pod_is_avoided_unless_that_is_switched_off() {
    let failing = axum::Router::new().fallback(async || StatusCode::BAD_GATEWAY);
    let detection = |spec| backend_settings(json!({"outlierDetection": spec}));
    let policies = [
        ("off", detection(json!({"disabled": true}))),
        ("eager", detection(json!({"consecutiveFailures": 1, "ejectionTime": "1h"}))),
    ];
    let run = Run::start(&[site("TrafficPolicy", &policies), start_pods([echo_app("a"), failing]).await]).await;

    for path in ["/", "/eager"] {
        assert_eq!(distinct(&run, |_| request("exact.test", path)).await, ["502", "a"], "{path}");
        for host in TWO_HOSTS {
            eventually("the Pod is avoided", async || distinct(&run, |_| request(host, path)).await == ["a"]).await;
        }
    }
    for host in [TWO_HOSTS; 2].concat() {
        assert_eq!(distinct(&run, |_| request(host, "/off")).await, ["502", "a"], "{host}");
    }
}

#[tokio::test]
async fn a_pod_is_used_only_while_it_passes_its_health_check() {
    let healthy = Arc::new(AtomicBool::new(false));
    let state = healthy.clone();
    let probe =
        move || async move { if state.load(Ordering::Relaxed) { StatusCode::NO_CONTENT } else { StatusCode::GONE } };
    let apps = [echo_app("a"), echo_app("b").route("/healthz", axum::routing::get(probe))];
    let check =
        |spec| backend_settings(json!({"healthCheck": with(with(spec, "interval", "100ms"), "timeout", "10s")}));
    let policies = [
        ("http", check(json!({"protocol": "HTTP", "path": "/healthz"}))),
        ("port", check(json!({"protocol": "GRPC"}))),
    ];
    let run = Run::start(&[site("TrafficPolicy", &policies), start_pods(apps).await]).await;

    for host in TWO_HOSTS {
        assert_eq!(distinct(&run, |_| request(host, "/http")).await, ["a"], "{host}");
        assert_eq!(distinct(&run, |_| request(host, "/port")).await, ["a", "b"], "{host}");
    }
    healthy.store(true, Ordering::Relaxed);
    eventually("the Pod is back", async || distinct(&run, |_| request("exact.test", "/http")).await == ["a", "b"])
        .await;
}

#[tokio::test]
async fn a_grpc_pod_is_used_only_while_it_says_that_it_is_serving() {
    let serving = Arc::new(AtomicBool::new(false));
    let state = serving.clone();
    // A HealthCheckResponse is encoded as its one number is: 1 for serving, and 2 for not.
    let probe = crate::extension_server::unary(move |(): ()| if state.load(Ordering::Relaxed) { 1_u32 } else { 2 });
    let path = "/grpc.health.v1.Health/Check";
    let apps =
        [echo_app("a").route(path, crate::extension_server::unary(|(): ()| 1_u32)), echo_app("b").route(path, probe)];
    let mut pods = start_pods(apps).await;
    pods["items"][0]["spec"]["ports"][0]["appProtocol"] = json!("kubernetes.io/h2c");
    let check = json!({"healthCheck": {"protocol": "GRPC", "interval": "100ms", "timeout": "10s"}});
    let run = Run::start(&[site("TrafficPolicy", &[("grpc", backend_settings(check))]), pods]).await;

    for host in TWO_HOSTS {
        assert_eq!(distinct(&run, |_| request(host, "/grpc")).await, ["a"], "{host}");
    }
    serving.store(true, Ordering::Relaxed);
    eventually("the Pod is back", async || distinct(&run, |_| request("exact.test", "/grpc")).await == ["a", "b"])
        .await;
}

#[tokio::test]
async fn a_circuit_breaker_refuses_what_is_beyond_its_limit() {
    let log = Log::default();
    let arrived = log.clone();
    let hold = move || async move {
        arrived.push(Value::Null);
        std::future::pending::<()>().await
    };
    let app = echo_app("app").route("/one/hold", axum::routing::get(hold));
    let policies = [("one", backend_settings(json!({"circuitBreaker": {"maxRequests": 1}})))];
    let run = Run::start(&[site("TrafficPolicy", &policies), start_pods([app]).await]).await;

    let mut held = TcpStream::connect(run.port(HTTP)).await.unwrap();
    held.write_all(b"GET /one/hold HTTP/1.1\r\nhost: exact.test\r\n\r\n").await.unwrap();
    eventually("one request is under way", async || !log.all().is_empty()).await;
    for host in HOSTS {
        assert_eq!([run.get(host, "/one").await.answer(), run.get(host, "/").await.answer()], ["503", "app"], "{host}");
    }
    drop(held);
    eventually("there is room again", async || run.get("exact.test", "/one").await.answer() == "app").await;
}

#[tokio::test]
async fn an_idle_connection_to_a_backend_is_closed() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let policies = [("brief", backend_settings(json!({"idleTimeout": "500ms"})))];
    let run = Run::start(&[site("TrafficPolicy", &policies), pods(&[listener.local_addr().unwrap().port()])]).await;

    let pod = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_u8().await.unwrap();
        exchange(stream, "HTTP/1.1 204 No Content\r\n\r\n").await
    };
    let (reply, until_closed) = tokio::join!(run.get("exact.test", "/brief"), pod);

    assert_eq!(reply.status, 204);
    assert_contains(&until_closed, "/brief HTTP/1.1");
}

#[tokio::test]
async fn connecting_to_a_backend_is_given_up() {
    // The TLS handshake is part of connecting, and nothing here ever answers it.
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let validation =
        json!({"hostname": "app.test", "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]});
    let tls = json!({"targetRefs": [{"group": "", "kind": "Service", "name": "app"}], "validation": validation});
    let brief = with(backend_settings(json!({"connectTimeout": "30ms"})), "timeouts", json!({"request": "4s"}));
    let run = Run::start(&[
        site("TrafficPolicy", &[("brief", brief), ("usual", json!({"timeouts": {"request": "100ms"}}))]),
        pods(&[listener.local_addr().unwrap().port()]),
        list([
            object("BackendTLSPolicy", "tls", tls),
            config_map("ca", "data", json!({"ca.crt": Pki::new().read("root.crt")})),
        ]),
    ])
    .await;

    for host in TWO_HOSTS {
        assert_eq!([run.get(host, "/brief").await.status, run.get(host, "/usual").await.status], [503, 504], "{host}");
    }
}
