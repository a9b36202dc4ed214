//! Certificates and private keys as people store them, turned into a form that Envoy is sure to load.
//!
//! Envoy refuses a whole update over one bad certificate, so everything that it would refuse is refused here first.
//! No error holds any part of a key.

mod der;
mod key;
mod pem;
mod x509;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Certificate};

pub use key::Algorithm;
use key::PrivateKey;
use pem::{Block, Kind};

use crate::field::FieldError;

/// A chain may be no longer: clients refuse far shorter ones, and ordering it takes quadratic time.
const MAX_CHAIN_LENGTH: usize = 256;
/// Several times the public web's roots. Envoy parses a bundle anew for each cluster that trusts it.
const MAX_AUTHORITIES: usize = 2048;

/// A certificate chain and the private key of its first certificate. Cheap to clone.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KeyPair(Arc<Contents>);

#[derive(PartialEq, Eq, Hash)]
struct Contents {
    chain_pem: String,
    key_pem: String,
    dns_names: Vec<String>,
    not_after: i64,
    algorithm: Algorithm,
}

impl KeyPair {
    /// Reads a Secret's `tls.crt` and `tls.key`. Each may be PEM or DER and may also hold what belongs in the other.
    /// The chain may be in any order. Validity dates are not checked: an expired certificate is served as it is.
    pub fn parse(chain: &[u8], key: &[u8]) -> Result<KeyPair, FieldError> {
        let in_chain = |cause: String| FieldError::new(cause).at("tls.crt");
        let in_key = |cause: String| FieldError::new(cause).at("tls.key");
        let chain_blocks = pem::blocks(chain).map_err(in_chain)?;
        let certificates = certificates(&chain_blocks).map_err(in_chain)?;
        if certificates.len() > MAX_CHAIN_LENGTH {
            return Err(in_chain(format!("it holds more than {MAX_CHAIN_LENGTH} certificates")));
        }
        let keys = if key.trim_ascii().is_empty() && chain_blocks.iter().any(|block| block.kind == Kind::Key) {
            private_keys(&chain_blocks).map_err(in_chain)?
        } else {
            pem::blocks(key).and_then(|blocks| private_keys(&blocks)).map_err(in_key)?
        };
        let (leaf, key) = find_leaf(&certificates, &keys)?;
        x509::check_leaf(leaf, key.algorithm).map_err(in_chain)?;
        let chain = in_issuing_order(leaf, &certificates);
        Ok(KeyPair(Arc::new(Contents {
            chain_pem: chain.iter().map(|certificate| pem::encode("CERTIFICATE", certificate.as_raw())).collect(),
            key_pem: pem::encode("PRIVATE KEY", &key.pkcs8),
            dns_names: x509::dns_names(leaf),
            not_after: leaf.validity().not_after.timestamp(),
            algorithm: key.algorithm,
        })))
    }

    /// The certificates alone, the leaf first and each followed by its issuer.
    pub fn chain_pem(&self) -> &str {
        &self.0.chain_pem
    }

    /// The key as unencrypted PKCS#8.
    pub fn key_pem(&self) -> &str {
        &self.0.key_pem
    }

    /// The leaf's DNS names in lower case and sorted, or its common name if it has no alternative names at all.
    pub fn dns_names(&self) -> &[String] {
        &self.0.dns_names
    }

    /// When the leaf expires, in seconds since 1970.
    pub fn not_after(&self) -> i64 {
        self.0.not_after
    }

    pub fn algorithm(&self) -> Algorithm {
        self.0.algorithm
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("KeyPair")
            .field("dns_names", &self.0.dns_names)
            .field("not_after", &self.0.not_after)
            .field("algorithm", &self.0.algorithm)
            .finish_non_exhaustive()
    }
}

