//! The provider's own calls.

use futures::future::join_all;
use portico_dns::{Change, ErrorKind, RecordSet, RecordType};

use super::subject::{Subject, name, set, sorted};

const NOTHING: [&str; 0] = [];

pub async fn every_kind_of_record_is_listed_as_written(zone: &Subject) {
    let long_text = "long,text=".repeat(45);
    let sets = [
        set("@", "A", &["192.0.2.1"]),
        set("www", "A", &["192.0.2.2", "192.0.2.10"]),
        set("www", "AAAA", &["2001:db8::1"]),
        set("*.apps", "CNAME", &["lb.example.net"]),
        set("long._text", "TXT", &[&long_text]),
        set("odd._text", "TXT", &[r#"a "quoted" <word> & a \ too"#, "second value"]),
    ];
    for set in &sets {
        zone.create(set).await;
    }
    assert_eq!(zone.listing().await, sorted(sets));
    assert_eq!(zone.served("@", "A").await, ["192.0.2.1"]);
    assert_eq!(zone.served("www", "A").await, ["192.0.2.10", "192.0.2.2"]);
    assert_eq!(zone.served("www", "AAAA").await, ["2001:db8::1"]);
    assert_eq!(zone.served("*.apps", "CNAME").await, ["lb.example.net"]);
    assert_eq!(zone.served("long._text", "TXT").await, [long_text]);

    for listed in zone.provider.list().await.unwrap() {
        if !matches!(listed.record_type.as_str(), "SOA" | "NS") {
            zone.apply(Change::Delete(listed)).await.unwrap();
        }
    }
    assert_eq!(zone.listing().await, []);
}

pub async fn a_set_can_be_replaced_kept_and_deleted(zone: &Subject) {
    let mut old = set("www", "A", &["192.0.2.1"]);
    zone.create(&old).await;
    let grown = ["192.0.2.1", "192.0.2.2", "192.0.2.3"].as_slice();
    for (values, ttl) in [(grown, 300), (&["192.0.2.3", "192.0.2.4"], 600), (&["192.0.2.3", "192.0.2.4"], 30)] {
        let new = RecordSet::new(name("www"), RecordType::A, zone.provider.ttl(ttl), values);
        zone.apply(Change::Replace { old, new: new.clone() }).await.unwrap();
        assert_eq!(zone.served("www", "A").await, values);
        assert_eq!(zone.listing().await, std::slice::from_ref(&new));
        old = new;
    }
    zone.apply(Change::Expect(old.clone())).await.unwrap();
    assert_eq!(zone.listing().await, std::slice::from_ref(&old));
    zone.apply(Change::Delete(old)).await.unwrap();
    assert_eq!(zone.served("www", "A").await, NOTHING);
}

pub async fn a_stale_change_conflicts_and_writes_nothing(zone: &Subject) {
    let stored = set("www", "A", &["192.0.2.1", "192.0.2.2"]);
    zone.create(&stored).await;
    let (partial, other) = (set("www", "A", &["192.0.2.1"]), set("www", "A", &["192.0.2.9"]));
    let absent = set("absent", "A", &["192.0.2.1"]);
    for change in [
        Change::Create(other.clone()),
        Change::Create(stored.clone()),
        Change::Replace { old: partial.clone(), new: other.clone() },
        Change::Replace { old: absent.clone(), new: set("absent", "A", &["192.0.2.9"]) },
        Change::Delete(partial),
        Change::Delete(absent.clone()),
        Change::Expect(other),
        Change::Expect(absent),
    ] {
        let bystander = zone.is_atomic().then(|| Change::Create(set("bystander", "A", &["192.0.2.7"])));
        let batch: Vec<_> = bystander.into_iter().chain([change.clone()]).collect();
        assert_eq!(zone.provider.apply(&batch).await.map_err(|error| error.kind), Err(ErrorKind::Conflict), "{change}");
    }
    assert_eq!(zone.listing().await, [stored]);
}

pub async fn a_cname_shares_its_name_with_nothing(zone: &Subject) {
    let sets = [set("alias", "CNAME", &["lb.example.net"]), set("text", "TXT", &["hello"])];
    for set in &sets {
        zone.create(set).await;
    }
    for rival in [set("alias", "A", &["192.0.2.1"]), set("text", "CNAME", &["lb.example.net"])] {
        assert_eq!(zone.apply(Change::Create(rival)).await.unwrap_err().kind, ErrorKind::Conflict);
    }
    assert_eq!(zone.listing().await, sets);
}

pub async fn racing_creations_are_never_merged(zone: &Subject) {
    let addresses = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];
    let results = join_all(addresses.map(|address| zone.apply(Change::Create(set("www", "A", &[address]))))).await;
    let mut winners = Vec::new();
    for (address, result) in addresses.into_iter().zip(results) {
        match result {
            Ok(_) => winners.push(address),
            Err(error) => assert_eq!(error.kind, ErrorKind::Conflict, "{error}"),
        }
    }
    assert!(winners.len() <= 1, "{winners:?}");
    assert_eq!(zone.served("www", "A").await, winners);
}
