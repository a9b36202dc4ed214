//! The headers that an HTTP authorization server gives to the backend.

use axum::response::IntoResponse;

use super::*;

fn server(name: &str) -> Value {
    json!({"protocol": "HTTP", "backendRef": {"name": name, "port": 80}})
}

fn filtered(name: &str, server_name: &str, copied: Value) -> Value {
    let spec = with(server(server_name), "http", json!({"allowedResponseHeaders": copied}));
    with(named_rule(name, "app"), "filters", [filter("ExternalAuth", spec)])
}

/// Approves everything, with headers that must not all reach the backend.
async fn talkative() -> Value {
    let respond = |_: &axum::extract::Request| {
        let control = [("connection", "X-Hop, host"), ("te", "gzip"), ("expect", "100-continue"), ("trailer", "x")];
        let others = [("x-user", "alice"), ("x-hop", "1"), ("proxy-authorization", "x"), ("x-portico-scope", "x")];
        (control, others, "a body").into_response()
    };
    Log::default().backend("auth", respond).await
}

#[tokio::test]
async fn a_clients_own_value_of_a_listed_header_never_reaches_the_backend() {
    let listed = json!(["X-User", "X-Groups", "Authorization"]);
    let asked = Log::default();
    let auth = asked.backend("auth", |_| [("x-groups", "staff")].into_response()).await;
    let of_policy = |name| with(server(name), "responseHeaders", listed.clone());
    let rules = [filtered("filter", "auth", listed.clone()), named_rule("policy", "app"), named_rule("open", "app")];
    let run = Run::start(&[
        site_with(rules),
        on_rule("SecurityPolicy", "policy", json!({"externalAuth": of_policy("auth")})),
        on_rule("SecurityPolicy", "open", json!({"externalAuth": with(of_policy("down"), "failureMode", "Allow")})),
        list([auth, service("down", json!({"ports": [{"port": 80}]})), backend("app").await]),
    ])
    .await;

    for host in HOSTS {
        for (path, groups) in [("/filter", json!("staff")), ("/policy", json!("staff")), ("/open", Value::Null)] {
            let names = ["x-user", "x_user", "x-groups", "x_groups", "authorization", "x-other"];
            let forged = names.iter().fold(request(host, path), |request, name| request.header(*name, "admin"));
            let seen = run.send(forged).await.seen;
            let expected = json!([null, null, groups, null, null, "admin"]);
            assert_eq!(json!(names.map(|name| &seen["headers"][name])), expected, "{host}{path}");
        }
    }
    assert!(asked.all().iter().all(|question| question["headers"]["authorization"] == "admin"));
}

#[tokio::test]
async fn only_headers_that_cannot_smuggle_a_request_are_copied() {
    let rules = [
        filtered("none", "auth", json!([])),
        filtered("listed", "auth", json!(["X-User", "X-Hop"])),
        named_rule("all", "app"),
    ];
    let all = on_rule("SecurityPolicy", "all", json!({"externalAuth": server("auth")}));
    let run = Run::start(&[site_with(rules), all, talkative().await, backend("app").await]).await;

    for host in HOSTS {
        for (path, user) in [("/none", Value::Null), ("/listed", json!("alice")), ("/all", json!("alice"))] {
            let seen = &run.get(host, path).await.seen["headers"];
            assert_eq!([&seen["x-user"], &seen["host"]], [&user, &json!(host)], "{host}{path}");
            for name in ["x-hop", "te", "expect", "trailer", "proxy-authorization", "connection", "content-type"] {
                assert_eq!(seen[name], Value::Null, "{name} on {host}{path}");
            }
        }
    }
}

#[tokio::test]
async fn listing_a_control_header_is_refused() {
    let names = "Content-Length Transfer-Encoding TE Connection Keep-Alive Upgrade Proxy-Connection Trailer \
                 HTTP2-Settings Expect Host Authority :authority Proxy-Authenticate Proxy-Authorization";
    let names: Vec<&str> = names.split(' ').collect();
    let mut objects = vec![site_with([named_rule("policy", "app")]), talkative().await, backend("app").await];
    for (index, name) in names.iter().enumerate() {
        objects.push(route(
            &format!("r{index}"),
            &["exact.test"],
            [filtered(&format!("r{index}"), "auth", json!([name]))],
        ));
    }
    objects.push(on_rule(
        "SecurityPolicy",
        "policy",
        json!({"externalAuth": with(server("auth"), "responseHeaders", ["te"])}),
    ));

    let (checked, run) = (check(&objects), Run::start(&objects).await);
    for (index, name) in names.iter().enumerate() {
        let refusal = checked.route(&format!("r{index}"), "Accepted");
        assert_contains(&refusal, &format!("http.allowedResponseHeaders[0]: {name} controls how the request is sent"));
        assert_eq!(run.get("exact.test", &format!("/r{index}")).await.answer(), "500", "{name}");
    }
    assert_contains(&verdict(&checked, "policy", "Accepted"), "responseHeaders[0]: te controls");
    assert_eq!(run.get("exact.test", "/policy").await.answer(), "500");
}
