//! A task that dies takes its process's readiness, and then the process, with it.

use std::net::Ipv4Addr;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use portico_runtime::{Runtime, RuntimeFlags};
use tokio::sync::oneshot;

async fn wait_ready(url: &str, wanted: u16) {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let poll = async {
        while client.get(url).send().await.unwrap().status() != wanted {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll).await.unwrap();
}

#[tokio::test]
async fn a_task_that_panics_fails_or_ends_fails_readiness_and_is_named() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    type Ending = fn() -> anyhow::Result<()>;
    let endings: [(Ending, &str); 3] =
        [(|| panic!("a bug"), "a bug"), (|| anyhow::bail!("a fault"), "a fault"), (|| Ok(()), "ended unexpectedly")];
    for (ending, cause) in endings {
        let address = format!("{}:28080", Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), 2));
        let command = RuntimeFlags::augment_args(clap::Command::new("test"));
        let flags = RuntimeFlags::from_arg_matches(&command.get_matches_from(["test", "--health-address", &address]));
        // Its own health server will do for an API server that knows nothing.
        let client = kube::Config::new(format!("http://{address}").parse().unwrap()).try_into().unwrap();
        let runtime = Runtime::with_client(client, "test", &flags.unwrap()).await.unwrap();
        let ((doom, doomed), (finish, finished)) = (oneshot::channel::<()>(), oneshot::channel::<()>());
        runtime.spawn("doomed", async move { doomed.await.map(|()| ending())? });
        runtime.spawn_graceful("slow to end", async { Ok(finished.await?) });
        let (running, url) = (tokio::spawn(runtime.run()), format!("http://{address}/readyz"));
        wait_ready(&url, 200).await;

        doom.send(()).unwrap();

        wait_ready(&url, 503).await;
        finish.send(()).unwrap();
        let failure = format!("{:#}", running.await.unwrap().unwrap_err());
        assert!(failure.starts_with("task doomed failed") && failure.contains(cause), "{failure}");
    }
}
