//! YAML and JSON text to nodes, read as kubectl reads it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use super::Flaw;
use super::node::{Node, Value, abridged};
use super::text::{UNDECODABLE, line_count};

const MAX_DEPTH: usize = 100;

/// How much all the aliases of a file may stand for, in bytes.
const MAX_ALIAS_EXPANSION: usize = 16 << 20;

/// What a value counts for besides its text.
const NODE_SIZE: usize = 16;

/// Hands over each document as soon as it is complete.
pub(super) fn parse(text: &str, mut each: impl FnMut(Node)) -> Result<(), Flaw> {
    let mut builder = Builder::default();
    let mut lines_before = 0;
    for piece in json_values(text).unwrap_or_else(|| vec![text.into()]) {
        let piece = &*piece;
        for event in Parser::new_from_str_with_options(piece, granit_parser::options! { emit_comments: false }) {
            let (event, span) = event.map_err(|error| syntax_flaw(&error, piece, lines_before))?;
            if let Some(document) = builder.accept(event, lines_before + span.start.line())? {
                each(document);
            }
        }
        lines_before += line_count(piece);
    }
    Ok(())
}

/// JSON values one after another, as `jq` prints them, are not YAML, though each of them is.
fn json_values(text: &str) -> Option<Vec<Cow<'_, str>>> {
    text.trim_start().strip_prefix(['{', '['])?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut pieces = Vec::new();
    let mut start = 0;
    while let Some(value) = stream.next() {
        value.ok()?;
        pieces.push(escape_for_yaml(text.get(start..stream.byte_offset())?));
        start = stream.byte_offset();
    }
    Some(pieces)
}

/// A JSON string may hold some characters raw that YAML takes only as escapes.
fn escape_for_yaml(json: &str) -> Cow<'_, str> {
    let is_forbidden = |character: char| matches!(character, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if !json.contains(is_forbidden) {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_forbidden(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

fn syntax_flaw(error: &ScanError, text: &str, lines_before: usize) -> Flaw {
    let line = error.marker().line();
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(lines_before + line);
    }
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let hint = if source.contains(": *.") || source.contains("- *.") || source.contains("[*.") {
        "; put a wildcard hostname in quotes"
    } else if source.contains("{{") {
        "; a template must be rendered first"
    } else if source.starts_with("```") {
        "; remove the Markdown fence"
    } else if text.lines().take(line).any(|earlier| earlier.trim_start().starts_with("//")) {
        "; a comment starts with `#`, not `//`"
    } else if text.lines().take(line).any(|earlier| earlier.contains('\u{a0}')) {
        "; the text up to here has no-break spaces, as text from a web page does"
    } else {
        ""
    };
    Flaw::new(lines_before + line, format!("not valid YAML or JSON: {}{hint}", error.info()))
}

fn too_deep(line: usize) -> Flaw {
    Flaw::new(line, format!("the nesting is deeper than the limit of {MAX_DEPTH} levels"))
}

/// A node with what it would take once its aliases were written out.
#[derive(Clone)]
struct Measured {
    node: Node,
    size: usize,
    depth: usize,
}

/// A list or a mapping whose end has not come yet. A mapping's children are its keys and values in turn.
struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
    size: usize,
    depth: usize,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, Measured>,
    expansion: usize,
}

impl Builder {
    /// Gives the document that `event` completes, if any.
    fn accept(&mut self, event: Event<'_>, line: usize) -> Result<Option<Node>, Flaw> {
        let (anchor, done) = match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                let is_map = matches!(event, Event::MappingStart(..));
                self.open.push(Open { line, anchor, is_map, children: Vec::new(), size: NODE_SIZE, depth: 0 });
                return if self.open.len() > MAX_DEPTH { Err(too_deep(line)) } else { Ok(None) };
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { line, anchor, is_map, children, size, depth }) = self.open.pop() else {
                    return Ok(None);
                };
                let value = if is_map { mapping(children)? } else { Value::List(children.into()) };
                (anchor, Measured { node: Node { line, value }, size, depth: depth + 1 })
            }
            Event::Scalar(text, ..) if text.contains(UNDECODABLE) => {
                return Err(Flaw::new(line, "this value is not valid UTF-8 or UTF-16; save the file as UTF-8"));
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_key = self.open.last().is_some_and(|open| open.is_map && open.children.len() % 2 == 0);
                let value = if is_key { Value::Text((*text).into()) } else { scalar(&text, style, tag.as_deref()) };
                (anchor, Measured { node: Node { line, value }, size: NODE_SIZE + text.len(), depth: 0 })
            }
            Event::Alias(anchor) => (0, self.expand(anchor, line)?),
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, done.clone());
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(done.node)) };
        parent.size += done.size;
        parent.depth = parent.depth.max(done.depth);
        parent.children.push(done.node);
        Ok(None)
    }

    fn expand(&mut self, anchor: usize, line: usize) -> Result<Measured, Flaw> {
        let target = self.anchors.get(&anchor).ok_or_else(|| Flaw::new(line, "an alias is inside its own anchor"))?;
        self.expansion += target.size;
        if self.expansion > MAX_ALIAS_EXPANSION {
            let limit = MAX_ALIAS_EXPANSION >> 20;
            return Err(Flaw::new(line, format!("aliases expand to more than the limit of {limit} MiB")));
        }
        if self.open.len() + target.depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        Ok(target.clone())
    }
}

