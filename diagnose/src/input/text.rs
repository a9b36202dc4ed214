//! Bytes to text, in the encodings that editors and shells save.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::Flaw;

/// Stands for bytes that cannot be decoded. They do no harm in a comment, so `yaml` refuses them only in a value.
/// Unicode reserves this code point for such private use.
pub(super) const UNDECODABLE: char = '\u{fdd0}';

/// Gives text whose lines end in LF alone.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Flaw> {
    // The library reads UTF-8, and UTF-16 with a byte order mark. It has no UTF-32, and must be told about UTF-16 without
    // a mark. The manual promises both, and YAML tells them by the zeros beside the first character.
    let encoding = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [_, 0, 0, 0, ..] => return normalize(&utf32(bytes, u32::from_le_bytes)),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, _, ..] => return normalize(&utf32(bytes, u32::from_be_bytes)),
        [_, 0, ..] => UTF_16LE,
        [0, _, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, has_errors) = encoding.decode(bytes);
    if has_errors {
        normalize(&text.replace(char::REPLACEMENT_CHARACTER, &UNDECODABLE.to_string()))
    } else {
        normalize(&text)
    }
}

fn normalize(text: &str) -> Result<String, Flaw> {
    // Joining files with `cat` leaves their marks at the starts of lines. DOS tools end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    match text.split_once('\0') {
        Some((before, _)) => Err(Flaw::new(line_count(before) + 1, "a NUL character: this is not a text file")),
        None => Ok(text),
    }
}

/// Whether the bytes are only white space, in any of the encodings.
pub(super) fn is_blank(bytes: &[u8]) -> bool {
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || !byte.is_ascii() || *byte == 0;
    bytes.iter().all(is_filler) && decode(bytes).is_ok_and(|text| text.trim().is_empty())
}

/// How many lines end in `text`.
pub(super) fn line_count(text: &str) -> usize {
    text.matches('\n').count()
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> String {
    let (units, rest) = bytes.as_chunks();
    let characters = units.iter().map(|code| char::from_u32(unit(*code)).unwrap_or(UNDECODABLE));
    characters.chain(rest.first().map(|_| UNDECODABLE)).collect()
}
