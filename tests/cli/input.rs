//! Files as people save them, and what is said about their mistakes.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

const SAMPLE: &str = "\
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: portico
  listeners:
    - name: http
      port: 8080
      protocol: HTTP
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs:
    - name: edge
  hostnames: [shop.example.com]
  rules:
    - matches:
        - headers:
            - name: x-city
              value: Zürich
      backendRefs:
        - name: app
          port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  ports:
    - port: 80
";

fn check_text(text: impl AsRef<[u8]>) -> Outcome {
    finish(portico().args(["check", "-o", "json", "-f", "-"]), text)
}

fn check_paths(folder: &TempDir, arguments: &[&str]) -> Outcome {
    finish(portico().current_dir(folder).args(["check", "-o", "json"]).args(arguments), "")
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, expected: &str) {
    let outcome = check_text(text);
    assert_eq!((outcome.code, &*outcome.stdout), (2, ""), "{expected}: {outcome:?}");
    assert_contains(&outcome.stderr, expected);
}

#[test]
fn every_way_of_saving_the_same_objects_gives_the_same_result() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(SAMPLE).unwrap();
    let pretty = |value: &Value| serde_json::to_string_pretty(value).unwrap();
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<u8>>();
    let utf32 = |text: &str, unit: fn(u32) -> [u8; 4]| text.chars().map(u32::from).flat_map(unit).collect::<Vec<u8>>();
    let marked = format!("\u{feff}{SAMPLE}");
    let unrelated = "---\napiVersion: networking.istio.io/v1\nkind: Gateway\nmetadata: {name: edge}\nspec: {servers: []}\n\
                     ---\napiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
    let typed_list = |object: &Value| {
        let kind = format!("{}List", object["kind"].as_str().unwrap());
        let item = json!({"metadata": object["metadata"], "spec": object["spec"]});
        json!({"apiVersion": object["apiVersion"], "kind": kind, "metadata": {"resourceVersion": "1"}, "items": [item]})
    };
    let from_a_cluster = SAMPLE
        .replace(
            "metadata:\n",
            "status: {new: [1]}\nmetadata:\n  namespace: default\n  creationTimestamp: null\n  managedFields: [{}]\n",
        )
        .replace("  rules:\n", "  useDefaultGateways:\n  rules:\n");
    let with_anchors = SAMPLE
        .replace(
            "metadata:\n  name: shop",
            "status: {a: &app {name: other, port: 80}, b: &edge edge}\nmetadata:\n  name: shop",
        )
        .replace("- name: edge", "- name: *edge")
        .replace("- name: app\n          port: 80", "- name: app\n          <<: *app");
    let variants: [(&str, Vec<u8>); 23] = [
        ("CRLF", SAMPLE.replace('\n', "\r\n").into()),
        ("BOM", marked.clone().into()),
        ("BOM in joined files", SAMPLE.replace("---\n", "---\n\u{feff}").into()),
        ("UTF-16 LE", utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16 BE", utf16(&marked, u16::to_be_bytes)),
        ("UTF-16 without BOM", utf16(SAMPLE, u16::to_le_bytes)),
        ("UTF-16 BE without BOM", utf16(SAMPLE, u16::to_be_bytes)),
        ("UTF-32 LE", utf32(&marked, u32::to_le_bytes)),
        ("UTF-32 BE", utf32(&marked, u32::to_be_bytes)),
        ("UTF-32 without BOM", utf32(SAMPLE, u32::to_le_bytes)),
        ("Latin-1 in a comment", [b"# Z\xfcrich\n", SAMPLE.as_bytes()].concat()),
        ("comments", SAMPLE.replace('\n', " # note\n\n").into()),
        ("empty documents", format!("---\n# none\n---\n{}...\n---\n---", SAMPLE.replace("---", "---\n---")).into()),
        ("no final newline", SAMPLE.trim_end().into()),
        ("unrelated kinds", format!("{SAMPLE}{unrelated}").into()),
        ("an exact repeat", format!("{SAMPLE}---\n{SAMPLE}").into()),
        ("anchors", with_anchors.into()),
        ("from a cluster", from_a_cluster.into()),
        ("List", serde_saphyr::to_string(&list(objects.clone())).unwrap().into()),
        ("typed lists", documents(&objects.iter().map(typed_list).collect::<Vec<_>>()).into()),
        (
            "JSON with tabs and escapes",
            pretty(&list(objects.clone())).replace("  ", "\t").replace('ü', "\\u00fc").replace('/', "\\/").into(),
        ),
        ("JSON array", pretty(&objects.clone().into()).into()),
        ("JSON stream", objects.iter().map(pretty).collect::<String>().into()),
    ];

    let expected = check_text(SAMPLE);
    assert_eq!(expected.code, 0, "{expected:?}");
    assert_contains(&expected.stdout, "Zürich");
    for (name, text) in variants {
        let outcome = check_text(text);
        assert_eq!((outcome.code, &*outcome.stderr, &outcome.stdout), (0, "", &expected.stdout), "{name}");
    }
}

