//! Another namespace that keeps trying to take names from `steady`.

use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;

use super::churn::{apply, delete};
use super::scene::{GATEWAY_NAME, Scene, route};
use crate::harness::*;

/// Ages are told in whole seconds.
const SENIORITY: Duration = Duration::from_secs(1);
/// Longer than a drift check.
const PRESSURE: Duration = Duration::from_secs(6);
const POLL: Duration = Duration::from_millis(500);

/// Returns how many names it contested until it was `done`.
pub async fn keep_contesting(scene: &Scene, done: &watch::Sender<bool>) -> usize {
    let (mut done, mut count) = (done.subscribe(), 0);
    while !*done.borrow() {
        let (name, hostname) = scene.fresh("contested");
        tokio::select! {
            () = contest(scene, &name, &hostname) => count += 1,
            _ = done.changed() => {}
        }
        scene.zones.release(&hostname);
        delete(scene, &["Gateway", "GatewayParameters"], &format!("$NS-tools/{name}")).await;
        delete(scene, &["HTTPRoute"], &name).await;
    }
    count
}

/// The rival has the older claim, but manages it only once `steady` has published the name.
async fn contest(scene: &Scene, name: &str, hostname: &str) {
    let namespace = scene.test.expand("$NS-tools");
    // The parameters are its own, so that a late view of the last rival's cannot make it publish first.
    let [mut parameters, gateway] = scene.small_gateway(&namespace, name, hostname, name);
    parameters["spec"]["dns"] = json!({"managementPolicy": "Unmanaged"});
    apply(scene, &[parameters.clone(), gateway]).await;
    let listing = format!("kubectl get dnsrecords --namespace {namespace} --selector {GATEWAY_NAME}={name} -o name");
    while !run(&listing).await.is_ok_and(|records| !records.is_empty()) {
        sleep(POLL).await;
    }
    sleep(SENIORITY).await;

    scene.zones.want(hostname, "steady");
    apply(scene, &[route("HTTPRoute", name, "steady", &[hostname.to_owned()], "app")]).await;
    while !scene.zones.has(hostname) {
        sleep(POLL).await;
    }
    parameters["spec"]["dns"] = json!({"managementPolicy": "Managed"});
    apply(scene, &[parameters]).await;
    sleep(PRESSURE).await;
}
