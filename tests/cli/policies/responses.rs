//! What a TrafficPolicy does to single requests and their responses.

use std::time::{Duration, Instant};

use axum::response::IntoResponse;

use super::*;

async fn start(policies: &[(&str, Value)], app: axum::Router) -> Run {
    Run::start(&[site("TrafficPolicy", policies), local_service("app", serve(app).await)]).await
}

#[tokio::test]
async fn a_long_body_is_refused_whether_or_not_its_length_is_declared() {
    let run =
        start(&[("small", json!({"maxRequestBodyBytes": 5}))], axum::Router::new().fallback(async |body: String| body))
            .await;

    for host in HOSTS {
        let post = async |path: &str, framing: &str| {
            let request = format!("POST {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n{framing}");
            exchange(TcpStream::connect(run.port(HTTP)).await.unwrap(), &request).await[9..12].to_owned()
        };
        assert_eq!(post("/small", "content-length: 5\r\n\r\n12345").await, "200", "{host}");
        assert_eq!(post("/small", "content-length: 6\r\n\r\n123456").await, "413", "{host}");
        assert_eq!(post("/small", "transfer-encoding: chunked\r\n\r\n6\r\n123456\r\n0\r\n\r\n").await, "413", "{host}");
        assert_eq!(post("/", "content-length: 6\r\n\r\n123456").await, "200", "{host}");
    }
}

#[tokio::test]
async fn responses_are_compressed_as_the_client_asks() {
    let policies = [
        ("all", json!({"compression": {}})),
        ("gzip", json!({"compression": {"algorithms": ["Gzip"]}})),
        ("large", json!({"compression": {"minBytes": 5000}})),
    ];
    let run = start(&policies, axum::Router::new().fallback(async || "text ".repeat(200))).await;

    for host in HOSTS {
        for (path, accepted, expected) in [
            ("/all", "gzip", "gzip"),
            ("/all", "br", "br"),
            ("/all", "zstd", "zstd"),
            ("/all", "gzip;q=0.5, br, zstd;q=0.1", "br"),
            ("/all", "identity", ""),
            ("/gzip", "br", ""),
            ("/large", "gzip", ""),
            ("/", "gzip", ""),
        ] {
            let reply = run.send(request(host, path).header("accept-encoding", accepted)).await;
            assert_eq!(reply.header("content-encoding"), expected, "{host}{path} with {accepted}");
        }
    }
    let mut curl = std::process::Command::new(tool("curl"));
    curl.args(["--silent", "--noproxy", "*", "--compressed", "--include", &format!("http://{}/all", run.port(HTTP))]);
    let decoded = tokio::task::spawn_blocking(move || finish(&mut curl, "").stdout).await.unwrap();
    assert!(decoded.contains("content-encoding: ") && decoded.ends_with(&"text ".repeat(200)), "{decoded}");
}

#[tokio::test]
async fn a_direct_response_needs_no_backend_and_is_still_guarded() {
    let page = json!({"directResponse": {"status": 418, "body": "100% %REQ(host)%", "contentType": "text/x-%a%"}});
    let rules =
        ["open", "private"].map(|name| json!({"name": name, "matches": [{"path": {"value": format!("/{name}")}}]}));
    let mut private_page = on_rule("TrafficPolicy", "private", page.clone());
    private_page["metadata"]["name"] = json!("private-page");
    let policies =
        [on_rule("TrafficPolicy", "open", page), private_page, on_rule("SecurityPolicy", "private", basic_auth())];
    let run = Run::start(&[site_with(rules), list(policies), users(), backend("app").await]).await;

    for host in HOSTS {
        let response = fetch(&run, host, "/open").await;
        assert!(response.starts_with("HTTP/1.1 418") && response.ends_with("\r\n100% %REQ(host)%"), "{response}");
        assert_contains(&response, "content-type: text/x-%a%\r\n");
        assert_eq!([run.get(host, "/private").await.answer(), run.get(host, "/").await.answer()], ["401", "app"]);
    }
}

#[tokio::test]
async fn error_pages_replace_the_errors_that_they_name() {
    let pages = json!([{"codes": [404, 401], "body": "<p>100% %START_TIME%</p>"}, {"codes": [502], "body": "later", "status": 503}]);
    let failing = |request: &axum::extract::Request| {
        (http::StatusCode::from_bytes(request.uri().query().unwrap().as_bytes()).unwrap(), "own").into_response()
    };
    let policies = [
        on_gateway("TrafficPolicy", "pages", json!({"errorPages": pages})),
        on_rule("SecurityPolicy", "private", basic_auth()),
    ];
    let app = Log::default().backend("app", failing).await;
    let run = Run::start(&[site_with([named_rule("private", "app")]), list(policies), users(), app]).await;

    for host in HOSTS {
        for (path, status, content_type, body) in [
            ("/?404", 404, "html", "<p>100% %START_TIME%</p>"),
            ("/private", 401, "html", "<p>100% %START_TIME%</p>"),
            ("/?502", 503, "html", "later"),
            ("/?403", 403, "plain", "own"),
            ("/?200", 200, "plain", "own"),
        ] {
            let response = fetch(&run, host, path).await;
            assert!(response.starts_with(&format!("HTTP/1.1 {status}")) && response.ends_with(body), "{response}");
            assert_contains(&response, &format!("content-type: text/{content_type}"));
        }
    }
}

