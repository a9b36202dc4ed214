//! Policies that come, change and go while traffic flows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[tokio::test]
async fn a_policy_applies_to_open_connections_and_closes_none() {
    let base = list([site_with([named_rule("private", "app")]), users(), backend("app").await]);
    let mut run = Run::start(std::slice::from_ref(&base)).await;
    let mut connection = Connection::plain(run.port(HTTP)).await;
    let mut tunnel = Connection::plain(run.port(HTTP)).await.websocket("exact.test").await;

    let nobody = json!({"ipFilter": {"deny": ["0.0.0.0/0"]}});
    for (spec, expected) in [(Some(basic_auth()), "401"), (Some(nobody), "403"), (None, "app")] {
        let policy = spec.map(|spec| on_rule("SecurityPolicy", "private", spec));
        run.apply(&[base.clone(), list(Vec::from_iter(policy))]).await;
        for host in HOSTS {
            eventually(expected, async || connection.send(request(host, "/private")).await.answer() == expected).await;
        }
        assert!(tunnel.is_open().await);
    }
}

#[tokio::test]
async fn no_request_slips_through_or_fails_while_policies_replace_each_other() {
    let slow_probe = axum::routing::get(|| tokio::time::sleep(std::time::Duration::from_millis(200)));
    let app = local_service("app", serve(echo_app("app").route("/healthz", slow_probe)).await);
    let base = list([site_with([named_rule("private", "app")]), users(), secret("keys", json!({"a": "k"})), app]);
    let probed = json!({"backend": {"healthCheck": {"protocol": "HTTP", "path": "/healthz", "timeout": "10s"}}});
    let versions = [
        [base.clone(), on_rule("SecurityPolicy", "private", basic_auth()), list(json!([]))],
        [
            base,
            on_rule("SecurityPolicy", "private", json!({"apiKey": {"secretRefs": [{"name": "keys"}]}})),
            on_gateway("TrafficPolicy", "probed", probed),
        ],
    ];
    let mut run = Run::start(&versions[0]).await;

    let done = Arc::new(AtomicBool::new(false));
    let clients = TWO_HOSTS.map(|host| {
        let (done, address) = (done.clone(), run.port(HTTP));
        tokio::spawn(async move {
            let mut connection = Connection::plain(address).await;
            while !done.load(Ordering::Relaxed) {
                for (path, expected) in [("/private", "401"), ("/", "app")] {
                    assert_eq!(connection.send(request(host, path)).await.answer(), expected, "{host}{path}");
                }
            }
        })
    });
    for version in versions.iter().cycle().skip(1).take(4) {
        run.apply(version).await;
    }
    done.store(true, Ordering::Relaxed);
    for client in clients {
        client.await.unwrap();
    }
}