/// Pairs keys with values. What `<<` merges in gives way to the mapping's own fields, and to earlier merges.
fn mapping(children: Vec<Node>) -> Result<Value, Flaw> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut names: HashSet<Rc<str>> = HashSet::new();
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        let Value::Text(name) = key.value else {
            return Err(Flaw::new(
                key.line,
                "a field's name must be a string; is this a template that was not rendered?",
            ));
        };
        if &*name == "<<" {
            let sources = if let Value::List(items) = &node.value { items } else { std::slice::from_ref(&node) };
            if !sources.iter().all(Node::is_map) {
                return Err(Flaw::new(key.line, "`<<` takes a mapping, or a list of mappings"));
            }
            merged.extend(sources.iter().flat_map(Node::entries).cloned());
        } else if names.insert(name.clone()) {
            entries.push((name, Node { line: key.line, value: node.value }));
        } else {
            let hint = if matches!(&*name, "apiVersion" | "kind") { "; is a `---` missing before it?" } else { "" };
            return Err(Flaw::new(key.line, format!("duplicate field `{}`{hint}", abridged(&name))));
        }
    }
    entries.extend(merged.into_iter().filter(|(name, _)| names.insert(name.clone())));
    Ok(Value::Map(entries.into()))
}

/// Types follow YAML 1.1, as kubectl's do: `no` is a boolean and `010` is eight.
fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let is_typed = match tag.and_then(Tag::core_suffix) {
        Some(name) => matches!(name, "null" | "bool" | "int" | "float"),
        None => style == ScalarStyle::Plain,
    };
    match text {
        _ if !is_typed => Value::Text(text.into()),
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Value::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ => number(text).unwrap_or_else(|| Value::Text(text.into())),
    }
}

fn number(text: &str) -> Option<Value> {
    text.strip_prefix(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-' | '.'))?;
    let plain = text.replace('_', "");
    let in_radix = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
        i64::from_str_radix(plain.strip_prefix(prefix).filter(|rest| !rest.starts_with(['+', '-']))?, radix).ok()
    });
    if let Some(integer) = in_radix.or_else(|| plain.parse().ok()) {
        return Some(Value::Integer(integer));
    }
    let float = plain.parse::<f64>().ok().filter(|float| float.is_finite())?;
    Some(if float == (float as i64) as f64 { Value::Integer(float as i64) } else { Value::Float(float) })
}
