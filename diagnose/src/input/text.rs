//! Bytes to text, in the encodings that editors and shells save.

use super::Flaw;

/// Stands for bytes that are not UTF-8. They do no harm in a comment, so `yaml` refuses them only in a value. Unicode
/// reserves this code point for such private use.
pub(super) const UNDECODABLE: char = '\u{fdd0}';

/// Gives text whose lines end in LF alone.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Flaw> {
    // Without a byte order mark, the zeros beside the first character tell, since that one is ASCII.
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, _, ..] => utf32(bytes, u32::from_be_bytes),
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    };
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

fn utf8(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend((!chunk.invalid().is_empty()).then_some(UNDECODABLE));
    }
    text
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let (units, rest) = bytes.as_chunks();
    let characters = char::decode_utf16(units.iter().copied().map(unit)).map(|found| found.unwrap_or(UNDECODABLE));
    characters.chain(rest.first().map(|_| UNDECODABLE)).collect()
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> String {
    let (units, rest) = bytes.as_chunks();
    let characters = units.iter().map(|code| char::from_u32(unit(*code)).unwrap_or(UNDECODABLE));
    characters.chain(rest.first().map(|_| UNDECODABLE)).collect()
}
