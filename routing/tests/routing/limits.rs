//! Sizes past which input is refused.

use portico_crds::ConditionType;
use portico_routing::Kind;
use portico_routing::certificate::parse_ca_bundle;

use crate::support::*;

#[test]
fn a_bundle_holds_2048_authorities_and_no_more() {
    let one = rcgen::generate_simple_self_signed(["example.com".to_owned()]).unwrap().cert.pem();
    assert!(parse_ca_bundle(one.repeat(2048).as_bytes()).is_ok());
    assert_eq!(parse_ca_bundle(one.repeat(2049).as_bytes()).unwrap_err(), "it holds more than 2048 certificates");
}

/// The message of the `Accepted` condition of a policy on the Gateway, if it is refused.
fn refusal(kind: Kind, fields: &str) -> Option<String> {
    let world = World::new([gateway(&[HTTP]), policy(kind, "infra/limits", "kind: Gateway, name: edge", fields)]);
    let accepted = world.condition(kind, "infra/limits", ConditionType::Accepted);
    accepted.is_failure().then(|| accepted.message.to_string())
}

#[test]
fn a_sticky_cookies_name_has_the_schemas_limit() {
    let named = |length| refusal(Kind::TrafficPolicy, &format!("stickyCookie: {{name: {}}}", "a".repeat(length)));
    assert_eq!(named(128), None);
    assert_eq!(named(129).unwrap(), "spec.stickyCookie: name: must not be longer than 128 bytes");
}

#[test]
fn ciphers_and_curves_have_the_schemas_limits() {
    for (field, entry, most) in [("ciphers", "ECDHE-ECDSA-AES256-GCM-SHA384", 32), ("curves", "X25519", 8)] {
        let listed = |count| {
            refusal(Kind::ClientPolicy, &format!("tls: {{{field}: [{}]}}", vec![entry; count].join(", "))).unwrap()
        };
        assert!(listed(most).ends_with("is given twice"), "{}", listed(most));
        assert!(listed(most + 1).contains(&format!("must have 0 to {most} entries")), "{}", listed(most + 1));
    }
}
