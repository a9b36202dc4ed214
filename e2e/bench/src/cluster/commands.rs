//! How long `portico explain` and `portico doctor` take, beside the time to list what they must read.

use std::path::Path;
use std::time::Instant;

use anyhow::ensure;
use serde_json::{Value, json};
use tokio::process::Command;

use super::Stage;
use crate::objects::App;
use crate::timing::{millis, summary};

const ROUNDS: usize = 7;

pub async fn run(stage: &Stage<'_>, portico: &Path) -> anyhow::Result<Value> {
    let (url, host) = (format!("http://{}/a", stage.address), format!("Host: {}", App::numbered(0).hostname()));
    let time = async |arguments: &[&str]| {
        stage.wait_idle(1).await?;
        let began = Instant::now();
        let output = Command::new(portico).args(arguments).output().await?;
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        ensure!(output.status.success(), "portico {} failed: {said}", arguments.join(" "));
        Ok(millis(began.elapsed()))
    };
    let [mut lists, mut explain, mut doctor] = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        lists.push(stage.time_list().await?);
        explain.push(time(&["explain", &url, "--header", &host]).await?);
        doctor.push(time(&["doctor"]).await?);
    }
    Ok(
        json!({"routes": stage.routes, "list_ms": summary(&lists), "explain_ms": summary(&explain), "doctor_ms": summary(&doctor)}),
    )
}
