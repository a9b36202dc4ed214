//! A built-in zone that is rebuilt while some of its names are only held.

use std::sync::Arc;

use portico_dns::providers::stored::{Authority, Store, StoredZone};
use portico_dns::server::{Catalog, CatalogStore};
use portico_dns::{Claim, Intent, Name, OwnerId, ZoneOptions, ZoneSync};
use portico_operator::dns::Rebuild;

use crate::dns::{stored_record, zone};

/// The names in the zone when it first counts as complete. `held` is the spec of a record that only holds its name.
async fn rebuilt_names(held: &str) -> Vec<&'static str> {
    let domain = Name::listed("example.com");
    let store = Arc::new(CatalogStore::new(Catalog::default()));
    let stored = Arc::new(StoredZone::new(domain.clone(), store.clone()));
    let mut sync = ZoneSync::new(stored.clone(), ZoneOptions::new(domain, OwnerId::parse("cluster").unwrap()));
    let authority = Authority { name_servers: vec![Name::listed("ns.example.net")], ..Authority::default() };
    let claim = |changes: &str| zone("zone", "{}").claim(&stored_record(changes), None).unwrap();

    let mut rebuild = Rebuild::default();
    for _ in 0..2 {
        rebuild.begin_pass();
        let mut held = Claim { intent: Intent::Unmanaged, ..claim(&format!("spec: {held}")) };
        rebuild.restore(&mut held);
        let report = sync.sync(&[claim("{}"), held]).await;
        let is_complete = stored.set_authority(&authority, rebuild.wanted_names(&report)).await.unwrap();
        assert_eq!(rebuild.end_pass(is_complete), !is_complete, "an incomplete zone must get another pass at once");
        if is_complete {
            let records = store.load().await.unwrap().unwrap().0.records;
            let names = ["held.example.com", "www.example.com"].into_iter();
            return names.filter(|name| !records.at(&Name::listed(name)).is_empty()).collect();
        }
    }
    panic!("the rebuild has stalled");
}

#[tokio::test]
async fn a_rebuilt_zone_has_the_held_names_before_it_is_complete() {
    assert_eq!(rebuilt_names("{dnsName: held.example.com}").await, ["held.example.com", "www.example.com"]);
}

#[tokio::test]
async fn a_held_name_that_cannot_be_published_does_not_stall_the_rebuild() {
    assert_eq!(rebuilt_names("{dnsName: held.example.com, targets: [nonsense]}").await, ["www.example.com"]);
}

#[test]
fn only_a_name_that_the_zone_allows_and_will_remove_again_is_restored() {
    let deleted = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}";
    let closed = "{allowedNamespaces: {from: Selector, selector: {matchLabels: {dns: allowed}}}}";
    for (zone_spec, record_spec, expected) in [
        ("{}", "{}", true),
        (closed, "{}", false),
        ("{}", "{deletionPolicy: Retain}", false),
        ("{}", "{dnsManagementPolicy: Unmanaged}", false),
        ("{}", "{publishedFor: blog}", false),
        ("{}", "{regions: [eu]}", false),
    ] {
        let record = stored_record(&format!("{deleted}\nspec: {record_spec}"));
        assert_eq!(zone("zone", zone_spec).restores(&record, None), expected, "{zone_spec} {record_spec}");
    }
}
