//! Escapes and character classes, and upper bounds on the instructions that they compile to.

use super::{consumed, eat, next, unicode};

/// `.`, or the part of a negated class that lies beyond ASCII.
pub(super) const ANY_SIZE: u64 = 16;

/// The largest of the ASCII classes, negated and with its case variants.
const ASCII_CLASS_SIZE: u64 = 48;

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

pub(super) enum Escape {
    /// A code point; RE2 allows surrogates, so this is no `char`.
    Character(u32),
    Class {
        size: u64,
    },
}

pub(super) fn literal_size(code: u32, ignore_case: bool) -> u64 {
    match (code < 0x80, ignore_case) {
        (true, false) => 1,
        // `k` and `s` each have a third form outside ASCII.
        (true, true) => 6,
        (false, false) => 4,
        (false, true) => 20,
    }
}

/// Reads what follows a backslash.
pub(super) fn escape(rest: &mut &str, ignore_case: bool) -> Result<Escape, String> {
    let start = *rest;
    let octal = |rest: &str| rest.chars().next().and_then(|digit| digit.to_digit(8));
    let code = match next(rest).ok_or("the expression ends in a lone backslash")? {
        'd' | 'D' | 's' | 'S' | 'w' | 'W' => return Ok(Escape::Class { size: ASCII_CLASS_SIZE }),
        'p' | 'P' => return unicode_class(rest, ignore_case),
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
        'x' => hexadecimal(rest).ok_or("`\\x` needs two hexadecimal digits, or a code point in braces")?,
        'a' => 0x07,
        't' => 0x09,
        'n' => 0x0a,
        'v' => 0x0b,
        'f' => 0x0c,
        'r' => 0x0d,
        other if other.is_ascii() && !other.is_ascii_alphanumeric() => other.into(),
        _ => return Err(format!("RE2 has no escape `\\{}` here", consumed(start, rest))),
    };
    Ok(Escape::Character(code))
}

fn hexadecimal(rest: &mut &str) -> Option<u32> {
    let (digits, after) = if eat(rest, "{") { rest.split_once('}')? } else { rest.split_at_checked(2)? };
    *rest = after;
    let code = u32::from_str_radix(digits, 16).ok()?;
    (!digits.starts_with('+') && code <= u32::from(char::MAX)).then_some(code)
}

fn unicode_class(rest: &mut &str, ignore_case: bool) -> Result<Escape, String> {
    let start = *rest;
    let name = if eat(rest, "{") {
        let (name, after) = rest.split_once('}').ok_or("a `\\p{` has no closing `}`")?;
        *rest = after;
        name.strip_prefix('^').unwrap_or(name)
    } else {
        next(rest);
        consumed(start, rest)
    };
    let size = unicode::named_class_size(name, ignore_case).ok_or_else(|| {
        format!("RE2 has no Unicode class `{name}`; it knows categories such as Lu and scripts such as Greek")
    })?;
    Ok(Escape::Class { size })
}

/// Reads what follows a `[`, and gives the size of the class.
pub(super) fn bracketed(rest: &mut &str, ignore_case: bool) -> Result<u64, String> {
    let negated = eat(rest, "^");
    let mut size = if negated { ANY_SIZE } else { 0 };
    // A `]` in first place is a member.
    loop {
        size += match posix_class(rest)? {
            true => ASCII_CLASS_SIZE,
            false => member(rest, ignore_case, negated)?,
        };
        if eat(rest, "]") {
            return Ok(size);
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
fn member(rest: &mut &str, ignore_case: bool, negated: bool) -> Result<u64, String> {
    let start = *rest;
    let item = |rest: &mut &str| match next(rest) {
        None => Err("a `[` is never closed".to_owned()),
        Some('\\') => escape(rest, ignore_case),
        Some(character) => Ok(Escape::Character(character.into())),
    };
    let low = match item(rest)? {
        Escape::Character(code) => code,
        Escape::Class { size } => return Ok(size),
    };
    let mut high = low;
    if !rest.starts_with("-]") && eat(rest, "-") {
        high = match item(rest)? {
            Escape::Character(code) if code >= low => code,
            Escape::Character(_) => return Err(format!("the range `{}` runs backwards", consumed(start, rest))),
            Escape::Class { .. } => return Err(format!("the range `{}` ends in a class", consumed(start, rest))),
        };
    }
    Ok(match (high < 0x80, ignore_case) {
        (true, false) => 2,
        // Two more ASCII ranges and the third forms of `k` and `s`; negation cuts UTF-8 into pieces around those.
        (true, true) if negated => 64,
        (true, true) => 14,
        (false, _) => unicode::range_size(low, high, ignore_case),
    })
}
