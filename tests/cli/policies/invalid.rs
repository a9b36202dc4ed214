//! Policies that cannot be honoured.

use super::*;

fn keys(key: Value) -> Value {
    json!({"jwt": {"providers": [{"name": "a", "jwks": {"inline": json!({"keys": [key]}).to_string()}}]}})
}

fn remote(url: &str) -> Value {
    json!({"jwt": {"providers": [{"name": "a", "jwks": {"remote": {"url": url}}}]}})
}

/// Names the cases, checks that each is refused for its cause, and gives the answers of their rules.
async fn refuse(kind: &str, cases: &[(Value, &str)], others: Value) -> Vec<String> {
    let names: Vec<_> = (0..cases.len()).map(|index| format!("case-{index}")).collect();
    let policies: Vec<_> = names.iter().zip(cases).map(|(name, (spec, _))| (name.as_str(), spec.clone())).collect();
    let objects = [site(kind, &policies), others, backend("app").await];
    let checked = check(&objects);
    let run = Run::start(&objects).await;
    let mut answers = Vec::new();
    for (name, (_, cause)) in names.iter().zip(cases) {
        let refusal = verdict(&checked, name, "Accepted");
        assert!(refusal.starts_with("False/Invalid: spec.") && refusal.contains(cause), "{cause:?} in {refusal}");
        for host in HOSTS {
            answers.push(run.get(host, &format!("/{name}")).await.answer());
            assert_eq!(run.get(host, "/").await.answer(), "app", "{host}");
        }
    }
    assert_eq!(checked.code, 1);
    answers.dedup();
    answers
}

#[tokio::test]
async fn an_invalid_security_policy_makes_its_targets_answer_500() {
    let password = |name| json!({"basicAuth": {"secretRef": {"name": name}}});
    let point = "A".repeat(43);
    let cases = [
        (json!({"ipFilter": {"allow": ["10.0.0.0/33"]}}), "allow[0]: \"10.0.0.0/33\" is not an address"),
        (json!({"ipFilter": {"allow": [], "deny": ["::1"]}}), "allow: must have 1 to 4096 entries"),
        (json!({"ipFilter": {"deny": ["::ffff:10.0.0.1"]}}), "must be written as an IPv4 range"),
        (json!({"disable": ["jtw"]}), "disable[0]: \"jtw\" is not supported, only ipFilter"),
        (password("missing"), "Secret default/missing does not exist"),
        (password("twins"), "it has no key .htpasswd"),
        (password("bcrypt"), "line 2; use htpasswd -s"),
        (json!({"apiKey": {"secretRefs": [{"name": "twins"}]}}), "b has the same API key as a"),
        (
            json!({"externalAuth": {"protocol": "GRPC", "backendRef": {"name": "gone", "port": 80}}}),
            "Service default/gone does not exist",
        ),
        (keys(json!({"kty": "RSA", "n": "AQAB", "e": "AQAB"})), "keys[0]: an RSA key must have 2,048"),
        (keys(json!({"kty": "EC", "crv": "P-256", "x": point, "y": point})), "not a point on P-256"),
        (keys(json!({"kty": "oct", "k": point, "alg": "RS256"})), "alg must be one of HS256"),
        (remote("http://id.example.com/keys"), "must be https with a DNS name"),
        (remote("https://user:password@id.example.com/"), "url: not of the form"),
        (
            json!({"oidc": with(oidc::settings(json!({"url": "https://id.example.com"})), "callbackPath", "back")}),
            "must start with /",
        ),
    ];
    let secrets = [
        secret("bcrypt", json!({".htpasswd": format!("{}\nbob:$2y$05$abc", ALICE.0)})),
        secret("twins", json!({"a": "same", "b": "same"})),
        oidc::client_secret(),
    ];

    assert_eq!(refuse("SecurityPolicy", &cases, list(secrets)).await, ["500"]);
}

