//! Routes, policies, endpoints, ports and Gateways that come and go.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::protected::PASSING_PORTS;
use super::scene::{Scene, listeners, route};
use super::{backends, protected, rival};
use crate::harness::*;

const STEP: Duration = Duration::from_millis(1000);
const ROUTES: usize = 20;
const GATEWAYS: usize = 2;
const STEPS_PER_GATEWAY: usize = 5;
const STEPS_PER_PORT: usize = 10;

/// Churns until `work` is done, and then removes what it made. Also returns the number of contested names.
pub async fn during<T>(scene: &Scene, work: impl Future<Output = T>) -> (T, usize) {
    let done = watch::Sender::new(false);
    let work = async {
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = backends::keep_replacing(scene) => unreachable!(),
        };
        done.send_replace(true);
        outcome
    };
    let (outcome, (), contested) = tokio::join!(work, churn(scene, &done), rival::keep_contesting(scene, &done));
    (outcome, contested)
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
        apply(scene, &node_service(&name, scene.backends.public.port)).await;
        apply(scene, &[route("HTTPRoute", &name, "steady", std::slice::from_ref(&hostname), &name)]).await;
        routes.push_back((name, hostname));
        protected::edit(scene, step).await;
        if step % STEPS_PER_PORT == 0 {
            let port = PASSING_PORTS[step / STEPS_PER_PORT % PASSING_PORTS.len()];
            let patch = json!({"spec": {"listeners": listeners(Some(port))}});
            eventually("the API server", async || scene.test.try_patch("Gateway", "steady", patch.clone()).await).await;
        }
        if step % STEPS_PER_GATEWAY == 0 {
            let (name, hostname) = scene.fresh("gateway");
            scene.zones.want(&hostname, &name);
            apply(scene, &scene.small_gateway(&scene.test.namespace, &name, &hostname, "no-pods")).await;
            gateways.push_back((name, hostname));
        }
        tokio::time::sleep(STEP).await;
    }
}

/// Like [`delete`], it waits out a restart of the API server.
pub async fn apply(scene: &Scene, objects: &[Value]) {
    for object in objects {
        eventually("the API server", async || scene.test.try_apply(object).await).await;
    }
}

async fn remove(scene: &Scene, kinds: &[&str], (name, hostname): (String, String)) {
    scene.passing.lock().unwrap().remove(&hostname);
    scene.zones.release(&hostname);
    delete(scene, kinds, &name).await;
}

pub async fn delete(scene: &Scene, kinds: &[&str], name: &str) {
    for kind in kinds {
        eventually("the API server", async || scene.test.try_delete(kind, name).await).await;
    }
}
