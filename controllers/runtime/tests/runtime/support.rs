//! Runtimes on the shared API server.

use clap::{Args, FromArgMatches};
use kube::Client;
use portico_runtime::{Runtime, RuntimeFlags};

pub async fn replica(namespace: &str, name: &str) -> Runtime {
    replica_with(portico_api_server::client().await.unwrap(), namespace, name).await
}

pub async fn replica_with(client: Client, namespace: &str, name: &str) -> Runtime {
    let arguments = ["test", "--health-address=127.0.0.1:0", "--namespace", namespace, "--pod-name", name];
    let matches = RuntimeFlags::augment_args(clap::Command::new("test")).get_matches_from(arguments);
    Runtime::with_client(client, "test", &RuntimeFlags::from_arg_matches(&matches).unwrap()).await.unwrap()
}

/// Fails the test instead of hanging.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(std::time::Duration::from_secs(120), work).await.unwrap()
}
