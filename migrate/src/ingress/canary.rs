//! Canary Ingresses, which become part of the rules of the Ingress that they shadow.

use std::collections::BTreeMap;

use portico_routing::literal_regex;
use serde_json::{Value, json};

use super::annotations::Nginx;
use super::paths::Path;
use crate::job::{Job, Source};
use crate::output::Output;
use crate::{Note, Severity, items, parts};

#[derive(Clone)]
pub struct Canary {
    title: String,
    backend: Option<Value>,
    /// Conditions on headers in order of precedence, each with whether it leads to the canary.
    switches: Vec<(Value, bool)>,
    weight: u32,
    total: u32,
}

/// By class, namespace, hostname and path.
#[derive(Default)]
pub struct Canaries(BTreeMap<[String; 4], Canary>);

impl Canaries {
    pub fn read(&mut self, job: &mut Job<'_, '_>, mut source: Source, class: &str) {
        let by_host = super::rules(job, &mut source);
        let mut nginx = Nginx(&mut source.annotations);
        nginx.take("canary").discard();
        let condition = |name: &str, kind: &str, value: &str| json!({"name": name, "type": kind, "value": value});
        let mut switches = Vec::new();
        if let Some(header) = nginx.take("canary-by-header").filled_text() {
            let value =
                nginx.take("canary-by-header-value").filled_text().map(|value| condition(&header, "Exact", &value));
            let mut pattern = || nginx.take("canary-by-header-pattern").filled_text();
            match value.or_else(|| Some(condition(&header, "RegularExpression", &format!(".*(?:{}).*", pattern()?)))) {
                Some(chosen) => switches.push((chosen, true)),
                None => switches
                    .extend([("always", true), ("never", false)].map(|(it, on)| (condition(&header, "Exact", it), on))),
            }
        }
        if let Some(cookie) = nginx.take("canary-by-cookie").filled_text() {
            let holds = |value: &str| format!(r"(?:.*;\s*)?{}={value}(?:;.*)?", literal_regex(&cookie));
            switches.extend(
                [("always", true), ("never", false)]
                    .map(|(it, on)| (condition("Cookie", "RegularExpression", &holds(it)), on)),
            );
        }
        let total = nginx.take("canary-weight-total").number().unwrap_or(100).clamp(1, 1_000_000);
        let weight = nginx.take("canary-weight").number().unwrap_or(0).min(total);
        // nginx gives a canary the main Ingress's settings, and so does the conversion.
        for name in source.annotations.names() {
            job.lose(source.annotations.take(&name), "a canary has the settings of its main Ingress");
        }
        let title = format!("Ingress {}/{}", job.namespace, job.name);
        for (host, (path, backend)) in
            by_host.into_iter().flat_map(|(host, paths)| paths.into_iter().map(move |it| (host.clone(), it)))
        {
            let key = [class, &job.namespace, &host, path.text()].map(str::to_owned);
            if self.0.contains_key(&key) {
                job.note(Severity::Lost, &format!("path {}", path.text()), "an older canary has this path");
            }
            self.0.entry(key).or_insert(Canary {
                title: title.clone(),
                backend,
                switches: switches.clone(),
                weight,
                total,
            });
        }
    }

    pub fn take(&mut self, class: &str, namespace: &str, host: &str, path: &Path) -> Option<Canary> {
        self.0.remove(&[class, namespace, host, path.text()].map(str::to_owned))
    }

    pub fn report_unused(self, output: &mut Output) {
        output.notes.extend(self.0.into_iter().map(|([.., path], canary)| Note {
            severity: Severity::Lost,
            object: canary.title,
            field: format!("path {path}"),
            message: "no main Ingress of its namespace has this hostname and path".to_owned(),
        }));
    }
}

impl Canary {
    /// What becomes of the main Ingress's `rule`.
    pub fn rules(&self, rule: &Value) -> Vec<Value> {
        let Some((main, own)) = items(rule, "/backendRefs").first().zip(self.backend.as_ref()) else {
            return vec![rule.clone()];
        };
        let switched = |(condition, is_on): &(Value, bool)| {
            let mut rule = rule.clone();
            for request_match in rule["matches"].as_array_mut().into_iter().flatten() {
                parts::push(&mut request_match["headers"], condition.clone());
            }
            rule["backendRefs"] = json!([if *is_on { own } else { main }]);
            rule
        };
        let mut split = rule.clone();
        if self.weight > 0 {
            split["backendRefs"] = json!([main, own]);
            split["backendRefs"][0]["weight"] = (self.total - self.weight).into();
            split["backendRefs"][1]["weight"] = self.weight.into();
        }
        self.switches.iter().map(switched).chain([split]).collect()
    }
}
