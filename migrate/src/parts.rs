//! Pieces of routes and policies, and the values that several sources spell alike.

use portico_routing::cidr;
use serde_json::{Value, json};

use crate::route::{Match, Rule};

pub fn filter(kind: &str, settings: Value) -> Value {
    let field = match kind {
        "URLRewrite" => "urlRewrite",
        "RequestRedirect" => "requestRedirect",
        "RequestMirror" => "requestMirror",
        "RequestHeaderModifier" => "requestHeaderModifier",
        "ResponseHeaderModifier" => "responseHeaderModifier",
        _ => "cors",
    };
    json!({"type": kind, field: settings})
}

pub fn replace_prefix(with: &str) -> Value {
    json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": with})
}

pub fn replace_path(with: &str) -> Value {
    json!({"type": "ReplaceFullPath", "replaceFullPath": with})
}

pub fn to_https(matches: Vec<Match>, status: u32) -> Rule {
    let redirect = filter("RequestRedirect", json!({"scheme": "https", "statusCode": status}));
    Rule { matches, filters: vec![redirect], ..Rule::default() }
}

pub fn redirect_status(text: &str) -> Option<u32> {
    text.trim().parse().ok().filter(|status| matches!(status, 301 | 302 | 303 | 307 | 308))
}

/// Addresses and ranges, between commas or spaces.
pub fn ranges(text: &str) -> Option<Vec<String>> {
    let entries: Vec<String> =
        text.split(|it: char| it == ',' || it.is_whitespace()).filter(|it| !it.is_empty()).map(str::to_owned).collect();
    entries.iter().all(|entry| cidr::parse(entry).is_some()).then_some(entries)
}

/// A number with a unit, in milliseconds. `bare` is the length of the unit that goes without saying.
pub fn milliseconds(text: &str, bare: u64) -> Option<u64> {
    let (mut rest, mut total) = (text.trim(), 0.0);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|it: char| it.is_alphabetic()).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(|it: char| !it.is_alphabetic()).unwrap_or(after.len()));
        let units =
            [("", bare as f64), ("us", 0.001), ("ms", 1.0), ("s", 1e3), ("m", 6e4), ("h", 3.6e6), ("d", 8.64e7)];
        total += number.parse::<f64>().ok().filter(|number| *number >= 0.0)? * units.iter().find(|it| it.0 == unit)?.1;
        rest = after;
    }
    (!text.trim().is_empty() && total < 3.6e11).then(|| total.ceil() as u64)
}

/// [`milliseconds`] in Gateway API's form.
pub fn duration(text: &str, bare: u64) -> Option<String> {
    let total = milliseconds(text, bare)?;
    let parts = [(total / 3_600_000, "h"), (total / 60_000 % 60, "m"), (total / 1000 % 60, "s"), (total % 1000, "ms")];
    let written: String =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    Some(if written.is_empty() { "0s".into() } else { written })
}

/// What all the texts that a pattern matches start with.
pub fn fixed_start(pattern: &str) -> &str {
    match pattern.find(|it: char| !it.is_ascii_alphanumeric() && !"/-_".contains(it)) {
        _ if pattern.split('(').next().is_some_and(|ungrouped| ungrouped.contains('|')) => "",
        _ if pattern.rsplit(')').next().is_some_and(|ungrouped| ungrouped.contains('|')) => "",
        // A repeat may take away the character before it.
        Some(end) if pattern[end..].starts_with(['*', '?', '{']) => &pattern[..end.saturating_sub(1)],
        end => &pattern[..end.unwrap_or(pattern.len())],
    }
}

/// In lower case, if a filter can name it.
pub fn hostname(text: &str) -> Option<String> {
    Some(text.to_ascii_lowercase()).filter(|name| portico_routing::hostname::is_valid(name) && !name.contains('*'))
}
