//! Routes, endpoints and Gateways that come and go.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;

use super::scene::{Scene, route};
use crate::harness::*;

const STEP: Duration = Duration::from_millis(1000);
const ROUTES: usize = 20;
const GATEWAYS: usize = 2;
const STEPS_PER_GATEWAY: usize = 5;

/// Churns until `work` is done, and then removes what it made.
pub async fn during<T>(scene: &Scene, work: impl Future<Output = T>) -> T {
    let done = watch::Sender::new(false);
    let work = async {
        let outcome = work.await;
        done.send_replace(true);
        outcome
    };
    tokio::join!(work, churn(scene, &done)).0
}

async fn churn(scene: &Scene, done: &watch::Sender<bool>) {
    let (mut routes, mut gateways) = (VecDeque::new(), VecDeque::new());
    for step in 0.. {
        let is_done = *done.borrow();
        while routes.len() > if is_done { 0 } else { ROUTES } {
            remove(scene, &["HTTPRoute", "EndpointSlice", "Service"], routes.pop_front().unwrap()).await;
        }
        while gateways.len() > if is_done { 0 } else { GATEWAYS } {
            remove(scene, &["Gateway"], gateways.pop_front().unwrap()).await;
        }
        if is_done {
            return;
        }
        let (name, hostname) = scene.fresh("route");
        scene.zones.want(&hostname, "steady");
        scene.passing.lock().unwrap().insert(hostname.clone());
        apply(scene, &scene.backend(&name, 0)).await;
        apply(scene, &[route("HTTPRoute", &name, "steady", std::slice::from_ref(&hostname), &name)]).await;
        routes.push_back((name, hostname));
        apply(scene, &scene.backend("moving", step % 2)[1..]).await;
        if step % STEPS_PER_GATEWAY == 0 {
            let (name, hostname) = scene.fresh("gateway");
            scene.zones.want(&hostname, &name);
            apply(scene, &scene.small_gateway(&scene.test.namespace, &name, &hostname)).await;
            gateways.push_back((name, hostname));
        }
        tokio::time::sleep(STEP).await;
    }
}

/// Like [`remove`], it waits out a restart of the API server.
async fn apply(scene: &Scene, objects: &[Value]) {
    for object in objects {
        eventually("the API server", async || scene.test.try_apply(object).await).await;
    }
}

async fn remove(scene: &Scene, kinds: &[&str], (name, hostname): (String, String)) {
    scene.passing.lock().unwrap().remove(&hostname);
    scene.zones.release(&hostname);
    for kind in kinds {
        eventually("the API server", async || scene.test.try_delete(kind, &name).await).await;
    }
}
