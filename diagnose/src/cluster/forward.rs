//! Reaches a port that a Pod serves on its own loopback address.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{Cluster, MetadataExt};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 64 << 20;

impl Cluster {
    pub async fn ask_pod<T: DeserializeOwned>(&self, pod: &Pod, port: u16, path: &str) -> anyhow::Result<T> {
        let pod = &pod.metadata;
        let exchange = async {
            let pods = kube::Api::<Pod>::namespaced(self.client.clone(), pod.namespace());
            let mut forwarder = pods.portforward(pod.name(), &[port]).await?;
            let mut stream = BufReader::new(forwarder.take_stream(port).context("the port was not opened")?);
            stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes()).await?;
            let (mut line, mut length) = (String::new(), 0);
            while stream.read_line(&mut line).await? > "\r\n".len() {
                length = line.strip_prefix("content-length:").map_or(Ok(length), |it| it.trim().parse())?;
                line.clear();
            }
            let mut body = Vec::new();
            stream.take(MAX_ANSWER_BYTES.min(length)).read_to_end(&mut body).await?;
            forwarder.abort();
            anyhow::Ok(serde_json::from_slice(&body)?)
        };
        let answer = tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        answer.map_err(|error| anyhow::anyhow!("cannot forward a port to Pod {}: {}", pod.key(), error.root_cause()))
    }
}
