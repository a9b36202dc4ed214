//! `portico check`.

use crate::support::*;

fn app() -> Value {
    service("app", json!({"ports": [{"port": 80}]}))
}

fn summary(objects: &[Value]) -> Outcome {
    finish(portico().args(["check", "-f", "-"]), documents(objects))
}

#[test]
fn accepted_objects_exit_with_0_and_carry_their_status() {
    let objects = [plain_gateway(), route("shop", &[], [rule("/", "app")]), app()];
    let checked = check(&objects);
    assert_eq!(checked.code, 0);
    assert_eq!(checked.status(GATEWAY)["listeners"][0]["attachedRoutes"], 1);
    let parent = &checked.status("shop")["parents"][0];
    assert_eq!(parent["controllerName"], "portico.dev/gateway-controller");
    assert_eq!(parent["parentRef"], json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": GATEWAY}));
    assert!(checked.items.iter().all(|item| item["metadata"]["namespace"] == "default"));
    let expected = "ok       Gateway default/edge\nok       HTTPRoute default/shop\n2 ok, 0 failed, 0 skipped\n";
    assert_eq!(summary(&objects).stdout, expected);
}

#[test]
fn an_unresolved_reference_exits_with_1_and_says_where() {
    let outcome = summary(&[plain_gateway(), route("shop", &[], [rule("/", "app")])]);
    assert_eq!(outcome.code, 1);
    assert_contains(&outcome.stdout, "FAILED   HTTPRoute default/shop (<stdin>:4)");
    assert_contains(
        &outcome.stdout,
        "on Gateway edge: ResolvedRefs=False (BackendNotFound): spec.rules[0].backendRefs[0]",
    );
}

#[test]
fn a_parent_or_class_that_is_not_in_the_files_is_a_failure() {
    let outcome = summary(&[route("shop", &[], [rule("/", "app")]), app()]);
    assert_eq!(outcome.code, 1);
    assert_contains(&outcome.stdout, "spec.parentRefs[0]: Gateway default/edge is not in the files");

    let mut misspelt = plain_gateway();
    misspelt["spec"]["gatewayClassName"] = json!("porticoo");
    let outcome = summary(&[misspelt]);
    assert_eq!(outcome.code, 1);
    assert_contains(&outcome.stdout, "spec.gatewayClassName: GatewayClass porticoo is not in the files");
}

#[test]
fn another_controllers_objects_are_skipped_unless_its_name_is_given() {
    let class = object("GatewayClass", "portico", json!({"controllerName": "example.com/other"}));
    let objects = [class, plain_gateway(), route("shop", &[], [rule("/", "missing")])];
    let outcome = summary(&objects);
    assert_eq!((outcome.code, outcome.stdout.lines().last()), (0, Some("0 ok, 0 failed, 3 skipped")));

    let outcome =
        finish(portico().args(["check", "--controller-name", "example.com/other", "-f", "-"]), documents(&objects));
    assert_eq!((outcome.code, outcome.stdout.lines().last()), (1, Some("2 ok, 1 failed, 0 skipped")));
}

#[test]
fn a_secret_may_be_given_as_text_or_as_wrapped_base64_and_is_never_printed() {
    let (chain, key) = Pki::new().usual_leaf("leaf");
    let mut wrapped = tls_secret("wrapped", &chain, &key);
    let encoded = wrapped["data"]["tls.key"].as_str().unwrap().to_owned();
    wrapped["data"]["tls.key"] = json!(format!("{}\n{}\n", &encoded[..76], &encoded[76..]));
    let text = with(tls_secret("text", "old", "old"), "stringData", json!({"tls.crt": chain, "tls.key": key}));
    let listeners = [https_listener("a", "a.example.com", "wrapped"), https_listener("b", "b.example.com", "text")];

    let checked = check(&[gateway(listeners), wrapped, text]);

    assert_eq!(checked.code, 0);
    assert_eq!(checked.items.iter().map(|item| &item["kind"]).collect::<Vec<_>>(), ["Gateway"]);
}

#[test]
fn creation_times_are_compared_across_time_zones() {
    let policy = |name: &str, created: &str| {
        let validation = json!({"wellKnownCACertificates": "System", "hostname": "example.com"});
        let spec = json!({"targetRefs": [{"group": "", "kind": "Service", "name": "app"}], "validation": validation});
        with(object("BackendTLSPolicy", name, spec), "metadata", json!({"name": name, "creationTimestamp": created}))
    };
    let (newer, older) = (policy("a", "2025-01-01T09:00:00Z"), policy("b", "2025-01-01T10:00:00+02:00"));
    let checked = check(&[plain_gateway(), route("shop", &[], [rule("/", "app")]), app(), newer, older]);
    let reason = |name| &checked.status(name)["ancestors"][0]["conditions"][0]["reason"];
    assert_eq!([reason("a"), reason("b")], ["Conflicted", "Accepted"]);
}

#[test]
fn the_manuals_example_is_accepted() {
    let example = include_str!("../../docs/cli.md").split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    let outcome = finish(portico().args(["check", "-f", "-"]), example);
    assert_eq!((outcome.code, outcome.stdout.lines().last()), (0, Some("2 ok, 0 failed, 0 skipped")));
}

#[test]
fn empty_input_is_refused_and_an_empty_file_beside_others_is_pointed_out() {
    for empty in [&b""[..], b" \n", b"\xff\xfe\r\0\n\0"] {
        let outcome = finish(portico().args(["check", "-f", "-"]), empty);
        assert_eq!((outcome.code, &*outcome.stderr), (2, "<stdin>: it is empty\n"));
    }
    let outcome = finish(portico().args(["check", "-f", "-", "/dev/null"]), documents(&[plain_gateway()]));
    assert_eq!((outcome.code, &*outcome.stderr), (0, "warning: /dev/null is empty\n"));
}
