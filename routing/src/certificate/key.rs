//! Private keys in PKCS#1, SEC1 and PKCS#8, and the kinds that Envoy can sign with.

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA512_ASN1_SIGNING, EcdsaKeyPair,
    Ed25519KeyPair, KeyPair as _, RsaKeyPair,
};
use x509_parser::prelude::{AlgorithmIdentifier, FromDer, SubjectPublicKeyInfo};

use super::der::{Element, INTEGER, NULL, OCTET_STRING, OID, SEQUENCE};

const SUPPORTED: &str = "use RSA of 2048 to 8192 bits, or ECDSA on P-256, P-384 or P-521";
const DAMAGED: &str = "the private key is damaged";

/// The kind of a certificate's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Algorithm {
    EcdsaP256,
    EcdsaP384,
    EcdsaP521,
    Rsa,
    Ed25519,
}

pub(super) struct PrivateKey {
    pub algorithm: Algorithm,
    /// Encoded afresh, so it has none of the input's oddities, such as attributes or explicit curve parameters.
    pub pkcs8: Vec<u8>,
    public: Vec<u8>,
}

impl PrivateKey {
    /// Goes by the structure, since PEM labels are often wrong.
    pub fn parse(der: &[u8]) -> Result<PrivateKey, String> {
        let key = Element::first(der).ok_or(DAMAGED)?;
        match key.children()[..] {
            [_, Element { tag: INTEGER, .. }, ..] => rsa(key),
            [_, Element { tag: OCTET_STRING, .. }, ..] => ecdsa(key.whole),
            [_, algorithm @ Element { tag: SEQUENCE, .. }, inner @ Element { tag: OCTET_STRING, .. }, ..] => {
                let (_, algorithm) = AlgorithmIdentifier::from_der(algorithm.whole).map_err(|_| DAMAGED)?;
                match algorithm.algorithm.to_id_string().as_str() {
                    RSA => rsa(Element::first(inner.content).ok_or(DAMAGED)?),
                    ELLIPTIC_CURVE => ecdsa(key.whole),
                    ED25519 => ed25519(key.whole).ok_or(DAMAGED.into()),
                    _ => Err(unsupported(&algorithm).unwrap_or(DAMAGED.into())),
                }
            }
            _ => Err(DAMAGED.into()),
        }
    }

    pub fn belongs_to(&self, certified: &SubjectPublicKeyInfo<'_>) -> bool {
        let same_point = match (&*certified.subject_public_key.data, self.public.as_slice()) {
            // A compressed point is x and the parity of y.
            ([parity @ (2 | 3), x @ ..], [4, both @ ..]) => {
                both.len() == 2 * x.len() && both.starts_with(x) && both.last().map(|y| y & 1) == Some(parity & 1)
            }
            (certified, ours) => certified == ours,
        };
        same_point
            && certified.subject_public_key.unused_bits == 0
            && algorithm(&certified.algorithm) == Ok(self.algorithm)
    }
}

const RSA: &str = "1.2.840.113549.1.1.1";
const ELLIPTIC_CURVE: &str = "1.2.840.10045.2.1";
const ED25519: &str = "1.3.101.112";

/// Why Envoy cannot use a key of this kind, if it cannot.
pub(super) fn unsupported(identifier: &AlgorithmIdentifier<'_>) -> Option<String> {
    algorithm(identifier).err().map(|kind| format!("Envoy does not support {kind}; {SUPPORTED}"))
}

fn algorithm(identifier: &AlgorithmIdentifier<'_>) -> Result<Algorithm, String> {
    let parameters = identifier.parameters.as_ref();
    match identifier.algorithm.to_id_string().as_str() {
        RSA if parameters.is_some_and(|parameters| parameters.header.raw_tag() == Some(&[NULL])) => Ok(Algorithm::Rsa),
        RSA => Err("an RSA public key without its NULL parameter".into()),
        ED25519 if parameters.is_none() => Ok(Algorithm::Ed25519),
        ELLIPTIC_CURVE => match parameters
            .filter(|curve| curve.header.raw_tag() == Some(&[OID]))
            .and_then(|curve| curve.as_oid().ok())
            .map(|id| id.to_id_string())
            .as_deref()
        {
            Some("1.2.840.10045.3.1.7") => Ok(Algorithm::EcdsaP256),
            Some("1.3.132.0.34") => Ok(Algorithm::EcdsaP384),
            Some("1.3.132.0.35") => Ok(Algorithm::EcdsaP521),
            Some(curve) => Err(format!("the curve {curve}")),
            None => Err("explicit curve parameters in place of a curve's name".into()),
        },
        "1.2.840.113549.1.1.10" => Err("RSA-PSS keys".into()),
        "1.2.840.10040.4.1" => Err("DSA keys".into()),
        "1.3.101.113" => Err("Ed448 keys".into()),
        other => Err(format!("keys of the type {other}")),
    }
}

fn rsa(pkcs1: Element<'_>) -> Result<PrivateKey, String> {
    let [version, modulus, exponent, ..] = pkcs1.children()[..] else { return Err(DAMAGED.into()) };
    let bits = |number: Element<'_>| match number.content {
        [] => 0,
        all @ [first, ..] => all.len() * 8 - first.leading_zeros() as usize,
    };
    if !(2048..=8192).contains(&bits(modulus)) {
        return Err(format!("the RSA key has {} bits; {SUPPORTED}", bits(modulus)));
    }
    if bits(exponent) > 33 {
        return Err("Envoy does not support an RSA public exponent of more than 33 bits".into());
    }
    if version.content != [0] {
        return Err("Envoy does not support RSA keys of more than two primes".into());
    }
    let pair = RsaKeyPair::from_der(pkcs1.whole).map_err(|_| DAMAGED)?;
    let pkcs8: Pkcs8V1Der<'_> = pair.as_der().map_err(|_| DAMAGED)?;
    Ok(PrivateKey {
        algorithm: Algorithm::Rsa,
        pkcs8: pkcs8.as_ref().into(),
        public: pair.public_key().as_ref().into(),
    })
}

fn ecdsa(der: &[u8]) -> Result<PrivateKey, String> {
    let curves = [
        (Algorithm::EcdsaP256, &ECDSA_P256_SHA256_ASN1_SIGNING),
        (Algorithm::EcdsaP384, &ECDSA_P384_SHA384_ASN1_SIGNING),
        (Algorithm::EcdsaP521, &ECDSA_P521_SHA512_ASN1_SIGNING),
    ];
    let on_curve = curves.into_iter().find_map(|(algorithm, curve)| {
        let pair = EcdsaKeyPair::from_private_key_der(curve, der).ok()?;
        let pkcs8 = pair.to_pkcs8v1().ok()?.as_ref().into();
        Some(PrivateKey { algorithm, pkcs8, public: pair.public_key().as_ref().into() })
    });
    on_curve.ok_or_else(|| format!("the key is on a curve that Envoy does not support, or damaged; {SUPPORTED}"))
}

fn ed25519(pkcs8: &[u8]) -> Option<PrivateKey> {
    let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(pkcs8).ok()?;
    let pkcs8 = pair.to_pkcs8v1().ok()?.as_ref().into();
    Some(PrivateKey { algorithm: Algorithm::Ed25519, pkcs8, public: pair.public_key().as_ref().into() })
}