#[test]
fn json_may_hold_surrogate_pairs_and_characters_that_yaml_forbids() {
    let mut gateway = plain_gateway();
    gateway["metadata"]["annotations"] = json!({"note": "SMILE\u{7f}\u{85}"});
    assert_contains(&check_text(gateway.to_string().replace("SMILE", r"\ud83d\ude00")).stdout, "😀\u{7f}\u{85}");
}

#[test]
fn a_mistake_is_reported_with_its_line_and_field() {
    for (right, wrong, expected) in [
        (
            "backendRefs",
            "backendRef",
            "25: HTTPRoute shop: spec.rules[0].backendRef: unknown field; did you mean `backendRefs`?",
        ),
        ("hostnames", "hostNames", "19: HTTPRoute shop: spec.hostNames: unknown field; did you mean `hostnames`?"),
        ("  ports:", "  prots:", "34: Service app: spec.prots: unknown field; did you mean `ports`?"),
        ("  name: shop", "  name: shop\n  lables: {}", "16: HTTPRoute shop: metadata.lables: unknown field"),
        ("  rules:", "rules:", "20: HTTPRoute shop: rules: unknown field"),
        ("      protocol: HTTP\n", "", "8: Gateway edge: spec.listeners[0]: the required field `protocol` is missing"),
        ("  name: shop", "  labels: {}", "14: HTTPRoute: metadata: the required field `name` is missing"),
        ("- port: 80", "- name: web", "35: Service app: spec.ports[0]: the required field `port` is missing"),
        ("8080", "'8080'", "9: Gateway edge: spec.listeners[0].port: expected a whole number, found a string"),
        ("8080", "80800", "9: Gateway edge: spec.listeners[0].port: 80800 is out of range: expected 1 to 65535"),
        ("8080", "0", "9: Gateway edge: spec.listeners[0].port: 0 is out of range"),
        (
            "Zürich",
            "no",
            "24: HTTPRoute shop: spec.rules[0].matches[0].headers[0].value: expected a string, found a boolean; put it in quotes",
        ),
        (
            "[shop.example.com]",
            "shop.example.com",
            "19: HTTPRoute shop: spec.hostnames: expected a list, found a string",
        ),
        (
            "shop.example.com",
            "Shop.example.com",
            "19: HTTPRoute shop: spec.hostnames[0]: expected a lower-case hostname",
        ),
        ("name: shop", "name: my_shop", "15: HTTPRoute my_shop: metadata.name: expected a name"),
        (
            "x-city",
            "\"x\\e[2Jcity\"",
            "23: HTTPRoute shop: spec.rules[0].matches[0].headers[0].name: expected an HTTP token, found `x\\u{1b}[2Jcity`",
        ),
        ("kind: HTTPRoute", "kind: HttpRoute", "13: HttpRoute shop: kind: unknown kind; did you mean `HTTPRoute`?"),
        ("kind: HTTPRoute", "Kind: HTTPRoute", "13: Kind: unknown field; did you mean `kind`?"),
        ("kind: HTTPRoute", "kind: TCPRoute", "19: TCPRoute shop: spec.hostnames: unknown field for this kind"),
        (
            ".io/v1\nkind: Gateway",
            ".io/v2\nkind: Gateway",
            "1: Gateway edge: apiVersion: expected gateway.networking.k8s.io/v1",
        ),
        ("apiVersion: v1", "apiVersion: core/v1", "29: Service app: apiVersion: expected v1"),
        ("---\napiVersion: v1", "apiVersion: v1", "28: duplicate field `apiVersion`; is a `---` missing before it?"),
        ("[shop.example.com]", "\n    - *.example.com", "20: not valid YAML or JSON"),
        ("    - name: http", "\t- name: http", "8: not valid YAML or JSON"),
        (
            "HTTP\n",
            "HTTP\n    - {name: http, port: 81, protocol: HTTP}\n",
            "11: Gateway edge: spec.listeners[1].name: a duplicate",
        ),
    ] {
        assert_refused(SAMPLE.replace(right, wrong), &format!("<stdin>:{expected}"));
    }
}

#[test]
fn a_slip_in_a_lists_kind_does_not_hide_its_items() {
    for (kind, expected) in [("LIST", "did you mean `List`?"), ("List ", "not allowed"), ("Ｌｉｓｔ", "not allowed")]
    {
        assert_refused(with(list([plain_gateway()]), "kind", kind).to_string(), expected);
    }
}

