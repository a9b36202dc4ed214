//! Requests and DNS queries from the node.

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::{check, eventually, node_ip};

/// A client that makes a new connection for each request.
pub fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(Duration::from_secs(60)).tls_certs_only([])
}

/// A client that trusts only `certificate`.
pub fn https(certificate: &str) -> reqwest::ClientBuilder {
    http().tls_certs_only([reqwest::Certificate::from_pem(certificate.as_bytes()).unwrap()])
}

pub fn url(address: &str, port: u16, path: &str) -> String {
    if address.contains(':') {
        format!("http://[{address}]:{port}{path}")
    } else {
        format!("http://{address}:{port}{path}")
    }
}

/// What answered: a backend's name, or else the status code or the error.
pub async fn answer_with(client: reqwest::ClientBuilder, url: &str) -> String {
    let answer = async {
        let response = client.connect_timeout(Duration::from_secs(3)).build()?.get(url).send().await?;
        let status = response.status();
        let echo = serde_json::from_slice::<Value>(&response.bytes().await?).unwrap_or_default();
        Ok(echo["pod"].as_str().filter(|_| status.is_success()).unwrap_or(status.as_str()).to_owned())
    };
    answer.await.unwrap_or_else(|error: reqwest::Error| format!("{error:?}"))
}

pub async fn answer(url: &str) -> String {
    answer_with(http(), url).await
}

/// Waits until the [`answer`] is `wanted`.
pub async fn wait_served(url: &str, wanted: &str) {
    eventually(&format!("{url} to answer {wanted}"), async || check(answer(url).await, |got| got == wanted)).await;
}

/// The same for `http://hostname/`, sent to `address` whatever the name resolves to.
pub async fn wait_served_at(address: &str, hostname: &str, wanted: &str) {
    let (url, socket) = (url(hostname, 80, "/"), SocketAddr::new(address.parse().unwrap(), 80));
    let attempt = async || check(answer_with(http().resolve(hostname, socket), &url).await, |got| got == wanted);
    eventually(&format!("{url} at {address} to answer {wanted}"), attempt).await;
}

/// The status and text of a page.
pub async fn page(url: &str) -> reqwest::Result<(u16, String)> {
    let response = http().connect_timeout(Duration::from_secs(3)).build()?.get(url).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}

/// The values that the node's resolver gives, sorted.
pub fn dig(name: &str, record_type: &str) -> Vec<String> {
    let output = Command::new("dig").args(["+short", "-t", record_type, "-q", name]).output().unwrap();
    assert!(output.status.success(), "dig failed: {}", String::from_utf8_lossy(&output.stdout));
    let mut values: Vec<String> = String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect();
    values.sort();
    values
}

pub async fn wait_resolves(name: &str, record_type: &str, wanted: &[&str]) {
    let what = format!("{name} {record_type} to be {wanted:?}");
    eventually(&what, async || check(dig(name, record_type), |values| values == wanted)).await;
}

/// Edits the cluster's zone as a person would.
pub fn nsupdate(commands: &str) {
    let key = std::env::var("DEV_CLUSTER_TSIG_KEY").unwrap();
    let mut child = Command::new("nsupdate").args(["-k", &key]).stdin(Stdio::piped()).spawn().unwrap();
    let script = format!("server {}\nzone example.com\n{commands}\nsend\n", node_ip());
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}
