//! Typed values as JSON, for hashing and comparing them.

use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde_json::Value;

/// JSON with its keys in alphabetical order. Text that ends up in a Pod must not follow the order of a struct's fields,
/// since any change to it restarts the Pod.
pub fn sorted_text(value: &impl Serialize) -> String {
    serde_json::to_value(value).unwrap_or_default().to_string()
}

/// How the API spells a variant of one of its enums.
pub fn variant_name(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(Value::String(name)) => name,
        _ => String::new(),
    }
}

/// The inverse of [`variant_name`].
pub fn variant<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(name)).ok()
}

/// Reads `value` as another type that has the same JSON.
pub fn convert<T: DeserializeOwned>(value: &impl Serialize) -> serde_json::Result<T> {
    serde_json::to_value(value).and_then(serde_json::from_value)
}

/// Whether applying `wanted` would leave `live` as it is. Others may add fields, and entries to lists of objects;
/// selectors and lists of plain values are replaced whole by an apply, and so must be equal.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, field)| match name.as_str() {
            "selector" => live[name] == *field,
            _ => covers(&live[name], field),
        }),
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().all(|item| live.as_array().into_iter().flatten().any(|candidate| covers(candidate, item)))
        }
        _ => live == wanted,
    }
}
