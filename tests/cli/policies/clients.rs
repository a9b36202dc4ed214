//! ClientPolicy on plain listeners.

use super::*;

const OFFICE: &str = "192.0.2.7";

/// A site whose path `/office` only [`OFFICE`] may see.
async fn start(spec: Value) -> Run {
    let site = site("SecurityPolicy", &[("office", json!({"ipFilter": {"allow": [OFFICE]}}))]);
    Run::start(&[site, on_gateway("ClientPolicy", "clients", spec), backend("app").await]).await
}

async fn forwarded(run: &Run, peer: u8, host: &str, addresses: &str) -> String {
    send_from(peer, run, request(host, "/office").header("x-forwarded-for", addresses)).await.answer()
}

#[tokio::test]
async fn the_proxy_protocol_gives_the_clients_address() {
    let [required, optional] =
        [start(json!({"proxyProtocol": "Required"})).await, start(json!({"proxyProtocol": "Optional"})).await];

    for host in HOSTS {
        let status = async |run: &Run, client: Option<&str>| {
            let header = client.map(|client| format!("PROXY TCP4 {client} 192.0.2.1 5000 80\r\n")).unwrap_or_default();
            let request = format!("{header}GET /office HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
            exchange(connect_from(8, run.port(HTTP)).await, &request).await.get(9..12).map(str::to_owned)
        };
        for run in [&required, &optional] {
            assert_eq!(status(run, Some(OFFICE)).await.unwrap(), "200", "{host}");
            assert_eq!(status(run, Some("192.0.2.8")).await.unwrap(), "403", "{host}");
        }
        assert_eq!(
            [status(&required, None).await, status(&optional, None).await],
            [None, Some("403".into())],
            "{host}"
        );
    }
}

#[tokio::test]
async fn trusted_hops_are_counted_from_the_right() {
    let run = start(json!({"forwardedFor": {"trustedHops": 2}})).await;

    for host in HOSTS {
        assert_eq!(forwarded(&run, 8, host, &format!("10.0.0.1, {OFFICE}, 10.0.0.2")).await, "app", "{host}");
        assert_eq!(forwarded(&run, 8, host, &format!("{OFFICE}, 10.0.0.1, 10.0.0.2")).await, "403", "{host}");
        assert_eq!(forwarded(&run, 8, host, OFFICE).await, "403", "{host}");
    }
}

#[tokio::test]
async fn only_trusted_ranges_may_name_the_client() {
    let run = start(json!({"forwardedFor": {"trustedRanges": ["127.0.0.8", "10.0.0.0/8"]}})).await;

    for host in HOSTS {
        assert_eq!(forwarded(&run, 8, host, &format!("192.0.2.9, {OFFICE}, 10.0.0.2")).await, "app", "{host}");
        assert_eq!(forwarded(&run, 8, host, &format!("{OFFICE}, 192.0.2.9")).await, "403", "{host}");
        assert_eq!(forwarded(&run, 9, host, OFFICE).await, "403", "{host}");
    }
    let posing = request("exact.test", "/").header("x-forwarded-for", OFFICE).header("x-request-id", "forged");
    let reply = send_from(8, &run, posing.header("x-envoy-external-address", "forged")).await;
    assert!(reply.answer() == "app" && !reply.seen["headers"].to_string().contains("forged"), "{reply:?}");
}

#[tokio::test]
async fn connections_beyond_the_limit_are_closed() {
    let run = start(json!({"maxConnections": 1})).await;

    let mut first = Connection::plain(run.port(HTTP)).await;
    assert_eq!(first.send(request("exact.test", "/")).await.answer(), "app");
    assert_eq!(fetch(&run, "exact.test", "/").await, "");
    drop(first);
    eventually("there is room again", async || fetch(&run, "exact.test", "/").await.contains("200 OK")).await;
}

#[tokio::test]
async fn slow_and_idle_clients_are_dropped() {
    for (timeout, sent, expected) in [
        ("requestHeaders", "GET / HTTP/1.1\r\nhost: exact.test\r\n", "408"),
        ("request", "POST / HTTP/1.1\r\nhost: exact.test\r\ncontent-length: 9\r\n\r\n", "408"),
        ("idle", "", ""),
    ] {
        let reader = local_service("app", serve(axum::Router::new().fallback(async |body: String| body)).await);
        let policy = on_gateway("ClientPolicy", "clients", json!({"timeouts": {timeout: "100ms"}}));
        let run = Run::start(&[site_with([]), policy, reader]).await;
        let began = std::time::Instant::now();

        let response = exchange(TcpStream::connect(run.port(HTTP)).await.unwrap(), sent).await;

        assert_eq!(response.get(9..12).unwrap_or_default(), expected, "{timeout}");
        assert!(began.elapsed() < DEADLINE / 2, "{timeout}");
    }
}

#[tokio::test]
async fn a_connection_in_use_is_closed_at_its_greatest_age() {
    let run = start(json!({"timeouts": {"maxConnectionAge": "300ms"}})).await;
    let mut stream = TcpStream::connect(run.port(HTTP)).await.unwrap();

    eventually("the connection ends", async || {
        let _ = stream.write_all(b"GET / HTTP/1.1\r\nhost: exact.test\r\n\r\n").await;
        stream.read(&mut [0; 4096]).await.unwrap_or(0) == 0
    })
    .await;
    assert_eq!(run.get("exact.test", "/").await.answer(), "app");
}

#[tokio::test]
async fn escaped_slashes_can_be_redirected() {
    let run = start(json!({"paths": {"escapedSlashes": "Redirect"}})).await;

    for host in HOSTS {
        let reply = run.get(host, "/a%2Fb?c=%2F").await;
        assert_eq!((reply.status, reply.header("location").as_str()), (307, "/a/b?c=%2F"), "{host}");
        assert_eq!(run.get(host, "/a/b").await.answer(), "app", "{host}");
    }
}

#[tokio::test]
async fn paths_and_headers_are_handled_as_asked() {
    let headers =
        json!({"maxKiB": 2, "maxCount": 12, "underscores": "Drop", "keepRequestID": true, "remove": ["X-Internal"]});
    let strict = start(json!({"paths": {"mergeSlashes": false, "escapedSlashes": "Reject"}, "headers": headers})).await;
    let loose = start(json!({"paths": {"escapedSlashes": "Unescape"}, "headers": {"underscores": "Reject"}})).await;

    for host in HOSTS {
        assert_eq!(strict.get(host, "/a//b").await.seen["target"], "/a//b", "{host}");
        assert_eq!(loose.get(host, "/a//b%2Fc").await.seen["target"], "/a/b/c", "{host}");
        assert_eq!(
            [strict.get(host, "/office%2F").await.status, loose.get(host, "/office%2F").await.status],
            [400, 403]
        );

        let sent = || request(host, "/").header("x-internal", "1").header("x-request-id", "mine");
        let seen = &strict.send(sent().header("a_b", "1")).await.seen["headers"];
        assert_eq!(
            [&seen["x-request-id"], &seen["x-internal"], &seen["a_b"]],
            [&json!("mine"), &Value::Null, &Value::Null]
        );
        let seen = &loose.send(sent()).await.seen["headers"];
        assert!(seen["x-request-id"] != "mine" && seen["x-internal"] == "1", "{seen}");
        assert_eq!(loose.send(sent().header("a_b", "1")).await.status, 400, "{host}");

        let large = || request(host, "/").header("x-large", "a".repeat(3000));
        let many = || (0..20).fold(request(host, "/"), |request, index| request.header(format!("x-{index}"), "1"));
        assert_eq!([strict.send(large()).await.status, strict.send(many()).await.status], [431, 431], "{host}");
        assert_eq!([loose.send(large()).await.status, loose.send(many()).await.status], [200, 200], "{host}");
    }
}
