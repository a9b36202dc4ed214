//! Canary Ingresses, which become part of the rules of the Ingress that they shadow.

use std::collections::BTreeMap;

use portico_routing::literal_regex;

use super::annotations::Nginx;
use super::paths::Path;
use crate::job::{Job, Source};
use crate::output::Output;
use crate::route::MatchType::{Exact, RegularExpression};
use crate::route::{BackendRef, NamedMatch, Rule};
use crate::{Note, Severity};

#[derive(Clone)]
pub struct Canary {
    title: String,
    backend: Option<BackendRef>,
    /// Conditions on headers in order of precedence, each with whether it leads to the canary.
    switches: Vec<(NamedMatch, bool)>,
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
        let condition =
            |name: &str, r#type, value: &str| NamedMatch { name: name.to_owned(), r#type, value: value.to_owned() };
        let mut switches = Vec::new();
        if let Some(header) = nginx.take("canary-by-header").filled_text() {
            let value =
                nginx.take("canary-by-header-value").filled_text().map(|value| condition(&header, Exact, &value));
            let mut pattern = || nginx.take("canary-by-header-pattern").filled_text();
            match value.or_else(|| Some(condition(&header, RegularExpression, &format!(".*(?:{}).*", pattern()?)))) {
                Some(chosen) => switches.push((chosen, true)),
                None => switches
                    .extend([("always", true), ("never", false)].map(|(it, on)| (condition(&header, Exact, it), on))),
            }
        }
        if let Some(cookie) = nginx.take("canary-by-cookie").filled_text() {
            let holds = |value: &str| format!(r"(?:.*;\s*)?{}={value}(?:;.*)?", literal_regex(&cookie));
            switches.extend(
                [("always", true), ("never", false)]
                    .map(|(it, on)| (condition("Cookie", RegularExpression, &holds(it)), on)),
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
    pub fn rules(&self, rule: &Rule) -> Vec<Rule> {
        let Some((main, own)) = rule.backend_refs.first().zip(self.backend.as_ref()) else {
            return vec![rule.clone()];
        };
        let switched = |(condition, is_on): &(NamedMatch, bool)| {
            let mut rule = rule.clone();
            for request_match in &mut rule.matches {
                request_match.headers.push(condition.clone());
            }
            rule.backend_refs = vec![if *is_on { own.clone() } else { main.clone() }];
            rule
        };
        let mut split = rule.clone();
        if self.weight > 0 {
            split.backend_refs = vec![
                BackendRef { weight: Some(self.total - self.weight), ..main.clone() },
                BackendRef { weight: Some(self.weight), ..own.clone() },
            ];
        }
        self.switches.iter().map(switched).chain([split]).collect()
    }
}
