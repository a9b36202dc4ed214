//! YAML with Helm's expressions in it. Values go in as JSON, so that none can change the structure around it.

use json_patch::{AddOperation, PatchOperation};
use portico_routing::api::Labels;
use serde::Serialize;
use serde_json::{Value, json};

use crate::text::to_yaml;

const MARK: &str = "HELMHOLE";

struct Hole {
    /// An action such as `with .Values.x`, on which the hole's whole line depends.
    guard: Option<String>,
    text: String,
}

/// Hands out stand-ins to put into objects, and later replaces them with expressions.
#[derive(Default)]
pub struct Template(Vec<Hole>);

impl Template {
    pub fn value(&mut self, expression: &str) -> String {
        self.hole(None, format!("{{{{ {expression} | toJson }}}}"))
    }

    /// A field that is left out while the chart's value `name` is empty.
    pub fn optional(&mut self, name: &str) -> String {
        self.hole(Some(format!("with .Values.{name}")), "{{ toJson . }}".to_owned())
    }

    /// A list's item that stands for all those of the chart's value `name`.
    pub fn items(&mut self, name: &str) -> String {
        self.hole(Some(format!("range .Values.{name}")), "{{ toJson . }}".to_owned())
    }

    /// `fixed`, and whatever other entries the chart's value `name` has.
    pub fn entries(&mut self, fixed: &Labels, name: &str) -> String {
        let pairs = fixed.iter().map(|(key, value)| format!(" {} {}", json!(key), json!(value)));
        self.value(&format!("merge (dict{}) .Values.{name}", pairs.collect::<String>()))
    }

    pub fn hole(&mut self, guard: Option<String>, text: String) -> String {
        self.0.push(Hole { guard, text });
        format!("{MARK}{}", self.0.len() - 1)
    }

    pub fn render(&self, objects: &[impl Serialize]) -> anyhow::Result<String> {
        let yaml = to_yaml(objects)?.replace("{{", r#"{{ "{{" }}"#);
        let fill = |line: &str| {
            let split = line.split_once(MARK);
            match split.and_then(|(start, index)| Some((start, self.0.get(index.parse::<usize>().ok()?)?))) {
                None => format!("{line}\n"),
                Some((start, Hole { guard: None, text })) => format!("{start}{text}\n"),
                Some((start, Hole { guard: Some(guard), text })) => {
                    let indent = &start[..start.len() - start.trim_start().len()];
                    format!("{indent}{{{{- {guard} }}}}\n{start}{text}\n{indent}{{{{- end }}}}\n")
                }
            }
        };
        Ok(yaml.lines().map(fill).collect())
    }
}

/// Stand-ins for fields that are not text, which a typed object therefore cannot hold.
#[derive(Default)]
pub struct Edits(Vec<(String, String)>);

impl Edits {
    /// `pointer` is a JSON pointer. One that ends in `/-` appends to a list.
    pub fn put(&mut self, pointer: &str, stand_in: String) {
        self.0.push((pointer.to_owned(), stand_in));
    }

    pub fn apply(self, object: &impl Serialize) -> anyhow::Result<Value> {
        let mut document = serde_json::to_value(object)?;
        for (pointer, stand_in) in self.0 {
            let addition = AddOperation { path: pointer.parse()?, value: stand_in.into() };
            json_patch::patch(&mut document, &[PatchOperation::Add(addition)])?;
        }
        Ok(document)
    }
}
