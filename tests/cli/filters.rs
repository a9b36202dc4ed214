//! Rewrites, redirects and header changes, on rules and on backends.

use crate::support::*;

/// The matched prefix, its replacement, a request's target, and what that must become.
const PREFIX_CASES: &[(&str, &str, &str, &str)] = &[
    ("/foo", "/xyz", "/foo/bar", "/xyz/bar"),
    ("/foo", "/xyz/", "/foo/bar", "/xyz/bar"),
    ("/foo/", "/xyz", "/foo/bar", "/xyz/bar"),
    ("/foo/", "/xyz/", "/foo/bar", "/xyz/bar"),
    ("/foo", "/xyz", "/foo", "/xyz"),
    ("/foo", "/xyz", "/foo/", "/xyz/"),
    ("/foo", "", "/foo/bar", "/bar"),
    ("/foo", "", "/foo/", "/"),
    ("/foo", "", "/foo", "/"),
    ("/foo", "/", "/foo/", "/"),
    ("/foo", "/", "/foo", "/"),
    ("/foo", "/", "/foo/bar/", "/bar/"),
    ("/foo", "/", "/foo?next=/foo/x", "/?next=/foo/x"),
    ("/foo", "/xyz", "/foo/foo?a=%2F&b", "/xyz/foo?a=%2F&b"),
    ("/foo", "/xyz", "/foo/a%20b", "/xyz/a%20b"),
    ("/", "/xyz", "/bar", "/xyz/bar"),
    ("/", "/xyz/", "/bar", "/xyz/bar"),
    ("/", "/", "/bar", "/bar"),
    ("/", "/xyz", "/", "/xyz/"),
    ("/a.b+(c)$", "/$1", "/a.b+(c)$/d", "/$1/d"),
    ("/foo", r"/\1 %41", "/foo/bar", "/%5C1%20%41/bar"),
];

/// A full replacement, a request's target, and what that must become.
const FULL_CASES: &[(&str, &str, &str)] = &[
    ("/new", "/old/path", "/new"),
    ("/new/", "/old?a=1&b=/old", "/new/?a=1&b=/old"),
    ("/", "/old", "/"),
    ("/%REQ(host)%/$0", "/old", "/%REQ(host)%/$0"),
];

/// Each case as a path prefix, a path modifier, a request's target and the expected one.
fn path_cases() -> Vec<(&'static str, Value, &'static str, &'static str)> {
    let prefixes = PREFIX_CASES.iter().map(|&(prefix, replacement, target, expected)| {
        (prefix, json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": replacement}), target, expected)
    });
    let full = FULL_CASES.iter().map(|&(replacement, target, expected)| {
        ("/", json!({"type": "ReplaceFullPath", "replaceFullPath": replacement}), target, expected)
    });
    prefixes.chain(full).collect()
}

fn redirecting(prefix: &str, settings: Value) -> Value {
    json!({"matches": [{"path": {"value": prefix}}], "filters": [filter("RequestRedirect", settings)]})
}

fn filtered_backend(name: &str, filters: impl Into<Value>) -> Value {
    json!({"name": name, "port": 80, "filters": filters.into()})
}

#[tokio::test]
async fn paths_are_replaced_alike_in_rewrites_and_redirects() {
    let mut objects = vec![plain_gateway(), backend("app").await];
    for (index, (prefix, path, ..)) in path_cases().into_iter().enumerate() {
        let rewrite = [filter("URLRewrite", json!({"path": path}))];
        for (name, rule) in [
            ("rule", with(rule(prefix, "app"), "filters", rewrite.clone())),
            ("backend", with(rule(prefix, "app"), "backendRefs", [filtered_backend("app", rewrite)])),
            ("redirect", redirecting(prefix, json!({"path": path, "port": 80}))),
        ] {
            let host = format!("{name}-{index}.test");
            objects.push(route(&host, &[&host], [rule]));
        }
    }
    let run = Run::start(&objects).await;
    for (index, (prefix, path, target, expected)) in path_cases().into_iter().enumerate() {
        for name in ["rule", "backend"] {
            let reply = run.get(&format!("{name}-{index}.test"), target).await;
            assert_eq!(reply.seen["target"], expected, "on a {name}: {prefix} to {path} for {target}");
        }
        let host = format!("redirect-{index}.test");
        let location = run.get(&host, target).await.header("location");
        assert_eq!(location, format!("http://{host}{expected}"), "{prefix} to {path} for {target}");
    }
}

#[tokio::test]
async fn a_redirect_takes_its_port_from_the_filter_then_the_scheme_then_the_listener() {
    let cases = [
        (json!({}), 302, "http://a.test:28080"),
        (json!({"hostname": "b.test", "statusCode": 301}), 301, "http://b.test:28080"),
        (json!({"scheme": "https", "statusCode": 308}), 308, "https://a.test"),
        (json!({"scheme": "http", "statusCode": 303}), 303, "http://a.test"),
        (json!({"scheme": "https", "port": 443, "statusCode": 307}), 307, "https://a.test"),
        (json!({"scheme": "https", "port": 80}), 302, "https://a.test:80"),
        (json!({"port": 80}), 302, "http://a.test"),
        (json!({"port": 443, "hostname": "b.test"}), 302, "http://b.test:443"),
    ];
    let rules =
        cases.iter().enumerate().map(|(index, (settings, ..))| redirecting(&format!("/{index}"), settings.clone()));
    let run = Run::start(&[plain_gateway(), route("moved", &[], rules.collect::<Value>())]).await;
    for (index, (settings, status, origin)) in cases.into_iter().enumerate() {
        for host in ["a.test", "a.test:28080", "a.test:1234"] {
            let reply = run.get(host, &format!("/{index}/x?y=1")).await;
            let expected = (status, format!("{origin}/{index}/x?y=1"));
            assert_eq!((reply.status, reply.header("location")), expected, "{settings} for {host}");
        }
    }
}

#[tokio::test]
async fn header_values_are_written_as_they_are() {
    let text = "100% %REQ(host)% %% \\n \"é\" ${x}";
    let changes = json!({
        "set": [{"name": "X-Set", "value": text}],
        "add": [{"name": "X-Add", "value": "ours"}],
        "remove": ["X-Remove", "X-From-Backend"],
    });
    let filters = [filter("RequestHeaderModifier", changes.clone()), filter("ResponseHeaderModifier", changes)];
    let route = route("app", &[], [with(rule("/", "app"), "filters", filters)]);
    let run = Run::start(&[plain_gateway(), backend("app").await, route]).await;

    let theirs = |request: http::request::Builder, name| request.header(name, "theirs");
    let reply = run.send(["x-set", "x-add", "x-remove"].into_iter().fold(request("a.test", "/"), theirs)).await;

    let seen = &reply.seen["headers"];
    assert_eq!(
        [&seen["x-set"], &seen["x-add"], &seen["x-remove"]],
        [&json!(text), &json!("theirs,ours"), &Value::Null]
    );
    assert_eq!(["x-set", "x-add", "x-from-backend"].map(|name| reply.header(name)), [text, "ours", ""]);
}

#[tokio::test]
async fn a_backends_filters_follow_the_rules_and_touch_only_its_share() {
    let tag = |kind, value| filter(kind, json!({"set": [{"name": "x-tag", "value": value}]}));
    let rewrite =
        json!({"hostname": "inner.test", "path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/v2"}});
    let own =
        [tag("RequestHeaderModifier", "own"), tag("ResponseHeaderModifier", "own"), filter("URLRewrite", rewrite)];
    let redirect = [filter("RequestRedirect", json!({"hostname": "away.test", "port": 80}))];
    let rule = json!({
        "matches": [{"path": {"value": "/v1"}}],
        "filters": [tag("RequestHeaderModifier", "shared"), tag("ResponseHeaderModifier", "shared")],
        "backendRefs": [filtered_backend("a", own), filtered_backend("b", json!([])), filtered_backend("b", redirect)],
    });
    let run = Run::start(&[plain_gateway(), backend("a").await, backend("b").await, route("app", &[], [rule])]).await;

    let mut outcomes = std::collections::BTreeSet::new();
    for _ in 0..100 {
        let reply = run.get("outer.test", "/v1/x").await;
        let seen = [&reply.seen["headers"]["host"], &reply.seen["target"], &reply.seen["headers"]["x-tag"]];
        let seen = seen.map(|value| value.as_str().unwrap_or("-")).join(" ");
        outcomes.insert(format!("{} {seen} {} {}", reply.answer(), reply.header("x-tag"), reply.header("location")));
    }
    assert_eq!(
        outcomes.iter().map(|outcome| outcome.trim_end()).collect::<Vec<_>>(),
        ["302 - - - shared http://away.test/v1/x", "a inner.test /v2/x own own", "b outer.test /v1/x shared shared"]
    );
}

