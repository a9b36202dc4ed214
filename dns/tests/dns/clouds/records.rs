//! Each cloud's own kinds of record, spellings and limits.

use portico_clouds::{Cloud, Set};
use portico_dns::{Change, ClaimState, ErrorKind, RecordData, RecordSet, RecordType, Refusal};
use serde_json::json;

use super::{Account, in_each, stored_set};
use crate::contract::{
    publishing::{claim, installation, publish, released, settle},
    subject::{name, set},
};

const CLASSIC: &str = "a1-123.us-east-1.elb.amazonaws.com";
const NETWORK: &str = "a2-456.elb.eu-west-1.amazonaws.com";

#[tokio::test]
async fn route53_points_aliases_at_load_balancers_even_at_the_apex() {
    let account = Account::open(Cloud::Route53).await;
    let provider = account.provider().await;
    for target in [CLASSIC, NETWORK] {
        publish(&provider, "one", &[claim("@", "CNAME", &[target]), claim("*.apps", "CNAME", &[target])]).await;
        for (label, kind) in [("@", "A"), ("@", "AAAA"), ("*.apps", "A"), ("*.apps", "AAAA")] {
            assert_eq!(account.stored(label, kind), [format!("{target}.")]);
        }
    }
    publish(&provider, "one", &["@", "*.apps"].map(|label| released(&claim(label, "CNAME", &[NETWORK])))).await;
    assert_eq!(account.fake.state().zone.sets().count(), 2);
}

#[tokio::test]
async fn route53_uses_a_cname_where_an_alias_cannot_reach() {
    for (region, target) in [
        ("us-gov-west-1", "a1-123.us-gov-west-1.elb.amazonaws.com"),
        ("us-gov-west-1", CLASSIC),
        ("cn-north-1", CLASSIC),
        ("us-east-1", "a1-123.xx-new-1.elb.amazonaws.com"),
        ("us-east-1", "a1-123.us-east-1.elb.amazonaws.com.example.net"),
    ] {
        let mut account = Account::open(Cloud::Route53).await;
        account.settings["region"] = region.into();
        publish(&account.provider().await, "one", &[claim("www", "CNAME", &[target])]).await;
        assert_eq!(account.stored("www", "CNAME"), [format!("{target}.")]);
    }
}

#[tokio::test]
async fn weighted_proxied_and_managed_sets_are_listed_once_and_left_alone() {
    let clouds = [Cloud::Route53, Cloud::Google, Cloud::AzurePublic, Cloud::AzurePrivate, Cloud::IbmCis];
    in_each(&clouds, async |account| {
        let identifiers = if account.fake.cloud == Cloud::Route53 { ["blue", "green"].as_slice() } else { &["blue"] };
        for identifier in identifiers {
            let routed = Set { routing: Some(identifier.to_string()), ..stored_set("www", "A", &["198.51.100.1"]) };
            account.fake.state().zone.put(routed);
        }
        account.put("mail", "MX", &["10 mx.example.net."]);
        account.fake.state().page_size = 2;
        let (provider, before) = (account.provider().await, account.fake.state().zone.clone());
        let listed = provider.list().await.unwrap().into_iter().filter(|set| set.name == name("www"));
        assert_eq!(listed.map(|set| set.data).collect::<Vec<_>>(), [RecordData::Opaque]);

        let claims = [claim("www", "A", &["192.0.2.1"]), claim("mail", "CNAME", &["lb.example.net"])];
        for outcome in settle(&mut installation(&provider, "one"), &claims).await {
            assert!(matches!(outcome, ClaimState::Refused(Refusal::InUse(_))), "{outcome:?}");
        }
        assert_eq!(account.fake.state().zone, before);
    })
    .await;
}