#[test]
fn a_syntax_error_with_a_common_cause_names_it() {
    assert_refused(SAMPLE.replace("[shop.example.com]", "[*.example.com]"), "put a wildcard hostname in quotes");
    assert_refused(SAMPLE.replace("8080", "{{ .Values.port }}"), "template");
    assert_refused(SAMPLE.replacen(": ", ":\u{a0}", 1), "no-break spaces");
    assert_refused(format!("```yaml\n{SAMPLE}```"), "Markdown fence");
}

#[test]
fn mistakes_in_all_objects_are_reported_at_once() {
    let outcome = check_text(SAMPLE.replace("port:", "prt:").replace("hostnames", "hosts"));
    let lines: Vec<&str> = outcome.stderr.lines().map(|line| line.split(':').nth(1).unwrap()).collect();
    assert_eq!(lines, ["8", "9", "19", "27", "35", "35"], "{}", outcome.stderr);
}

#[test]
fn porticos_own_kinds_are_checked_too() {
    let parameters =
        "apiVersion: portico.dev/v1\nkind: GatewayParameters\nmetadata: {name: p}\nspec:\n  proxy: {replica: 2}";
    assert_refused(
        parameters,
        "<stdin>:5: GatewayParameters p: spec.proxy.replica: unknown field; did you mean `replicas`?",
    );
}

#[test]
fn two_different_objects_of_one_name_are_refused() {
    let text = format!("{SAMPLE}---\n{}", SAMPLE.replace("8080", "8081"));
    assert_refused(text, "<stdin>:37: Gateway default/edge: metadata.name: a duplicate of the object at <stdin>:1");
}

#[test]
fn a_value_in_another_encoding_is_refused_rather_than_misread() {
    let latin1: Vec<u8> = SAMPLE.chars().map(|character| character as u8).collect();
    assert_refused(latin1, "<stdin>:24: this value is not valid UTF-8");
}

#[test]
fn a_message_never_quotes_a_secrets_value() {
    for data in ["data: {tls.key: hunter2!}", "data: hunter2", "stringData: [hunter2]", "stringData: {a: \"hunter2}"] {
        let outcome = check_text(format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{data}"));
        assert!(outcome.code == 2 && !outcome.stderr.contains("hunter2"), "{outcome:?}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let doubling: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    assert_refused(format!("a0: &a0 x\n{doubling}"), "aliases expand to more than the limit of 16 MiB");
    let deepening: String = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    for text in ["[".repeat(100_000), "- ".repeat(100_000), format!("a0: &a0 x\n{deepening}")] {
        assert_refused(text, "deeper than the limit of 100 levels");
    }
    assert_refused("a: &a [*a]", "<stdin>:1: ");
    assert_refused(vec![b'#'; 33 << 20], "<stdin>: the file is larger than the limit of 32 MiB");
}

#[test]
fn a_folder_is_searched_in_depth_for_manifests_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    let [gateway, route, service] = SAMPLE.split("---\n").collect::<Vec<_>>()[..] else { panic!() };
    fs::create_dir_all(folder.path().join("apps/my shop")).unwrap();
    for (name, text) in [
        ("gateway.YAML", gateway),
        ("apps/my shop/route.yml", route),
        ("apps/service.yaml", service),
        ("apps/values.yaml", "replicas: 2"),
        ("README.md", "a: b: c"),
        (".#gateway.yaml", "a: b: c"),
        ("gateway.yaml~", "a: b: c"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    std::os::unix::fs::symlink("..", folder.path().join("apps/loop")).unwrap();

    let expected = check_text(SAMPLE).stdout;
    for arguments in [
        &["-f", "."][..],
        &["-f", "gateway.YAML", "-f", "."],
        &["-f", "gateway.YAML", "apps/service.yaml", "apps/my shop"],
    ] {
        let outcome = check_paths(&folder, arguments);
        assert_eq!((outcome.code, &*outcome.stderr, &outcome.stdout), (0, "", &expected), "{arguments:?}");
    }
}

#[test]
fn a_path_that_holds_no_manifest_is_named() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("notes.txt"), "replicas: 2").unwrap();
    for (path, expected) in [
        ("missing.yaml", "missing.yaml: No such file"),
        ("notes.txt", "notes.txt:1: the required field `apiVersion` is missing"),
        (".", ".: there is no .yaml, .yml or .json file"),
    ] {
        let outcome = check_paths(&folder, &["-f", path]);
        assert_eq!(outcome.code, 2);
        assert_contains(&outcome.stderr, expected);
    }
}
