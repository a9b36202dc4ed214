//! Escapes and character classes, and upper bounds on the instructions that they compile to.

use super::{consumed, eat, next, unicode};

/// `.`, an anchor, or a character in both its cases.
pub(super) const CHARACTER_SIZE: u64 = 3;

/// A range in brackets, with the ranges of its other case.
const RANGE_SIZE: u64 = 6;

/// Two instructions for each range of bytes; no named class has as many as 32 ranges within Latin-1.
const NAMED_CLASS_SIZE: u64 = 64;

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

pub(super) enum Escape {
    Character(u32),
    Class,
}

pub(super) struct Class {
    pub size: u64,
    /// `None` where that is not worked out.
    pub has_slash: Option<bool>,
}

/// The class that a backslash before `name` stands for.
pub(super) fn named(name: &str) -> Class {
    Class { size: NAMED_CLASS_SIZE, has_slash: matches!(name, "d" | "s" | "w").then_some(false) }
}

fn range(low: u32, high: u32) -> Class {
    Class { size: RANGE_SIZE, has_slash: Some((low..=high).contains(&'/'.into())) }
}

/// Reads what follows a backslash.
pub(super) fn escape(rest: &mut &str) -> Result<Escape, String> {
    let start = *rest;
    let octal = |rest: &str| rest.chars().next().and_then(|digit| digit.to_digit(8));
    let code = match next(rest).ok_or("the expression ends in a lone backslash")? {
        'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Ok(Escape::Class),
        'p' | 'P' => return unicode_class(rest),
        digit @ '0'..='7' if digit == '0' || octal(rest).is_some() => {
            let mut code = u32::from(digit) - u32::from('0');
            for _ in 0..2 {
                let Some(digit) = octal(rest) else { break };
                code = code * 8 + digit;
                next(rest);
            }
            code
        }
        digit @ '1'..='9' => return Err(format!("RE2 has no back-references (`\\{digit}`)")),
        'x' => hexadecimal(rest).ok_or("`\\x` needs two hexadecimal digits, or a number in braces")?,
        'a' => 0x07,
        't' => 0x09,
        'n' => 0x0a,
        'v' => 0x0b,
        'f' => 0x0c,
        'r' => 0x0d,
        other if other.is_ascii() && !other.is_ascii_alphanumeric() => other.into(),
        _ => return Err(format!("RE2 has no escape `\\{}` here", consumed(start, rest))),
    };
    if code > 0xff {
        return Err(format!("`\\{}` is above `\\xFF`: Envoy matches bytes, not code points", consumed(start, rest)));
    }
    Ok(Escape::Character(code))
}

fn hexadecimal(rest: &mut &str) -> Option<u32> {
    let (digits, after) = if eat(rest, "{") { rest.split_once('}')? } else { rest.split_at_checked(2)? };
    *rest = after;
    if digits.starts_with('+') { None } else { u32::from_str_radix(digits, 16).ok() }
}

fn unicode_class(rest: &mut &str) -> Result<Escape, String> {
    let start = *rest;
    let name = if eat(rest, "{") {
        let (name, after) = rest.split_once('}').ok_or("a `\\p{` has no closing `}`")?;
        *rest = after;
        name.strip_prefix('^').unwrap_or(name)
    } else {
        next(rest);
        consumed(start, rest)
    };
    unicode::is_class(name).then_some(Escape::Class).ok_or_else(|| {
        format!("RE2 has no Unicode class `{name}`; it knows categories such as Lu and scripts such as Latin")
    })
}

/// Reads what follows a `[`.
pub(super) fn bracketed(rest: &mut &str) -> Result<Class, String> {
    let is_negated = eat(rest, "^");
    let (mut size, mut has_slash) = (if is_negated { RANGE_SIZE } else { 0 }, Some(false));
    // A `]` in first place is a member.
    loop {
        let member = if posix_class(rest)? { Class { size: NAMED_CLASS_SIZE, has_slash: None } } else { member(rest)? };
        size += member.size;
        if has_slash != Some(true) && member.has_slash != Some(false) {
            has_slash = member.has_slash;
        }
        if eat(rest, "]") {
            return Ok(Class { size, has_slash: has_slash.map(|listed| listed != is_negated) });
        }
    }
}

fn posix_class(rest: &mut &str) -> Result<bool, String> {
    // RE2 looks for the `:]` in all the rest of the pattern, not only in this class.
    let Some((name, after)) = rest.strip_prefix("[:").and_then(|inside| inside.split_once(":]")) else {
        return Ok(false);
    };
    if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
        return Err(format!("RE2 has no class `[:{name}:]`"));
    }
    *rest = after;
    Ok(true)
}

/// Reads one character, range or escaped class.
fn member(rest: &mut &str) -> Result<Class, String> {
    let start = *rest;
    let item = |rest: &mut &str| match next(rest) {
        None => Err("a `[` is never closed".to_owned()),
        Some('\\') => escape(rest),
        Some(character) => Ok(Escape::Character(character.into())),
    };
    let low = match item(rest)? {
        Escape::Character(code) => code,
        Escape::Class => return Ok(named(consumed(start, rest).trim_start_matches('\\'))),
    };
    if rest.starts_with("-]") || !eat(rest, "-") {
        return Ok(range(low, low));
    }
    match item(rest)? {
        Escape::Character(high) if high >= low => Ok(range(low, high)),
        Escape::Character(_) => Err(format!("the range `{}` runs backwards", consumed(start, rest))),
        Escape::Class => Err(format!("the range `{}` ends in a class", consumed(start, rest))),
    }
}
