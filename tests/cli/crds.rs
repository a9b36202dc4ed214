//! `portico check` refuses what an API server with the CRDs would.

use crate::support::*;

fn summary(objects: &[Value]) -> Outcome {
    finish(portico().args(["check", "-f", "-"]), documents(objects))
}

fn own(kind: &str, spec: Value) -> Value {
    with(object(kind, "x", spec), "apiVersion", "portico.dev/v1")
}

#[track_caller]
fn assert_refused(object: Value, expected: &str) {
    let outcome = summary(&[object]);
    assert_eq!(outcome.code, 2, "{expected}: {outcome:?}");
    assert_contains(&outcome.stderr, expected);
}

fn record(field: &str, value: Value) -> Value {
    let spec = json!({"dnsName": "a.example.com", "recordType": "CNAME", "targets": ["b.example.com"]});
    own("DNSRecord", with(spec, field, value))
}

fn zone(field: &str, value: Value) -> Value {
    let spec = json!({"domain": "example.com", "allowedNamespaces": {"from": "All"}, "provider": {"builtIn": {}}});
    own("DNSZone", with(spec, field, value))
}

#[test]
fn porticos_kinds_are_held_to_their_schemas() {
    assert_eq!(summary(&[record("recordTTL", json!(60)), zone("dryRun", json!(true))]).code, 0);
    let twice = json!([{"name": "a.example.com", "namespace": "a"}, {"name": "a.example.com", "namespace": "b"}]);
    for (object, expected) in [
        (record("recordTTL", json!(-1)), "DNSRecord x: spec.recordTTL: -1 is out of range: expected 0 to 2147483647"),
        (record("recordTTL", json!("60")), "spec.recordTTL: expected a whole number, found a string"),
        (record("recordType", json!("MX")), "spec.recordType: expected one of `A`, `AAAA`, `CNAME`, found `MX`"),
        (record("targets", json!([])), "spec.targets: expected 1 to 16 entries, found 0"),
        (record("targets", json!([""])), "spec.targets[0]: expected 1 to 254 characters, found 0"),
        (record("dnsName", json!("a b")), "spec.dnsName: expected a string that matches"),
        (record("dnsName", Value::Null), "spec: the required field `dnsName` is missing"),
        (zone("provider", json!({})), "spec.provider: expected exactly one, found 0"),
        (zone("takeOver", twice), "spec.takeOver[1].name: a duplicate"),
        (own("ControlPlane", json!({"replica": 2})), "spec.replica: unknown field; did you mean `replicas`?"),
        (own("ControlPlaneRevision", json!({"controllerName": "a"})), "the required field `image` is missing"),
    ] {
        assert_refused(object, expected);
    }
}

#[test]
fn cel_rules_are_evaluated_and_reported_at_their_line() {
    let selecting = |operator: &str| {
        let selector = json!({"matchExpressions": [{"key": "team", "operator": operator}]});
        own("ControlPlane", json!({"watchedNamespaces": {"selector": selector}}))
    };
    assert_eq!(summary(&[selecting("Exists")]).code, 0);
    assert_refused(selecting("In"), "spec.watchedNamespaces: selector.matchExpressions: the operator is In or NotIn");
    assert_refused(record("targets", json!(["a.test", "b.test"])), "spec: a CNAME has exactly one target");
    assert_refused(zone("allowedNamespaces", json!({"from": "Selector"})), "spec.allowedNamespaces: set selector when");

    let text = "apiVersion: portico.dev/v1\nkind: GatewayParameters\nmetadata: {name: p}\nspec:\n  proxy:\n    \
                replicas: 2\n    autoscaling: {maxReplicas: 3}";
    let outcome = finish(portico().args(["check", "-f", "-"]), text);
    assert_eq!(outcome.code, 1);
    assert_contains(&outcome.stdout, "FAILED   GatewayParameters default/p");
    assert_contains(&outcome.stdout, "an API server would refuse line 5: spec.proxy: ");
}

#[test]
fn a_policy_that_its_crd_refuses_fails_alone() {
    let policy = own("TrafficPolicy", json!({"targetRefs": []}));
    let outcome = summary(&[plain_gateway(), policy]);
    assert_eq!((outcome.code, outcome.stdout.lines().last()), (1, Some("1 ok, 1 failed, 0 skipped")));
    assert_contains(&outcome.stdout, "an API server would refuse line 4: spec.targetRefs: expected 1 to ");
}

#[test]
fn the_limits_of_a_connection_route_depend_on_its_version() {
    let rule = json!({"backendRefs": [{"name": "app", "port": 80}]});
    for (kind, spec, expected) in [
        ("TCPRoute", json!({"rules": [rule, rule]}), "spec.rules: expected exactly one, found 2"),
        ("UDPRoute", json!({"rules": [rule, rule]}), "spec.rules: expected exactly one, found 2"),
        ("TLSRoute", json!({"rules": [rule]}), "spec: the required field `hostnames` is missing"),
    ] {
        let route = object(kind, "db", spec);
        let older = with(route.clone(), "apiVersion", "gateway.networking.k8s.io/v1alpha2");
        assert_eq!(summary(&[older]).stderr, "");
        assert_refused(route, expected);
    }
}

#[test]
fn a_set_may_not_repeat_an_entry() {
    let filters = [filter("RequestHeaderModifier", json!({"remove": ["x-a", "x-b", "x-a"]}))];
    assert_refused(route("shop", &[], [json!({"filters": filters})]), "remove[2]: a duplicate of an earlier entry");
}

#[test]
fn a_placeholder_is_named_as_the_cause() {
    let hint = "substitute the `${…}` placeholder first";
    assert_refused(route("shop", &["shop.${ZONE}"], [rule("/", "app")]), hint);
    assert_refused(service("app", json!({"ports": [{"port": "${PORT}"}]})), hint);
    assert_refused(record("dnsName", json!("${NAME}")), hint);
}

#[test]
fn a_secret_that_sops_encrypted_is_skipped_with_a_warning() {
    let data = json!({"tls.key": "ENC[AES256_GCM,data:eA==,type:str]"});
    let secret = with(with(tls_secret("site", "", ""), "data", data), "sops", json!({"version": "3.10.1"}));

    let outcome = summary(&[plain_gateway(), secret]);

    let warning = "warning: <stdin>:4: Secret site is encrypted with SOPS, and is skipped\n";
    assert_eq!((outcome.code, &*outcome.stderr), (0, warning));
}

#[test]
fn a_conflicted_listener_still_reports_its_missing_certificate() {
    let checked = check(&[gateway(["a", "b"].map(|name| https_listener(name, "shop.example.com", "absent")))]);
    for name in ["a", "b"] {
        assert_contains(&checked.listener(name, "Conflicted"), "True/HostnameConflict");
        assert_contains(&checked.listener(name, "ResolvedRefs"), "False/InvalidCertificateRef");
    }
}
