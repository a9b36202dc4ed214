//! Whether the long-lived processes level off.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::scene::Scene;
use crate::harness::*;

const PERIOD: Duration = Duration::from_secs(20);
/// How far the median of the last third may lie above that of the middle third.
const TOLERANCE: f64 = 1.1;

/// By role and quantity. Each sample is the largest among the replicas, since a leader has more of everything and
/// the lead changes hands.
#[derive(Default)]
pub struct Samples(BTreeMap<String, Vec<f64>>);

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
        loop {
            let mut largest = BTreeMap::<String, f64>::new();
            let mut add = |role: &str, quantity: &str, value: f64| {
                let so_far = largest.entry(format!("{role}, {quantity}")).or_default();
                *so_far = so_far.max(value);
            };
            for (role, process, metrics) in &processes {
                let status = std::fs::read_to_string(format!("/proc/{process}/status")).expect("the same process");
                let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
                add(role, "MiB", resident.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0);
                if let Ok(listing) = scene.as_root(&format!("ls /proc/{process}/fd")).await {
                    add(role, "file descriptors", listing.lines().count() as f64);
                }
                if let Ok((_, text)) = page(metrics).await {
                    add(role, "series", text.lines().filter(|line| !line.starts_with('#')).count() as f64);
                }
            }
            for (name, value) in largest {
                self.0.entry(name).or_default().push(value);
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    pub fn report(&self) -> Value {
        self.0.iter().map(|(name, all)| (name.clone(), json!({"medians": medians(all), "samples": all}))).collect()
    }

    pub fn growing(&self) -> Vec<String> {
        let medians = self.0.iter().map(|(name, all)| (name, medians(all)));
        medians.filter(|(_, [_, middle, last])| *last > middle * TOLERANCE).map(|it| format!("{it:?}")).collect()
    }
}

/// Of each third.
fn medians(samples: &[f64]) -> [f64; 3] {
    assert!(samples.len() >= 3, "the soak is too short");
    [0, 1, 2].map(|third| {
        let mut part = samples[samples.len() * third / 3..samples.len() * (third + 1) / 3].to_vec();
        part.sort_by(f64::total_cmp);
        part[part.len() / 2]
    })
}