#[tokio::test]
async fn a_set_that_someone_spelled_differently_can_be_replaced() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        let is_quoted = !matches!(account.fake.cloud, Cloud::AzurePublic | Cloud::AzurePrivate);
        account.put("v6", "AAAA", &["2001:0DB8:0:0::1"]);
        account.put("alias", "CNAME", &["LB.example.net."]);
        account.put("text", "TXT", &[if is_quoted { r#""two " "strings""# } else { "two strings" }]);
        let listing = provider.list().await.unwrap();
        for (label, kind, listed, new) in [
            ("v6", "AAAA", "2001:db8::1", "2001:db8::2"),
            ("alias", "CNAME", "lb.example.net", "other.example.net"),
            ("text", "TXT", "two strings", "other"),
        ] {
            let old = listing.iter().find(|set| set.name == name(label)).unwrap().clone();
            assert_eq!(old.values().collect::<Vec<_>>(), [listed]);
            provider.apply(&[Change::Replace { old, new: set(label, kind, &[new]) }]).await.unwrap();
            assert_eq!(account.stored(label, kind).concat().trim_matches(['"', '.']), new);
        }
    })
    .await;
}

#[tokio::test]
async fn azure_keeps_a_sets_metadata() {
    let account = Account::open(Cloud::AzurePublic).await;
    let metadata = json!({ "team": "shop" });
    account.fake.state().zone.put(Set { metadata: metadata.clone(), ..stored_set("www", "A", &["192.0.2.1"]) });
    let change = Change::Replace { old: set("www", "A", &["192.0.2.1"]), new: set("www", "A", &["192.0.2.2"]) };
    account.provider().await.apply(&[change]).await.unwrap();
    assert_eq!(account.fake.state().zone.get("www.example.com", "A").unwrap().metadata, metadata);
}

#[tokio::test]
async fn ibm_gets_the_next_ttl_that_it_accepts() {
    for (cloud, ttls) in [
        (Cloud::IbmCis, [(1, 120), (30, 120), (121, 121), (1_000_000, 86_400)]),
        (Cloud::IbmDnsServices, [(1, 60), (30, 60), (121, 300), (1_000_000, 43_200)]),
    ] {
        let account = Account::open(cloud).await;
        let provider = account.provider().await;
        for (ttl, stored) in ttls {
            publish(&provider, "one", &[portico_dns::Claim { ttl, ..claim("www", "A", &["192.0.2.1", "192.0.2.2"]) }])
                .await;
            let records = account.fake.state().zone.get("www.example.com", "A").unwrap().records.clone();
            assert_eq!(records.iter().map(|record| record.ttl).collect::<Vec<_>>(), [stored, stored]);
        }
    }
}

/// This also shows that the fakes have the limits that the other tests rely on.
#[tokio::test]
async fn what_is_beyond_a_clouds_limits_fails_for_good() {
    in_each(&Cloud::ALL, async |account| {
        let addresses = |count: usize| (0..count).map(|index| format!("2001:db8::{index}"));
        let big = |count| vec![RecordSet::new(name("www"), RecordType::Aaaa, 300, addresses(count))];
        let many = || (0..1_001).map(|index| set(&format!("n{index}"), "A", &["192.0.2.1"])).collect();
        let long = || (0..130).map(|index| set(&format!("n{index}"), "TXT", &[&"x".repeat(800)])).collect();
        let mut batches = match account.fake.cloud {
            Cloud::Route53 => vec![big(401), many(), long()],
            Cloud::Google => vec![big(101), many(), long()],
            Cloud::AzurePublic | Cloud::AzurePrivate => vec![big(21)],
            Cloud::IbmCis | Cloud::IbmDnsServices => {
                vec![vec![RecordSet::new(name("www"), RecordType::A, 30, ["192.0.2.1"])]]
            }
        };
        batches.push(vec![set("www", "A", &["2001:db8::1"])]);
        let provider = account.provider().await;
        for batch in batches {
            let error = provider.apply(&batch.into_iter().map(Change::Create).collect::<Vec<_>>()).await.unwrap_err();
            assert_eq!(error.kind, ErrorKind::Permanent, "{error}");
        }
        assert_eq!(account.fake.state().zone.sets().count(), 2);
    })
    .await;
}
