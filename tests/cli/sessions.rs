//! Session persistence.

use std::collections::BTreeSet;

use crate::support::*;

/// Service `a` has two endpoints, and Service `b` one.
async fn sticky_site(persistence: Value) -> Vec<Value> {
    let second = endpoint_slice("a2", "a", json!([{"port": echo_server("a2").await}]), loopback(Value::Null));
    let both = [json!({"name": "a", "port": 80}), json!({"name": "b", "port": 80})];
    let rules = [rule("/one", "a"), with(rule("/both", "a"), "backendRefs", both)];
    let rules = rules.map(|rule| with(rule, "sessionPersistence", persistence.clone()));
    vec![plain_gateway(), backend("a").await, backend("b").await, route("app", &["a.test", "*.test"], rules), second]
}

/// `token` turns a first reply into the header that continues its session.
async fn assert_sticks(persistence: Value, token: fn(&Reply) -> (&'static str, String)) {
    let mut objects = sticky_site(persistence).await;
    let mut run = Run::start(&objects).await;
    let mut on_a2 = None;
    for host in ["a.test", "wildcard.test"] {
        for (path, expected) in [("/one", &["a", "a2"][..]), ("/both", &["a", "a2", "b"])] {
            let mut reached = BTreeSet::new();
            let reaches_all = async || {
                let first = run.get(host, path).await;
                let (name, value) = token(&first);
                for _ in 0..5 {
                    assert_eq!(run.send(request(host, path).header(name, &value)).await.answer(), first.answer());
                }
                on_a2 = (first.answer() == "a2").then_some((name, value)).or(on_a2.take());
                reached.insert(first.answer());
                reached.iter().eq(expected)
            };
            eventually("new sessions have reached every endpoint", reaches_all).await;
        }
    }

    let (name, value) = on_a2.unwrap();
    objects.pop();
    run.apply(&objects).await;
    for value in [value.as_str(), "session=nonsense"] {
        let reply = run.send(request("a.test", "/one").header(name, value)).await;
        assert_eq!(reply.answer(), "a", "a session whose endpoint is gone starts afresh");
    }
}

#[tokio::test]
async fn a_cookie_keeps_a_client_on_one_endpoint() {
    let cookie = |reply: &Reply| ("cookie", reply.header("set-cookie").split(';').next().unwrap().to_owned());
    assert_sticks(json!({"sessionName": "session"}), cookie).await;
}

#[tokio::test]
async fn a_header_keeps_a_client_on_one_endpoint() {
    assert_sticks(json!({"type": "Header", "sessionName": "X-Session"}), |reply| {
        ("x-session", reply.header("x-session"))
    })
    .await;
}

#[tokio::test]
async fn a_cookie_lasts_for_the_browser_session_or_for_its_timeout() {
    let permanent = json!({"absoluteTimeout": "1h", "cookieConfig": {"lifetimeType": "Permanent"}});
    for (persistence, expected) in [(permanent, Some("Max-Age=3600")), (json!({}), None)] {
        let run = Run::start(&sticky_site(persistence).await).await;
        let cookie = run.get("a.test", "/one").await.header("set-cookie");
        assert_contains(&cookie, "HttpOnly");
        assert_eq!(cookie.split("; ").find(|attribute| attribute.starts_with("Max-Age")), expected);
    }
}
