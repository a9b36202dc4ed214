//! Whether the long-lived processes level off.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::growth::Series;
use super::scene::Scene;
use crate::harness::*;

const PERIOD: Duration = Duration::from_secs(20);
/// A leak in whichever replica leads is spread over all of them, so memory is also added up.
const TOTAL_MEMORY: &str = "MiB in all replicas";

/// By role and quantity. But for [`TOTAL_MEMORY`], each sample is the largest among the replicas, since a leader has
/// more of everything and the lead changes hands.
#[derive(Default)]
pub struct Samples(BTreeMap<String, Series>);

impl Samples {
    pub async fn keep(&mut self, scene: &Scene) {
        let mut processes = Vec::new();
        for (role, pods, metrics) in [
            ("operator", scene.portico.pods(&scene.test, "operator").await, (8080, "/metrics")),
            ("control plane", scene.portico.pods(&scene.test, "control-plane").await, (8080, "/metrics")),
            ("proxy", scene.proxies("steady").await, (19001, "/stats/prometheus")),
        ] {
            for pod in &pods {
                let metrics = url(&pod_ip(pod).unwrap().to_string(), metrics.0, metrics.1);
                processes.push((role, process_id(pod).await.unwrap(), metrics));
            }
        }
        let started = Instant::now();
        loop {
            let mut sample = BTreeMap::<String, f64>::new();
            let mut add = |role: &str, quantity: &str, value: f64| {
                let so_far = sample.entry(format!("{role}, {quantity}")).or_default();
                *so_far = if quantity == TOTAL_MEMORY { *so_far + value } else { so_far.max(value) };
            };
            for (role, process, metrics) in &processes {
                let status = std::fs::read_to_string(format!("/proc/{process}/status")).expect("the same process");
                let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
                let memory = resident.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0;
                add(role, "MiB", memory);
                add(role, TOTAL_MEMORY, memory);
                if let Ok(listing) = scene.as_root(&format!("ls /proc/{process}/fd")).await {
                    add(role, "file descriptors", listing.lines().count() as f64);
                }
                if let Ok((_, text)) = page(metrics).await {
                    add(role, "series", text.lines().filter(|line| !line.starts_with('#')).count() as f64);
                }
            }
            for (name, value) in sample {
                self.0.entry(name).or_default().push(started.elapsed().as_secs_f64() / 60.0, value);
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    pub fn report(&self) -> Value {
        let describe = |series: &Series| {
            json!({
                "medians": series.medians(), "growth_an_hour": series.growth_an_hour(),
                "samples": series.values, "minutes": series.minutes,
            })
        };
        self.0.iter().map(|(name, series)| (name.clone(), describe(series))).collect()
    }

    pub fn growing(&self) -> Vec<String> {
        let mut growing = Vec::new();
        for (name, series) in &self.0 {
            let (is_memory, growth) = (name.ends_with(TOTAL_MEMORY), series.growth_an_hour());
            if is_memory && growth.is_none() {
                eprintln!("{name}: the soak is too short to find a slow leak");
            }
            if series.grows_by_a_tenth() || (is_memory && series.leaks()) {
                growing.push(format!("{name}: the medians are {:?}, and an hour adds {growth:?}", series.medians()));
            }
        }
        growing
    }
}

#[test]
fn a_slow_leak_in_whichever_replica_leads_fails_the_soak() {
    let mut samples = Samples::default();
    for minute in (0..30).map(f64::from) {
        let each_replica = 80.0 + 5.0 * minute / 60.0;
        for (quantity, value) in [("MiB", each_replica), (TOTAL_MEMORY, 2.0 * each_replica), ("series", 200.0)] {
            samples.0.entry(format!("operator, {quantity}")).or_default().push(minute, value);
        }
    }
    let growing = samples.growing();
    assert!(growing.len() == 1 && growing[0].starts_with("operator, MiB in all replicas"), "{growing:?}");
}
