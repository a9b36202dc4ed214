//! The API reference: a page for each kind, from its CRD.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSON, JSONSchemaProps};

use crate::schema;
use crate::text::{Files, NOTICE};

pub(super) fn files() -> Files {
    let mut index = format!(
        "<!-- {NOTICE} -->\n# API reference\n\nAll kinds are in `portico.dev/v1`.\n\n| Kind | Scope | |\n|---|---|---|\n"
    );
    let mut files = Files::new();
    for definition in portico_crds::definitions() {
        let Some(root) = schema::root(&definition) else { continue };
        let kind = &definition.spec.names.kind;
        let (file, summary) = (format!("{}.md", kind.to_lowercase()), description(root));
        index += &format!("| [{kind}]({file}) | {} | {summary} |\n", definition.spec.scope);
        let mut page = format!("<!-- {NOTICE} -->\n# {kind}\n\n{summary}\n");
        for part in ["spec", "status"] {
            page += &format!("\n## {part}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
            if let Some(fields) = schema::field(root, part) {
                rows(fields, "", &mut page);
            }
        }
        files.insert(format!("docs/api/{file}"), page);
    }
    files.insert("docs/api/README.md".to_owned(), index);
    files
}

/// As a table's cell can hold it.
fn cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

fn description(field: &JSONSchemaProps) -> String {
    cell(field.description.as_deref().unwrap_or_default())
}

/// `None` for null, which stands for an absent value.
fn literal(JSON(value): &JSON) -> Option<String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    (!value.is_null()).then(|| format!("`{}`", cell(&text)))
}

fn rows(object: &JSONSchemaProps, path: &str, page: &mut String) {
    for (name, field) in schema::fields(object) {
        let mut kind = type_name(field);
        if object.required.as_ref().is_some_and(|required| required.contains(name)) {
            kind += ", required";
        }
        if let Some(default) = field.default.as_ref().and_then(literal) {
            kind += &format!(", default {default}");
        }
        *page += &format!("| `{path}{name}` | {kind} | {} |\n", description(field));
        // Conditions are the same in every Kubernetes API.
        if name == "conditions" {
            continue;
        }
        rows(field, &format!("{path}{name}."), page);
        if let Some(items) = schema::items(field) {
            rows(items, &format!("{path}{name}[]."), page);
        }
    }
}

fn type_name(field: &JSONSchemaProps) -> String {
    if let Some(choices) = &field.enum_ {
        return choices.iter().filter_map(literal).collect::<Vec<_>>().join(" or ");
    }
    if let Some(items) = schema::items(field) {
        return format!("list of {}", type_name(items));
    }
    if let Some(values) = schema::values(field) {
        return format!("map of {}", type_name(values));
    }
    match (&field.type_, field.minimum.zip(field.maximum)) {
        (Some(name), Some((least, most))) => format!("{name} from {least} to {most}"),
        (Some(name), None) => name.clone(),
        (None, _) if field.x_kubernetes_int_or_string == Some(true) => "integer or string".to_owned(),
        (None, _) => "any".to_owned(),
    }
}
