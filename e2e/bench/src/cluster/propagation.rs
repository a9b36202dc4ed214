//! From creating a route to its first 200.

use serde_json::{Value, json};

use super::Stage;
use super::floor::Floor;
use super::probe::{NOT_FOUND, Probe, samples, served_by};
use crate::objects::App;
use crate::timing::{quantile, summary};

const SAMPLES: usize = 40;

/// The backend is already in use. Each sample is followed by one of each part of the floor.
pub async fn known_backend(stage: &Stage<'_>) -> anyhow::Result<Value> {
    let (mut probe, mut floor) = (Probe::new(stage.address), Floor::start(stage).await?);
    let (mut routes, mut writes, mut updates) = (Vec::new(), Vec::new(), Vec::new());
    for index in samples(stage, SAMPLES) {
        let app = App::scratch(format!("new-{index}"));
        routes.push(time_new_route(stage, &mut probe, &app, &App::numbered(0).name).await?);
        stage.wait_idle(1).await?;
        writes.push(floor.time_write(index).await?);
        stage.wait_idle(1).await?;
        updates.push(floor.time_update(index).await?);
    }
    Ok(probe.errors.add_to(json!({
        "routes": stage.routes,
        "new_route_ms": summary(&routes),
        "floor_write_ms": summary(&writes),
        "floor_envoy_ms": summary(&updates),
        "floor_ms": quantile(&writes, 0.5).zip(quantile(&updates, 0.5)).map(|(write, update)| write + update),
    })))
}

/// The Service exists, and no route has used it yet.
pub async fn new_backend(stage: &Stage<'_>) -> anyhow::Result<Value> {
    let (mut probe, mut routes) = (Probe::new(stage.address), Vec::new());
    for index in samples(stage, SAMPLES) {
        let app = App::scratch(format!("new-{index}"));
        stage.add_backend(&app, 0).await?;
        routes.push(time_new_route(stage, &mut probe, &app, &app.name).await?);
    }
    Ok(probe.errors.add_to(json!({"routes": stage.routes, "new_route_ms": summary(&routes)})))
}

async fn time_new_route(stage: &Stage<'_>, probe: &mut Probe, app: &App, service: &str) -> anyhow::Result<f64> {
    let (route, request) = stage.shape.route(app, service);
    stage.wait_idle(1).await?;
    probe.time(&request, [NOT_FOUND, served_by(stage.cluster.backends[0])], stage.api.create(&route)).await
}
