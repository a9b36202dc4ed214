//! What clients can make a proxy hold.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::StreamExt;
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use portico_xds::bootstrap::DEFAULT_MEMORY_BYTES;

use super::*;

/// As many as one HTTP/2 connection may have.
const STREAMS: usize = 256;

/// The most that the run's Envoy has had resident.
fn peak_mib(run: &Run) -> usize {
    let parent = run.child.id();
    let envoy = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", envoy.trim())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() / 1024
}

async fn heap_mib(run: &Run) -> usize {
    let sockets = std::fs::read_dir(run.path(".scratch")).unwrap().next().unwrap().unwrap().path();
    let mut admin = Connection::over(tokio::net::UnixStream::connect(sockets.join("admin-1")).await.unwrap()).await;
    admin.send(request("admin", "/memory")).await.seen["allocated"].as_str().unwrap().parse::<usize>().unwrap() >> 20
}

/// A site whose `/large` never ends, and the number of such responses that the backend is still sending.
async fn endless_site() -> (Value, Arc<()>) {
    static CHUNK: [u8; 1 << 16] = [0; 1 << 16];
    let open = Arc::new(());
    let counter = Arc::downgrade(&open);
    let endless = move || async move {
        let chunks =
            futures::stream::repeat(counter.upgrade()).map(|_| std::io::Result::Ok(Bytes::from_static(&CHUNK)));
        axum::body::Body::from_stream(chunks)
    };
    // The kernel would otherwise take in megabytes for each connection.
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_send_buffer_size(1 << 16).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let listener = socket.listen(1024).unwrap();
    let app = local_service("app", listener.local_addr().unwrap().port());
    tokio::spawn(
        async move { axum::serve(listener, echo_app("app").route("/large", axum::routing::get(endless))).await },
    );
    (list([site_with([]), app]), open)
}

/// Asks for `/large` on each stream, and reads no body.
async fn stall(run: &Run, streams: usize) -> Vec<hyper::Result<http::Response<Incoming>>> {
    let stream = TokioIo::new(TcpStream::connect(run.port(HTTP)).await.unwrap());
    let mut builder = http2::Builder::new(TokioExecutor::new());
    let (mut sender, connection) = builder.initial_stream_window_size(1).handshake(stream).await.unwrap();
    tokio::spawn(connection);
    let large = || http::Request::get("http://exact.test/large").body(Empty::<Bytes>::new()).unwrap();
    futures::future::join_all((0..streams).map(|_| sender.send_request(large()))).await
}

async fn run_with_bound(site: Value, bound_mib: usize) -> Run {
    let folder = tempfile::TempDir::new().unwrap();
    let small_envoy = folder.path().join("envoy");
    let script = format!("#!/bin/bash\nexec envoy \"${{@//{DEFAULT_MEMORY_BYTES}/{}}}\"\n", bound_mib << 20);
    // A file that this process had open for writing could be busy in another test's child.
    finish(std::process::Command::new("tee").arg(&small_envoy), script);
    std::fs::set_permissions(&small_envoy, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut run = Run::spawn(&[site], own_address(), &["--envoy", small_envoy.to_str().unwrap()]);
    run.wait_for("Serving").await;
    run
}

#[tokio::test]
async fn three_connections_that_stall_all_their_streams_at_once_are_shed_within_the_bound() {
    // The streams' full buffers take about 260 MiB. That is past where shedding begins, and fits however fast they fill.
    const BOUND_MIB: usize = 320;
    let (site, open) = endless_site().await;
    let run = run_with_bound(site, BOUND_MIB).await;
    let idle = peak_mib(&run);

    let _stalled = tokio::join!(stall(&run, STREAMS), stall(&run, STREAMS), stall(&run, STREAMS));

    eventually("some stalled streams are reset", async || Arc::strong_count(&open) <= 3 * STREAMS).await;
    assert_eq!(run.get("exact.test", "/").await.answer(), "app");
    assert!(peak_mib(&run) < idle + BOUND_MIB, "from {idle} to {} MiB", peak_mib(&run));
}

#[tokio::test]
async fn a_client_that_reads_nothing_is_shed_at_the_bound_and_others_are_served() {
    const BOUND_MIB: usize = 96;
    let (site, open) = endless_site().await;
    let run = run_with_bound(site, BOUND_MIB).await;
    let (idle, mut bystander) = (peak_mib(&run), Connection::plain(run.port(HTTP)).await);

    let mut stalled = Vec::new();
    for _ in 0..3 * STREAMS / 16 {
        stalled.push(stall(&run, 16).await);
        // The bound is so small that a fast machine could fill it between two of Envoy's looks at its heap.
        eventually("the proxy has made room", async || heap_mib(&run).await < BOUND_MIB * 3 / 4).await;
        assert_eq!(bystander.send(request("exact.test", "/")).await.answer(), "app");
    }

    eventually("most of the stalled streams are reset", async || Arc::strong_count(&open) < STREAMS).await;
    assert_eq!(run.get("exact.test", "/").await.answer(), "app");
    assert!(peak_mib(&run) < idle + BOUND_MIB, "from {idle} to {} MiB", peak_mib(&run));
}

#[tokio::test]
async fn a_body_larger_than_a_connections_buffer_is_still_retried() {
    let attempts = Arc::new(AtomicUsize::new(0));
    let flaky = move |body: Bytes| async move {
        let is_first = attempts.fetch_add(1, Ordering::Relaxed).is_multiple_of(2);
        (if is_first { http::StatusCode::CONFLICT } else { http::StatusCode::OK }, body.len().to_string())
    };
    let app = local_service("app", serve(axum::Router::new().fallback(flaky)).await);
    let retry = on_gateway("TrafficPolicy", "retry", json!({"retry": {"codes": [409]}}));
    let run = Run::start(&[site_with([]), retry, app]).await;

    for host in HOSTS {
        let stream = TokioIo::new(TcpStream::connect(run.port(HTTP)).await.unwrap());
        let (mut sender, connection) = http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let upload = request(host, "/").method("PUT").body(Full::new(Bytes::from(vec![0; 900_000]))).unwrap();
        let response = sender.send_request(upload).await.unwrap();
        assert_eq!(response.status(), 200, "{host}");
        assert_eq!(response.collect().await.unwrap().to_bytes(), "900000", "{host}");
    }
}

#[tokio::test]
async fn a_local_limit_tells_long_values_apart_without_keeping_them() {
    let rule = json!({"requests": 1, "unit": "Day", "per": [{"type": "Header", "name": "X-Tenant"}]});
    let limit = on_gateway("TrafficPolicy", "limit", json!({"rateLimit": {"local": {"rules": [rule]}}}));
    let page = on_gateway("TrafficPolicy", "page", json!({"directResponse": {"status": 200}}));
    let run = Run::start(&[site_with([]), limit, page, local_service("app", 1)]).await;
    let (idle, mut connection) = (peak_mib(&run), Connection::plain(run.port(HTTP)).await);
    let padding = "x".repeat(45_000);
    let sent = |tenant: usize| request("exact.test", "/").header("x-tenant", format!("{padding}{tenant:04}{padding}"));

    for tenant in 0..600 {
        assert_eq!(connection.send(sent(tenant)).await.status, 200, "{tenant}");
    }

    assert_eq!(connection.send(sent(0)).await.status, 429);
    assert_eq!(connection.send(sent(1).header("x-tenant", "another")).await.status, 429);
    assert!(peak_mib(&run) < idle + 40, "from {idle} to {} MiB", peak_mib(&run));
}
