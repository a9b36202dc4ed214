//! Sizes past which input is refused.

use portico_routing::certificate::parse_ca_bundle;

#[test]
fn a_bundle_holds_2048_authorities_and_no_more() {
    let one = rcgen::generate_simple_self_signed(["example.com".to_owned()]).unwrap().cert.pem();
    assert!(parse_ca_bundle(one.repeat(2048).as_bytes()).is_ok());
    assert_eq!(parse_ca_bundle(one.repeat(2049).as_bytes()).unwrap_err(), "it holds more than 2048 certificates");
}
