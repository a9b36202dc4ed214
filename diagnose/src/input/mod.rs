//! Reads the manifests that `-f` names, and refuses what an API server would, with file, line and field.
//!
//! `files` finds and reads the bytes, `text` decodes them, `yaml` parses them into `node`s that know their line, and
//! `manifest` turns those into objects. It checks shapes with `strict`, Portico's kinds with `schema`, and the values of
//! other kinds with `rules`.

mod constraint;
mod files;
mod foreign;
#[cfg(test)]
mod fuzz;
mod manifest;
mod node;
mod rules;
mod schema;
mod strict;
mod text;
mod watch;
mod yaml;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::sync::Arc;

use files::File;
pub use files::Sources;
pub use foreign::read_any;
pub use manifest::Manifest;
use portico_routing::ObjectId;
pub use watch::Watcher;

/// More would scroll the first ones, which often cause the rest, off the screen.
const MISTAKES_SHOWN: usize = 50;

pub type Manifests = BTreeMap<ObjectId, Arc<Manifest>>;

/// A mistake within one file.
#[derive(Clone, Debug)]
struct Flaw {
    line: usize,
    message: String,
}

impl Flaw {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// Why the input cannot be used: one line for each mistake, which starts with its place.
#[derive(Debug, PartialEq)]
pub struct Unreadable(Vec<String>);

impl Unreadable {
    fn of(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self(vec![format!("{file}: {cause}")])
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<String> = self.0.iter().take(MISTAKES_SHOWN).map(|line| printable(line)).collect();
        if self.0.len() > MISTAKES_SHOWN {
            lines.push(format!("and {} more", self.0.len() - MISTAKES_SHOWN));
        }
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Unreadable {}

/// Text from a manifest as one line that cannot steer a terminal, with its invisible characters spelt out.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}

/// Reads everything once.
pub fn read(sources: &mut Sources) -> Result<Manifests, Unreadable> {
    merge(with_contents(sources)?.iter().map(Parsed::of).collect::<Vec<_>>().iter())
}

/// The files, unless there is nothing in them.
fn with_contents(sources: &mut Sources) -> Result<Vec<File>, Unreadable> {
    let files = sources.read()?;
    if files.is_empty() {
        return Err(Unreadable::of(sources, "there is no .yaml, .yml or .json file"));
    }
    // That is what a failed export leaves, and a check must not pass on it. Beside others, kubectl takes it too.
    let empty: Vec<&File> = files.iter().filter(|file| text::is_blank(&file.bytes)).collect();
    if empty.len() == files.len() {
        return Err(Unreadable(empty.iter().map(|file| format!("{}: it is empty", file.name)).collect()));
    }
    for file in empty.iter().filter(|file| !file.in_folder) {
        eprintln!("warning: {} is empty", printable(&file.name));
    }
    Ok(files)
}

/// What one file holds.
#[derive(Clone)]
struct Parsed {
    manifests: Vec<Arc<Manifest>>,
    mistakes: Vec<String>,
}

impl Parsed {
    fn of(file: &File) -> Self {
        let mut reader = manifest::Reader::new(file);
        let parsed = text::decode(&file.bytes).and_then(|text| yaml::parse(&text, |document| reader.read(&document)));
        let manifest::Reader { manifests, mut flaws, warnings, .. } = reader;
        for warning in warnings {
            eprintln!("warning: {}", printable(&warning));
        }
        flaws.extend(parsed.err());
        flaws.sort_by_key(|flaw| flaw.line);
        let mistakes = flaws.iter().map(|flaw| format!("{}:{}: {}", file.name, flaw.line, flaw.message)).collect();
        Self { manifests: manifests.into_iter().map(Arc::new).collect(), mistakes }
    }
}

/// An exact repeat of an object is harmless. Of two that differ, the order of the files would pick one.
fn merge<'a>(files: impl Iterator<Item = &'a Parsed>) -> Result<Manifests, Unreadable> {
    let mut manifests = Manifests::new();
    let mut mistakes = Vec::new();
    for file in files {
        mistakes.extend_from_slice(&file.mistakes);
        for manifest in &file.manifests {
            match manifests.entry(manifest.object.id()) {
                Entry::Vacant(slot) => {
                    slot.insert(manifest.clone());
                }
                Entry::Occupied(first) if first.get().json == manifest.json => {}
                Entry::Occupied(first) => mistakes.push(format!(
                    "{}: {}: metadata.name: a duplicate of the object at {}, with other contents",
                    manifest.place,
                    first.key(),
                    first.get().place
                )),
            }
        }
    }
    if mistakes.is_empty() { Ok(manifests) } else { Err(Unreadable(mistakes)) }
}
