//! What serves the traffic of a route that is past a limit.

use super::*;

fn ranges(count: usize) -> Value {
    json!({"ipFilter": {"deny": Vec::from_iter((0..count).map(|index| format!("10.0.{}.{}", index / 256, index % 256)))}})
}

fn many_hostnames() -> Vec<&'static str> {
    vec!["exact.test", "*.wild.test", "a.test", "b.test", "c.test", "d.test", "e.test", "f.test"]
}

/// A public `/` for every hostname, and the route `admin` with a password.
async fn site_with_admin(hostnames: &[&str], matches: Vec<Value>) -> Value {
    let admin = route("admin", hostnames, [with(rule("/", "app"), "matches", matches)]);
    let login = on_route("SecurityPolicy", "login", "admin", basic_auth());
    list([site_with([]), admin, login, users(), backend("app").await])
}

fn pattern(value: impl Into<String>) -> Value {
    json!({"path": {"type": "RegularExpression", "value": value.into()}})
}

async fn assert_answers(run: &Run, expected: &[(&str, &str)]) {
    for host in &HOSTS[..3] {
        for (path, answer) in expected {
            assert_eq!(run.get(host, path).await.answer(), *answer, "{host}{path}");
        }
    }
}

#[tokio::test]
async fn a_route_that_outgrows_its_limit_answers_500_until_it_fits_again() {
    let matches = (0..20).map(|index| json!({"path": {"value": format!("/admin/{index}")}})).collect();
    let any_case = on_route("TrafficPolicy", "case", "admin", json!({"caseInsensitivePaths": true}));
    let site = list([site_with_admin(&many_hostnames(), matches).await, any_case]);
    let with_ranges = |count| [site.clone(), on_gateway("SecurityPolicy", "deny", ranges(count))];
    let mut run = Run::start(&with_ranges(1)).await;
    assert_answers(&run, &[("/admin/7", "401"), ("/", "app")]).await;

    assert_contains(&run.apply(&with_ranges(4096)).await, "LimitExceeded");
    assert_answers(&run, &[("/admin/7", "500"), ("/ADMIN/7/x", "500"), ("/admin/other", "app"), ("/", "app")]).await;

    run.apply(&with_ranges(1)).await;
    assert_answers(&run, &[("/admin/7", "401"), ("/", "app")]).await;
}

#[tokio::test]
async fn matches_that_are_too_large_themselves_are_widened_and_keep_their_precedence() {
    let large = "[a-z]{1000}".repeat(30);
    let header = json!([{"type": "RegularExpression", "name": "x-a", "value": format!("1|{large}")}]);
    let mut matches = vec![pattern(format!("/admin/(?:1|{large})")); 4];
    matches.push(json!({"path": {"value": "/staff"}, "headers": header}));
    let rival = route("a-rival", &many_hostnames(), [rule("/staff", "app"), rule("/admin/1", "app")]);
    let objects = [site_with_admin(&many_hostnames(), matches).await, rival];
    assert_contains(&check(&objects).route("admin", "Accepted"), "False/LimitExceeded");

    assert_answers(&Run::start(&objects).await, &[("/admin/1", "500"), ("/staff", "500"), ("/other", "app")]).await;
}

#[tokio::test]
async fn a_protected_rule_whose_pattern_is_refused_is_not_left_to_a_broader_one() {
    let slow = format!("(?:{}){{1000}}", ".*a".repeat(40));
    let matches = vec![pattern(format!("/slow/(?:1|{slow})")), pattern("/typo/(1")];
    let open =
        route("open", &many_hostnames(), [regex_rule(&format!("/open/{slow}"), "app"), regex_rule("/v(1", "app")]);
    let objects = [site_with_admin(&many_hostnames(), matches).await, open];
    assert_contains(&check(&objects).route("admin", "Accepted"), "the expression is too slow");

    let expected = [("/slow/1", "500"), ("/typo/1", "500"), ("/open/a", "500"), ("/v1", "app"), ("/", "app")];
    assert_answers(&Run::start(&objects).await, &expected).await;
}

#[tokio::test]
async fn a_connection_route_past_its_limit_refuses_what_another_route_would_take() {
    let stream = |name: &str, backend: &str| {
        let rules = json!([{"backendRefs": [{"name": backend, "port": 80}]}]);
        object("TCPRoute", name, json!({"parentRefs": [{"name": GATEWAY}], "rules": rules}))
    };
    let address = |index: usize| json!({"addresses": [format!("127.9.{}.{}", index / 256, index % 256)]});
    let slice = |slice: usize| {
        let endpoints = (0..1000).map(|index| address(slice * 1000 + index)).collect();
        endpoint_slice(&format!("crowd-{slice}"), "crowd", json!([{"port": 1}]), endpoints)
    };
    let listeners = [json!({"name": "tcp", "port": HTTP, "protocol": "TCP"})];
    let mut first = stream("first", "crowd");
    first["spec"]["rules"][0]["backendRefs"] = json!(vec![json!({"name": "crowd", "port": 80}); 16]);
    let crowd = list([service("crowd", json!({"ports": [{"port": 80}]})), list(Vec::from_iter((0..5).map(slice)))]);
    let others = list([gateway(listeners), stream("second", "app"), backend("app").await]);
    let objects = [others.clone(), first, crowd];
    assert_contains(&check(&objects).route("first", "Accepted"), "False/LimitExceeded");

    let mut run = Run::start(&objects).await;
    assert_eq!(fetch(&run, "exact.test", "/").await, "");
    run.apply(&[others]).await;
    eventually("the other route serves", async || fetch(&run, "exact.test", "/").await.contains("200 OK")).await;
}

#[tokio::test]
async fn one_request_is_retried_a_hundred_times_at_most() {
    let log = Log::default();
    let app = log.backend("app", |_| axum::response::IntoResponse::into_response(http::StatusCode::CONFLICT)).await;
    let eager = with(rule("/", "app"), "retry", json!({"attempts": 150, "codes": [409], "backoff": "1ms"}));
    let run = Run::start(&[plain_gateway(), route("eager", &[], [eager]), app]).await;

    assert_eq!(run.get("exact.test", "/").await.status, 409);
    assert_eq!(log.all().len(), 101);
}

#[test]
fn what_a_proxy_repeats_it_repeats_once_a_second_at_most() {
    let backend =
        json!({"outlierDetection": {"ejectionTime": "1ms"}, "healthCheck": {"protocol": "TCP", "interval": "100ms"}});
    let keys = json!({"remote": {"url": "https://id.example.com/keys"}, "cacheDuration": "1ms"});
    let objects = [
        site_with([]),
        local_service("app", 1),
        on_gateway("TrafficPolicy", "eager", json!({"backend": backend})),
        on_gateway("SecurityPolicy", "tokens", json!({"jwt": {"providers": [{"name": "a", "jwks": keys}]}})),
    ];
    assert_eq!(check(&objects).code, 0);

    let config = finish(portico().args(["translate", "-f", "-"]), documents(&objects)).stdout;
    let periods = regex::Regex::new(r#""(\w*interval|cache_duration)": "([^"]*)""#).unwrap();
    let periods: std::collections::BTreeSet<_> =
        periods.captures_iter(&config).map(|found| found.extract().1).collect();
    assert_eq!(Vec::from_iter(periods), [["cache_duration", "1s"], ["interval", "1s"], ["no_traffic_interval", "1s"]]);
}
