//! A request as the proxy sees it, and whether it meets a rule's conditions.

use crate::model::{Entry, EscapedSlashes, Match, PathMatch, PathParameters, Policies, TextMatch, UnderscoreHeaders};
use crate::{path_pattern, regex};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub port: u16,
    /// `None` without TLS, and empty for TLS without a server name.
    pub server_name: Option<String>,
    /// The `Host` header.
    pub authority: String,
    pub method: String,
    /// The path with its query.
    pub target: String,
    /// Names are lower-case.
    pub headers: Vec<(String, String)>,
}

impl Request {
    /// In lower case, without port and trailing dot.
    pub fn hostname(&self) -> String {
        let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
        let host = self.authority.rsplit_once(':').filter(|(_, port)| is_port(port));
        host.map_or(&*self.authority, |(host, _)| host).trim_end_matches('.').to_ascii_lowercase()
    }

    /// As a listener with these policies passes it on to its rules, or the status with which it answers instead.
    pub(crate) fn admitted(&self, policies: Option<&Policies>) -> Result<Self, u16> {
        let (paths, headers) =
            (policies.and_then(|it| it.client.paths.as_deref()), policies.and_then(|it| it.client.headers.as_deref()));
        let (path, query) = self.target.split_at(self.target.find('?').unwrap_or(self.target.len()));
        if !path.is_ascii() || self.authority.contains([',', '@']) {
            return Err(400);
        }
        let unescaped = decode(path, |byte| matches!(byte, b'/' | b'\\'));
        let path = match paths.and_then(|paths| paths.escaped_slashes) {
            _ if unescaped == path => path,
            None | Some(EscapedSlashes::Keep) => path,
            Some(EscapedSlashes::Unescape) => &unescaped,
            Some(EscapedSlashes::Reject) => return Err(400),
            Some(EscapedSlashes::Redirect) => return Err(307),
        };
        let merges = paths.and_then(|paths| paths.merge_slashes).unwrap_or(true);
        let path = normalized(path, merges);
        match paths.and_then(|paths| paths.parameters) {
            Some(PathParameters::Reject) if path.contains(';') => return Err(400),
            Some(PathParameters::Redirect) if path.contains(';') => return Err(307),
            _ => {}
        }
        let mut request = Self { target: path + query, ..self.clone() };
        let has_underscore = |(name, _): &(String, String)| name.contains('_');
        match headers.and_then(|headers| headers.underscores) {
            Some(UnderscoreHeaders::Reject) if request.headers.iter().any(has_underscore) => return Err(400),
            Some(UnderscoreHeaders::Drop) => request.headers.retain(|header| !has_underscore(header)),
            _ => {}
        }
        request.headers.retain(|(name, _)| headers.is_none_or(|headers| !headers.remove.contains(name)));
        Ok(request)
    }

    /// The first condition of `entry` that it does not meet.
    pub(crate) fn mismatch(&self, entry: &Entry) -> Option<String> {
        let Match { path, method, headers, query, .. } = entry.condition();
        let (own_path, own_query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        if !path_fits(path, own_path, entry.rule.policies().is_some_and(Policies::ignores_path_case)) {
            return Some(format!("the path is {own_path}"));
        }
        if method.is_some_and(|method| method != self.method) {
            return Some(format!("the method is {}", self.method));
        }
        let parameter = |name: &str| {
            let mut pairs = own_query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
            pairs.find(|(other, _)| *other == name).map(|(_, value)| value.to_owned())
        };
        let headers = headers.iter().map(|(name, wanted)| ("header", name, wanted, self.header(name)));
        let query = query.iter().map(|(name, wanted)| ("query parameter", name, wanted, parameter(name)));
        headers.chain(query).find_map(|(place, name, wanted, given)| match given {
            None => Some(format!("there is no {place} {name}")),
            Some(value) => (!text_fits(wanted, &value)).then(|| format!("the {place} {name} is {value:?}")),
        })
    }

    fn header(&self, name: &str) -> Option<String> {
        let values: Vec<&str> = self.headers.iter().filter(|it| it.0 == name).map(|(_, value)| &**value).collect();
        match name {
            "host" => Some(self.authority.clone()),
            "x-forwarded-proto" => Some(if self.server_name.is_some() { "https" } else { "http" }.to_owned()),
            _ => (!values.is_empty()).then(|| values.join(",")),
        }
    }
}

fn text_fits(wanted: &TextMatch, given: &str) -> bool {
    match wanted {
        TextMatch::Exact(text) => text == given,
        TextMatch::Regex(pattern) => regex::is_match(pattern, given) == Some(true),
    }
}

fn path_fits(wanted: &PathMatch, path: &str, ignores_case: bool) -> bool {
    let is_same = |one: &str, other: &str| one == other || (ignores_case && one.eq_ignore_ascii_case(other));
    let pattern = match wanted {
        PathMatch::Exact(exact) if !exact.contains('%') => return is_same(exact, path),
        PathMatch::Prefix(prefix) if !prefix.contains('%') => {
            let parts = path.split_at_checked(prefix.len());
            return parts
                .is_some_and(|(start, rest)| is_same(start, prefix) && (rest.is_empty() || rest.starts_with('/')));
        }
        PathMatch::Exact(exact) => path_pattern(exact),
        PathMatch::Prefix(prefix) => format!(r"{}(?:/\C*)?", path_pattern(prefix)),
        PathMatch::Regex(pattern) => pattern.clone(),
    };
    regex::is_match(&if ignores_case { format!("(?i){pattern}") } else { pattern }, path) == Some(true)
}

/// Decodes the escapes of the `wanted` ASCII characters.
fn decode(path: &str, wanted: impl Fn(u8) -> bool) -> String {
    let mut pieces = path.split('%');
    let mut decoded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(|byte| wanted(*byte)) {
            Some(byte) => decoded += &format!("{}{}", char::from(byte), &piece[2..]),
            None => decoded += &format!("%{piece}"),
        }
    }
    decoded
}

fn normalized(path: &str, merges_slashes: bool) -> String {
    let path = decode(path, |byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)).replace('\\', "/");
    let mut segments: Vec<&str> = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => {
                segments.pop();
            }
            _ => segments.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        segments.push("");
    }
    let escaped = |byte: u8| match byte {
        b'"' | b'<' | b'>' | b'^' | b'`' | b'{' | b'|' | b'}' => format!("%{byte:02X}"),
        _ => char::from(byte).to_string(),
    };
    let mut path: String = format!("/{}", segments.join("/")).bytes().map(escaped).collect();
    while merges_slashes && path.contains("//") {
        path = path.replace("//", "/");
    }
    path
}