/// Reads trusted certificates, and gives them as PEM that Envoy is sure to load. Revocation lists among them are kept,
/// since dropping one would let revoked certificates in; keys and all else are left out.
pub fn parse_ca_bundle(bundle: &[u8]) -> Result<String, String> {
    let blocks = pem::blocks(bundle)?;
    if blocks.iter().filter(|block| block.kind == Kind::Certificate).count() > MAX_AUTHORITIES {
        return Err(format!("it holds more than {MAX_AUTHORITIES} certificates"));
    }
    let mut text: String =
        certificates(&blocks)?.iter().map(|certificate| pem::encode("CERTIFICATE", certificate.as_raw())).collect();
    for block in blocks.iter().filter(|block| block.kind == Kind::RevocationList) {
        match CertificateRevocationList::from_der(&block.der) {
            Ok(([], _)) if der::is_strict(&block.der) => text += &pem::encode("X509 CRL", &block.der),
            _ => return Err("a certificate revocation list in it is damaged".into()),
        }
    }
    Ok(text)
}

/// The distinct certificates, of which there is at least one.
fn certificates(blocks: &[Block]) -> Result<Vec<X509Certificate<'_>>, String> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (index, block) in blocks.iter().filter(|block| block.kind == Kind::Certificate).enumerate() {
        let certificate = x509::parse(&block.der).map_err(|cause| format!("certificate {} {cause}", index + 1))?;
        if seen.insert(certificate.as_raw()) {
            found.push(certificate);
        }
    }
    if found.is_empty() { Err(pem::lacks("certificate", blocks)) } else { Ok(found) }
}

/// The usable keys, of which there is at least one.
fn private_keys(blocks: &[Block]) -> Result<Vec<PrivateKey>, String> {
    let mut first_error = None;
    let mut keys = Vec::new();
    for block in blocks.iter().filter(|block| block.kind == Kind::Key).take(MAX_CHAIN_LENGTH) {
        match PrivateKey::parse(&block.der) {
            Ok(key) => keys.push(key),
            Err(cause) => first_error = first_error.or(Some(cause)),
        }
    }
    if keys.is_empty() { Err(first_error.unwrap_or_else(|| pem::lacks("private key", blocks))) } else { Ok(keys) }
}

/// The first certificate that has its key and that issued none of the others.
fn find_leaf<'a>(
    certificates: &'a [X509Certificate<'a>],
    keys: &'a [PrivateKey],
) -> Result<(&'a X509Certificate<'a>, &'a PrivateKey), FieldError> {
    let is_leaf = |candidate: &&X509Certificate<'_>| !certificates.iter().any(|other| x509::issued(candidate, other));
    let with_key = |certificate: &'a X509Certificate<'a>| {
        keys.iter().find(|key| key.belongs_to(certificate.public_key())).map(|key| (certificate, key))
    };
    if let Some(pair) = certificates.iter().filter(is_leaf).find_map(with_key) {
        return Ok(pair);
    }
    if let Some((issuer, _)) = certificates.iter().find_map(with_key) {
        let cause = format!("tls.key is the key of the issuer `{}`, not of the leaf certificate", issuer.subject());
        return Err(FieldError::new(cause));
    }
    match certificates.iter().find(is_leaf).and_then(|leaf| key::unsupported(&leaf.public_key().algorithm)) {
        Some(cause) => Err(FieldError::new(cause).at("tls.crt")),
        None => Err("tls.key does not match the certificate in tls.crt".into()),
    }
}

/// Certificates off the leaf's path, such as cross-signatures, are kept at the end: some client may need them.
fn in_issuing_order<'a>(
    leaf: &'a X509Certificate<'a>,
    certificates: &'a [X509Certificate<'a>],
) -> Vec<&'a X509Certificate<'a>> {
    let mut others: Vec<_> = certificates.iter().filter(|other| other.as_raw() != leaf.as_raw()).collect();
    let mut chain = vec![leaf];
    let mut last = leaf;
    while let Some(index) = others.iter().position(|other| x509::issued(other, last)) {
        last = others.remove(index);
        chain.push(last);
    }
    chain.extend(others);
    chain
}
