//! The SVG bar charts of docs/performance.md.

use std::path::Path;

use anyhow::Context;
use serde_json::Value;

use crate::report::{Limit, TARGETS, at, rounded};

const LABEL_WIDTH: f64 = 220.0;
const BAR_WIDTH: f64 = 380.0;
const WIDTH: f64 = 760.0;
const ROW: f64 = 24.0;
const OURS: &str = "#1f6feb";
const OTHER: &str = "#8c959f";
const MISSED: &str = "#cf222e";

struct Bar {
    label: String,
    length: f64,
    note: String,
    colour: &'static str,
}

struct Panel {
    title: String,
    bars: Vec<Bar>,
    /// Where to draw a line through all the bars.
    mark: Option<f64>,
}

/// `peer` is another implementation's name and results.
pub fn write(folder: &Path, ours: &Value, peer: Option<(&str, &Value)>) -> anyhow::Result<()> {
    let mut charts = vec![("targets.svg", vec![targets(ours)]), ("propagation.svg", vec![propagation(ours)])];
    charts.extend(peer.map(|(name, theirs)| ("peer.svg", comparison(ours, name, theirs))));
    std::fs::create_dir_all(folder)?;
    for (name, panels) in charts {
        let file = folder.join(name);
        std::fs::write(&file, draw(&panels)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

fn targets(report: &Value) -> Panel {
    let bars = TARGETS.iter().filter_map(|target| {
        let value = report[target.key].as_f64()?;
        let share = match target.limit {
            Limit::AtMost(0.0) => value.min(1.0) * 2.0,
            Limit::AtMost(limit) => value / limit,
            Limit::AtLeast(limit) => limit / value,
        };
        let (colour, verdict) = if target.limit.is_met_by(value) { (OURS, "") } else { (MISSED, ", missed") };
        let note = format!("{} ({}{verdict})", rounded(value), target.limit);
        Some(Bar { label: target.key.into(), length: share.min(2.0), note, colour })
    });
    Panel { title: "Each figure against its target, which is the line".into(), bars: bars.collect(), mark: Some(1.0) }
}

fn propagation(report: &Value) -> Panel {
    let rows = [
        ("The floor", "/propagation/floor_ms", OTHER),
        ("New route among 100", "/propagation-small/new_route_ms/median", OURS),
        ("New route among 5,000", "/propagation/new_route_ms/median", OURS),
        ("… with a new backend", "/new-backend/new_route_ms/median", OURS),
        ("… all under one hostname", "/one-hostname/new_route_ms/median", OURS),
        ("Endpoint change", "/endpoint/edit_ms/median", OURS),
        ("Edit to a wildcard route", "/wildcard/alone/edit_ms/median", OURS),
        ("… that covers all 5,000", "/wildcard/over_all_hostnames/edit_ms/median", OURS),
    ];
    let bars = rows.into_iter().filter_map(|(label, pointer, colour)| bar(label, report, pointer, colour));
    Panel { title: "From an API write to the proxy's answer, median ms".into(), bars: bars.collect(), mark: None }
}

fn comparison(ours: &Value, name: &str, theirs: &Value) -> Vec<Panel> {
    let measures = [
        ("New route among 5,000, median ms", "/propagation/new_route_ms/median"),
        ("Control plane, peak MiB", "/scale/control_plane/peak_mib"),
        ("Control plane under churn, cores", "/scale/control_plane/cores"),
        ("Proxy with every route used, peak MiB", "/scale/proxy/peak_once_used_mib"),
    ];
    let panel = |(title, pointer): (&str, &str)| {
        let bars = [bar("Portico", ours, pointer, OURS), bar(name, theirs, pointer, OTHER)];
        Panel { title: title.into(), bars: bars.into_iter().flatten().collect(), mark: None }
    };
    measures.map(panel).into()
}

fn bar(label: &str, report: &Value, pointer: &str, colour: &'static str) -> Option<Bar> {
    at(&report["raw"], pointer).map(|length| Bar { label: label.into(), length, note: rounded(length), colour })
}

fn draw(panels: &[Panel]) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0.0);
    for Panel { title, bars, mark } in panels {
        y += ROW * 1.2;
        shapes.push(format!(r#"<text x="12" y="{y:.0}" font-weight="bold">{}</text>"#, escape(title)));
        let longest = bars.iter().map(|bar| bar.length).chain(*mark).fold(f64::MIN_POSITIVE, f64::max);
        let (top, scale) = (y + 6.0, BAR_WIDTH / longest);
        for Bar { label, length, note, colour } in bars {
            y += ROW;
            let (width, bar_top) = ((length * scale).max(1.0), y - 13.0);
            let note_x = LABEL_WIDTH + width.max(mark.unwrap_or(0.0) * scale) + 8.0;
            shapes.extend([
                format!(r#"<text x="{}" y="{y:.0}" text-anchor="end">{}</text>"#, LABEL_WIDTH - 8.0, escape(label)),
                format!(r#"<rect x="{LABEL_WIDTH}" y="{bar_top:.0}" width="{width:.1}" height="17" fill="{colour}"/>"#),
                format!(r#"<text x="{note_x:.0}" y="{y:.0}">{}</text>"#, escape(note)),
            ]);
        }
        y += 8.0;
        let line = |mark| format!(r#"<path d="M{:.1} {top:.0}V{y:.0}" stroke="black"/>"#, LABEL_WIDTH + mark * scale);
        shapes.extend(mark.map(line));
    }
    let size = format!(r#"width="{WIDTH}" height="{:.0}""#, y + 10.0);
    let open = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">"#);
    format!("{open}\n<rect {size} fill=\"white\"/>\n{}\n</svg>\n", shapes.join("\n"))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
