//! What Envoy and BoringSSL demand of a certificate.

use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509Name, X509Version};

use super::Algorithm;
use super::der::{self, Element};

const KEY_USAGE: &str = "2.5.29.15";
const ALTERNATIVE_NAMES: &str = "2.5.29.17";
/// The TLS feature extension (RFC 7633), and its value when it asks for OCSP stapling.
const MUST_STAPLE: (&str, &[u8]) = ("1.3.6.1.5.5.7.1.24", &[0x30, 0x03, 0x02, 0x01, 0x05]);

/// Whatever follows the certificate, such as OpenSSL's trust settings, is left out. An error continues a sentence
/// whose subject is the certificate.
pub(super) fn parse(bytes: &[u8]) -> Result<X509Certificate<'_>, String> {
    let element = Element::first(bytes).ok_or("is damaged or cut short")?;
    let (_, certificate) = X509Certificate::from_der(element.whole).map_err(|cause| format!("is damaged: {cause}"))?;
    if !der::is_strict(element.whole) || !has_exact_shape(element) {
        return Err("is not in strict DER, so Envoy cannot read it".into());
    }
    let version = certificate.version();
    let has_unique_ids = certificate.issuer_uid.is_some() || certificate.subject_uid.is_some();
    let has_extensions = element.children().first().is_some_and(|signed| signed.child_tags().contains(&0xa3));
    if version.0 > X509Version::V3.0
        || (has_extensions && version != X509Version::V3)
        || (has_unique_ids && version == X509Version::V1)
    {
        return Err("has fields that its X.509 version does not allow".into());
    }
    Ok(certificate)
}

/// `x509_parser` skips what it does not expect at the end of a structure; BoringSSL stops there.
fn has_exact_shape(certificate: Element<'_>) -> bool {
    use der::{FIRST_OPTION, INTEGER, OCTET_STRING, OID, SEQUENCE, SET};
    let is_algorithm =
        |element: &Element<'_>| element.tag == SEQUENCE && matches!(element.child_tags()[..], [OID] | [OID, _]);
    let is_attribute = |element: &Element<'_>| {
        element.tag == SEQUENCE
            && matches!(element.child_tags()[..], [OID, 0x03 | 0x0c | 0x12..=0x14 | 0x16 | 0x1c | 0x1e])
    };
    let is_name = |name: &Element<'_>| {
        let is_part = |part: &Element<'_>| {
            part.tag == SET && !part.content.is_empty() && part.children().iter().all(is_attribute)
        };
        name.tag == SEQUENCE && name.children().iter().all(is_part)
    };
    let is_extension = |element: &Element<'_>| {
        element.tag == SEQUENCE && matches!(element.child_tags()[..], [OID, OCTET_STRING] | [OID, 0x01, OCTET_STRING])
    };
    let [signed, outer_algorithm, Element { tag: 0x03, .. }] = certificate.children()[..] else { return false };
    let fields = signed.children();
    let fields = match &fields[..] {
        [version @ Element { tag: FIRST_OPTION, .. }, rest @ ..] if version.child_tags() == [INTEGER] => rest,
        all => all,
    };
    let [Element { tag: INTEGER, .. }, algorithm, issuer, validity, subject, key, optional @ ..] = fields else {
        return false;
    };
    let optional_is_valid = optional.is_sorted_by(|a, b| a.tag < b.tag)
        && optional.iter().all(|field| match (field.tag, &field.children()[..]) {
            (0x81 | 0x82, _) => true,
            (0xa3, [list @ Element { tag: SEQUENCE, .. }]) => {
                !list.content.is_empty() && list.children().iter().all(is_extension)
            }
            _ => false,
        });
    [certificate.tag, signed.tag, validity.tag, key.tag] == [SEQUENCE; 4]
        && [algorithm, &outer_algorithm].into_iter().all(is_algorithm)
        && [issuer, subject].into_iter().all(is_name)
        && matches!(validity.child_tags()[..], [0x17 | 0x18, 0x17 | 0x18])
        && matches!(&key.children()[..], [algorithm, Element { tag: 0x03, .. }] if is_algorithm(algorithm))
        && optional_is_valid
}

