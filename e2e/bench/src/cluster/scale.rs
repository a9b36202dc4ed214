//! Memory and CPU under churn: a route edit every second, and an endpoint change every two.
//!
//! The public workload sends no requests. Envoy builds part of a cluster only when it is first used, so its memory is
//! read again once every route has served one.

use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::Stage;
use crate::objects::App;
use crate::timing::progress;
use crate::traffic::{Request, wait_served};

/// A prime, so that the edits are spread over the namespaces.
const STRIDE: usize = 7919;

pub async fn run(stage: &Stage<'_>, seconds: usize) -> anyhow::Result<Value> {
    let mut processes = vec![("control_plane", stage.control_plane), ("proxy", stage.proxy)];
    if let Some(operator) = &stage.cluster.implementation.operator {
        processes.push(("operator", operator.find(stage.api).await?.process));
    }
    // No earlier run has used this path, so every edit changes something.
    let path = format!("/edit-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let app_at = |second: usize| App::numbered(second * STRIDE % stage.routes);

    progress(format!("  {seconds} s of churn"));
    let before = processes.iter().map(|(_, process)| process.cpu()).collect::<anyhow::Result<Vec<_>>>()?;
    let (began, mut clock) = (Instant::now(), tokio::time::interval(Duration::from_secs(1)));
    clock.tick().await;
    for second in 0..seconds {
        let mut route = app_at(second).route();
        route["spec"]["rules"][1]["matches"][0]["path"]["value"] = json!(path);
        stage.api.update(&route).await?;
        if second % 2 == 0 {
            // An endpoint moves away, and two seconds later back. Other scenarios count on the first app's.
            let backend = stage.cluster.backends[1 - second / 2 % 2];
            stage.api.update(&App::numbered(1 + second / 4 * STRIDE % (stage.routes - 1)).slice(backend)).await?;
        }
        clock.tick().await;
    }
    let mut figures = json!({"routes": stage.routes, "seconds": seconds});
    for ((name, process), before) in processes.iter().zip(before) {
        figures[name] = json!({"cores": (process.cpu()? - before).div_duration_f64(began.elapsed())});
    }

    wait_served(stage.address, &Request::get(&app_at(seconds - 1).hostname(), &path)).await?;
    for (name, process) in processes {
        figures[name]["peak_mib"] = json!(process.peak_mib()?);
        figures[name]["resident_mib"] = json!(process.resident_mib()?);
    }
    stage.use_routes(0..stage.routes).await?;
    figures["proxy"]["peak_once_used_mib"] = json!(stage.proxy.peak_mib()?);
    Ok(figures)
}
