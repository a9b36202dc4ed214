//! Which installation `portico uninstall` takes its flags to mean, and which names it says will stay in DNS.

use kube::api::DynamicObject;
use portico_crds::CONTROLLER_NAME;
use portico_packaging::uninstall::{choose, names_that_stay};
use serde_json::{Value, json};

fn chosen(namespace: Option<&str>, name: Option<&str>) -> String {
    let known = [("operators", CONTROLLER_NAME), ("second", "example.com/second")];
    match choose(&known.map(|(home, name)| (home.to_owned(), name.to_owned())), namespace, name) {
        Ok((home, name)) => format!("{name} in {}", home.as_deref().unwrap_or("none")),
        Err(error) => error.to_string(),
    }
}

#[test]
fn either_flag_finds_the_other() {
    assert_eq!(chosen(None, None), format!("{CONTROLLER_NAME} in operators"));
    assert_eq!(chosen(Some("second"), None), "example.com/second in second");
    assert_eq!(chosen(None, Some("example.com/second")), "example.com/second in second");
    assert_eq!(chosen(Some("gone"), Some("example.com/gone")), "example.com/gone in gone");
}

#[test]
fn a_mistyped_namespace_never_falls_back_on_the_default_installation() {
    assert!(chosen(Some("secnd"), None).contains("has no installation"));
    assert!(chosen(Some("portico-system"), None).contains("is installed in namespace operators"));
    assert!(chosen(Some("second"), Some(CONTROLLER_NAME)).contains("has the controller name example.com/second"));
}

fn zone(name: &str, provider: Value, deletion_policy: &str) -> DynamicObject {
    let spec = json!({"provider": provider, "deletionPolicy": deletion_policy, "visibility": "FromANewerRelease"});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

/// A record for `NAME.example.com`, of a type that this release does not know.
fn record(name: &str, zone: &str, deletion_policy: Option<&str>) -> DynamicObject {
    let record = json!({
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"dnsName": format!("{name}.example.com."), "recordType": "HTTPS", "deletionPolicy": deletion_policy},
        "status": {"zones": [{"dnsZone": {"id": zone}}]},
    });
    serde_json::from_value(record).unwrap()
}

#[test]
fn names_stay_in_zones_that_outlive_portico_whatever_else_their_objects_hold() {
    let zones = [
        zone("cloud", json!({"route53": {}}), "Delete"),
        zone("newer", json!({"newProvider": {}}), "Retain"),
        zone("own", json!({"builtIn": {}}), "Retain"),
    ];
    let records = [
        record("deleted", "cloud", None),
        record("kept", "cloud", Some("Retain")),
        record("newer", "newer", None),
        record("own", "own", None),
    ];
    let staying = |removes_dns| Vec::from_iter(names_that_stay(&zones, &records, removes_dns).certain);

    assert_eq!(staying(true), ["kept.example.com", "newer.example.com"]);
    assert_eq!(staying(false), ["deleted.example.com", "kept.example.com", "newer.example.com"]);
}

#[test]
fn a_name_whose_zone_or_record_cannot_be_read_is_reported() {
    let zones = [zone("odd", json!({"route53": {}}), "Archive"), zone("cloud", json!({"route53": {}}), "Delete")];
    let records = [record("www", "odd", None), record("api", "cloud", Some("Archive"))];

    let possible = Vec::from_iter(names_that_stay(&zones, &records, true).possible);
    assert_eq!(possible, ["the name of DNSRecord shop/api", "www.example.com in DNSZone odd"]);
}
