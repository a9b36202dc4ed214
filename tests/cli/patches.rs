//! EnvoyPatchPolicy.

use crate::support::*;

const ENABLED: [&str; 2] = ["--extensions", "{patchPolicies: true}"];
const TABLE: &str = "28080/a.test";

fn patch_policy(name: &str, priority: i32, patches: impl Into<Value>) -> Value {
    let target = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": GATEWAY});
    let spec = json!({"targetRefs": [target], "priority": priority, "patches": patches.into()});
    with(object("EnvoyPatchPolicy", name, spec), "apiVersion", "portico.dev/v1")
}

fn on_table(op: &str, path: &str, value: Value) -> Value {
    json!({"type": "RouteConfiguration", "name": TABLE, "op": op, "path": path, "value": value})
}

fn set_header(path: &str, name: &str, value: &str) -> Value {
    on_table("add", &format!("{path}/response_headers_to_add"), json!([{"header": {"key": name, "value": value}}]))
}

async fn app() -> Value {
    list([plain_gateway(), backend("app").await, route("app", &["a.test"], [rule("/", "app")])])
}

async fn start(objects: &[Value]) -> (Run, String) {
    let mut run = Run::spawn(objects, own_address(), &ENABLED);
    let output = run.wait_for("Serving").await;
    (run, output)
}

#[tokio::test]
async fn patches_apply_by_priority_reach_into_filters_add_clusters_and_go_with_their_policy() {
    let address = json!({"socket_address": {"address": "127.0.0.1", "port_value": echo_server("added").await}});
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address}}]}]);
    let cluster = json!({"name": "added", "load_assignment": {"cluster_name": "added", "endpoints": endpoints}});
    let manager = "/filter_chains/0/filters/0/typed_config";
    let wide = [
        json!({"type": "Cluster", "name": "added", "op": "add", "path": "", "value": cluster}),
        on_table("add", "/virtual_hosts/0/routes/0", json!({"match": {"path": "/new"}, "route": {"cluster": "added"}})),
        json!({"type": "Listener", "name": "tcp/28080", "op": "add", "path": format!("{manager}/via"), "value": "patched"}),
    ];
    let app = app().await;
    let (mut run, _) = start(&[
        app.clone(),
        patch_policy("a-last", 5, [set_header("", "x-winner", "last")]),
        patch_policy("b-first", -5, [set_header("", "x-winner", "first")]),
        patch_policy("wide", 0, wide),
    ])
    .await;

    let reply = run.get("a.test", "/new").await;
    assert_eq!([reply.answer(), reply.header("x-winner"), reply.header("via")], ["added", "last", "patched"]);
    run.apply(&[app]).await;
    let reply = run.get("a.test", "/new").await;
    assert_eq!([reply.answer(), reply.header("x-winner"), reply.header("via")], ["app", "", ""]);
}

#[tokio::test]
async fn a_policy_that_envoy_rejects_is_left_out_and_the_others_and_later_edits_apply() {
    let policies = list([
        patch_policy("before", 0, [set_header("", "x-before", "1")]),
        patch_policy("rejected", 1, [set_header("/virtual_hosts/0", "x-bad", "%NO_SUCH_OPERATOR%")]),
        patch_policy("after", 2, [set_header("/virtual_hosts/0/routes/0", "x-after", "1")]),
    ]);
    let (mut run, output) = start(&[app().await, policies.clone()]).await;

    let verdict = output.rsplit_once("FAILED").unwrap().1;
    assert_contains(verdict, "EnvoyPatchPolicy default/rejected");
    assert_contains(verdict, &format!("Accepted=False (ProxyRejected): a proxy rejected {TABLE}"));
    assert_contains(verdict, "NO_SUCH_OPERATOR");
    let reply = run.get("a.test", "/").await;
    assert_eq!([reply.answer(), reply.header("x-before"), reply.header("x-after")], ["app", "1", "1"]);

    let moved = route("app", &["a.test"], [rule("/", "next")]);
    run.apply(&[plain_gateway(), backend("next").await, moved, policies]).await;
    let reply = run.get("a.test", "/").await;
    assert_eq!([reply.answer(), reply.header("x-after")], ["next", "1"]);
}

#[tokio::test]
async fn a_policy_that_fails_is_left_out_whole_and_says_why() {
    let app = app().await;
    let copy =
        |path: String| json!({"type": "RouteConfiguration", "name": TABLE, "op": "copy", "from": "", "path": path});
    let eds = json!({"name": "new", "type": "EDS"});
    let cases = [
        (vec![on_table("replace", "/nothing/here", json!(1))], "spec.patches[1]: replace at \"/nothing/here\""),
        (vec![on_table("test", "/name", json!("other"))], "spec.patches[1]: test at \"/name\": value did not match"),
        (vec![on_table("add", "/no_such_field", json!(1))], "no_such_field"),
        (vec![on_table("replace", "/name", json!("other"))], "its field `name` must be"),
        (vec![with(on_table("remove", "/a", Value::Null), "name", "1/b")], "no RouteConfiguration named \"1/b\""),
        (vec![with(on_table("remove", "/a", Value::Null), "type", "Secret")], "\"Secret\" is not Listener"),
        (vec![json!({"type": "Cluster", "name": "new", "op": "add", "path": "", "value": eds})], "of type EDS"),
        ((0..100).map(|index| copy(format!("/copy{index}"))).collect(), "bytes that may be copied"),
        ((0..100).map(|_| copy("/inner".into())).collect(), "nested more than 64 deep"),
    ];
    let policy = |(index, (bad, _)): (usize, &(Vec<Value>, &str))| {
        patch_policy(&format!("p{index}"), 0, [&[set_header("", "x-partial", "1")], &bad[..]].concat())
    };
    let input = documents(&[app, list(cases.iter().enumerate().map(policy).collect::<Vec<_>>())]);

    let checked = finish(portico().args(["check", "-f", "-"]).args(ENABLED), &input);
    assert_eq!((checked.code, checked.stdout.matches("Accepted=False (Invalid)").count()), (1, cases.len()));
    cases.iter().for_each(|(_, cause)| assert_contains(&checked.stdout, cause));
    let translated = finish(portico().args(["translate", "-f", "-"]).args(ENABLED), &input).stdout;
    assert!(translated.contains(TABLE) && !translated.contains("x-partial"), "{translated}");
}

#[tokio::test]
async fn policies_have_no_effect_until_they_are_enabled() {
    let input = documents(&[app().await, patch_policy("one", 0, [set_header("", "x-patched", "1")])]);
    let output = |arguments: &[&str]| finish(portico().args(arguments).args(["-f", "-"]), &input);

    assert_contains(&output(&["check"]).stdout, "Accepted=False (Disabled): spec.extensions.patchPolicies");
    assert!(!output(&["translate"]).stdout.contains("x-patched"));
    assert_contains(&output(&["check", ENABLED[0], ENABLED[1]]).stdout, "ok       EnvoyPatchPolicy default/one");
    assert_contains(&output(&["translate", ENABLED[0], ENABLED[1]]).stdout, "x-patched");
    assert_contains(&output(&["check", ENABLED[0], "{patchPolicy: true}"]).stderr, "unknown field `patchPolicy`");
}
