//! Traffic that goes on while something changes.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Test, check, eventually, http, node_ip, url};

const PAUSE: Duration = Duration::from_millis(20);

/// Two clients for each URL: one connects for each request, and one keeps its connection. Neither tries again.
pub struct Load {
    stop: watch::Sender<bool>,
    clients: Vec<JoinHandle<reqwest::Result<usize>>>,
}

impl Load {
    pub fn start(urls: impl IntoIterator<Item = String>) -> Self {
        let (stop, stopped) = watch::channel(false);
        let mut clients = Vec::new();
        for url in urls {
            for client in [http(), http().pool_max_idle_per_host(1)] {
                let (client, url, stopped) = (client.build().unwrap(), url.clone(), stopped.clone());
                clients.push(tokio::spawn(async move {
                    let mut served = 0;
                    while !*stopped.borrow() {
                        client.get(&url).send().await?.error_for_status()?.bytes().await?;
                        served += 1;
                        tokio::time::sleep(PAUSE).await;
                    }
                    Ok(served)
                }));
            }
        }
        Self { stop, clients }
    }

    /// Fails the test if any request has failed.
    pub async fn finish(self) {
        self.stop.send_replace(true);
        let mut total = 0;
        for client in self.clients {
            let served = client.await.unwrap().expect("a request under load");
            assert!(served > 0);
            total += served;
        }
        eprintln!("{total} requests, none failed");
    }
}

/// A response that keeps coming, from a server on the node, until it is told to end.
pub struct Download {
    end: watch::Sender<bool>,
    sent: JoinHandle<usize>,
    received: JoinHandle<reqwest::Result<usize>>,
}

impl Download {
    /// Returns once the response has begun to arrive from `address`, which is `gateway`'s or one of its Pods'.
    pub async fn start(test: &Test, gateway: &str, address: &str) -> Self {
        let node = node_ip();
        let listener = TcpListener::bind((node.as_str(), 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        test.apply(&format!(
            "
{{apiVersion: v1, kind: Service, metadata: {{name: download}}, spec: {{ipFamilies: [IPv4], ports: [{{port: 8080}}]}}}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: download, labels: {{kubernetes.io/service-name: download}}}}
addressType: IPv4
ports: [{{name: '', port: {port}}}]
endpoints: [{{addresses: [{node}]}}]
"
        ))
        .await;
        test.route("download", gateway, "/download", "download").await;

        let (end, ended) = watch::channel(false);
        let sent = tokio::spawn(serve(listener, ended));
        let client = http().timeout(Duration::from_secs(600)).build().unwrap();
        let begin = async || {
            let response = client.get(url(address, 80, "/download")).send().await.unwrap();
            check(response, |response| response.headers().contains_key("x-download"))
        };
        let response = eventually("the download to begin", begin).await;
        Self { end, sent, received: tokio::spawn(async { Ok(response.bytes().await?.len()) }) }
    }

    /// Fails the test unless every byte arrives.
    pub async fn finish(self) {
        self.end.send_replace(true);
        assert_eq!(self.received.await.unwrap().expect("the whole download"), self.sent.await.unwrap());
    }
}

async fn serve(listener: TcpListener, ended: watch::Receiver<bool>) -> usize {
    const CHUNK: usize = 4096;
    let mut stream = listener.accept().await.unwrap().0;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\nx-download: yes\r\ntransfer-encoding: chunked\r\n\r\n").await.unwrap();
    let (chunk, mut sent) = (format!("{CHUNK:x}\r\n{}\r\n", "x".repeat(CHUNK)), 0);
    while !*ended.borrow() {
        stream.write_all(chunk.as_bytes()).await.unwrap();
        sent += CHUNK;
        tokio::time::sleep(PAUSE).await;
    }
    stream.write_all(b"0\r\n\r\n").await.unwrap();
    sent
}
