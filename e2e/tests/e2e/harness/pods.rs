//! Pods and their processes.

use std::net::IpAddr;

use serde_json::Value;
use tokio::process::Command;

pub fn node_ip() -> String {
    std::env::var("DEV_CLUSTER_NODE_IP").unwrap()
}

/// As `namespace/name`.
pub fn key(object: &Value) -> String {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    format!("{}/{}", text("namespace"), text("name"))
}

pub fn pod_ip(pod: &Value) -> Option<IpAddr> {
    pod["status"]["podIP"].as_str()?.parse().ok()
}

pub fn is_ready(pod: &Value) -> bool {
    super::condition(&pod["status"], "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null()
}

/// Runs a command line, split at spaces, without holding up the runtime. Returns its output, or else its complaint.
pub async fn run(line: &str) -> Result<String, String> {
    let mut words = line.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).output().await.unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!("{line}: {}", String::from_utf8_lossy(&output.stderr))),
    }
}

/// The runtime's ID for the Pod's first container.
fn container(pod: &Value) -> Option<&str> {
    let statuses = pod["status"]["containerStatuses"].as_array()?;
    let status = statuses.iter().find(|status| status["name"] == pod["spec"]["containers"][0]["name"])?;
    status["containerID"].as_str()?.strip_prefix("containerd://")
}

/// Sends a signal to the Pod's first container. Says whether it was running.
pub async fn signal(pod: &Value, signal: &str) -> bool {
    let Some(id) = container(pod) else { return false };
    run(&format!("ctr --namespace k8s.io task kill --signal SIG{signal} {id}")).await.is_ok()
}

/// The node's number for the process of the Pod's first container.
pub async fn process_id(pod: &Value) -> Option<u32> {
    let (id, tasks) = (container(pod)?, run("ctr --namespace k8s.io task list").await.ok()?);
    tasks.lines().find_map(|line| line.strip_prefix(id)?.split_whitespace().next()?.parse().ok())
}

/// Gives an image of the node another tag in Portico's repository.
pub fn tag(image: &str, tag: &str) -> String {
    let tagged = format!("localhost/portico:{tag}");
    let output = std::process::Command::new("ctr")
        .args(["-n", "k8s.io", "images", "tag", "--force", image, &tagged])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    tagged
}
