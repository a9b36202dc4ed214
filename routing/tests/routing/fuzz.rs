//! Damaged certificates, keys and patterns.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use portico_routing::certificate::{KeyPair, parse_ca_bundle};
use portico_routing::regex;

fn pem(label: &str, der: &[u8]) -> Vec<u8> {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(der)).into()
}

#[test]
fn a_damaged_certificate_or_key_is_refused_or_reads_back_the_same() {
    let samples =
        [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_RSA_SHA256].map(|kind| {
            let key = rcgen::KeyPair::generate_for(kind).unwrap();
            let certificate =
                rcgen::CertificateParams::new(["example.com".to_owned()]).unwrap().self_signed(&key).unwrap();
            [certificate.der().to_vec(), key.serialize_der()]
        });
    let mut accepted = 0;
    for mut fuzzer in portico_fuzz::cases(3000) {
        let (mut parts, victim) = (fuzzer.pick(&samples).clone(), fuzzer.random.usize(..2));
        let is_inside = fuzzer.random.bool();
        if is_inside {
            parts[victim] = fuzzer.bytes(&parts[victim]);
        }
        let label = fuzzer.pick(&["PRIVATE KEY", "PRIVATE KEY", "EC PRIVATE KEY", "RSA PRIVATE KEY"]);
        let mut files = [pem("CERTIFICATE", &parts[0]), pem(label, &parts[1])];
        if !is_inside {
            files[victim] = fuzzer.bytes(&files[victim]);
        }
        if let Ok(bundle) = parse_ca_bundle(&files[0]) {
            assert_eq!(parse_ca_bundle(bundle.as_bytes()), Ok(bundle));
        }
        if let Ok(pair) = KeyPair::parse(&files[0], &files[1]) {
            assert_eq!(KeyPair::parse(pair.chain_pem().as_bytes(), pair.key_pem().as_bytes()), Ok(pair));
            accepted += 1;
        }
    }
    assert!(accepted > 50, "the damage is too coarse: {accepted}");
}

#[test]
fn a_damaged_pattern_is_refused_with_a_cause_or_can_be_matched() {
    let samples = [r"^/item/[0-9a-f]{8}(/.*)?$", r"(?i:a|\pL+?)\b[^[:alpha:]\x{41}-z]\Q.\E", r"(?P<n>\d{1,3}\.){3}\z"];
    let mut valid = 0;
    for mut fuzzer in portico_fuzz::cases(2000) {
        let sample = fuzzer.pick(&samples);
        let pattern = fuzzer.text(sample);
        match regex::validate(&pattern) {
            Ok(()) => valid += 1,
            Err(cause) => assert!(!cause.is_empty(), "{pattern:?}"),
        }
        let _ = regex::is_match(&pattern, "/item/0123abcd/é");
    }
    assert!(valid > 200, "the damage is too coarse: {valid}");
}

#[test]
fn a_deeply_nested_pattern_overflows_no_stack() {
    let nested = |depth: usize| format!("{}a{}", "(".repeat(depth), ")+".repeat(depth));
    assert_eq!(regex::is_match(&nested(20), "a"), Some(true));
    assert_eq!(regex::is_match(&nested(120), "a"), None);
    assert_eq!(regex::is_match(&format!("a{}", "+".repeat(240)), "a"), None);
}
