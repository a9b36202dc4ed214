//! Status writes while routes are created at a steady rate.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Stage;
use super::api::ROUTES;
use crate::objects::{App, LABEL};
use crate::timing::wait_for;

const PERIOD: Duration = Duration::from_millis(10);

pub async fn run(stage: &Stage<'_>, routes: usize) -> anyhow::Result<Value> {
    let backend = App::numbered(0);
    let before = stage.api.status_writes().await?;
    let began = Instant::now();
    let create = async |index: u32| {
        tokio::time::sleep_until((began + PERIOD * index).into()).await;
        let app = App::scratch(format!("counted-{index}"));
        stage.api.create(&app.route_to(&backend.name, &app.hostname(), "")).await
    };
    try_join_all((0..u32::try_from(routes)?).map(create)).await?;
    let created = began.elapsed();
    stage.cluster.wait_attached(stage.routes + routes, Duration::from_millis(20)).await?;
    let attached = began.elapsed();

    wait_for("every route's status", Duration::from_secs(1), async || {
        let stored = stage.api.list(ROUTES, &backend.namespace, &format!("{LABEL}={}", App::SCRATCH)).await?;
        Ok(stored.iter().all(|route| route["status"]["parents"][0].is_object()).then_some(()))
    })
    .await?;
    stage.wait_idle(15).await?;
    Ok(json!({
        "routes": routes,
        "created_per_second": routes as f64 / created.as_secs_f64(),
        "attached_routes_seconds": (attached - created).as_secs_f64(),
        "writes": stage.api.status_writes().await? - before,
    }))
}
