//! A JSON value in which every part knows its line, and paths into it.

use std::fmt;
use std::rc::Rc;

use super::Flaw;

/// Cheap to clone, so an alias costs nothing until it is read.
#[derive(Clone)]
pub(super) struct Node {
    /// For a field's value, the line of its name.
    pub line: usize,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[(Rc<str>, Node)]>),
}

impl Node {
    /// As in the API server, a field that is null is absent.
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.fields().find_map(|(key, node)| (key == name).then_some(node))
    }

    /// The fields that are not null.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.entries().iter().filter(|(_, node)| !node.is_null()).map(|(key, node)| (&**key, node))
    }

    pub fn entries(&self) -> &[(Rc<str>, Node)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn without(&self, names: &[&str]) -> Node {
        let kept = self.entries().iter().filter(|(key, _)| !names.contains(&&**key)).cloned().collect();
        Node { line: self.line, value: Value::Map(kept) }
    }

    pub fn only(&self, names: &[&str]) -> Node {
        let kept = self.entries().iter().filter(|(key, _)| names.contains(&&**key)).cloned().collect();
        Node { line: self.line, value: Value::Map(kept) }
    }

    /// The end of a message that refuses this value. Flux and `envsubst` replace `${NAME}` before an object is applied.
    pub fn placeholder_hint(&self) -> &'static str {
        if self.text().is_some_and(|text| text.contains("${")) {
            "; substitute the `${…}` placeholder first, for example with `flux envsubst`"
        } else {
            ""
        }
    }

    /// Its type, as a message names it. Never its value, which may be secret.
    pub fn type_name(&self) -> &'static str {
        match self.value {
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Integer(_) => "a number",
            Value::Float(_) => "a fraction",
            Value::Text(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(value) => (*value).into(),
            Value::Integer(value) => (*value).into(),
            Value::Float(value) => (*value).into(),
            Value::Text(text) => (**text).into(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Map(_) => self.fields().map(|(key, node)| (key, node.to_json())).collect(),
        }
    }
}

/// Where a node is in its object, such as `spec.rules[0].name`.
#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl Path<'_> {
    pub fn flaw(&self, line: usize, cause: impl fmt::Display) -> Flaw {
        match self {
            Path::Root => Flaw::new(line, cause.to_string()),
            _ => Flaw::new(line, format!("{self}: {cause}")),
        }
    }

    /// Whether it ends in `pattern`, such as `rules[].name`.
    pub fn ends_with(&self, pattern: &str) -> bool {
        let (parent, before) = match *self {
            _ if pattern.is_empty() => return true,
            Path::Root => return false,
            Path::Item(parent, _) => (parent, pattern.strip_suffix("[]")),
            Path::Field(_, name) if name == pattern => return true,
            Path::Field(parent, name) => (parent, pattern.strip_suffix(name).and_then(|rest| rest.strip_suffix('.'))),
        };
        before.is_some_and(|before| parent.ends_with(before))
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Path::Root => Ok(()),
            Path::Field(Path::Root, name) => f.write_str(abridged(name)),
            Path::Field(parent, name) => write!(f, "{parent}.{}", abridged(name)),
            Path::Item(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// As much of a user's text as a message should quote.
pub(super) fn abridged(text: &str) -> &str {
    &text[..text.floor_char_boundary(100)]
}
