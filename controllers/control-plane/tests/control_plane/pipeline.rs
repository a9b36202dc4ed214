//! A whole control plane on a real API server, from its watches to the statuses that it writes.

use clap::{Args, FromArgMatches};
use kube::api::DeleteParams;
use portico_api_server::{client, eventually};
use portico_common::names::REVISION_LABEL;
use portico_control_plane::Settings;
use portico_routing::Kind;
use portico_runtime::Runtime;
use serde_json::json;

use crate::support::{Handle, condition, prepare};

const CONTROLLER: &str = "portico.test/pipeline";

async fn start_control_plane(namespace: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    std::fs::write(folder.path().join("ca.crt"), identity.cert.pem()).unwrap();
    std::fs::write(folder.path().join("tls.crt"), identity.cert.pem()).unwrap();
    std::fs::write(folder.path().join("tls.key"), identity.signing_key.serialize_pem()).unwrap();
    let arguments = ["test", "--health-address=127.0.0.1:0", "--xds-address=127.0.0.1:0", "--namespace", namespace];
    let more = ["--controller-name", CONTROLLER, "--tls-dir", folder.path().to_str().unwrap()];
    let matches = Settings::augment_args(clap::Command::new("test")).get_matches_from(arguments.iter().chain(&more));
    let settings = Settings::from_arg_matches(&matches).unwrap();
    let runtime = Runtime::with_client(client().await.unwrap(), "control-plane", &settings.runtime).await.unwrap();
    portico_control_plane::start(&runtime, &settings).await.unwrap();
    folder
}

async fn wait_for(object: &Handle, pointer: &str, type_: &str, wanted: &str) {
    let shows = async || object.status().await.pointer(pointer).is_some_and(|it| condition(it, type_) == wanted);
    let result = eventually(wanted, shows).await;
    assert!(result.is_ok(), "{} never showed {type_}={wanted}: {}", object.id, object.status().await);
}

#[tokio::test]
async fn statuses_follow_the_objects_that_were_listed_and_those_that_come_and_go() {
    const HERE: &str = "pipeline";
    prepare(HERE).await;
    Handle::create(Kind::GatewayClass, "", HERE, json!({"spec": {"controllerName": CONTROLLER}})).await;
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "hostname": "www.example.com"});
    let spec = json!({"gatewayClassName": HERE, "listeners": [listener]});
    let body = json!({"metadata": {"labels": {REVISION_LABEL: "default"}}, "spec": spec});
    let gateway = Handle::create(Kind::Gateway, HERE, "web", body).await;
    let _tls_folder = start_control_plane(HERE).await;
    wait_for(&gateway, "", "Accepted", "True/Accepted").await;
    wait_for(&gateway, "/listeners/0", "DNSReady", "False/RecordNotFound").await;

    let spec = json!({"parentRefs": [{"name": "web"}], "rules": [{"backendRefs": [{"name": "app", "port": 80}]}]});
    let route = Handle::create(Kind::HttpRoute, HERE, "site", json!({"spec": spec})).await;
    wait_for(&route, "/parents/0", "ResolvedRefs", "False/BackendNotFound").await;
    let service = Handle::create(Kind::Service, HERE, "app", json!({"spec": {"ports": [{"port": 80}]}})).await;
    wait_for(&route, "/parents/0", "ResolvedRefs", "True/ResolvedRefs").await;
    service.api.delete("app", &DeleteParams::default()).await.unwrap();
    wait_for(&route, "/parents/0", "ResolvedRefs", "False/BackendNotFound").await;

    let target = json!({"group": Kind::HttpRoute.group(), "kind": "HTTPRoute", "name": "site"});
    let spec = json!({"targetRefs": [target], "ipFilter": {"deny": ["192.0.2.0/24"]}});
    let policy = Handle::create(Kind::SecurityPolicy, HERE, "office", json!({"spec": spec})).await;
    wait_for(&policy, "/ancestors/0", "Accepted", "True/Accepted").await;

    let listener = json!({"name": "more", "protocol": "HTTP", "port": 81});
    let spec = json!({"parentRef": {"name": "web"}, "listeners": [listener]});
    let set = Handle::create(Kind::ListenerSet, HERE, "more", json!({"spec": spec})).await;
    wait_for(&set, "", "Accepted", "False/NotAllowed").await;
    gateway.api.delete("web", &DeleteParams::default()).await.unwrap();
    wait_for(&set, "", "Accepted", "Unknown/Pending").await;
    eventually("the route's entry to go", async || route.status().await["parents"] == json!([])).await.unwrap();
}
