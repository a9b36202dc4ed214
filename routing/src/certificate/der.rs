//! Just enough DER to tell what a blob is, and whether BoringSSL will find it well formed.
//!
//! `x509_parser` forgives encodings that BoringSSL does not, so its verdict alone would let bad certificates through.

pub(super) const INTEGER: u8 = 0x02;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const NULL: u8 = 0x05;
pub(super) const OID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;
/// The constructed tag `[0]`.
pub(super) const FIRST_OPTION: u8 = 0xa0;

const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub tag: u8,
    pub content: &'a [u8],
    /// The content with its tag and length.
    pub whole: &'a [u8],
}

impl<'a> Element<'a> {
    /// The element at the start of `bytes`, if its length is complete and in the shortest form.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let [tag, length, rest @ ..] = bytes else { return None };
        let (length, rest) = match *length {
            short @ 0x00..=0x7f => (usize::from(short), rest),
            long @ 0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(long & 0x7f))?;
                let length = digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit));
                (length >= 0x80 && !digits.starts_with(&[0])).then_some((length, rest))?
            }
            _ => return None,
        };
        let is_multi_byte_tag = tag & 0x1f == 0x1f;
        if is_multi_byte_tag {
            return None;
        }
        let content = rest.get(..length)?;
        Some(Element { tag: *tag, content, whole: bytes.get(..bytes.len() - rest.len() + length)? })
    }

    /// The elements inside this one; none if they do not fill it exactly.
    pub fn children(self) -> Vec<Self> {
        let mut rest = self.content;
        let mut children = Vec::new();
        while let Some(child) = Element::first(rest) {
            rest = &rest[child.whole.len()..];
            children.push(child);
        }
        if rest.is_empty() { children } else { Vec::new() }
    }

    pub fn child_tags(self) -> Vec<u8> {
        self.children().iter().map(|child| child.tag).collect()
    }

    fn is_strict(self, depth: usize) -> bool {
        let content = self.content;
        let is_time = |digits: usize| {
            content.strip_suffix(b"Z").is_some_and(|time| time.len() == digits && time.iter().all(u8::is_ascii_digit))
        };
        match self.tag {
            0x01 => matches!(content, [0x00 | 0xff]),
            INTEGER => !matches!(content, [] | [0x00, 0x00..=0x7f, ..] | [0xff, 0x80..=0xff, ..]),
            // A bit string's padding bits are zero.
            0x03 => {
                matches!(content, [0])
                    || matches!(content, [unused @ ..8, .., last] if last.trailing_zeros() >= (*unused).into())
            }
            NULL => content.is_empty(),
            OID => {
                content.last().is_some_and(|last| *last < 0x80)
                    && content.split_inclusive(|byte| *byte < 0x80).all(|arc| !arc.starts_with(&[0x80]))
            }
            0x0c => std::str::from_utf8(content).is_ok(),
            0x17 => is_time(12),
            0x18 => is_time(14),
            0x1c => is_wide_text(content, 4),
            0x1e => is_wide_text(content, 2),
            // Octets, the 8-bit kinds of text, and implicitly tagged values.
            OCTET_STRING | 0x12..=0x14 | 0x16 | 0x80..=0x9e => true,
            SEQUENCE | SET | FIRST_OPTION..=0xbe => {
                let children = self.children();
                depth < MAX_DEPTH
                    && children.is_empty() == content.is_empty()
                    && children.iter().all(|child| child.is_strict(depth + 1))
            }
            _ => false,
        }
    }
}

fn is_wide_text(content: &[u8], width: usize) -> bool {
    let is_character =
        |code: u32| char::from_u32(code).is_some() && code & 0xfffe != 0xfffe && !(0xfdd0..=0xfdef).contains(&code);
    content
        .chunks(width)
        .all(|unit| unit.len() == width && is_character(unit.iter().fold(0, |code, byte| code << 8 | u32::from(*byte))))
}

/// Whether `bytes` start with an element in which every value has the one encoding that DER allows.
pub(super) fn is_strict(bytes: &[u8]) -> bool {
    Element::first(bytes).is_some_and(|element| element.is_strict(0))
}
