//! One encoding for each message, whatever order its maps came in. A resource's version is the hash of its bytes.

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::MessageDescriptor;
use prost_reflect::prost_types::Any;

use crate::json;
use crate::resources::proto;

/// Envoy refuses anything deeper.
const MAX_DEPTH: usize = 100;

/// A type that Envoy's API does not have, and what does not parse, stay as they are.
pub fn canonical(type_url: &str, encoded: Vec<u8>) -> Vec<u8> {
    json::descriptor(type_url).ok().and_then(|descriptor| sorted(&descriptor, &encoded, 0)).unwrap_or(encoded)
}

fn sorted(descriptor: &MessageDescriptor, mut rest: &[u8], depth: usize) -> Option<Vec<u8>> {
    if depth > MAX_DEPTH {
        return None;
    }
    if descriptor.full_name() == "google.protobuf.Any" {
        let mut any = Any::decode(rest).ok()?;
        if let Ok(inner) = json::descriptor(&any.type_url) {
            any.value = sorted(&inner, &any.value, depth + 1)?;
        }
        return Some(any.encode_to_vec());
    }
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let field = if wire_type == WireType::LengthDelimited { descriptor.get_field(number) } else { None };
        let mut encoded = Vec::new();
        if let Some(inner) = field.as_ref().and_then(|field| field.kind().as_message().cloned()) {
            let length = usize::try_from(decode_varint(&mut rest).ok()?).ok()?;
            let child = rest.split_off(..length)?;
            proto::append_field(&mut encoded, number, &sorted(&inner, child, depth + 1)?);
        } else {
            skip_field(wire_type, number, &mut rest, DecodeContext::default()).ok()?;
            encoded.extend_from_slice(&start[..start.len() - rest.len()]);
        }
        let is_entry = field.is_some_and(|field| field.is_map());
        fields.push((number, is_entry.then(|| encoded.clone()), encoded));
    }
    // The sort is stable, so lists keep their order.
    fields.sort_by(|left, right| (left.0, &left.1).cmp(&(right.0, &right.1)));
    Some(fields.into_iter().flat_map(|(_, _, encoded)| encoded).collect())
}
