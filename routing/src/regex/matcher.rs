//! Runs a pattern as Envoy would, by respelling it for the `regex` crate with each byte as one character.

use regex::RegexBuilder;

use super::class::{Escape, escape};
use super::{consumed, eat, next, repeat_operator};

/// The crate compiles by recursion, and at its own limit can overflow a thread's stack.
const MAX_NESTING: u32 = 64;

/// Whether all of `text` matches. `None` for the rare valid pattern that has no counterpart.
pub fn is_match(pattern: &str, text: &str) -> Option<bool> {
    let respelt = respell(&latin1(pattern))?;
    let whole = RegexBuilder::new(&format!(r"\A(?:{respelt})\z")).nest_limit(MAX_NESTING).build().ok()?;
    Some(whole.is_match(&latin1(text)))
}

fn latin1(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

fn respell(mut rest: &str) -> Option<String> {
    let (rest, mut out) = (&mut rest, String::new());
    while !rest.is_empty() {
        let start = *rest;
        if repeat_operator(rest).is_some() {
            out += consumed(start, rest);
        } else if eat(rest, "(?P<") || eat(rest, "(?<") {
            *rest = rest.split_once('>')?.1;
            out += "(?:";
        } else if eat(rest, "(?") {
            let (flags, after) = rest.split_at(rest.find([':', ')'])? + 1);
            *rest = after;
            out += &if flags == ")" { String::new() } else { format!("(?{flags}") };
        } else if eat(rest, r"\Q") {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((*rest, ""));
            *rest = after;
            out.extend(quoted.chars().map(|character| code(character.into())));
        } else if eat(rest, r"\C") {
            out += "(?s:.)";
        } else if [r"\b", r"\B", r"\A", r"\z"].iter().any(|anchor| eat(rest, anchor)) {
            out += &format!("(?-u:{})", consumed(start, rest));
        } else if eat(rest, "[") {
            out += &bracketed(rest)?;
        } else if ["(", ")", "|", ".", "^", "$"].iter().any(|operator| eat(rest, operator)) {
            out += consumed(start, rest);
        } else {
            out += &member(rest)?;
        }
    }
    Some(out)
}

fn code(character: u32) -> String {
    format!(r"\x{{{character:X}}}")
}

/// One character or named class. RE2's Perl classes are ASCII only.
fn member(rest: &mut &str) -> Option<String> {
    let first = next(rest)?;
    if first != '\\' {
        return Some(code(first.into()));
    }
    let start = *rest;
    if let Escape::Character(character) = escape(rest).ok()? {
        return Some(code(character));
    }
    let name = consumed(start, rest);
    let negation = if name.starts_with(char::is_uppercase) { "^" } else { "" };
    Some(match name {
        "d" | "D" => format!("[{negation}0-9]"),
        "s" | "S" => format!(r"[{negation}\t\n\f\r\x20]"),
        "w" | "W" => format!("[{negation}0-9A-Za-z_]"),
        _ if name.contains('^') => format!(r"[^\{}]", name.replace('^', "")),
        _ => format!(r"\{name}"),
    })
}

fn bracketed(rest: &mut &str) -> Option<String> {
    let mut out = if eat(rest, "^") { "[^" } else { "[" }.to_owned();
    loop {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|inside| inside.split_once(":]")) {
            *rest = after;
            out += &format!("[:{name}:]");
        } else {
            let low = member(rest)?;
            out += &low;
            if low.starts_with(r"\x") && !rest.starts_with("-]") && eat(rest, "-") {
                out += &format!("-{}", member(rest)?);
            }
        }
        if eat(rest, "]") {
            return Some(out + "]");
        }
    }
}
