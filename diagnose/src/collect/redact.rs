//! Takes keys and credentials out of objects and logs.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

const REDACTED: &str = "[redacted]";
/// A shorter value is likely to be an ordinary word too.
const SHORTEST_SOUGHT: usize = 8;
/// Fields that hold free text, in which users put credentials: values of headers and patches, scripts and key sets.
const FREE_TEXT: [&str; 6] = ["value", "inline", "configuration", "body", "attributes", "externalID"];
/// The `value` of these is a path or an address.
const PLAIN_VALUES: [&str; 2] = ["path", "addresses"];
const PLAIN_ANNOTATIONS: [&str; 7] = [
    "portico.dev/",
    "gateway.networking.k8s.io/",
    "service.beta.kubernetes.io/",
    "metallb.",
    "networking.",
    "deployment.",
    "cert-manager.io/",
];
const PATTERNS: [(&str, &str); 4] = [
    (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)", REDACTED),
    (r#"://[^/\s"]*@"#, "://[redacted]@"),
    (r#"(?<url>://[^\s"?]*)\?[^\s"\\]+"#, "$url?[redacted]"),
    (r"(?i)\b(?<scheme>bearer|basic) [A-Za-z0-9._~+/=-]{12,}", "$scheme [redacted]"),
];

pub struct Redactor {
    /// What was taken out, since a condition's message or a log may quote it.
    removed: BTreeSet<String>,
    patterns: Vec<(Regex, &'static str)>,
}

impl Redactor {
    pub fn new() -> Result<Self, regex::Error> {
        let patterns = PATTERNS.iter().map(|(pattern, replacement)| Ok((Regex::new(pattern)?, *replacement)));
        Ok(Self { removed: BTreeSet::new(), patterns: patterns.collect::<Result<_, _>>()? })
    }

    pub fn object(&mut self, object: &mut Value) {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
            // It repeats the whole object.
            if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
                annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
            }
        }
        self.walk(object, "");
    }

    fn walk(&mut self, value: &mut Value, parent: &str) {
        let is_own_setting = parent == "env" && value["name"].as_str().is_some_and(|name| name.starts_with("PORTICO_"));
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item, parent)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    let is_free = match parent {
                        "annotations" => !PLAIN_ANNOTATIONS.iter().any(|prefix| name.starts_with(prefix)),
                        "http" if name == "proxy" => field.to_string().contains('@'),
                        "headers" if field.is_string() => name != "name",
                        _ => FREE_TEXT.contains(&name.as_str()) && !PLAIN_VALUES.contains(&parent) && !is_own_setting,
                    };
                    if is_free {
                        self.remember(&std::mem::replace(field, REDACTED.into()), parent != "annotations");
                    } else {
                        self.walk(field, name);
                    }
                }
            }
            _ => {}
        }
    }

    fn remember(&mut self, value: &Value, may_be_quoted: bool) {
        match value {
            Value::String(text) if may_be_quoted && text.len() >= SHORTEST_SOUGHT => {
                let escaped = value.to_string();
                self.removed.extend([text.clone(), escaped[1..escaped.len() - 1].to_owned()]);
            }
            Value::Array(items) => items.iter().for_each(|item| self.remember(item, may_be_quoted)),
            Value::Object(fields) => fields.values().for_each(|field| self.remember(field, may_be_quoted)),
            _ => {}
        }
    }

    /// For after every [`object`](Self::object).
    pub fn text(&self, text: &str) -> String {
        let text = self.removed.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED));
        self.patterns
            .iter()
            .fold(text, |text, (pattern, replacement)| pattern.replace_all(&text, *replacement).into_owned())
    }

    /// [`text`](Self::text) for messages, and its patterns for all else.
    pub fn quotations(&self, value: &mut Value, name: &str) {
        match value {
            Value::String(text) if name == "message" => *text = self.text(text),
            Value::String(text) => {
                for (pattern, replacement) in &self.patterns {
                    *text = pattern.replace_all(text, *replacement).into_owned();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.quotations(item, name)),
            Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| self.quotations(field, name)),
            _ => {}
        }
    }
}
