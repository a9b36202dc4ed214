//! `portico explain -f`, and how the commands for a cluster fail without one.

use crate::support::*;

fn explain(objects: &[Value], arguments: &[&str]) -> Outcome {
    finish(portico().arg("explain").args(arguments).args(["-f", "-"]), documents(objects))
}

fn site() -> Vec<Value> {
    let (chain, key) = Pki::new().usual_leaf("site");
    let listeners = [http_listener("http", Some("*.example.com")), https_listener("https", "*.example.com", "site")];
    let split = json!([{"name": "app", "port": 80, "weight": 3}, {"name": "next", "port": 80, "weight": 1}]);
    let rules = [
        with(rule("/cart", "app"), "backendRefs", split),
        matching(json!({"path": {"value": "/cart"}, "method": "POST"}), "app"),
        rule("/", "app"),
        rule("/idle", "idle"),
        rule("/gone", "gone"),
    ];
    let spec = json!({"targetRefs": [{"kind": "HTTPRoute", "name": "shop"}], "ipFilter": {"allow": ["10.0.0.0/8"]}});
    vec![
        gateway(listeners),
        tls_secret("site", chain, key),
        route("shop", &["shop.example.com", "a.b.example.com"], rules),
        with(object("SecurityPolicy", "office", spec), "apiVersion", "portico.dev/v1"),
        list([local_service("app", 1), local_service("next", 2), service("idle", json!({"ports": [{"port": 80}]}))]),
    ]
}

#[test]
fn it_shows_the_winner_why_each_rival_lost_the_policies_and_the_backends() {
    let outcome = explain(&site(), &[&format!("https://shop.example.com:{HTTPS}/cart/7?x=1")]);

    assert_eq!(outcome.code, 0, "{outcome:?}");
    for line in [
        "ok      listener    https of Gateway default/edge: HTTPS on port 28443 for *.example.com",
        "certificate for *.example.com, example.com, valid until ",
        "ok      rule        HTTPRoute default/shop rule 0 (prefix /cart) wins",
        "rule 2 (prefix /) loses: its path is less specific",
        "rule 1 (POST, prefix /cart) does not match: the method is GET",
        "SecurityPolicy default/office: ipFilter",
        "clients allowed: 10.0.0.0/8; denied: none",
        "75% to Service default/app port 80, ready endpoints: 1",
        "Nothing is broken.",
    ] {
        assert_contains(&outcome.stdout, line);
    }
    assert!(!outcome.stdout.contains('\x1b'));

    let without_slices =
        [plain_gateway(), route("web", &[], [rule("/", "app")]), service("app", json!({"ports": [{"port": 80}]}))];
    assert_contains(
        &explain(&without_slices, &[&format!("a.test:{HTTP}")]).stdout,
        "files do not tell\n\nNothing is broken.\n",
    );
}

