//! Reads DNS objects whose CRDs may be newer than these types.
//!
//! A field that is not known here might restrict what is published, and an object that was left out would give its
//! names to others. So every object is kept, with the fault that stops it from being acted on.

use portico_routing::FieldError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// As much of a spec as can be read, and the first field that is unreadable or unknown. `required` has a stand-in for
/// each field that has no default.
pub(super) fn read_spec<T: Serialize + DeserializeOwned>(
    stored: &Value,
    required: Value,
) -> serde_json::Result<(T, Option<FieldError>)> {
    let error = match T::deserialize(stored) {
        Ok(spec) => {
            let unknown = unknown_field(stored, &serde_json::to_value(&spec)?);
            let cause = unknown.map(|path| format!("the field spec{path} is not known to this release of Portico"));
            return Ok((spec, cause.map(FieldError::new)));
        }
        Err(error) => FieldError::new(error.to_string()),
    };
    let (readable, fault) = readable_fields::<T>(stored, required);
    let fault = match fault {
        Some((name, error)) => FieldError::new(error.to_string()).at(format_args!("spec.{name}")),
        None => error.at("spec"),
    };
    Ok((T::deserialize(&readable)?, Some(fault)))
}

/// As much of a status as can be read. The rest is the operator's to write again.
pub(super) fn read_status<T: DeserializeOwned>(stored: &Value) -> Option<T> {
    let nothing = Value::Object(Default::default());
    Option::<T>::deserialize(stored).unwrap_or_else(|_| T::deserialize(readable_fields::<T>(stored, nothing).0).ok())
}

/// `readable` with each field of `stored` that a `T` accepts, and the first that it does not.
fn readable_fields<T: DeserializeOwned>(
    stored: &Value,
    mut readable: Value,
) -> (Value, Option<(&str, serde_json::Error)>) {
    let mut fault = None;
    for (name, value) in stored.as_object().into_iter().flatten() {
        let mut attempt = readable.clone();
        if let Some(fields) = attempt.as_object_mut() {
            fields.insert(name.clone(), value.clone());
        }
        match T::deserialize(&attempt) {
            Ok(_) => readable = attempt,
            Err(error) => fault = fault.or(Some((name.as_str(), error))),
        }
    }
    (readable, fault)
}

/// The path of the first field that is set in `stored` and missing from `known`, as `.takeOver[0].until`.
fn unknown_field(stored: &Value, known: &Value) -> Option<String> {
    match stored {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| match known.get(name) {
            Some(known) => unknown_field(value, known).map(|rest| format!(".{name}{rest}")),
            None if is_unset(value) => None,
            None => Some(format!(".{name}")),
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| unknown_field(item, &known[index]).map(|rest| format!("[{index}]{rest}"))),
        _ => None,
    }
}

/// A CRD's defaults put such values into objects whose authors never heard of the field.
fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == false || *value == "" || value.as_array().is_some_and(Vec::is_empty)
}
