//! Samples, waiting and progress.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::bail;
use serde_json::{Value, json};

use crate::process::Process;

/// Only an implementation that is stuck takes longer over any one step.
pub const PATIENCE: Duration = Duration::from_secs(600);
const IDLE_WINDOW: Duration = Duration::from_millis(100);
const IDLE_CPU: Duration = Duration::from_millis(10);

pub fn progress(message: impl std::fmt::Display) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let seconds = START.elapsed().as_secs();
    eprintln!("{:2}:{:02} {message}", seconds / 60, seconds % 60);
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

pub fn quantile(samples: &[f64], share: f64) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let position = sorted.len().checked_sub(1)? as f64 * share;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    Some(below + (above - below) * position.fract())
}

pub fn summary(samples: &[f64]) -> Value {
    let at = |share| quantile(samples, share);
    json!({"median": at(0.5), "p10": at(0.1), "p90": at(0.9), "samples": samples})
}

/// Repeats `check` until it gives something.
pub async fn wait_for<T>(
    what: &str,
    pause: Duration,
    mut check: impl AsyncFnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let (began, mut reminders) = (Instant::now(), 0);
    while began.elapsed() < PATIENCE {
        if let Some(found) = check().await? {
            return Ok(found);
        }
        if began.elapsed().as_secs() / 20 > reminders {
            reminders += 1;
            progress(format!("  waiting for {what}"));
        }
        tokio::time::sleep(pause).await;
    }
    bail!("gave up waiting for {what}")
}

/// Waits until none of the processes has used more than a tenth of a core, for `windows` tenths of a second in a row.
pub async fn wait_idle(processes: &[Process], windows: u32) -> anyhow::Result<()> {
    let used = || processes.iter().map(|process| process.cpu()).collect::<anyhow::Result<Vec<_>>>();
    let mut idle_windows = 0;
    wait_for("the processes to fall idle", Duration::ZERO, async || {
        let before = used()?;
        tokio::time::sleep(IDLE_WINDOW).await;
        let is_idle = used()?.into_iter().zip(before).all(|(after, before)| after - before <= IDLE_CPU);
        idle_windows = if is_idle { idle_windows + 1 } else { 0 };
        Ok((idle_windows >= windows).then_some(()))
    })
    .await
}
