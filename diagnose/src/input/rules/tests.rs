//! Holds the copy of Gateway API's rules to the CRDs that `make tools` fetches.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::input::schema::Schema;
use crate::input::yaml;

/// What the CRDs say to the numbers and lists that the copy lets pass.
const LEFT_OUT: [&str; 9] = [
    "allowMethods: expected 0 to 9 entries, found 10",
    "allowedHeaders: expected 0 to 64 entries, found 65",
    "allowedResponseHeaders: expected 0 to 64 entries, found 65",
    "backendRefs: expected 1 to 16 entries, found 0",
    "caCertificateRefs: expected 0 to 8 entries, found 9",
    "caCertificateRefs: expected 1 to 16 entries, found 0",
    "numerator: -1 is out of range: expected 0 to 2147483647",
    "rules: expected 1 to 16 entries, found 0",
    "subjectAltNames: expected 0 to 5 entries, found 6",
];

fn node(value: &serde_json::Value) -> Node {
    let mut parsed = None;
    yaml::parse(&value.to_string(), |node| parsed = Some(node)).unwrap();
    parsed.unwrap()
}

/// Values on both sides of every limit of the field.
fn probes(schema: &Schema) -> Vec<serde_json::Value> {
    let mut probes = Vec::new();
    let list = |size: usize| json!(Vec::from_iter((0..size).map(|index| json!({"name": index, "port": index}))));
    for constraint in schema.constraints() {
        match (schema.r#type.as_str(), constraint) {
            ("integer", Between(least, most)) => {
                let numbers = [least.saturating_sub(1), least, most, most.saturating_add(1)];
                probes.extend(numbers.into_iter().filter(|number| i32::try_from(*number).is_ok()).map(Into::into));
            }
            ("array", Entries(least, most)) => {
                let most = most.min(2000);
                probes.extend([least.saturating_sub(1), least, most, most + 1].map(list));
                probes.push(json!([{"name": 1, "port": 1}, {"name": 1, "port": 1}]));
            }
            ("object", Entries(_, most)) if most < usize::MAX => {
                probes.extend([most, most + 1].map(|size| (0..size).map(|key| (key.to_string(), "")).collect()));
            }
            ("string", Length(_, most)) => {
                let longest = "a.".repeat(5000)[..most.min(9999) - 1].trim_end_matches('.').to_owned() + "a";
                let texts = ["", "a", "A", "1", "a-b", "a.b", "*", "*.a.b", "a_b", "a b", "a.b/c", "1h30m", "500ms"];
                probes.extend(texts.into_iter().chain([longest.as_str()]).map(Into::into));
            }
            _ => {}
        }
    }
    if schema.r#type == "object" {
        probes.push(schema.required.iter().map(|name| (name.clone(), "")).collect());
    }
    probes
}

#[derive(Default)]
struct Comparison {
    stricter: BTreeSet<String>,
    looser: BTreeSet<String>,
    used_patterns: BTreeSet<&'static str>,
}

impl Comparison {
    fn visit(&mut self, schema: &Schema, path: Path<'_>, tables: &[Rules]) {
        let patterns = tables.iter().copied().flatten().flat_map(|(patterns, _)| patterns.iter());
        self.used_patterns.extend(patterns.filter(|pattern| path.ends_with(pattern)));
        // Routing reports an unknown value of an enumeration in status.
        let probes = if schema.r#enum.is_empty() { probes(schema) } else { Vec::new() };
        for probe in probes.iter().map(node) {
            let last_step = if let Path::Field(_, name) = path { Path::Field(&Path::Root, name) } else { path };
            let by_crd = schema.constraints().iter().find_map(|constraint| constraint.check(&probe, last_step));
            match (check_field(&probe, path, tables), by_crd) {
                (Some(flaw), None) => {
                    self.stricter.insert(flaw.message);
                }
                (None, Some(flaw)) if probe.text().is_none() => {
                    self.looser.insert(flaw.message);
                }
                _ => {}
            }
        }
        if has_free_keys(path) {
            return;
        }
        for (name, field) in &schema.properties {
            self.visit(field, Path::Field(&path, name), tables);
        }
        if let Some(items) = &schema.items {
            self.visit(items, Path::Item(&path, 0), tables);
        }
    }
}

#[test]
fn the_copy_agrees_with_gateway_apis_crds() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/gateway-api/experimental");
    let (mut comparison, mut unused_patterns) = (Comparison::default(), BTreeSet::new());
    for kind in Kind::ALL.iter().filter(|kind| kind.group() == GATEWAY_GROUP) {
        let text = std::fs::read_to_string(format!("{folder}/{GATEWAY_GROUP}_{}.yaml", kind.plural()));
        let text = text.map_err(|error| format!("run `make tools`: {error}")).unwrap();
        let crd: serde_json::Value = serde_saphyr::from_str(&text).unwrap();
        for version in crd["spec"]["versions"].as_array().unwrap() {
            let spec = Schema::deserialize(&version["schema"]["openAPIV3Schema"]["properties"]["spec"]).unwrap();
            let tables = tables(*kind, version["name"].as_str().unwrap(), None);
            comparison.visit(&spec, Path::Field(&Path::Root, "spec"), &tables);
            for (patterns, constraint) in tables.into_iter().flatten() {
                if !matches!(constraint, Forbidden) {
                    unused_patterns.extend(patterns.iter().copied());
                }
            }
        }
    }

    assert_eq!(Vec::from_iter(comparison.stricter), [""; 0], "the copy refuses what the CRDs take");
    assert_eq!(Vec::from_iter(comparison.looser), LEFT_OUT, "the copy takes numbers or lists that the CRDs refuse");
    unused_patterns.retain(|pattern| !comparison.used_patterns.contains(pattern));
    // The CRDs have this field up to v1.5.
    assert_eq!(Vec::from_iter(unused_patterns), ["idleTimeout"], "the copy has rules for fields that do not exist");
}