#[tokio::test]
async fn a_path_is_normalised_before_it_is_matched() {
    let rules = [rule("/public", "public"), rule("/admin", "admin")];
    let run =
        Run::start(&[plain_gateway(), backend("public").await, backend("admin").await, route("app", &[], rules)]).await;
    for path in ["/public/../admin", "/public/%2e%2e/admin", "/./admin", "//admin"] {
        let reply = run.get("a.test", path).await;
        assert_eq!((reply.answer(), &reply.seen["target"]), ("admin".into(), &json!("/admin")), "{path}");
    }
    assert_eq!(run.get("a.test", "/publicity").await.answer(), "404");
}

#[tokio::test]
async fn a_backends_mirror_gets_its_percentage_of_that_backends_share() {
    let mirrored = Log::default();
    let mirror = [filter("RequestMirror", json!({"backendRef": {"name": "shadow", "port": 80}, "percent": 40}))];
    let (with_mirror, without) = (filtered_backend("a", mirror), filtered_backend("b", json!([])));
    let run = Run::start(&[
        plain_gateway(),
        list([backend("a").await, backend("b").await, mirrored.backend("shadow", |_| Default::default()).await]),
        route("first", &["first.test"], [json!({"backendRefs": [with_mirror, without]})]),
        route("last", &["*.test"], [json!({"backendRefs": [without, with_mirror]})]),
    ])
    .await;

    let mut connection = Connection::plain(run.port(HTTP)).await;
    for host in ["first.test", "last.test"] {
        let mut answers = std::collections::HashMap::new();
        for index in 0..1000 {
            let target = format!("/{host}/{index}");
            answers.insert(target.clone(), connection.send(request(host, &target)).await.answer());
        }
        let originals = || -> Vec<&String> {
            mirrored.all().iter().filter_map(|copy| answers.get(copy["target"].as_str().unwrap())).collect()
        };
        // 200 are expected, and 80 is more than six standard deviations.
        eventually("the copies arrive", async || originals().len() > 120).await;
        assert!(
            originals().len() < 280 && originals().iter().all(|answer| *answer == "a"),
            "{host}: {:?}",
            originals()
        );
    }
    let leak = mirrored.all().into_iter().find(|copy| copy.to_string().contains("x-portico"));
    assert_eq!(leak, None);
}
