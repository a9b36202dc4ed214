//! Checks on the text that users put in rules, so that a proxy never has to refuse it.

use std::fmt::Write;
use std::time::Duration;

use portico_crds::policy::{HEADER_VALUE_LENGTH, HTTP_NAME_LENGTH};

use crate::model::{CONTROL_HEADERS, TextMatch};
use crate::status::Problem;

/// Gateway API's limit on a header value, in characters.
const HEADER_VALUE_LIMIT: usize = HEADER_VALUE_LENGTH.max as usize;

/// An HTTP token, such as a cookie or header name.
pub fn token(name: &str) -> Result<&str, Problem> {
    let is_token_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if HTTP_NAME_LENGTH.contains(name.len()) && name.bytes().all(is_token_byte) {
        return Ok(name);
    }
    Err(Problem::unsupported(format!("{name:?} is not a valid HTTP name")))
}

pub fn header_name(name: &str) -> Result<String, Problem> {
    token(name).map(str::to_ascii_lowercase)
}

/// The name of a header that an authorization server may give to the request.
pub fn copied_header(name: &str) -> Result<String, Problem> {
    let lower = name.to_ascii_lowercase();
    if CONTROL_HEADERS.contains(&lower.as_str()) || lower.starts_with("x-portico-") {
        return Err(Problem::unsupported(format!("{name} controls how the request is sent, and cannot be copied")));
    }
    header_name(name)
}

pub fn header_value(value: &str) -> Result<String, Problem> {
    if value.chars().count() > HEADER_VALUE_LIMIT {
        return Err(Problem::unsupported(format!("the value is longer than {HEADER_VALUE_LIMIT} characters")));
    }
    if value.chars().any(|character| character.is_ascii_control() && character != '\t') {
        return Err(Problem::unsupported("the value contains a line break or another control character"));
    }
    Ok(value.to_owned())
}

pub fn regex(pattern: &str) -> Result<String, Problem> {
    if pattern.is_empty() {
        return Err(Problem::unsupported("the regular expression is empty"));
    }
    crate::regex::validate(pattern)
        .and_then(|()| crate::regex::validate_speed(pattern))
        .map_err(|cause| Problem::unsupported(format!("invalid regular expression: {cause}")))?;
    Ok(pattern.to_owned())
}

/// A regular expression that matches exactly `text`.
pub fn literal(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for character in text.chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

pub fn precise_hostname(name: &str) -> Result<String, Problem> {
    if crate::hostname::is_valid(name) && !crate::hostname::is_wildcard(name) {
        return Ok(name.to_owned());
    }
    Err(Problem::unsupported(format!("{name:?} is not a lower-case DNS name")))
}

fn is_path_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-/._~!$&'()*+,;=:@%".contains(&byte)
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

/// The byte of the percent-escape that `text` begins with.
fn escaped_byte(text: &str) -> Option<u8> {
    let digits = text.strip_prefix('%')?.get(..2).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    u8::from_str_radix(digits?, 16).ok()
}

/// Replaces each percent-escape, and each piece of text between them.
fn map_escapes(mut text: &str, escape: impl Fn(u8) -> String, plain: impl Fn(&str) -> String) -> String {
    let mut mapped = String::new();
    while let Some((at, byte)) = text.match_indices('%').find_map(|(at, _)| Some((at, escaped_byte(&text[at..])?))) {
        mapped.extend([plain(&text[..at]), escape(byte)]);
        text = &text[at + 3..];
    }
    mapped + &plain(text)
}

/// A regular expression for `path`, with the digits of its escapes in either case.
pub fn path_pattern(path: &str) -> String {
    map_escapes(path, |byte| format!("(?i:%{byte:02X})"), literal)
}

/// A query's value is matched as it was sent, so each character that a client may have encoded is taken in both forms.
pub fn query_value(value: &str) -> TextMatch {
    if value.bytes().all(is_unreserved) {
        return TextMatch::Exact(value.to_owned());
    }
    let forms = |byte: u8| match byte {
        _ if is_unreserved(byte) => literal(char::from(byte).encode_utf8(&mut [0; 4])),
        b' ' => r"(?:\+|%20)".to_owned(),
        _ => format!(r"(?:\x{byte:02X}|(?i:%{byte:02X}))"),
    };
    TextMatch::Regex(value.bytes().map(forms).collect())
}

/// A path to match, with its needless escapes decoded as a request's are. One that normalisation would change in any
/// other way could never match, so it is refused.
pub fn match_path(written: &str) -> Result<String, Problem> {
    let decode = |byte| if is_unreserved(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") };
    let path = map_escapes(written, decode, str::to_owned);
    let cause = if !path.starts_with('/') {
        "must start with /"
    } else if !path.bytes().all(is_path_byte) {
        "has a character that must be percent-encoded"
    } else if path.contains("//") || path.split('/').any(|segment| segment == "." || segment == "..") {
        "must not have an empty, . or .. segment"
    } else {
        return Ok(path);
    };
    Err(Problem::unsupported(format!("{written:?} {cause}")))
}

/// A path to write into a request or a `Location`: absolute, and percent-encoded but for the bytes in `keep`.
pub fn encode_path(path: &str, keep: &[u8]) -> String {
    let mut encoded = String::from(if path.starts_with('/') { "" } else { "/" });
    for byte in path.bytes() {
        if is_path_byte(byte) || keep.contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            // Writing to a String cannot fail.
            let _ = write!(encoded, "%{byte:02X}");
        }
    }
    encoded
}

/// A Gateway API duration, such as `1h30m` or `250ms`. Zero means that there is no limit.
pub fn duration(text: Option<&str>, field: &str) -> Result<Option<Duration>, Problem> {
    let Some(text) = text else { return Ok(None) };
    let invalid = || Problem::unsupported(format!("{text:?} is not a duration such as 10s, 1m30s or 500ms")).at(field);
    let (mut rest, mut total) = (text, Duration::ZERO);
    for _ in 0..4 {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let (number, tail) = rest.split_at(digits);
        if digits > 5 {
            return Err(invalid());
        }
        let number: u64 = number.parse().map_err(|_| invalid())?;
        let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
        let (unit, milliseconds) = units.into_iter().find(|(unit, _)| tail.starts_with(unit)).ok_or_else(invalid)?;
        total += Duration::from_millis(number * milliseconds);
        rest = &tail[unit.len()..];
        if rest.is_empty() {
            return Ok(Some(total).filter(|total| !total.is_zero()));
        }
    }
    Err(invalid())
}

pub fn unknown(value: &str, known: &str) -> Problem {
    Problem::unsupported(format!("{value:?} is not supported, only {known}"))
}

/// Converts each item, and says which one was at fault.
pub fn each<'a, T, U>(
    items: &'a [T],
    field: &str,
    mut convert: impl FnMut(&'a T) -> Result<U, Problem>,
) -> Result<Vec<U>, Problem> {
    let convert = |(index, item)| convert(item).map_err(|problem| problem.at(format_args!("{field}[{index}]")));
    items.iter().enumerate().map(convert).collect()
}
