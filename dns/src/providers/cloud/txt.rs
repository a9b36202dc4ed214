//! TXT values in zone-file notation (RFC 1035, section 5.1).

use crate::txt_strings;

pub fn quote(text: &str) -> String {
    let quoted = |string: &str| format!("\"{}\"", string.replace('\\', "\\\\").replace('"', "\\\""));
    txt_strings(text).into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// Joins the strings of a value. Numeric escapes stay as they are: Route53's are octal and everyone else's decimal,
/// and no text that Portico writes has any.
pub fn unquote(stored: &str) -> String {
    if !stored.starts_with('"') {
        return stored.to_owned();
    }
    let mut text = String::with_capacity(stored.len());
    let mut inside = false;
    let mut characters = stored.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' => inside = !inside,
            '\\' => text.push(characters.next_if(|next| !next.is_ascii_digit()).unwrap_or('\\')),
            ' ' if !inside => {}
            other => text.push(other),
        }
    }
    text
}