pub(super) fn check_leaf(leaf: &X509Certificate<'_>, algorithm: Algorithm) -> Result<(), String> {
    let (feature, stapling) = MUST_STAPLE;
    if extension(leaf, feature) == Some(stapling) {
        return Err("the certificate is marked OCSP must-staple, and Portico staples no OCSP responses".into());
    }
    let usage = leaf.key_usage().map_err(|_| "the certificate's key usage is damaged")?;
    if extension(leaf, KEY_USAGE).is_some_and(|usage| whole(usage, 0x03).is_none()) {
        return Err("the certificate's key usage is damaged".into());
    }
    leaf.subject_alternative_name().map_err(|_| "the certificate's alternative names are damaged")?;
    if algorithm != Algorithm::Rsa && usage.is_some_and(|usage| !usage.value.digital_signature()) {
        return Err("the certificate's key usage lacks digitalSignature".into());
    }
    let has_name = extension(leaf, ALTERNATIVE_NAMES).is_some_and(holds_an_identity);
    match leaf.subject().iter_common_name().next() {
        Some(common_name) if common_name.as_slice().is_empty() => Err("the certificate's common name is empty".into()),
        None if !has_name => Err("the certificate has neither a common name nor a subject alternative name".into()),
        _ => Ok(()),
    }
}

fn extension<'a>(certificate: &X509Certificate<'a>, id: &str) -> Option<&'a [u8]> {
    certificate.iter_extensions().find(|extension| extension.oid.to_id_string() == id).map(|extension| extension.value)
}

/// `bytes` as one well-formed element with this tag.
fn whole(bytes: &[u8], tag: u8) -> Option<Element<'_>> {
    Element::first(bytes).filter(|element| element.tag == tag && element.whole == bytes && der::is_strict(bytes))
}

/// Envoy counts DNS names, URIs and IP addresses, and finds none if BoringSSL cannot read every entry.
fn holds_an_identity(alternative_names: &[u8]) -> bool {
    let names = whole(alternative_names, der::SEQUENCE).map(Element::children).unwrap_or_default();
    let is_readable = |name: &Element<'_>| match name.tag {
        0x81 | 0x82 | 0x86 | 0x87 => true,
        der::FIRST_OPTION => name.child_tags() == [der::OID, der::FIRST_OPTION],
        0xa4 => name.child_tags() == [der::SEQUENCE],
        _ => false,
    };
    names.iter().all(is_readable) && names.iter().any(|name| matches!(name.tag, 0x82 | 0x86 | 0x87))
}

pub(super) fn dns_names(leaf: &X509Certificate<'_>) -> Vec<String> {
    let mut names: Vec<String> = match leaf.subject_alternative_name() {
        Ok(Some(names)) => (names.value.general_names.iter())
            .filter_map(
                |name| if let GeneralName::DNSName(name) = name { Some(name.to_ascii_lowercase()) } else { None },
            )
            .collect(),
        _ => leaf
            .subject()
            .iter_common_name()
            .take(1)
            .flat_map(|name| name.as_str())
            .map(str::to_ascii_lowercase)
            .collect(),
    };
    names.sort();
    names.dedup();
    names
}

/// Goes by names alone. A certificate whose issuer has its own name is a root, or a renewal of one.
pub(super) fn issued(issuer: &X509Certificate<'_>, certificate: &X509Certificate<'_>) -> bool {
    // One name may be encoded with different kinds of string.
    let same = |a: &X509Name<'_>, b: &X509Name<'_>| {
        a.iter_attributes().map(|part| part.as_slice()).eq(b.iter_attributes().map(|part| part.as_slice()))
    };
    same(issuer.subject(), certificate.issuer()) && !same(certificate.subject(), certificate.issuer())
}
