//! One constraint on one field, and the message for a value that breaks it.

use std::collections::HashSet;

use regex::Regex;

use super::Flaw;
use super::node::{Node, Path, Value, abridged};
use super::strict::OUT_OF_RANGE;

#[derive(Clone, Copy)]
pub(super) enum Constraint<'a> {
    Between(i64, i64),
    /// The size of a list or a mapping.
    Entries(usize, usize),
    /// The size of a string, in characters.
    Length(usize, usize),
    /// No two items of the list have the same value in this field.
    Unique(&'a str),
    /// No two items of the list are equal.
    Set,
    Required(&'a str),
    OneOf(&'a [serde_json::Value]),
    Pattern(&'a Regex),
    /// What is expected, and the test for it.
    Form(&'a str, fn(&str) -> bool),
    /// The field belongs to other kinds, with which routing shares a type.
    Forbidden,
}

impl Constraint<'_> {
    /// A value of the wrong type passes, because types are checked separately.
    pub fn check(self, node: &Node, path: Path<'_>) -> Option<Flaw> {
        let cause = match (self, &node.value) {
            (Self::Between(least, most), Value::Integer(number)) if !(least..=most).contains(number) => {
                out_of_range(number, least, most)
            }
            (Self::Between(least, most), Value::Float(number)) if !(least as f64..=most as f64).contains(number) => {
                out_of_range(number, least, most)
            }
            (Self::Entries(least, most), Value::List(items)) => wrong_size(items.len(), least, most, "entries")?,
            (Self::Entries(least, most), Value::Map(_)) => wrong_size(node.fields().count(), least, most, "entries")?,
            (Self::Length(least, most), Value::Text(text)) => {
                wrong_size(text.chars().count(), least, most, "characters")?
            }
            (Self::Unique(field), Value::List(items)) => {
                let (index, repeat) = first_repeat(items.iter().map(|item| item.get(field)))?;
                let cause = format!("a duplicate: an earlier entry has the same {field}");
                return Some(Path::Field(&Path::Item(&path, index), field).flaw(repeat.line, cause));
            }
            (Self::Set, Value::List(items)) => {
                let (index, repeat) = first_repeat(items.iter().map(Some))?;
                return Some(Path::Item(&path, index).flaw(repeat.line, "a duplicate of an earlier entry"));
            }
            (Self::Required(field), Value::Map(_)) if node.get(field).is_none() => {
                format!("the required field `{field}` is missing")
            }
            (Self::OneOf(allowed), Value::Text(text)) if !allowed.contains(&node.to_json()) => {
                let names: Vec<&str> = allowed.iter().filter_map(serde_json::Value::as_str).collect();
                format!("expected one of `{}`, found `{}`", names.join("`, `"), abridged(text))
            }
            // The value may be a URL with a password, so the message leaves it out.
            (Self::Pattern(pattern), Value::Text(text)) if !pattern.is_match(text) => {
                format!("expected a string that matches `{pattern}`")
            }
            (Self::Form(expected, fits), Value::Text(text)) if !fits(text) => {
                format!("expected {expected}, found `{}`", abridged(text))
            }
            (Self::Forbidden, _) => "unknown field for this kind".to_owned(),
            _ => return None,
        };
        Some(path.flaw(node.line, cause + node.placeholder_hint()))
    }
}

fn out_of_range(number: impl std::fmt::Display, least: i64, most: i64) -> String {
    match (least, most) {
        (_, i64::MAX) => format!("{number} {OUT_OF_RANGE}: expected at least {least}"),
        (i64::MIN, _) => format!("{number} {OUT_OF_RANGE}: expected at most {most}"),
        _ => format!("{number} {OUT_OF_RANGE}: expected {least} to {most}"),
    }
}

fn wrong_size(count: usize, least: usize, most: usize, unit: &str) -> Option<String> {
    if (least..=most).contains(&count) {
        None
    } else if most == usize::MAX {
        Some(format!("expected {least} or more {unit}, found {count}"))
    } else if (least, most) == (1, 1) {
        Some(format!("expected exactly one, found {count}"))
    } else {
        Some(format!("expected {least} to {most} {unit}, found {count}"))
    }
}

/// The first value that equals an earlier value, with its index.
fn first_repeat<'a>(values: impl Iterator<Item = Option<&'a Node>>) -> Option<(usize, &'a Node)> {
    let mut seen = HashSet::new();
    for (index, value) in values.enumerate() {
        if let Some(value) = value
            && !seen.insert(value.to_json().to_string())
        {
            return Some((index, value));
        }
    }
    None
}
