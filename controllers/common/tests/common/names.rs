//! Generated names.

use std::collections::BTreeSet;

use portico_common::names::{dns_label, hashed, label_value};

fn is_service_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

#[test]
fn names_never_change() {
    assert_eq!(dns_label(&["my-gateway", "openshift-default"]), "my-gateway-openshift-default");
    assert_eq!(dns_label(&["1.edge.example.com", "portico"]), "x-1-edge-example-com-portico-8774304629");
    assert_eq!(label_value("1.edge.example.com"), "1.edge.example.com");
    assert_eq!(label_value(&"a".repeat(64)), format!("{}-2dddcef07d", "a".repeat(52)));
}

#[test]
fn any_names_give_valid_and_distinct_ones() {
    let mut random = fastrand::Rng::with_seed(18);
    let mut gateways = BTreeSet::new();
    while gateways.len() < 5000 {
        let padding = "a".repeat(*random.choice(&[0, 45, 52, 60, 245]).unwrap());
        let tail: String = (0..random.usize(1..7)).map(|_| random.choice(['a', '1', '-', '.']).unwrap()).collect();
        gateways.insert(format!("{}{padding}{tail}z", random.choice(['a', '1']).unwrap()));
    }
    let names: BTreeSet<_> = gateways.iter().map(|gateway| dns_label(&[gateway, "portico"])).collect();
    assert_eq!(names.len(), gateways.len());
    assert_eq!(names.iter().find(|name| !is_service_name(name)), None);
    let labels: BTreeSet<_> = gateways.iter().map(|gateway| label_value(gateway)).collect();
    assert_eq!(labels.len(), gateways.len());
    assert!(labels.iter().all(|label| label.len() <= 63));
}

#[test]
fn the_hash_tells_where_parts_end() {
    assert_ne!(hashed(&["a-b", "c"]), hashed(&["a", "b-c"]));
}
