//! Times a change from the moment it is made until a proxy's answers show it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::ensure;
use serde_json::{Value, json};

use super::Stage;
use crate::timing::{PATIENCE, millis};
use crate::traffic::{Answer, Client, Request};

/// Between requests, so that asking leaves the cores to those who do the work. It grows to a hundredth of the wait.
const PAUSE: Duration = Duration::from_micros(200);
const CONFIRMATIONS: usize = 20;
/// Sampling stops early after this long, though never before [`MIN_SAMPLES`].
const SAMPLING_TIME: Duration = Duration::from_secs(20);
const MIN_SAMPLES: usize = 5;

pub const NOT_FOUND: Answer = Answer { status: 404, backend: None };

pub fn served_by(backend: SocketAddr) -> Answer {
    Answer { status: 200, backend: Some(backend.port()) }
}

/// The numbers of the samples to take. A trial with few routes takes few.
pub fn samples(stage: &Stage<'_>, most: usize) -> impl Iterator<Item = usize> + use<> {
    let began = Instant::now();
    (0..most.min(stage.routes)).take_while(move |taken| *taken < MIN_SAMPLES || began.elapsed() < SAMPLING_TIME)
}

/// Answers that should not have been, counted by what they were.
#[derive(Default)]
pub struct Errors(BTreeMap<String, u32>);

impl Errors {
    pub fn note(&mut self, outcome: &io::Result<Answer>) {
        let what = outcome.as_ref().map_or_else(|error| error.kind().to_string(), |answer| answer.status.to_string());
        *self.0.entry(what).or_default() += 1;
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }

    pub fn add_to(&self, mut figures: Value) -> Value {
        figures["errors"] = json!(self.0.values().sum::<u32>());
        figures["errors_by_answer"] = json!(self.0);
        figures
    }
}

pub struct Probe {
    address: SocketAddr,
    pub errors: Errors,
}

impl Probe {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, errors: Errors::default() }
    }

    /// The milliseconds from the start of `change` until the answer to `request` is `after`, and no longer `before`.
    pub async fn time(
        &mut self,
        request: &Request,
        [before, after]: [Answer; 2],
        change: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<f64> {
        let (mut client, request) = (Client::new(self.address), request.clone());
        let first = tokio::task::block_in_place(|| client.fetch(&request))?;
        ensure!(first == before, "before a change, the answer was {first:?} and not {before:?}");
        let began = Instant::now();
        let watcher = tokio::task::spawn_blocking(move || {
            let (mut errors, mut seen_after, mut confirmations) = (Errors::default(), None, 0);
            while confirmations < CONFIRMATIONS {
                ensure!(began.elapsed() < PATIENCE, "a change never reached the proxy");
                match client.fetch(&request) {
                    Ok(answer) if answer == after => seen_after = seen_after.or(Some(began.elapsed())),
                    Ok(answer) if answer == before && seen_after.is_none() => {}
                    other => errors.note(&other),
                }
                confirmations += usize::from(seen_after.is_some());
                thread::sleep(PAUSE.max(began.elapsed() / 100).min(Duration::from_millis(5)));
            }
            Ok((seen_after.unwrap_or_default(), errors))
        });
        change.await?;
        let (elapsed, errors) = watcher.await??;
        self.errors.absorb(errors);
        Ok(millis(elapsed))
    }
}
