//! The report: a tree of parts, each with what is wrong in it.

use serde::Serialize;
use serde_json::{Value, json};

use crate::input::printable;
use crate::inspect::{Finding, Level, Painter};

#[derive(Serialize)]
pub struct Node {
    pub title: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Node>,
}

impl Node {
    pub fn new(title: impl ToString, findings: impl IntoIterator<Item = Finding>) -> Self {
        let mut distinct: Vec<Finding> = Vec::new();
        for finding in findings {
            if !distinct.contains(&finding) {
                distinct.push(finding);
            }
        }
        Self { title: title.to_string(), findings: distinct, children: Vec::new() }
    }

    /// For parts of which there may be thousands: it counts all, and keeps those with a finding.
    pub fn summary(title: &str, parts: Vec<Node>) -> Option<Self> {
        if parts.is_empty() {
            return None;
        }
        let counted = Self::new(format!("{title}: {}", parts.len()), []);
        Some(counted.with(parts.into_iter().filter(|part| !part.findings.is_empty())))
    }

    pub fn with(mut self, children: impl IntoIterator<Item = Node>) -> Self {
        self.children.extend(children);
        self
    }

    fn gather<'a>(&'a self, all: &mut Vec<(&'a str, &'a Finding)>) {
        all.extend(self.findings.iter().map(|finding| (self.title.as_str(), finding)));
        self.children.iter().for_each(|child| child.gather(all));
    }

    fn write(&self, text: &mut String, (first, rest): (&str, &str), painter: Painter) {
        let title = printable(&self.title);
        let level = self.findings.iter().map(|finding| finding.level).max();
        *text += &format!("{first}{}\n", level.map_or(title.clone(), |level| painter.paint(level, &title)));
        let stem = if self.children.is_empty() { ' ' } else { '│' };
        for finding in &self.findings {
            let mut mark = if finding.level == Level::Broken { "BROKEN " } else { "warning" };
            for line in finding.lines(painter) {
                *text += &format!("{rest}{stem} {} {line}\n", std::mem::replace(&mut mark, "       "));
            }
        }
        for (index, child) in self.children.iter().enumerate() {
            let (branch, below) =
                if index + 1 == self.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            child.write(text, (&format!("{rest}{branch}"), &format!("{rest}{below}")), painter);
        }
    }
}

pub struct Report {
    pub roots: Vec<Node>,
    /// Why something was not checked.
    pub unchecked: Vec<String>,
}

impl Report {
    fn findings(&self) -> Vec<(&str, &Finding)> {
        let mut all = Vec::new();
        self.roots.iter().for_each(|root| root.gather(&mut all));
        all
    }

    pub fn count(&self, level: Level) -> usize {
        self.findings().iter().filter(|(_, finding)| finding.level == level).count()
    }

    pub fn data(&self) -> Value {
        #[derive(Serialize)]
        struct Entry<'a> {
            part: &'a str,
            #[serde(flatten)]
            finding: &'a Finding,
        }
        let findings: Vec<Entry<'_>> =
            self.findings().into_iter().map(|(part, finding)| Entry { part, finding }).collect();
        json!({"findings": findings, "unchecked": self.unchecked, "tree": self.roots})
    }

    pub fn text(&self, painter: Painter) -> String {
        let mut text = String::new();
        self.roots.iter().for_each(|root| root.write(&mut text, ("", ""), painter));
        text.push('\n');
        text.extend(self.unchecked.iter().map(|cause| format!("Not all was checked: {}\n", printable(cause))));
        match (self.count(Level::Broken), self.count(Level::Warning)) {
            (0, 0) => text + "No problem was found.\n",
            (broken, warnings) => format!("{text}Broken: {broken}. Warnings: {warnings}.\n"),
        }
    }
}
