//! DNSZones and DNSRecords from a newer CRD.

use portico_crds::Visibility;
use portico_dns::{ErrorKind, Intent, OwnerId, RecordType};
use portico_operator::dns::objects::Zones;
use portico_operator::dns::zone_options;

use crate::dns::{stored_record, zone};

/// Why the zone is not opened, if it is not.
fn refusal(spec: &str) -> Option<String> {
    let error = zone_options(&zone("zone", spec), &Zones(Vec::new()), &OwnerId::parse("cluster").unwrap()).err()?;
    assert_eq!(error.kind, ErrorKind::Settings);
    Some(error.message)
}

#[test]
fn a_zone_with_an_unknown_or_unreadable_field_is_not_written_and_names_the_field() {
    for (spec, expected) in [
        ("{deniedNames: [www]}", "the field spec.deniedNames is not known to this release of Portico"),
        ("{allowedNamespaces: {from: All, except: [shop]}}", "the field spec.allowedNamespaces.except is"),
        ("{takeOver: [{name: a.example.com, namespace: shop, until: never}]}", "the field spec.takeOver[0].until is"),
        ("{provider: {builtIn: {dnssec: {}}}}", "the field spec.provider.builtIn.dnssec is"),
        ("{allowedNamespaces: {from: Listed}}", "spec.allowedNamespaces: unknown variant `Listed`"),
        ("{provider: {azure: {zoneID: z, cloud: Moon}}}", "spec.provider: unknown variant `Moon`"),
        ("{provider: {newer: {}}}", "spec.provider: it names no provider that this version of Portico knows"),
        ("{subdomains: [example.org]}", "spec.subdomains: example.org is not within example.com"),
    ] {
        let message = refusal(spec).unwrap_or_default();
        assert!(message.starts_with(expected), "{spec}: {message}");
    }
}

#[test]
fn known_fields_and_unknown_ones_that_are_not_set_do_no_harm() {
    let selector = "{matchLabels: {a: b}, matchExpressions: [{key: c, operator: In, values: [d]}]}";
    assert_eq!(refusal(&format!("{{allowedNamespaces: {{from: Selector, selector: {selector}}}}}")), None);
    assert_eq!(refusal("{strict: false, note: '', deniedNames: [], ownerID: null}"), None);
}

#[test]
fn an_unreadable_child_zone_keeps_its_names_from_the_parent() {
    let zones = Zones(vec![zone("parent", "{}"), zone("child", "{domain: apps.example.com, wildcardPolicy: Newer}")]);
    let selected = zones.select(&"www.apps.example.com".parse().unwrap(), Visibility::Public);
    assert_eq!(selected.iter().map(|zone| zone.key.name.as_str()).collect::<Vec<_>>(), ["child"]);
}

#[test]
fn a_record_with_an_unknown_or_unreadable_field_only_holds_its_name() {
    let deleted = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}";
    for (spec, field, record_type) in [
        ("{regions: [eu]}", "spec.regions", "A"),
        ("{deletionPolicy: Archive}", "spec.deletionPolicy", "A"),
        ("{recordType: HTTPS}", "spec.recordType", "HTTPS"),
    ] {
        for metadata in ["", deleted] {
            let record = stored_record(&format!("spec: {spec}\n{metadata}"));
            let claim = zone("zone", "{}").claim(&record, None).unwrap();
            assert_eq!((claim.name.as_str(), claim.intent), ("www.example.com", Intent::Unmanaged), "{spec}");
            assert_eq!(claim.record_type, RecordType::parse(record_type));
            assert!(record.fault.unwrap().to_string().contains(field), "{spec}");
        }
    }
}

#[test]
fn a_status_that_is_partly_unreadable_keeps_the_record_and_its_tenant() {
    let record = stored_record("spec: {publishedFor: blog}\nstatus: {publishedFor: blog, zones: newer}");
    let claim = zone("zone", "{}").claim(&record, None).unwrap();
    assert_eq!((claim.namespace.as_str(), claim.intent), ("blog", Intent::Publish));
}
