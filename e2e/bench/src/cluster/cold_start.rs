//! From the start of a new control-plane process until it is ready, beside the time to list what it must read.

use serde_json::{Value, json};

use super::Stage;
use crate::objects::App;
use crate::timing::{millis, summary, wait_idle};
use crate::traffic::wait_served;

const RESTARTS: usize = 3;

pub async fn run(stage: &Stage<'_>) -> anyhow::Result<Value> {
    let selector = &stage.cluster.implementation.control_plane;
    let [mut lists, mut ready, mut serving, mut cpu, mut peaks] = [const { Vec::new() }; 5];
    for index in 0..RESTARTS {
        lists.push(stage.time_list().await?);

        let old = selector.find(stage.api).await?;
        let (program, (readiness, port)) = (old.process.program()?, old.readiness_probe()?);
        old.delete(stage.api).await?;
        let process = selector.catch_start(stage.api, &program).await?;
        wait_served((process.address()?, port).into(), &readiness).await?;
        ready.push(millis(process.age()?));
        cpu.push(millis(process.cpu()?));

        // Not every implementation means by ready that it has read everything.
        old.wait_ended().await?;
        let (route, request) = stage.shape.route(&App::scratch(format!("after-{index}")), &App::numbered(0).name);
        stage.api.create(&route).await?;
        wait_served(stage.address, &request).await?;
        serving.push(millis(process.age()?));
        wait_idle(&[process, stage.proxy], 10).await?;
        peaks.push(process.peak_mib()?);
    }
    Ok(json!({
        "routes": stage.routes,
        "list_ms": summary(&lists),
        "ready_ms": summary(&ready),
        "cpu_until_ready_ms": summary(&cpu),
        "new_route_served_ms": summary(&serving),
        "peak_mib": summary(&peaks),
    }))
}
