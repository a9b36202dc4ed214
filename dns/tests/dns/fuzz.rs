//! Damaged names, markers and replies of providers.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use portico_clouds::{Cloud, Set};
use portico_dns::{Marker, Name, ZoneSync, txt_strings};
use serde_json::Value;

use crate::clouds::Account;
use crate::contract::subject::DOMAIN;
use crate::memory::{claim, options};

#[test]
fn a_damaged_name_is_refused_or_has_one_spelling() {
    let zone = Name::parse("example.com").unwrap();
    let mut valid = 0;
    for mut fuzzer in portico_fuzz::cases(20_000) {
        let sample = fuzzer.pick(&["*.Apps.example.com.", "_a.xn--caf-dma.example.com", r"\052.example.com", "a"]);
        let text = fuzzer.text(sample);
        let listed = Name::listed(&text);
        assert_eq!(listed.is_within(&zone), listed.relative_to(&zone).is_some(), "{text:?}");
        assert!(listed.ancestors().all(|ancestor| ancestor.as_str().len() <= listed.as_str().len()), "{text:?}");
        assert_eq!(txt_strings(&text).into_iter().collect::<String>(), text);
        if let Ok(name) = Name::parse(&text) {
            assert_eq!([Name::parse(&name.fqdn()).unwrap(), listed], [name.clone(), name], "{text:?}");
            valid += 1;
        }
    }
    assert!(valid > 1000, "the damage is too coarse: {valid}");
}

#[test]
fn a_damaged_marker_is_foreign_or_reads_back_the_same() {
    let sample =
        "heritage=portico,v=1,owner=one,namespace=shop,name=*.example.com,types=A+AAAA,pending=0a+1b,granted=true";
    let mut valid = 0;
    for mut fuzzer in portico_fuzz::cases(20_000) {
        if let Some(marker) = Marker::parse(&fuzzer.text(sample)) {
            assert_eq!(Marker::parse(&marker.to_string()), Some(marker));
            valid += 1;
        }
    }
    assert!(valid > 1000, "the damage is too coarse: {valid}");
}

async fn sync_through_damaged_replies(cloud: Cloud) {
    let account = Account::open(cloud).await;
    let foreign = Set::new(&format!("theirs.{DOMAIN}"), "A", 300, ["198.51.100.1"]);
    account.fake.state().zone.put(foreign.clone());
    let (provider, mut errors) = (account.provider().await, 0);
    // The client keeps to Route53's quota.
    let count = if cloud == Cloud::Route53 { 12 } else { 60 };
    for (round, fuzzer) in portico_fuzz::cases(count).enumerate() {
        let fuzzer = Arc::new(Mutex::new(fuzzer));
        let shared = fuzzer.clone();
        account.fake.state().after_each_call = Some(Box::new(move |_, reply| {
            let mut fuzzer = shared.lock().unwrap();
            *reply = match (fuzzer.random.u8(..4), serde_json::from_str::<Value>(reply)) {
                (0, _) => return,
                (1 | 2, Ok(mut document)) => {
                    fuzzer.json(&mut document);
                    document.to_string()
                }
                _ => fuzzer.text(reply),
            };
        }));
        let claims = ["ours", "theirs"].map(|it| claim("a/g", 1, &format!("{it}.{DOMAIN} A 192.0.2.{}", round % 200)));
        let report = ZoneSync::new(provider.clone(), options("one")).sync(&claims).await;
        errors += usize::from(report.error.is_some());
        account.fake.state().after_each_call = None;
        assert_eq!(account.fake.state().zone.get(&foreign.name, "A"), Some(&foreign), "{cloud:?}");
    }
    assert!(errors > 0, "{cloud:?}");
}

#[tokio::test]
async fn a_damaged_reply_never_changes_a_foreign_record() {
    join_all(Cloud::ALL.map(sync_through_damaged_replies)).await;
}
