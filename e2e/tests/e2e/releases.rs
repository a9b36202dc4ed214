//! Earlier releases of the Gateway API, and upgrades of its CRDs while traffic flows.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::harness::*;

const CRD: &str = "CustomResourceDefinition";
const GATEWAYS: &str = "gateways.gateway.networking.k8s.io";

/// The names of the CRDs in one of the tools' folders, and kubectl's arguments to apply them.
fn release(folder: &str) -> (Vec<String>, String) {
    let folder = format!("{}/../.tools/gateway-api/{folder}", env!("CARGO_MANIFEST_DIR"));
    let (mut names, mut apply) = (Vec::new(), "apply --server-side --force-conflicts".to_owned());
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let (group, plural) = path.file_stem().unwrap().to_str().unwrap().split_once('_').unwrap();
        if group == "gateway.networking.k8s.io" && !plural.starts_with("vap") {
            names.push(format!("{plural}.{group}"));
            apply += &format!(" --filename {}", path.display());
        }
    }
    (names, apply)
}

fn annotation<'a>(crd: &'a Value, name: &str) -> &'a str {
    crd["metadata"]["annotations"][format!("gateway.networking.k8s.io/{name}")].as_str().unwrap()
}

/// Waits until the class reports this release alone, and a new route is served and gets its status.
async fn wait_works(test: &Test, address: &str, version: &str) {
    let reports = |class: &Value| {
        let supported = condition(&class["status"], "SupportedVersion");
        supported["status"] == "True" && supported["message"].to_string().contains(&format!("are {version};"))
    };
    test.wait("GatewayClass", "$CLASS", version, reports).await;
    test.route(version, "web", &format!("/{version}"), "missing").await;
    wait_served(&url(address, 80, &format!("/{version}")), "500").await;
    test.wait_condition_at("HTTPRoute", version, "/status/parents/0", "ResolvedRefs=False/BackendNotFound").await;
    let routes = test.list("HTTPRoute", "").await.len();
    test.wait("Gateway", "web", "to count it", |it| it["status"]["listeners"][0]["attachedRoutes"] == routes).await;
    assert_eq!(annotation(&test.get(CRD, GATEWAYS).await, "bundle-version"), version);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the dev cluster"]
async fn each_release_since_v1_2_works_and_only_porticos_own_crds_are_upgraded() {
    let test = Test::start_alone("releases").await;
    let portico = Installation::shared();
    let original = test.get(CRD, GATEWAYS).await;
    let (all, restore) = release(annotation(&original, "channel"));
    test.defer("set env deployment/portico-operator --namespace portico-system PORTICO_MANAGE_GATEWAY_API_CRDS=true");
    test.defer(&restore);
    let install = |version: &str| {
        let (names, apply) = release(version);
        kubectl(&apply, "").unwrap();
        names
    };
    let mark_as_porticos = |names: &[String], version: &str| {
        kubectl(&format!("annotate --overwrite crd {} portico.dev/installed={version}/standard", names.join(" ")), "")
    };

    let oldest = install("v1.2.1");
    for name in all.iter().filter(|name| !oldest.contains(name)) {
        test.delete(CRD, name).await;
        test.wait_gone(CRD, name).await;
    }
    for pod in portico.pods(&test, "control-plane").await {
        test.delete("Pod", &format!("portico-system/{}", pod["metadata"]["name"].as_str().unwrap())).await;
    }
    portico.configure(&test, None, &[("PORTICO_MANAGE_GATEWAY_API_CRDS", "false")]).await;
    let address = test.serving_gateway("web", json!({})).await;
    let load = Load::start([url(&address, 80, "/")]);
    // Switched off, Portico leaves even its own CRDs alone.
    mark_as_porticos(&oldest, "v1.2.1").unwrap();
    wait_works(&test, &address, "v1.2.1").await;
    install("v1.3.0");
    portico.configure(&test, None, &[("PORTICO_MANAGE_GATEWAY_API_CRDS", "true")]).await;
    wait_works(&test, &address, "v1.3.0").await;
    install("v1.4.1");
    wait_works(&test, &address, "v1.4.1").await;
    let newest = install("v1.5.1");
    wait_works(&test, &address, "v1.5.1").await;

    // TLSRoute is a new kind to the running control plane.
    let certificate = test.tls_secret("tls", "db.example.com").await;
    let tls = json!({"mode": "Terminate", "certificateRefs": [{"name": "tls"}]});
    let secure = json!({"name": "tls", "protocol": "TLS", "port": 443, "hostname": "db.example.com", "tls": tls});
    test.gateway("web", json!({"listeners": [{"name": "http", "protocol": "HTTP", "port": 80}, secure]})).await;
    test.apply(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: db}
spec: {parentRefs: [{name: web}], hostnames: [db.example.com], rules: [{backendRefs: [{name: app, port: 8080}]}]}
",
    )
    .await;
    let client = || https(&certificate).resolve("db.example.com", SocketAddr::new(address.parse().unwrap(), 443));
    let served = async || check(answer_with(client(), "https://db.example.com/").await, |got| got == "app");
    eventually("the TLSRoute", served).await;

    mark_as_porticos(&newest, "v1.5.1").unwrap();
    for name in &all {
        test.wait(CRD, name, "the upgrade", |crd| {
            annotation(crd, "bundle-version") == annotation(&original, "bundle-version")
        })
        .await;
    }
    wait_works(&test, &address, annotation(&original, "bundle-version")).await;
    load.finish().await;
}