#[tokio::test]
async fn faults_abort_and_delay_their_share() {
    let policies = [
        ("abort", json!({"fault": {"abort": {"status": 418}}})),
        ("never", json!({"fault": {"abort": {"status": 418, "percent": 0}}})),
        ("half", json!({"fault": {"abort": {"status": 418, "percent": 50.5}}})),
        ("delay", json!({"fault": {"delay": {"duration": "100ms"}}})),
    ];
    let run = start(&policies, echo_app("app")).await;

    for host in HOSTS {
        assert_eq!([run.get(host, "/abort").await.answer(), run.get(host, "/never").await.answer()], ["418", "app"]);
        let began = Instant::now();
        assert_eq!(run.get(host, "/delay").await.answer(), "app");
        assert!(began.elapsed() >= Duration::from_millis(90), "{host}");
    }
    for answer in ["418", "app"] {
        eventually(answer, async || run.get("exact.test", "/half").await.answer() == answer).await;
    }
}

#[tokio::test]
async fn paths_match_and_are_rewritten_in_any_case() {
    let rewrite = filter("URLRewrite", json!({"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/new"}}));
    let rules = [
        with(named_rule("prefix", "loose"), "filters", [rewrite]),
        with(regex_rule("/id/[a-f]+|/key", "loose"), "name", "regex"),
        named_rule("strict", "loose"),
    ];
    let policies =
        ["prefix", "regex"].map(|name| on_rule("TrafficPolicy", name, json!({"caseInsensitivePaths": true})));
    let run = Run::start(&[site_with(rules), list(policies), backend("app").await, backend("loose").await]).await;

    for host in HOSTS {
        assert_eq!(run.get(host, "/PreFix/Page").await.seen["target"], "/new/Page", "{host}");
        for (path, expected) in [("/ID/Abc", "loose"), ("/KEY", "loose"), ("/PREFIXED", "app"), ("/STRICT", "app")] {
            assert_eq!(run.get(host, path).await.answer(), expected, "{host}{path}");
        }
    }
}

#[tokio::test]
async fn retries_stop_at_their_limit_and_a_rules_own_come_first() {
    let log = Log::default();
    let app = log.backend("app", |_| http::StatusCode::CONFLICT.into_response()).await;
    let retry = |codes| json!({"retry": {"attempts": 3, "codes": codes, "backoff": "1ms", "maxBackoff": "2ms"}});
    let own = |name| with(named_rule(name, "app"), "retry", json!({"attempts": 1, "codes": [409], "backoff": "1ms"}));
    let rules = [named_rule("listed", "app"), named_rule("unlisted", "app"), own("own"), own("locked")];
    let specs = [
        ("listed", retry([409])),
        ("unlisted", retry([500])),
        ("own", retry([409])),
        ("locked", with(retry([409]), "locked", true)),
    ];
    let policies = specs.map(|(name, spec)| on_rule("TrafficPolicy", name, spec));
    let run = Run::start(&[site_with(rules), list(policies), app]).await;

    for host in HOSTS {
        for (path, attempts) in [("/listed", 4), ("/unlisted", 1), ("/own", 2), ("/locked", 4), ("/", 1)] {
            let before = log.all().len();
            assert_eq!(run.get(host, path).await.status, 409);
            assert_eq!(log.all().len() - before, attempts, "{host}{path}");
        }
    }
}

#[tokio::test]
async fn a_silent_backend_is_given_up() {
    let policies = [
        ("request", json!({"timeouts": {"request": "30ms"}})),
        ("idle", json!({"timeouts": {"idle": "30ms"}})),
        ("attempt", json!({"retry": {"attempts": 1, "attemptTimeout": "30ms"}})),
        ("patient", json!({"timeouts": {"request": "1m", "idle": "1m"}})),
    ];
    let app =
        axum::Router::new().route("/patient", axum::routing::get(async || ())).fallback(std::future::pending::<()>);
    let run = start(&policies, app).await;

    for host in HOSTS {
        for (path, status) in [("/request", 504), ("/idle", 504), ("/attempt", 504), ("/patient", 200)] {
            assert_eq!(run.get(host, path).await.status, status, "{host}{path}");
        }
    }
}
