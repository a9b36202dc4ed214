//! Envoy resources in their JSON form.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, SerializeOptions, Value};

const REDACTED: &str = "[redacted]";

/// Full names of the fields that Envoy's API marks as sensitive, one a line.
const SENSITIVE: &str = include_str!(concat!(env!("OUT_DIR"), "/sensitive.txt"));

/// Envoy does not mark it, but it can hold a shared secret.
const KEY_SET: &str = "envoy.extensions.filters.http.jwt_authn.v3.JwtProvider.local_jwks";

/// Loaded on first use: a process that prints no JSON never pays for it.
static DESCRIPTORS: LazyLock<Result<DescriptorPool, String>> = LazyLock::new(|| {
    let mut pool = DescriptorPool::global();
    let set: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
    pool.decode_file_descriptor_set(set).map(|()| pool).map_err(|cause| cause.to_string())
});

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Envoy's protobuf descriptors do not load: {0}")]
    Descriptors(&'static str),
    #[error("no descriptor for {0}")]
    UnknownType(String),
    #[error(transparent)]
    Decode(#[from] prost::DecodeError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// The encoded message of type `type_url` as Envoy's documentation writes it, with fields in alphabetical order.
pub fn redacted(type_url: &str, encoded: &[u8]) -> Result<serde_json::Value, Error> {
    let mut message = decode(type_url, encoded)?;
    redact(&mut message, false)?;
    to_json(&message)
}

/// As [`redacted`], but whole.
pub(crate) fn plain(type_url: &str, encoded: &[u8]) -> Result<serde_json::Value, Error> {
    to_json(&decode(type_url, encoded)?)
}

/// Refuses unknown fields. Maps are encoded in no fixed order.
pub(crate) fn encode(type_url: &str, json: serde_json::Value) -> Result<Vec<u8>, Error> {
    Ok(DynamicMessage::deserialize(descriptor(type_url)?, json)?.encode_to_vec())
}

fn to_json(message: &DynamicMessage) -> Result<serde_json::Value, Error> {
    let options = SerializeOptions::new().use_proto_field_name(true);
    let mut json = message.serialize_with_options(serde_json::value::Serializer, &options)?;
    json.sort_all_objects();
    Ok(json)
}

pub(crate) fn descriptor(type_url: &str) -> Result<MessageDescriptor, Error> {
    let pool = DESCRIPTORS.as_ref().map_err(|cause| Error::Descriptors(cause))?;
    let descriptor = type_url.rsplit('/').next().and_then(|name| pool.get_message_by_name(name));
    descriptor.ok_or_else(|| Error::UnknownType(type_url.to_owned()))
}

fn decode(type_url: &str, encoded: &[u8]) -> Result<DynamicMessage, Error> {
    Ok(DynamicMessage::decode(descriptor(type_url)?, encoded)?)
}

/// Everything inside a sensitive field is sensitive.
fn redact(message: &mut DynamicMessage, is_sensitive: bool) -> Result<(), Error> {
    match message.descriptor().full_name() {
        "google.protobuf.Any" => {
            let any: prost_reflect::prost_types::Any = message.transcode_to()?;
            let mut inner = decode(&any.type_url, &any.value)?;
            redact(&mut inner, is_sensitive)?;
            message.set_field_by_name("value", Value::Bytes(inner.encode_to_vec().into()));
        }
        // As bytes, the marker would be printed in base64 and look like a key.
        "envoy.config.core.v3.DataSource" if is_sensitive => {
            message.set_field_by_name("inline_string", Value::String(REDACTED.into()));
        }
        _ => {
            for (field, value) in message.fields_mut() {
                redact_value(value, is_sensitive || is_marked_sensitive(field.full_name()))?;
            }
        }
    }
    Ok(())
}

fn is_marked_sensitive(field: &str) -> bool {
    static FIELDS: LazyLock<std::collections::HashSet<&str>> =
        LazyLock::new(|| SENSITIVE.lines().chain([KEY_SET]).collect());
    FIELDS.contains(field)
}

fn redact_value(value: &mut Value, is_sensitive: bool) -> Result<(), Error> {
    match value {
        Value::Message(message) => redact(message, is_sensitive)?,
        Value::List(items) => items.iter_mut().try_for_each(|item| redact_value(item, is_sensitive))?,
        Value::Map(entries) => entries.values_mut().try_for_each(|entry| redact_value(entry, is_sensitive))?,
        Value::String(text) if is_sensitive => *text = REDACTED.into(),
        Value::Bytes(bytes) if is_sensitive => *bytes = REDACTED.into(),
        _ => {}
    }
    Ok(())
}
