//! The manual's manifests, links and advice.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let (mut found, mut folders) = (Vec::new(), vec![Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)]);
    while let Some(path) = folders.pop() {
        if path.is_dir() {
            folders.extend(std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push((path.clone(), std::fs::read_to_string(path).unwrap()));
        }
    }
    found
}

fn pages() -> Vec<(PathBuf, String)> {
    [files("docs", "md"), files("README.md", "md")].concat()
}

/// A block that shows only a part of an object, as a whole one.
fn completed(block: Value) -> Value {
    let part = block.get("spec").unwrap_or(&block);
    let (kind, mut spec) = match part.as_object().unwrap().keys().next().unwrap().as_str() {
        "jwt" | "oidc" => ("SecurityPolicy", json!({"targetRefs": [{"kind": "Gateway", "name": "edge"}]})),
        "rateLimit" => ("TrafficPolicy", json!({"targetRefs": [{"kind": "Gateway", "name": "edge"}]})),
        "extensions" | "watchedNamespaces" | "updateStrategy" => ("ControlPlane", json!({})),
        "http" | "takeOver" | "provider" => {
            let provider = json!({"rfc2136": {"server": "ns.example.com", "keyName": "portico"}});
            ("DNSZone", json!({"domain": "example.com", "allowedNamespaces": {"from": "All"}, "provider": provider}))
        }
        _ => ("GatewayParameters", json!({})),
    };
    spec.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
    with(object(kind, "example", spec), "apiVersion", "portico.dev/v1")
}

#[test]
fn every_manifest_has_only_known_fields_and_valid_values() {
    let (blocks, mut count) = (Regex::new("(?s)```yaml\n(.*?)```").unwrap(), 0);
    for (path, page) in pages() {
        for block in blocks.captures_iter(&page) {
            let objects = serde_saphyr::from_multiple::<Value>(&block[1]).unwrap().into_iter();
            let objects: Vec<_> = objects.map(|it| if it["kind"].is_string() { it } else { completed(it) }).collect();
            let outcome = finish(portico().args(["check", "-f", "-"]), documents(&objects));
            assert!(
                outcome.code != 2 && !outcome.stdout.contains("(UnsupportedValue)"),
                "{}: {outcome:?}",
                path.display()
            );
            count += 1;
        }
    }
    assert!(count > 25, "{count}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (links, headings) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(), Regex::new("(?m)^#+ (.*)").unwrap());
    let anchor =
        |title: &str| title.to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && it != '-', "");
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for link in links.captures_iter(&page) {
            let target = if link[1].is_empty() { path.clone() } else { path.with_file_name(&link[1]) };
            let has_heading = |wanted: regex::Match<'_>| {
                headings
                    .captures_iter(&std::fs::read_to_string(&target).unwrap())
                    .any(|it| anchor(&it[1]) == wanted.as_str())
            };
            if !target.exists() || !link.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", path.display(), &link[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_reason_of_a_failure_has_advice() {
    let reasons = Regex::new(
        r#"(?:Problem::new|not_ready|Finding::broken|Finding::warning)\(\s*(?:"|Reason::)([A-Z]\w+)[",]|false,\s*(?:"|Reason::)([A-Z]\w+)[",]"#,
    )
    .unwrap();
    let sources = [
        "src",
        "routing/src",
        "diagnose/src",
        "controllers/common/src",
        "controllers/operator/src",
        "controllers/control-plane/src",
    ]
    .map(|folder| files(folder, "rs"))
    .concat();
    let found = sources.iter().flat_map(|(_, text)| reasons.captures_iter(text).map(|it| it.extract::<1>().1[0]));
    let found: BTreeSet<&str> = found.collect();
    assert!(found.len() > 50);
    let manual = include_str!("../../docs/troubleshooting.md");
    let no_failures = ["ConfigurationChanged", "NoConflicts", "Unused"];
    let lacking = found.into_iter().filter(|it| !manual.contains(&format!("`{it}`")) && !no_failures.contains(it));
    assert_eq!(lacking.collect::<Vec<_>>(), [""; 0]);
}