#[tokio::test]
async fn an_invalid_traffic_policy_is_left_out_and_the_next_one_decides() {
    let limit = |rule| json!({"rateLimit": {"local": {"rules": [rule]}}});
    let cases = [
        (limit(json!({"requests": 0, "unit": "Day"})), "requests: 0 is not between 1 and"),
        (limit(json!({"requests": 1, "unit": "Day", "per": [{"type": "Header"}]})), "per[0]: name: must be set"),
        (json!({"retry": {"backoff": "2s", "maxBackoff": "1s"}}), "maxBackoff: must not be shorter"),
        (json!({"retry": {"codes": [200]}}), "codes[0]: 200 is not between 400 and 599"),
        (json!({"timeouts": {"idle": "soon"}}), "idle: \"soon\" is not a duration"),
        (json!({"backend": {"connectTimeout": "0s"}}), "connectTimeout: must not be zero"),
        (json!({"backend": {"loadBalancing": {"algorithm": "ConsistentHash"}}}), "hashOn: must be set"),
        (
            json!({"backend": {"healthCheck": {"protocol": "TCP", "timeout": "1h"}}}),
            "timeout: must not be longer than 10s",
        ),
        (
            json!({"directResponse": {"status": 200, "body": "é".repeat(2049)}}),
            "body: must not be longer than 4096 bytes",
        ),
        (
            json!({"directResponse": {"status": 200, "contentType": "a\r\nb: c"}}),
            "contentType: the value contains a line break",
        ),
        (json!({"errorPages": [{"codes": [], "body": "a"}]}), "codes: must have 1 to 64 entries"),
        (json!({"fault": {"abort": {"status": 500, "percent": 101}}}), "percent: 101 is not between 0 and 100"),
        (json!({"maxRequestBodyBytes": -1}), "must be at least 1"),
    ];

    assert_eq!(refuse("TrafficPolicy", &cases, list(json!([]))).await, ["app"]);
}

#[tokio::test]
async fn a_broken_policy_on_a_gateway_closes_routes_that_have_good_ones() {
    let broken = on_gateway("SecurityPolicy", "broken", basic_auth());
    let objects = [site("SecurityPolicy", &[("own", json!({"disable": ["basicAuth"]}))]), broken, backend("app").await];
    let run = Run::start(&objects).await;

    for host in HOSTS {
        assert_eq!([run.get(host, "/own").await.answer(), run.get(host, "/").await.answer()], ["500", "500"], "{host}");
    }
    let checked = check(&objects);
    assert_contains(&verdict(&checked, "broken", "ResolvedRefs"), "False/InvalidReference: spec.basicAuth: secretRef");
    assert_contains(&checked.route("any", "Programmed"), "False/InvalidPolicy: SecurityPolicy default/broken");
}

#[test]
fn an_invalid_client_policy_names_its_field() {
    for (spec, cause) in [
        (json!({"tls": {"maxVersion": "1.1"}}), "spec.tls: maxVersion: must not be below minVersion"),
        (json!({"tls": {"curves": ["P-256", "P-256"]}}), "spec.tls: curves[1]: P-256 is given twice"),
        (json!({"forwardedFor": {}}), "spec.forwardedFor: exactly one of"),
        (json!({"http2": {"streamWindowBytes": 1}}), "spec.http2: streamWindowBytes: 1 is not between 65535 and"),
        (
            json!({"headers": {"remove": ["X-Portico-Scope"]}}),
            "spec.headers: remove[0]: the header x-portico-scope cannot",
        ),
    ] {
        let checked = check(&[plain_gateway(), on_gateway("ClientPolicy", "clients", spec)]);
        assert_contains(&verdict(&checked, "clients", "Accepted"), &format!("False/Invalid: {cause}"));
    }
    let checked = check(&[site_with([]), on_route("ClientPolicy", "clients", "any", json!({}))]);
    assert_contains(&verdict(&checked, "clients", "Accepted"), "attaches to a Gateway or ListenerSet");
}

#[test]
fn a_misspelt_field_is_refused_with_its_place() {
    let objects = [on_gateway("SecurityPolicy", "typo", json!({"ipFilter": {"alow": ["10.0.0.0/8"]}}))];

    let outcome = finish(portico().args(["check", "-f", "-"]), documents(&objects));

    assert_eq!(outcome.code, 2);
    assert_contains(&outcome.stderr, "SecurityPolicy typo: spec.ipFilter.alow: unknown field");
}
