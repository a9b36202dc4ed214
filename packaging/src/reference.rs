//! The API reference: a page for each kind, from its CRD.

use serde_json::Value;

use super::definitions;
use super::packages::{Files, NOTICE};

pub(super) fn files() -> Files {
    let mut index = format!(
        "<!-- {NOTICE} -->\n# API reference\n\nAll kinds are in `portico.dev/v1`.\n\n| Kind | Scope | |\n|---|---|---|\n"
    );
    let mut files = Files::new();
    for definition in definitions() {
        let (spec, kind) = (&definition["spec"], text(&definition["spec"]["names"]["kind"]));
        let (schema, file) = (&spec["versions"][0]["schema"]["openAPIV3Schema"], format!("{}.md", kind.to_lowercase()));
        let summary = text(&schema["description"]);
        index += &format!("| [{kind}]({file}) | {} | {summary} |\n", text(&spec["scope"]));
        let mut page = format!("<!-- {NOTICE} -->\n# {kind}\n\n{summary}\n");
        for part in ["spec", "status"] {
            page += &format!("\n## {part}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
            rows(&schema["properties"][part], "", &mut page);
        }
        files.insert(format!("docs/api/{file}"), page);
    }
    files.insert("docs/api/README.md".to_owned(), index);
    files
}

/// As a table's cell can hold it.
fn text(value: &Value) -> String {
    let text =
        value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, str::to_owned);
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

fn rows(schema: &Value, path: &str, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let mut kind = type_name(field);
        if schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name)) {
            kind += ", required";
        }
        if !field["default"].is_null() {
            kind += &format!(", default `{}`", text(&field["default"]));
        }
        *page += &format!("| `{path}{name}` | {kind} | {} |\n", text(&field["description"]));
        // Those are the same in every Kubernetes API.
        if name != "conditions" {
            rows(field, &format!("{path}{name}."), page);
            rows(&field["items"], &format!("{path}{name}[]."), page);
        }
    }
}

fn type_name(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        let choices = choices.iter().filter(|choice| !choice.is_null()).map(|choice| format!("`{}`", text(choice)));
        return choices.collect::<Vec<_>>().join(" or ");
    }
    match (field["type"].as_str(), field["minimum"].as_f64().zip(field["maximum"].as_f64())) {
        (Some("array"), _) => format!("list of {}", type_name(&field["items"])),
        (Some("object"), _) if field["additionalProperties"].is_object() => {
            format!("map of {}", type_name(&field["additionalProperties"]))
        }
        (Some(name), Some((least, most))) => format!("{name} from {least} to {most}"),
        (Some(name), None) => name.to_owned(),
        (None, _) if field["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
        (None, _) => "any".to_owned(),
    }
}
