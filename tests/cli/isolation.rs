//! One bad object harms only itself, and a rule that cannot be honoured fails closed.

use crate::support::*;

#[tokio::test]
async fn a_bad_or_large_regular_expression_freezes_nothing() {
    let mut objects = vec![
        plain_gateway(),
        backend("app").await,
        route("a", &["a.example.com"], [regex_rule("/v(1", "app")]),
        route("c", &["c.example.com"], [regex_rule("/item/[0-9a-f]{128}", "app")]),
    ];
    assert_contains(&check(&objects).route("a", "Accepted"), "False/UnsupportedValue");
    let mut run = Run::start(&objects).await;
    objects.push(route("b", &["b.example.com"], [rule("/", "app")]));
    run.apply(&objects).await;

    let item = format!("/item/{}", "f".repeat(128));
    for run in [run, Run::start(&objects).await] {
        assert_eq!(run.get("b.example.com", "/").await.answer(), "app");
        assert_eq!(run.get("c.example.com", &item).await.answer(), "app");
        assert_eq!(run.get("c.example.com", "/item/f").await.answer(), "404");
    }
}

#[tokio::test]
async fn a_bad_regular_expression_anywhere_drops_only_its_rule() {
    let bad =
        |field: &str| matching(json!({field: [{"type": "RegularExpression", "name": "x", "value": "(?!a)"}]}), "app");
    let rules = [regex_rule(r"/\u0041", "app"), bad("headers"), bad("queryParams"), rule("/good", "app")];
    let objects = [plain_gateway(), backend("app").await, route("mixed", &[], rules)];

    let checked = check(&objects);
    assert_eq!(checked.code, 1);
    assert_contains(&checked.route("mixed", "Accepted"), "True/");
    let partial = checked.route("mixed", "PartiallyInvalid");
    assert!(partial.starts_with("True/UnsupportedValue: Dropped Rule"), "{partial}");
    (0..3).for_each(|index| assert_contains(&partial, &format!("spec.rules[{index}]")));
    assert_eq!(Run::start(&objects).await.get("example.com", "/good").await.answer(), "app");
}

#[tokio::test]
async fn a_filter_that_cannot_be_honoured_answers_500_and_recovers() {
    let filters = [
        ("set-host", filter("RequestHeaderModifier", json!({"set": [{"name": "Host", "value": "inner.example.com"}]}))),
        ("add-host", filter("RequestHeaderModifier", json!({"add": [{"name": "HOST", "value": "inner.example.com"}]}))),
        ("remove-host", filter("RequestHeaderModifier", json!({"remove": ["host"]}))),
        ("remove-path", filter("RequestHeaderModifier", json!({"remove": [":path"]}))),
        ("remove-status", filter("ResponseHeaderModifier", json!({"remove": [":status"]}))),
        ("line-break", filter("ResponseHeaderModifier", json!({"set": [{"name": "a", "value": "b\r\nc: d"}]}))),
        ("newer-filter", filter("Teleport", json!({"to": ["mars"]}))),
        ("newer-rewrite", filter("URLRewrite", json!({"path": {"type": "ReplaceWithMagic"}}))),
    ];
    let base = [plain_gateway(), backend("app").await, route("broad", &[], [rule("/", "app")])];
    let routes = filters.iter().map(|(name, filter)| {
        route(name, &["a.example.com"], [with(rule(&format!("/{name}"), "app"), "filters", [filter.clone()])])
    });
    let objects: Vec<Value> = base.iter().cloned().chain(routes).collect();

    let (checked, mut run) = (check(&objects), Run::start(&objects).await);
    for (name, _) in &filters {
        assert_contains(&checked.route(name, "Accepted"), "False/UnsupportedValue");
        assert_eq!(run.get("a.example.com", &format!("/{name}")).await.answer(), "500", "{name}");
    }
    assert_contains(&checked.route("set-host", "Accepted"), "URLRewrite");
    assert_eq!(run.get("a.example.com", "/other").await.answer(), "app");
    assert_eq!(run.get("b.example.com", "/set-host").await.answer(), "app");

    run.apply(&[list(base), route("set-host", &["a.example.com"], [rule("/set-host", "app")])]).await;
    assert_eq!(run.get("a.example.com", "/set-host").await.answer(), "app");
}

#[tokio::test]
async fn values_from_a_newer_api_are_a_status_and_not_an_error() {
    let routes = [
        route("path", &[], [matching(json!({"path": {"type": "Glob", "value": "/*"}}), "app")]),
        route("method", &[], [matching(json!({"method": "QUERY"}), "app")]),
        route("header", &[], [matching(json!({"headers": [{"type": "Fuzzy", "name": "a", "value": "b"}]}), "app")]),
    ];
    let listeners = [http_listener("http", None), json!({"name": "quic", "port": HTTPS, "protocol": "QUIC"})];
    let fine = route("fine", &[], [rule("/fine", "app")]);
    let objects = [gateway(listeners), backend("app").await, list(routes), fine];

    let checked = check(&objects);
    for name in ["path", "method", "header"] {
        assert_contains(&checked.route(name, "Accepted"), "False/UnsupportedValue");
    }
    assert_contains(&checked.listener("quic", "Accepted"), "False/UnsupportedProtocol");
    assert_eq!(Run::start(&objects).await.get("example.com", "/fine").await.answer(), "app");
}
