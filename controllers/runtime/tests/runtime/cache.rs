//! What a cache makes of a 404, from an API server that gives one at will.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use clap::{Args, FromArgMatches};
use futures::FutureExt;
use portico_runtime::{Cache, Runtime, RuntimeFlags, Source, api_resource};
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Default)]
struct Cluster {
    /// The version in the CRD, if there is a CRD.
    defined: Option<&'static str>,
    /// The version at which a list succeeds.
    listed: Option<&'static str>,
    failed_lists: usize,
}

async fn answer(State(cluster): State<Arc<Mutex<Cluster>>>, uri: Uri) -> (StatusCode, Json<Value>) {
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        std::future::pending::<()>().await;
    }
    let mut cluster = cluster.lock().unwrap();
    let found = if uri.path().ends_with("/customresourcedefinitions/tlsroutes.gateway.networking.k8s.io") {
        cluster.defined.map(|version| json!({"spec": {"versions": [{"name": version, "served": true}]}}))
    } else if cluster.listed.is_some_and(|version| uri.path().ends_with(&format!("/{version}/tlsroutes"))) {
        Some(json!({"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "route"}}]}))
    } else {
        cluster.failed_lists += 1;
        None
    };
    let missing = json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
    found.map_or((StatusCode::NOT_FOUND, Json(missing)), |found| (StatusCode::OK, Json(found)))
}

async fn watch(cluster: Cluster) -> (Cache<()>, Arc<Mutex<Cluster>>) {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let cluster = Arc::new(Mutex::new(cluster));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer).with_state(cluster.clone())).into_future());

    let command = RuntimeFlags::augment_args(clap::Command::new("test"));
    let flags = RuntimeFlags::from_arg_matches(&command.get_matches_from(["test", "--health-address=127.0.0.1:0"]));
    let runtime = Runtime::with_client(config.try_into().unwrap(), "test", &flags.unwrap()).await.unwrap();
    let source = Source::new(api_resource("gateway.networking.k8s.io", "v1", "TLSRoute", "tlsroutes")).any_version();
    (Cache::watch_with(&runtime, source, |_| Some(())), cluster)
}

async fn count_once_synced(cache: &Cache<()>) -> usize {
    tokio::time::timeout(Duration::from_secs(60), cache.synced()).await.unwrap();
    cache.count()
}

#[tokio::test]
async fn a_kind_without_a_definition_is_empty() {
    assert_eq!(count_once_synced(&watch(Cluster::default()).await.0).await, 0);
}

#[tokio::test]
async fn an_older_version_is_read_where_it_is_the_only_one() {
    let (cache, _) = watch(Cluster { defined: Some("v1alpha2"), listed: Some("v1alpha2"), failed_lists: 0 }).await;
    assert_eq!(count_once_synced(&cache).await, 1);
}

#[tokio::test]
async fn a_passing_404_is_not_taken_for_an_empty_list() {
    let (cache, cluster) = watch(Cluster { defined: Some("v1"), ..Cluster::default() }).await;
    let retried = async {
        while cluster.lock().unwrap().failed_lists < 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), retried).await.unwrap();
    assert!(cache.synced().now_or_never().is_none());
    cluster.lock().unwrap().listed = Some("v1");
    assert_eq!(count_once_synced(&cache).await, 1);
}
