//! A part of a source object that reports whatever is still in it when it is dropped.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::Value;

/// The paths of the fields that no converter took.
pub type Unread = Rc<RefCell<Vec<String>>>;

pub struct Field {
    pub path: String,
    value: Value,
    unread: Unread,
}

impl Field {
    pub fn new(path: &str, value: Value, unread: &Unread) -> Self {
        Self { path: path.to_owned(), value, unread: unread.clone() }
    }

    fn child_path(&self, name: &str) -> String {
        if name.contains(['.', '/']) { format!("{}[{name}]", self.path) } else { format!("{}.{name}", self.path) }
    }

    pub fn take(&mut self, name: &str) -> Field {
        let value = self.value.as_object_mut().and_then(|fields| fields.remove(name));
        Self::new(&self.child_path(name), value.unwrap_or_default(), &self.unread)
    }

    pub fn peek(&self) -> &Value {
        &self.value
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// For what needs no counterpart, or has a note of its own.
    pub fn discard(mut self) {
        self.value = Value::Null;
    }

    /// A scalar that `parse` refuses stays unread.
    pub fn parse<T>(self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let parsed = match &self.value {
            Value::String(text) => parse(text),
            Value::Number(_) | Value::Bool(_) => parse(&self.value.to_string()),
            _ => None,
        }?;
        self.discard();
        Some(parsed)
    }

    /// Returns whether it is a text that `is_known` accepts. Any other value stays unread.
    pub fn discard_if(self, is_known: impl FnOnce(&str) -> bool) -> bool {
        let is_known = self.value.as_str().is_some_and(is_known);
        if is_known {
            self.discard();
        }
        is_known
    }

    pub fn text(self) -> Option<String> {
        self.parse(|text| Some(text.to_owned()))
    }

    pub fn filled_text(self) -> Option<String> {
        self.text().filter(|text| !text.is_empty())
    }

    pub fn number(self) -> Option<u32> {
        self.parse(|text| text.trim().parse().ok())
    }

    pub fn flag(self) -> Option<bool> {
        self.parse(|text| text.trim().to_ascii_lowercase().parse().ok())
    }

    pub fn items(mut self) -> Vec<Field> {
        let items = self.value.as_array_mut().map(std::mem::take).unwrap_or_default().into_iter().enumerate();
        items.map(|(index, item)| Self::new(&format!("{}[{index}]", self.path), item, &self.unread)).collect()
    }

    pub fn texts(self) -> Vec<String> {
        self.items().into_iter().filter_map(Field::text).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.value.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect()
    }

    pub fn entries(mut self) -> Vec<(String, Field)> {
        self.names().into_iter().map(|name| (name.clone(), self.take(&name))).collect()
    }
}

impl Drop for Field {
    fn drop(&mut self) {
        let paths = match &self.value {
            Value::Null => Vec::new(),
            Value::Array(items) if items.is_empty() => Vec::new(),
            Value::Object(fields) => {
                fields.iter().filter(|it| !it.1.is_null()).map(|(name, _)| self.child_path(name)).collect()
            }
            _ => vec![self.path.clone()],
        };
        self.unread.borrow_mut().extend(paths);
    }
}
