//! The xDS CA over time, judged by a real TLS verifier.

use std::sync::Arc;
use std::time::Duration;

use portico_operator::desired::pki::{Authority, Credential, Identity};
use portico_routing::Key;
use rcgen::KeyPair;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;

const DAY: Duration = Duration::from_hours(24);
const START: Duration = Duration::from_secs(1_800_000_000);
const LIFETIME: Duration = Duration::from_hours(24 * 30);

fn gateway(name: &str) -> Identity {
    Identity::Gateway { key: Key::new("shop", name), uid: format!("uid-of-{name}") }
}

fn new_authority() -> Authority {
    let mut authority = Authority::default();
    assert!(authority.renew(START, LIFETIME).unwrap());
    authority
}

fn trusts(bundle: &str, client: &Credential, now: Duration) -> bool {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).map(Result::unwrap));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider).build().unwrap();
    let certificate = CertificateDer::from_pem_slice(client.certificate.as_bytes()).unwrap();
    verifier.verify_client_cert(&certificate, &[], UnixTime::since_unix_epoch(now)).is_ok()
}

#[test]
fn through_several_rotations_peers_trust_each_other_even_a_day_behind() {
    let mut authority = new_authority();
    let mut held = authority.issue(&gateway("web"), START, LIFETIME).unwrap();
    let (mut generations, mut renewals) = (1, 0);
    for now in (1..900).map(|day| START + DAY * day) {
        let (old_bundle, old) = (authority.bundle(), held.clone());
        authority = Authority::from_files(&authority.files(), now);
        generations += u32::from(authority.renew(now, LIFETIME).unwrap());
        if !authority.still_good(&held, &gateway("web"), now) {
            held = authority.issue(&gateway("web"), now, LIFETIME).unwrap();
            renewals += 1;
        }
        assert!(trusts(&authority.bundle(), &held, now + DAY * 9), "{now:?}");
        assert!(trusts(&old_bundle, &held, now) && trusts(&authority.bundle(), &old, now), "{now:?}");
        assert!(authority.files().len() <= 4);
    }
    assert_eq!((generations, renewals), (5, 44));
}

#[test]
fn after_a_long_outage_an_expired_ca_is_replaced() {
    let old = new_authority();
    let held = old.issue(&gateway("web"), START, LIFETIME).unwrap();
    let now = START + DAY * 400;
    let mut authority = Authority::from_files(&old.files(), now);
    assert!(authority.is_empty() && authority.renew(now, LIFETIME).unwrap());
    assert!(!authority.still_good(&held, &gateway("web"), now));
    assert!(trusts(&authority.bundle(), &authority.issue(&gateway("web"), now, LIFETIME).unwrap(), now));
}

#[test]
fn a_certificate_of_another_name_issuer_or_key_is_not_kept() {
    let authority = new_authority();
    let held = authority.issue(&gateway("web"), START, LIFETIME).unwrap();
    assert!(authority.still_good(&held, &gateway("web"), START));
    assert!(!authority.still_good(&held, &gateway("other"), START));
    assert!(!new_authority().still_good(&held, &gateway("web"), START));
    let other = authority.issue(&gateway("web"), START, LIFETIME).unwrap();
    assert!(Credential::parse(&held.certificate, &other.key).is_none());
    assert!(Credential::parse("damaged", &held.key).is_none());
}

#[test]
fn a_certificate_without_the_gateways_uid_is_replaced_by_one_that_the_last_release_accepts_too() {
    let authority = new_authority();
    let held = authority.issue(&gateway("web"), START, LIFETIME).unwrap();
    let successor = Identity::Gateway { key: Key::new("shop", "web"), uid: "another".to_owned() };
    assert!(!authority.still_good(&held, &successor, START));

    let uri = "spiffe://portico.dev/ns/shop/gateway/web";
    let file = |ending: &str| authority.files().into_iter().find(|(name, _)| name.ends_with(ending)).unwrap().1;
    let issuer = rcgen::Issuer::from_ca_cert_pem(&file(".crt"), KeyPair::from_pem(&file(".key")).unwrap()).unwrap();
    let is_kept = |uid: Option<&str>| {
        let (mut parameters, key) = (rcgen::CertificateParams::default(), KeyPair::generate().unwrap());
        parameters.subject_alt_names = vec![rcgen::SanType::URI(uri.try_into().unwrap())];
        if let Some(uid) = uid {
            parameters.distinguished_name.push(rcgen::DnType::OrganizationalUnitName, uid);
        }
        let certificate = parameters.signed_by(&key, &issuer).unwrap().pem();
        authority.still_good(&Credential::parse(&certificate, &key.serialize_pem()).unwrap(), &gateway("web"), START)
    };
    assert_eq!([is_kept(None), is_kept(Some("uid-of-web"))], [false, true]);

    // The last release wants exactly this one name.
    let (_, pem) = x509_parser::pem::parse_x509_pem(held.certificate.as_bytes()).unwrap();
    let parsed = pem.parse_x509().unwrap();
    let names = &parsed.subject_alternative_name().unwrap().unwrap().value.general_names;
    assert_eq!(names, &[x509_parser::extensions::GeneralName::URI(uri)]);
}

#[test]
fn the_control_planes_certificate_is_no_good_for_a_client() {
    let authority = new_authority();
    let serving = authority.issue(&Identity::ControlPlane { host: "xds.example.com".to_owned() }, START, LIFETIME);
    assert!(!trusts(&authority.bundle(), &serving.unwrap(), START));
}
