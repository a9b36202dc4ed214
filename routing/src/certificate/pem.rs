//! Finds certificates and keys in a file, whatever has been done to its text.

use base64::Engine;
use base64::engine::DecodePaddingMode;
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig, STANDARD};

use super::der::{Element, FIRST_OPTION, INTEGER, OCTET_STRING, OID, SEQUENCE};

const FORGIVING: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

const ENCRYPTED_KEY: &str = "a key encrypted with a passphrase (decrypt it with `openssl pkey`)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Certificate,
    Key,
    RevocationList,
    /// Something of no use here, with words that describe it.
    Other(&'static str),
}

pub(super) struct Block {
    pub kind: Kind,
    pub der: Vec<u8>,
}

/// Everything recognisable in `file`: PEM blocks amid any text, DER, or DER in base64 without the PEM lines.
pub(super) fn blocks(file: &[u8]) -> Result<Vec<Block>, String> {
    let mut found = Vec::new();
    // Dropping NULs turns UTF-16 into ASCII. JSON and shells leave line ends behind as escapes.
    let text = String::from_utf8_lossy(file).replace('\0', "").replace("\\r", "\r").replace("\\n", "\n");
    if text.trim().is_empty() {
        return Err("it is empty".into());
    }
    for piece in text.split("-----BEGIN ").skip(1) {
        read_armoured(piece, &mut found)?;
    }
    if found.is_empty() {
        let decoded = decode(&text);
        if decoded.as_deref().is_some_and(|decoded| String::from_utf8_lossy(decoded).contains("-----BEGIN ")) {
            return Err("it is PEM that was base64-encoded once too often".into());
        }
        read_der(decoded.as_deref().unwrap_or(file), &mut found);
    }
    Ok(found)
}

/// Reads what follows a `-----BEGIN `.
fn read_armoured(piece: &str, found: &mut Vec<Block>) -> Result<(), String> {
    let (label, rest) = piece.split_once("-----").unwrap_or_default();
    let kind = match label {
        "CERTIFICATE" | "X509 CERTIFICATE" | "TRUSTED CERTIFICATE" | "PKCS7" | "CMS" => Kind::Certificate,
        "X509 CRL" => Kind::RevocationList,
        "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" | "ECDSA PRIVATE KEY" => match rest.contains("Proc-Type:")
        {
            true => Kind::Other(ENCRYPTED_KEY),
            false => Kind::Key,
        },
        "ENCRYPTED PRIVATE KEY" => Kind::Other(ENCRYPTED_KEY),
        "DSA PRIVATE KEY" => Kind::Other("a DSA key, which Envoy does not support"),
        "OPENSSH PRIVATE KEY" => Kind::Other("a key in OpenSSH's format (convert it with `ssh-keygen -p -m PKCS8`)"),
        "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST" => Kind::Other("a certificate signing request"),
        "PUBLIC KEY" | "RSA PUBLIC KEY" => Kind::Other("a public key"),
        "" => return Err("a BEGIN line is cut short".into()),
        _ => return Ok(()),
    };
    if let Kind::Other(_) = kind {
        found.push(Block { kind, der: Vec::new() });
        return Ok(());
    }
    let (body, _) = rest.split_once("-----END ").ok_or_else(|| format!("a {label} block has no END line"))?;
    let der = decode(body).ok_or_else(|| format!("a {label} block is not valid base64"))?;
    match Element::first(&der).and_then(pkcs7_certificates) {
        Some(certificates) => found.extend(certificates),
        None => found.push(Block { kind, der }),
    }
    Ok(())
}

fn read_der(mut bytes: &[u8], found: &mut Vec<Block>) {
    while let Some(element) = Element::first(bytes).filter(|element| element.tag == SEQUENCE) {
        bytes = &bytes[element.whole.len()..];
        let kind = match element.child_tags().as_slice() {
            [SEQUENCE, SEQUENCE, _] => Kind::Certificate,
            [SEQUENCE, OCTET_STRING] => Kind::Other(ENCRYPTED_KEY),
            [INTEGER, SEQUENCE] | [INTEGER, SEQUENCE, SEQUENCE] => {
                Kind::Other("a PKCS#12 archive (unpack it with `openssl pkcs12 -nodes`)")
            }
            [INTEGER, _, ..] => Kind::Key,
            _ => {
                found.extend(pkcs7_certificates(element).into_iter().flatten());
                continue;
            }
        };
        found.push(Block { kind, der: element.whole.to_vec() });
    }
}

/// The certificates of a `.p7b` file, the form in which Windows and many authorities hand out chains.
fn pkcs7_certificates(content_info: Element<'_>) -> Option<Vec<Block>> {
    let [Element { tag: OID, .. }, content] = content_info.children()[..] else { return None };
    let fields = Element::first(content.content)?.children();
    let certificates = fields.iter().find(|field| field.tag == FIRST_OPTION)?.children();
    Some(certificates.iter().map(|one| Block { kind: Kind::Certificate, der: one.whole.to_vec() }).collect())
}

fn decode(text: &str) -> Option<Vec<u8>> {
    let is_padding = |character: char| character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}');
    FORGIVING.decode(text.replace(is_padding, "")).ok()
}

/// Says that `blocks` hold no `wanted`, and what they hold instead.
pub(super) fn lacks(wanted: &str, blocks: &[Block]) -> String {
    let described = blocks.iter().find_map(|block| match block.kind {
        Kind::Other(words) => Some(words),
        _ => None,
    });
    let instead = described.or(blocks.first().map(|block| match block.kind {
        Kind::Certificate => "a certificate",
        Kind::RevocationList => "a revocation list",
        Kind::Key | Kind::Other(_) => "a private key",
    }));
    match instead {
        Some(instead) => format!("it holds no usable {wanted}, but {instead}"),
        None => format!("it holds no {wanted} in PEM or DER form"),
    }
}

pub(super) fn encode(label: &str, der: &[u8]) -> String {
    // 48 bytes fill a line of 64 characters.
    let lines: String = der.chunks(48).map(|chunk| STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
