//! Deserializes nodes so that every error has a line and a path, and no unknown field goes unnoticed.

use std::cell::RefCell;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};

use super::Flaw;
use super::node::{Node, Path, Value, abridged};

/// Fields of the core kinds that are newer than the Kubernetes version whose types we have.
const NEWER_FIELDS: [&str; 1] = ["endpoints[].hints.forNodes"];

pub(super) const OUT_OF_RANGE: &str = "is out of range";

/// Reads `node` with `read`, adding to `flaws` every unknown field and the first other mistake.
pub(super) fn check<T>(
    node: &Node,
    path: Path<'_>,
    flaws: &mut Vec<Flaw>,
    read: impl FnOnce(Strict<'_>) -> Result<T, Error>,
) -> Option<T> {
    let unknown = RefCell::new(Vec::new());
    let strict = Strict { node, path, unknown: &unknown, siblings: &[] };
    let result = read(strict);
    flaws.extend(unknown.take());
    result.map_err(|error| flaws.push(error.located(node, path))).ok()
}

/// The likeliest of `known` to have been meant by `found`.
pub(super) fn closest<'a>(found: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let found = abridged(found).to_lowercase();
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&found, &name.to_lowercase()), name));
    distances.min().filter(|(distance, name)| *distance <= (name.len() / 3).min(2)).map(|(_, name)| name)
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}")]
    Unplaced(String),
    #[error("{}", .0.message)]
    Placed(Flaw),
}

impl Error {
    /// The innermost node that an error passes through is its place.
    fn located(self, node: &Node, path: Path<'_>) -> Flaw {
        match self {
            Error::Unplaced(cause) => path.flaw(node.line, cause),
            Error::Placed(flaw) => flaw,
        }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Error::Unplaced(cause.to_string())
    }

    fn missing_field(name: &'static str) -> Self {
        Error::Unplaced(format!("the required field `{name}` is missing"))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Strict<'a> {
    node: &'a Node,
    path: Path<'a>,
    unknown: &'a RefCell<Vec<Flaw>>,
    /// The fields that the mapping around it may have, where known.
    siblings: &'static [&'static str],
}

impl Strict<'_> {
    fn expect<'de, V: Visitor<'de>>(self, fits: bool, wanted: &str, visitor: V) -> Result<V::Value, Error> {
        if fits { de::Deserializer::deserialize_any(self, visitor) } else { Err(self.mismatch(wanted)) }
    }

    fn mismatch(self, wanted: &str) -> Error {
        Error::Unplaced(wrong_type(wanted, self.node))
    }

    fn seed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| Error::Placed(error.located(self.node, self.path)))
    }

    fn fields<'de, V: Visitor<'de>>(self, known: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        // A filter type that we do not know is a status, and its settings come in a field that we do not know either.
        let is_newer_filter = self.path.ends_with("filters[]")
            && (self.node.get("type").and_then(Node::text))
                .is_some_and(|name| !known.iter().any(|field| field.eq_ignore_ascii_case(name)));
        let entries = self.node.entries().iter().map(|(name, node)| (&**name, node)).filter(|(name, node)| {
            if known.contains(name) || known.is_empty() { !node.is_null() } else { !is_newer_filter }
        });
        visitor.visit_map(Fields { parent: self, known, entries, current: None })
    }
}

macro_rules! integers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.node.value {
                Value::Integer(number) if <$type>::try_from(number).is_err() => {
                    Err(Error::Unplaced(format!("{number} {OUT_OF_RANGE}")))
                }
                _ => self.expect(matches!(self.node.value, Value::Integer(_)), "a whole number", visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Strict<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Integer(value) => visitor.visit_i64(*value),
            Value::Float(value) => visitor.visit_f64(*value),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(_) => visitor.visit_seq(Items { parent: self, index: 0 }),
            Value::Map(_) => self.fields(&[], visitor),
        }
    }

    integers!(deserialize_u8: u8, deserialize_u16: u16, deserialize_u32: u32, deserialize_u64: u64, deserialize_i32: i32);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.expect(matches!(self.node.value, Value::Bool(_)), "true or false", visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.expect(self.node.text().is_some(), "a string", visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.expect(matches!(self.node.value, Value::List(_)), "a list", visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.expect(self.node.is_map(), "a mapping", visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.node.is_map() { self.fields(known, visitor) } else { Err(self.mismatch("a mapping")) }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (self.node.text(), self.node.fields().count()) {
            (Some(variant), _) => visitor.visit_enum(StrDeserializer::new(variant)),
            (None, 1) => {
                let fields = Fields { parent: self, known: &[], entries: self.node.fields(), current: None };
                visitor.visit_enum(de::value::MapAccessDeserializer::new(fields))
            }
            _ => Err(self.mismatch("a string, or a mapping with one field")),
        }
    }

    /// A type skips a value only when it has no such field.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Path::Field(_, name) = self.path
            && !NEWER_FIELDS.iter().any(|field| self.path.ends_with(field))
        {
            self.unknown.borrow_mut().push(self.path.flaw(self.node.line, unknown_field(name, self.siblings)));
        }
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

pub(super) fn wrong_type(wanted: &str, node: &Node) -> String {
    let is_scalar = matches!(node.value, Value::Bool(_) | Value::Integer(_) | Value::Float(_));
    let hint = if wanted == "a string" && is_scalar { "; put it in quotes" } else { node.placeholder_hint() };
    format!("expected {wanted}, found {}{hint}", node.type_name())
}

pub(super) fn unknown_field(name: &str, known: &[&str]) -> String {
    match closest(name, known.iter().copied()) {
        Some(meant) => format!("unknown field; did you mean `{meant}`?"),
        None if known.is_empty() => "unknown field".to_owned(),
        None => format!("unknown field; the fields here are {}", known.join(", ")),
    }
}

struct Items<'a> {
    parent: Strict<'a>,
    index: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(node) = self.parent.node.items().get(self.index) else { return Ok(None) };
        let path = Path::Item(&self.parent.path, self.index);
        self.index += 1;
        Strict { node, path, ..self.parent }.seed(seed).map(Some)
    }
}

struct Fields<'a, I> {
    parent: Strict<'a>,
    known: &'static [&'static str],
    entries: I,
    current: Option<(&'a str, &'a Node)>,
}

impl<'a, 'de, I: Iterator<Item = (&'a str, &'a Node)>> de::MapAccess<'de> for Fields<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.current = self.entries.next();
        self.current.map(|(name, _)| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (name, node) = self.current.take().ok_or_else(|| Error::Unplaced("a value without a name".into()))?;
        Strict { node, path: Path::Field(&self.parent.path, name), siblings: self.known, ..self.parent }.seed(seed)
    }
}
