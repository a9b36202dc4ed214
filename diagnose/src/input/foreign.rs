//! Objects of any kind, unchecked, for conversion.

use serde_json::Value;

use super::{Sources, Unreadable, text, yaml};

pub fn read_any(sources: &mut Sources) -> Result<Vec<Value>, Unreadable> {
    let (mut objects, mut mistakes) = (Vec::new(), Vec::new());
    for file in super::with_contents(sources)? {
        let mut take = |document: super::node::Node| {
            let is_object = unpack(document.to_json(), &Value::Null, &mut objects);
            if !is_object && !file.in_folder {
                mistakes.push(format!(
                    "{}:{}: expected a Kubernetes object, with apiVersion and kind",
                    file.name, document.line
                ));
            }
        };
        if let Err(flaw) = text::decode(&file.bytes).and_then(|text| yaml::parse(&text, &mut take)) {
            mistakes.push(format!("{}:{}: {}", file.name, flaw.line, flaw.message));
        }
    }
    if mistakes.is_empty() { Ok(objects) } else { Err(Unreadable(mistakes)) }
}

/// The items of a typed `list` may leave out their type. Returns whether there was nothing but objects.
fn unpack(mut value: Value, list: &Value, objects: &mut Vec<Value>) -> bool {
    let implied = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    if let Some((fields, kind)) = value.as_object_mut().zip(implied) {
        fields.entry("kind").or_insert(kind.into());
        fields.entry("apiVersion").or_insert(list["apiVersion"].clone());
    }
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let items = match &mut value {
        Value::Null => return true,
        Value::Array(items) => std::mem::take(items),
        Value::Object(fields) if fields.is_empty() => return true,
        Value::Object(fields) if is_list => {
            fields.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
        }
        _ => {
            let is_object = value["kind"].is_string() && value["apiVersion"].is_string();
            if is_object {
                objects.push(value);
            }
            return is_object;
        }
    };
    let mut are_all_objects = true;
    for item in items {
        are_all_objects &= unpack(item, &value, objects);
    }
    are_all_objects
}
