//! The benchmark. docs/performance.md describes its scenarios.

mod bare_envoy;
mod charts;
mod cluster;
mod objects;
mod process;
mod report;
mod standalone;
mod timing;
mod traffic;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, ensure};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::cluster::{
    Cluster, Implementation, Shape, cold_start, commands, edits, policies, propagation, scale, status,
};
use crate::standalone::{memory, reconnect, throughput};
use crate::timing::progress;

const CHARTS: &str = "docs/performance";

#[derive(Parser)]
#[command(about, args_override_self = true)]
pub struct Options {
    /// What to run, in this order [default: all but `restart`]
    #[arg(value_enum)]
    steps: Vec<Step>,
    /// Multiplies every size, for a quick trial
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The result file. Figures of scenarios that are not run stay in it
    #[arg(long, default_value = "target/bench.json")]
    output: PathBuf,
    /// The program, for the scenarios that need no cluster
    #[arg(long, default_value = "target/release/portico")]
    portico: PathBuf,
    /// Another implementation's result file, to compare with in the charts. Its file name is its label
    #[arg(long, value_name = "FILE")]
    peer: Option<PathBuf>,
    #[command(flatten)]
    implementation: Implementation,
}

/// In an order that builds each fixture once, and reads peak memory before any scenario that would add to it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Step {
    /// Requests a second against a hand-written Envoy (no cluster)
    Throughput,
    /// Memory with 5,000 and 50,000 routes (no cluster)
    MemoryGrowth,
    /// Memory with 2,500 HTTPS ListenerSets (no cluster)
    ListenerSets,
    /// The proxies of 200 Gateways reconnecting at once (no cluster)
    Reconnect,
    /// A new route among 100
    PropagationSmall,
    /// 200 backend flips under load
    Flips,
    /// Status writes for 1,000 new routes
    Status,
    /// Memory and CPU with 5,000 routes under churn
    Scale,
    /// A new route among 5,000, and the floor
    Propagation,
    /// A new route with a new backend
    NewBackend,
    /// An endpoint change
    Endpoint,
    /// Edits to wildcard routes
    Wildcard,
    /// Restarts of the control plane
    ColdStart,
    /// `portico explain` and `portico doctor` with 5,000 routes
    Commands,
    /// Memory, CPU and a new route with two of Portico's policies on each of 5,000 routes
    Policies,
    /// A new route among 5,000 that share its hostname
    OneHostname,
    /// Replace the Pods under test, which resets their peak memory
    Restart,
    /// Delete the fixtures, which otherwise stay for the next run
    Clean,
    /// Draw the charts in docs/performance from the result file
    Charts,
}

impl Options {
    fn scaled(&self, size: usize) -> usize {
        ((size as f64 * self.scale).round() as usize).max(2)
    }

    fn draw_charts(&self) -> anyhow::Result<()> {
        let peer = self.peer.as_deref().map(report::read).transpose()?;
        let name = self.peer.as_ref().and_then(|file| file.file_stem()?.to_str());
        charts::write(CHARTS.as_ref(), &report::read(&self.output)?, name.zip(peer.as_ref()))
    }
}

/// Returns the step's figures, if it is a scenario.
async fn take<'a>(
    step: Step,
    options: &'a Options,
    connected: &OnceCell<Cluster<'a>>,
) -> anyhow::Result<Option<Value>> {
    let cluster = || connected.get_or_try_init(|| Cluster::connect(&options.implementation));
    let stage = async |routes, shape| cluster().await?.stage(options.scaled(routes), shape).await;
    let (small, large) = (|| stage(100, Shape::OwnHostnames), || stage(5000, Shape::OwnHostnames));
    let figures = match step {
        Step::Throughput => throughput::run(options).await,
        Step::MemoryGrowth => memory::growth(options).await,
        Step::ListenerSets => memory::listener_sets(options).await,
        Step::Reconnect => reconnect::run(options).await,
        Step::PropagationSmall => propagation::known_backend(&small().await?).await,
        Step::Flips => edits::flips(&small().await?, options.scaled(200)).await,
        Step::Status => status::run(&small().await?, options.scaled(1000)).await,
        Step::Scale => {
            let unused = cluster().await?.unused_stage(options.scaled(5000), Shape::OwnHostnames).await?;
            scale::run(&unused, options.scaled(60).next_multiple_of(4)).await
        }
        Step::Propagation => propagation::known_backend(&large().await?).await,
        Step::NewBackend => propagation::new_backend(&large().await?).await,
        Step::Endpoint => edits::endpoint(&large().await?).await,
        Step::Wildcard => edits::wildcard(&large().await?).await,
        Step::ColdStart => cold_start::run(&large().await?).await,
        Step::Commands => commands::run(&large().await?, &options.portico).await,
        Step::Policies => policies::run(&large().await?, options.scaled(20).next_multiple_of(4)).await,
        Step::OneHostname => propagation::known_backend(&stage(5000, Shape::OneHostname).await?).await,
        Step::Restart => return cluster().await?.restart().await.map(|()| None),
        Step::Clean => return cluster().await?.clean().await.map(|()| None),
        Step::Charts => return options.draw_charts().map(|()| None),
    };
    figures.map(Some)
}

async fn run(options: &Options) -> anyhow::Result<()> {
    ensure!(options.scale > 0.0 && options.scale <= 10.0, "--scale must be above 0, and at most 10");
    let mut steps = options.steps.clone();
    if steps.is_empty() {
        let is_wanted = |step: &&Step| **step != Step::Restart && (**step != Step::Charts || options.scale == 1.0);
        steps.extend(Step::value_variants().iter().filter(is_wanted));
    }
    let cluster = OnceCell::new();
    for (number, step) in (1..).zip(&steps) {
        let name = step.to_possible_value().context("a step has no name")?.get_name().to_owned();
        progress(format!("{name} ({number} of {})", steps.len()));
        let began = Instant::now();
        if let Some(mut figures) = take(*step, options, &cluster).await.context(name.clone())? {
            progress(format!("  {}", report::brief(&figures)));
            figures["run"] = json!({"seconds": began.elapsed().as_secs(), "scale": options.scale});
            report::record(&options.output, &name, figures)?;
        }
    }
    if options.output.exists() {
        print!("{}", report::table(&report::read(&options.output)?));
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(run(&options));
    // After an error, clients may still be waiting for a change that was never made.
    runtime.shutdown_background();
    outcome
}