#[test]
fn it_marks_the_first_broken_step_with_a_reason_and_a_fix() {
    let plain = |host: &str, path: &str| format!("http://{host}:{HTTP}{path}");
    let secure = |host: &str| format!("https://{host}:{HTTPS}/");
    let mut elsewhere = route("elsewhere", &["team.example.com"], [rule("/", "app")]);
    (elsewhere["metadata"]["namespace"], elsewhere["spec"]["parentRefs"][0]["namespace"]) =
        ("team".into(), "default".into());
    let mut misnamed = route("misnamed", &["typo.example.com"], [rule("/", "app")]);
    misnamed["spec"]["parentRefs"][0]["name"] = "egde".into();
    let login =
        json!({"targetRefs": [{"kind": "HTTPRoute", "name": "login"}], "basicAuth": {"secretRef": {"name": "none"}}});
    let login = with(object("SecurityPolicy", "login", login), "apiVersion", "portico.dev/v1");
    let all =
        [site(), vec![elsewhere, misnamed, login, route("login", &["login.example.com"], [rule("/", "app")])]].concat();
    let without_secret: Vec<_> = all.iter().filter(|object| object["kind"] != "Secret").cloned().collect();

    for (objects, url, step, reason, status) in [
        (&all, plain("shop.example.org", "/"), "listener", "NoListener", None),
        (&all, format!("http://shop.example.com:{HTTPS}/"), "listener", "NoListener", None),
        (&without_secret, secure("shop.example.com"), "certificate", "InvalidCertificateRef", None),
        (&all, secure("a.b.example.com"), "certificate", "CertificateNameMismatch", None),
        (&all, plain("other.example.com", "/"), "rule", "NoRule", Some(404)),
        (&all, plain("team.example.com", "/"), "rule", "NotAllowedByListeners", Some(404)),
        (&all, plain("typo.example.com", "/"), "rule", "ParentNotFound", Some(404)),
        (&all, plain("login.example.com", "/"), "filters", "Invalid", Some(500)),
        (&all, plain("shop.example.com", "/gone"), "backends", "BackendNotFound", Some(500)),
        (&all, plain("shop.example.com", "/idle"), "backends", "NoEndpoints", Some(503)),
    ] {
        let outcome = explain(objects, &[&url, "-o", "json"]);
        let data: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!(
            (outcome.code, &data["firstBrokenStep"], &data["status"]),
            (1, &json!(step), &json!(status)),
            "{data:#}"
        );
        let finding = &data["steps"].as_array().unwrap().iter().find(|it| it["name"] == step).unwrap()["findings"][0];
        assert!(finding["reason"] == reason && finding["fix"].is_string(), "{url}: {data:#}");
    }
}

/// Each pattern has a rule of its own, chosen by a header, so that every one meets every path.
#[tokio::test]
async fn it_reads_odd_paths_and_patterns_as_envoy_does() {
    let patterns = [
        r"/a\w*",
        r"/[[:alpha:]]{1,2}",
        r"/\Qa.b\E",
        r"(?i)/A/B",
        r"/a\C+",
        r"/[^\d/]+",
        r"/(?P<x>a)(/b)?",
        r"/[]a-]+",
        r"/a{,2}",
        r"/\x61\b.*",
        r"/a[\W]b",
        r"/\pL+",
        r"/a|/a/b",
        r"^/a/$",
        r"/[a&&b]+",
        r"/a%2[fF]b",
        r"/a~?",
        "/a%(7C|5E|22|C3%A9)",
    ];
    let prefixes = ["/a", "/a/b", "/a%2Fb", "/a~"];
    let paths = [
        "/a",
        "/A",
        "/ab",
        "/a/",
        "/a/b",
        "/a//b",
        "//a",
        "/a/./b",
        "/x/../a",
        "/a/b/..",
        "/a/%2e%2E/a",
        "/%61",
        "/a%2fb",
        "/a%7E",
        "/a.b",
        "/a-]",
        "/a{,2}",
        "/a&b",
        "/a1",
        "/a;b",
        "/a?b",
        "/a\\b",
        "/../a",
        "/a|",
        "/a^",
        "/a\"",
        "/aé",
    ];
    let kinds = patterns.iter().map(|it| ("RegularExpression", it)).chain(prefixes.iter().map(|it| ("PathPrefix", it)));
    let routes: Vec<Value> = (kinds.enumerate())
        .map(|(index, (kind, value))| {
            let condition = json!({"path": {"type": kind, "value": value}, "headers": [{"name": "x-case", "value": index.to_string()}]});
            route(&format!("r{index}"), &["a.test"], [matching(condition, "app")])
        })
        .collect();
    let (cases, objects) = (routes.len(), [plain_gateway(), list(routes), backend("app").await]);
    let (run, engine) = (Run::start(&objects).await, engine(&objects));

    let (mut served, mut disagreements) = (0, Vec::new());
    for (index, path) in (0..cases).flat_map(|index| paths.map(|path| (index, path))) {
        let is_served = run.send(request("a.test", path).header("x-case", index)).await.status == 200;
        served += usize::from(is_served);
        if traced(&engine, "GET", "a.test", path, &[("x-case", &index.to_string())]).is_some() != is_served {
            disagreements.push((patterns.iter().chain(&prefixes).nth(index).unwrap(), path, is_served));
        }
    }
    assert_eq!(disagreements, []);
    assert!(served > 60, "{served}");
}

