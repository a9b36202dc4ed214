//! `portico explain`, `migrate` and `collect` against the cluster, and the manual's manifests.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

fn blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap())
}

async fn wait_explained(test: &Test, arguments: &str, code: i32, lines: &[&str]) {
    let fits = |ran: &Ran| ran.code == code && lines.iter().all(|line| ran.stdout.contains(&test.expand(line)));
    eventually(&format!("explain to say {lines:?}"), async || {
        check(test.portico(&format!("explain -n $NS {arguments}")), fits)
    })
    .await;
}

/// The test stands in for cert-manager, and has a DNSZone of its own.
#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_tutorial_ends_in_https_by_name_and_explain_follows_it() {
    let test = Test::start("tutorial").await;
    test.bind_zone(json!({})).await;
    let page = include_str!("../../../docs/tutorial.md")
        .replace("example.com", "$NS.example.com")
        .replace("gatewayClassName: portico", "gatewayClassName: $CLASS");
    let objects = blocks(&page).flat_map(|block| serde_saphyr::from_multiple::<Value>(block).unwrap());
    for object in objects.filter(|object| object["kind"] == "Gateway" || object["kind"] == "HTTPRoute") {
        test.apply(&object.to_string()).await;
    }
    let page = "https://shop.$NS.example.com/";
    wait_explained(&test, page, 1, &["ok      dns", "ok      address", "BROKEN  certificate InvalidCertificateRef"])
        .await;
    let certificate = test.tls_secret("shop-tls", "shop.$NS.example.com").await;
    wait_explained(&test, page, 1, &["BROKEN  backends", "Service $NS/shop does not exist", "The proxy answers 500"])
        .await;
    test.backend("shop").await;

    let dns = "shop.$NS.example.com. A ";
    wait_explained(
        &test,
        page,
        0,
        &[dns, "in DNSZone $NS", "DNS answers 10.", "1 ready, 1 with the newest configuration"],
    )
    .await;
    assert_eq!(answer_with(https(&certificate), &test.expand(page)).await, "shop");
    wait_explained(&test, "shop.$NS.example.com", 0, &["The proxy answers 301"]).await;
    assert_eq!(
        answer_with(http().redirect(reqwest::redirect::Policy::none()), &test.expand("http://shop.$NS.example.com/"))
            .await,
        "301"
    );
    wait_explained(&test, "https://typo.$NS.example.com/", 1, &["BROKEN  dns", "RecordNotFound", "NoListener"]).await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_api_server_takes_every_manifest_in_the_manual() {
    let test = Test::start("manual").await;
    let folder = |path: &str| std::fs::read_dir(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let pages = folder("docs").chain(folder("docs/platforms"));
    let pages: Vec<String> = pages.filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok()).collect();
    let mut objects: Vec<Value> =
        pages.iter().flat_map(|page| blocks(page)).flat_map(|it| serde_saphyr::from_multiple(it).unwrap()).collect();
    objects.retain(|it| it["apiVersion"].is_string());
    test.foreign_crds().await;
    assert!(objects.len() > 20);
    for (index, mut object) in objects.into_iter().enumerate() {
        (object["metadata"]["name"], object["metadata"]["namespace"]) =
            (format!("manual-{index}").into(), test.namespace.clone().into());
        // Their endpoints are for `portico run`, and on the loopback address.
        if object["kind"] != "EndpointSlice" {
            kubectl("create --dry-run=server --filename -", &object.to_string()).unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn an_ingress_in_the_cluster_becomes_objects_that_serve() {
    let test = Test::start("migrate").await;
    test.backend("app").await;
    test.patch("Service", "app", json!({"spec": {"ports": [{"name": "web", "port": 8080, "targetPort": 3000}]}})).await;
    let backend = json!({"service": {"name": "app", "port": {"name": "web"}}});
    let rule =
        json!({"host": "old.test", "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
    let metadata = json!({"name": "old", "annotations": {"nginx.ingress.kubernetes.io/affinity": "cookie"}});
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": {"rules": [rule]}});
    kubectl(&test.expand("apply --namespace $NS --filename -"), &ingress.to_string()).unwrap();

    let migrated = test.portico("migrate -n $NS --gateway-class $CLASS");
    assert_eq!((migrated.code, &*migrated.stderr), (0, ""));
    assert!(test.list("Gateway", "").await.is_empty());
    kubectl("apply --filename -", &migrated.stdout).unwrap();
    wait_served_at(&test.wait_programmed("ingress").await, "old.test", "app").await;
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn the_support_archive_has_objects_and_logs_but_no_credential() {
    const TOKEN: &str = "s3cr3t-7f3a91c2";
    let test = Test::start("collect").await;
    test.tls_secret("site", "a.test").await;
    let tls = json!({"certificateRefs": [{"name": "site"}]});
    test.gateway("web", json!({"listeners": [{"name": "https", "protocol": "HTTPS", "port": 443, "tls": tls}]})).await;
    let header = json!([{"name": "x-token", "value": TOKEN}]);
    let filter = json!({"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": header}});
    let spec =
        json!({"parentRefs": [{"name": "web"}], "rules": [{"matches": [{"headers": header}], "filters": [filter]}]});
    let metadata = json!({"name": "web", "annotations": {"example.com/webhook": TOKEN}});
    let route =
        json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": metadata, "spec": spec});
    kubectl(&test.expand("apply --namespace $NS --filename -"), &route.to_string()).unwrap();
    let settings = json!({"http": {"proxy": format!("http://user:{TOKEN}@127.0.0.1:1")}});
    test.bind_zone(settings).await;
    test.wait_programmed("web").await;

    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("support.tar.gz");
    let collect =
        || test.portico(&format!("collect {} --controller-name {}", archive.display(), portico_crds::CONTROLLER_NAME));
    assert_eq!(collect().code, 0);
    let unpack = |action: &str| {
        String::from_utf8(Command::new("tar").arg(action).arg(&archive).output().unwrap().stdout).unwrap()
    };
    let (names, contents) = (unpack("-tzf"), unpack("-xzOf"));
    for name in
        ["doctor.txt", "objects/httproutes.json", "objects/proxies.json", "logs/portico-system/portico-operator-"]
    {
        assert!(names.contains(name), "{names}");
    }
    assert!(contents.contains("x-token") && contents.contains(&test.namespace));
    let key = test.get("Secret", "site").await["data"]["tls.key"].take();
    for secret in [TOKEN, "PRIVATE KEY", key.as_str().unwrap()] {
        assert!(!contents.contains(secret), "{secret}");
    }
    assert!(collect().stderr.contains("exists"));
}

#[tokio::test]
#[ignore = "needs the dev cluster"]
async fn without_permission_each_command_says_so_in_one_line() {
    let test = Test::start("stranger").await;
    let mut config: Value =
        serde_json::from_str(&kubectl("config view --raw --flatten --output json", "").unwrap()).unwrap();
    config["users"][0]["user"]["as"] = "stranger".into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();

    for command in ["explain a.test", "doctor", "migrate -n $NS", "collect"] {
        let ran = test.portico(&format!("{command} --kubeconfig {}", file.path().display()));
        assert_eq!((ran.code, ran.stderr.lines().count(), &*ran.stdout), (2, 1, ""), "{ran:?}");
        assert!(ran.stderr.starts_with("error: you have no permission to list "), "{ran:?}");
    }
}
