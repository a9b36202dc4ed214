//! Checks a JSON Web Key Set, since a proxy refuses a whole route table for one that it cannot use.

use aws_lc_rs::signature::{self, ParsedPublicKey};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use portico_crds::policy::JWKS_LENGTH;
use serde_json::{Map, Value, json};

use crate::field::FieldError;

const SIZE_LIMIT: usize = JWKS_LENGTH.max as usize;
const RSA_BYTES: std::ops::RangeInclusive<usize> = 256..=1024;
const HMAC_BYTES: usize = 32;

/// The set with only the public fields of its signing keys. The cause of a refusal never quotes a key.
pub fn usable(text: &str) -> Result<String, FieldError> {
    if text.len() > SIZE_LIMIT {
        return Err(FieldError::new(format!("the key set is longer than {SIZE_LIMIT} bytes")));
    }
    let set: Value =
        serde_json::from_str(text).map_err(|error| FieldError::new(format!("the key set is not JSON: {error}")))?;
    let listed = set["keys"].as_array().ok_or_else(|| FieldError::new("the key set has no list named keys"))?;
    let signing = listed.iter().enumerate().filter(|(_, key)| key["use"] != "enc");
    let keys = signing
        .map(|(index, spec)| key(spec).map_err(|cause| FieldError::new(cause).at(format_args!("keys[{index}]"))));
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    if keys.is_empty() {
        return Err(FieldError::new("the key set has no signing key"));
    }
    Ok(json!({"keys": keys}).to_string())
}

fn key(spec: &Value) -> Result<Value, String> {
    let mut key = Map::from_iter([("kty".to_owned(), spec["kty"].clone())]);
    let mut bytes = |field: &str| {
        let decoded = spec[field].as_str().and_then(|text| URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok());
        let decoded = decoded.ok_or_else(|| format!("{field} is missing or not base64url"))?;
        key.insert(field.to_owned(), URL_SAFE_NO_PAD.encode(&decoded).into());
        Ok::<_, String>(decoded)
    };
    let algorithms: &[&str] = match (spec["kty"].as_str(), spec["crv"].as_str()) {
        (Some("RSA"), _) => {
            let (modulus, exponent) = (bytes("n")?, bytes("e")?);
            let length = modulus.iter().skip_while(|byte| **byte == 0).count();
            if !RSA_BYTES.contains(&length) || modulus.last().is_some_and(|last| last % 2 == 0) || exponent != [1, 0, 1]
            {
                return Err("an RSA key must have 2,048 to 8,192 bits and the exponent 65537".into());
            }
            &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
        }
        (Some("EC"), Some(curve @ ("P-256" | "P-384" | "P-521"))) => {
            let (verifier, algorithm): (_, &[&str]) = match curve {
                "P-256" => (&signature::ECDSA_P256_SHA256_FIXED, &["ES256"]),
                "P-384" => (&signature::ECDSA_P384_SHA384_FIXED, &["ES384"]),
                _ => (&signature::ECDSA_P521_SHA512_FIXED, &["ES512"]),
            };
            let uncompressed = [vec![4], bytes("x")?, bytes("y")?].concat();
            ParsedPublicKey::new(verifier, uncompressed).map_err(|_| format!("x and y are not a point on {curve}"))?;
            algorithm
        }
        (Some("OKP"), Some("Ed25519")) if bytes("x")?.len() == signature::ED25519_PUBLIC_KEY_LEN => &["EdDSA"],
        (Some("oct"), _) if bytes("k")?.len() >= HMAC_BYTES => &["HS256", "HS384", "HS512"],
        (Some("oct"), _) => return Err(format!("a shared secret must have at least {HMAC_BYTES} bytes")),
        _ => return Err("not an RSA, P-256, P-384, P-521, Ed25519 or oct key".into()),
    };
    if !spec["alg"].is_null() && !algorithms.iter().any(|algorithm| spec["alg"] == *algorithm) {
        return Err(format!("alg must be one of {}", algorithms.join(", ")));
    }
    for field in ["kid", "alg", "crv"].into_iter().filter(|field| spec[*field].is_string()) {
        key.insert(field.to_owned(), spec[field].clone());
    }
    Ok(key.into())
}