#[test]
fn check_warns_of_a_rule_that_can_never_match() {
    let routes = list([
        route("first", &["a.test"], [rule("/x", "app")]),
        route("second", &["a.test"], [rule("/y", "app"), rule("/x/", "app")]),
    ]);
    let outcome =
        finish(portico().args(["check", "-f", "-"]), documents(&[plain_gateway(), routes, local_service("app", 1)]));

    assert_eq!((outcome.code, outcome.stdout.matches("warning").count()), (0, 1), "{outcome:?}");
    assert_contains(
        &outcome.stdout,
        "default/second\n           warning: spec.rules[1] can never match: rule 0 of HTTPRoute default/first",
    );
}

#[test]
fn a_malformed_question_or_a_missing_cluster_gets_one_line_and_exit_code_2() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("config");
    let server = format!("https://{}:6443", own_address());
    let config = json!({
        "current-context": "x",
        "clusters": [{"name": "x", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "x", "context": {"cluster": "x", "user": "x"}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let unreachable = format!("cannot reach the cluster at {server}");
    for (arguments, config, cause) in [
        ("explain ftp://a.test/", None, "the scheme must be http or https"),
        ("explain http://a.test:99999/", None, "the port must be"),
        ("explain http:///x", None, "is not a usable URL"),
        ("explain http://*.test/", None, "neither a DNS name nor an IP address"),
        ("explain a.test -H nonsense", None, "is not a header"),
        ("explain a.test -X G(T", None, "is not a method"),
        ("explain a.test", None, "cannot find a cluster"),
        ("doctor", None, "cannot find a cluster"),
        ("migrate", None, "cannot find a cluster"),
        ("collect", None, "cannot find a cluster"),
        ("explain a.test", Some(&kubeconfig), &unreachable),
        ("doctor", Some(&kubeconfig), &unreachable),
        ("migrate -A", Some(&kubeconfig), &unreachable),
        ("collect", Some(&kubeconfig), &unreachable),
        ("doctor --context y", Some(&kubeconfig), "cannot use the kubeconfig"),
    ] {
        let mut command = portico();
        command.args(arguments.split(' ')).env_clear().env("HOME", folder.path()).current_dir(folder.path());
        let outcome = finish(command.envs(config.map(|path| ("KUBECONFIG", path))), "");
        assert_eq!(
            (outcome.code, outcome.stderr.lines().count(), &*outcome.stdout),
            (2, 1, ""),
            "{arguments}: {outcome:?}"
        );
        assert_contains(&outcome.stderr, cause);
    }
}

#[test]
fn kubectl_runs_it_as_a_plugin_and_bash_takes_its_completions() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(portico().get_program(), folder.path().join("kubectl-portico")).unwrap();
    let mut kubectl = std::process::Command::new(tool("kubectl"));
    let script = finish(kubectl.args(["portico", "completion", "bash"]).env("PATH", folder.path()), "").stdout;

    let asking =
        script + "COMP_WORDS=(portico doc) COMP_CWORD=1; _portico portico doc portico; echo \"${COMPREPLY[@]}\"";
    assert_eq!(finish(&mut std::process::Command::new("bash"), asking).stdout, "doctor\n");
}

#[test]
fn a_damaged_kubeconfig_at_home_is_named_as_the_cause() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".kube")).unwrap();
    std::fs::write(home.path().join(".kube/config"), "clusters: [").unwrap();
    let outcome = finish(portico().arg("doctor").env_clear().env("HOME", home.path()), "");
    assert_eq!(outcome.code, 2, "{outcome:?}");
    assert!(outcome.stderr.contains("cannot read the kubeconfig"), "{outcome:?}");
}
