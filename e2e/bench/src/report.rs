//! The result file: each scenario's raw figures under `raw`, and the keys that follow from them.

use std::fs;
use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

pub struct Target {
    pub key: &'static str,
    pub limit: Limit,
    derive: fn(&Value) -> Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

use Limit::{AtLeast, AtMost};

const fn target(key: &'static str, limit: Limit, derive: fn(&Value) -> Option<f64>) -> Target {
    Target { key, limit, derive }
}

pub const TARGETS: [Target; 13] = [
    target("propagation_over_floor", AtMost(2.0), |raw| {
        Some(at(raw, "/propagation/new_route_ms/median")? / at(raw, "/propagation/floor_ms")?)
    }),
    target("propagation_growth", AtMost(1.5), |raw| {
        Some(at(raw, "/propagation/new_route_ms/median")? / at(raw, "/propagation-small/new_route_ms/median")?)
    }),
    target("request_errors", AtMost(0.0), |raw| {
        let scenarios = ["propagation-small", "propagation", "new-backend", "flips"];
        scenarios.into_iter().map(|scenario| raw[scenario]["errors"].as_f64()).sum()
    }),
    target("control_plane_mib", AtMost(43.0), |raw| at(raw, "/scale/control_plane/peak_mib")),
    target("operator_mib", AtMost(30.0), |raw| at(raw, "/scale/operator/peak_mib")),
    target("control_plane_cores", AtMost(0.01), |raw| at(raw, "/scale/control_plane/cores")),
    target("envoy_mib", AtMost(300.0), |raw| at(raw, "/scale/proxy/peak_mib")),
    target("listenerset_mib", AtMost(236.0), |raw| at(raw, "/listener-sets/peak_mib")),
    target("cold_start_over_list", AtMost(1.5), |raw| {
        Some(at(raw, "/cold-start/ready_ms/median")? / at(raw, "/cold-start/list_ms/median")?)
    }),
    target("status_writes_per_route", AtMost(1.1), |raw| Some(at(raw, "/status/writes")? / at(raw, "/status/routes")?)),
    target("attached_routes_seconds", AtMost(1.0), |raw| at(raw, "/status/attached_routes_seconds")),
    target("throughput_over_bare", AtLeast(0.95), |raw| {
        Some(at(raw, "/throughput/exact/over_bare/median")?.min(at(raw, "/throughput/wildcard/over_bare/median")?))
    }),
    target("memory_growth_10x", AtMost(1.1), |raw| {
        let fixed = at(raw, "/memory-growth/empty/peak_mib")?;
        let per_route = |run: &Value| Some((run["peak_mib"].as_f64()? - fixed) / run["routes"].as_f64()?);
        Some(per_route(&raw["memory-growth"]["large"])? / per_route(&raw["memory-growth"]["small"])?)
    }),
];

pub fn at(figures: &Value, pointer: &str) -> Option<f64> {
    figures.pointer(pointer)?.as_f64()
}

impl Limit {
    pub fn is_met_by(self, value: f64) -> bool {
        match self {
            AtMost(limit) => value <= limit,
            AtLeast(limit) => value >= limit,
        }
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            AtMost(limit) => write!(f, "≤ {limit}"),
            AtLeast(limit) => write!(f, "≥ {limit}"),
        }
    }
}

pub fn read(path: &Path) -> anyhow::Result<Value> {
    let read = || anyhow::Ok(Value::Object(serde_json::from_slice(&fs::read(path)?)?));
    read().with_context(|| format!("cannot read the results in {}", path.display()))
}

/// Replaces one scenario's figures, and keeps those of the others.
pub fn record(path: &Path, scenario: &str, figures: Value) -> anyhow::Result<()> {
    let mut report = if path.exists() { read(path)? } else { json!({}) };
    report["raw"][scenario] = figures;
    report["machine"] = machine()?;
    for target in &TARGETS {
        report[target.key] = json!((target.derive)(&report["raw"]));
    }
    fs::write(path, format!("{report:#}\n")).with_context(|| format!("cannot write {}", path.display()))
}

pub fn table(report: &Value) -> String {
    let row = |Target { key, limit, .. }: &Target| {
        let value = report[key].as_f64()?;
        let verdict = if limit.is_met_by(value) { "met" } else { "MISSED" };
        Some(format!("{key:<26}{:>9}   {:<8}{verdict}\n", rounded(value), limit.to_string()))
    };
    TARGETS.iter().filter_map(row).collect()
}

/// To three significant digits, or to a whole number.
pub fn rounded(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).max(0.0) };
    format!("{value:.*}", decimals as usize)
}

/// The figures on one line, with medians in place of samples.
pub fn brief(figures: &Value) -> String {
    match figures {
        Value::Object(fields) if fields.contains_key("median") => brief(&figures["median"]),
        Value::Object(fields) => {
            let fields: Vec<String> = fields.iter().map(|(name, value)| format!("{name} {}", brief(value))).collect();
            format!("({})", fields.join(", "))
        }
        other => other.as_f64().map_or_else(|| other.to_string(), rounded),
    }
}

fn machine() -> anyhow::Result<Value> {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    Ok(json!({
        "processor": field("/proc/cpuinfo", "model name"),
        "cores": std::thread::available_parallelism()?.get(),
        "memory": field("/proc/meminfo", "MemTotal"),
        "kernel": fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
    }))
}
