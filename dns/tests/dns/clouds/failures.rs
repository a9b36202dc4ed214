//! Throttling, outages, lost replies, races and the network in between.

use std::time::Duration;

use futures::future::join_all;
use portico_clouds::{Cloud, Fault, Proxy};
use portico_dns::{Change, ClaimState, ErrorKind};

use super::{Account, in_each, stored_set};
use crate::contract::{
    publishing::{claim, installation, publish, released, settle},
    subject::{name, set},
};

const IBM: [Cloud; 2] = [Cloud::IbmCis, Cloud::IbmDnsServices];

fn www(address: &str) -> portico_dns::RecordSet {
    set("www", "A", &[address])
}

impl Account {
    /// Makes the next creation's write meet `fault`. IBM reads before it writes.
    fn fail_creation(&self, fault: Fault) {
        let read = IBM.contains(&self.fake.cloud).then_some(Fault::None);
        self.fake.state().faults.extend(read.into_iter().chain([fault]));
    }

    fn fill(&self, count: usize) {
        (0..count).for_each(|index| self.put(&format!("*.n{index}"), "A", &["192.0.2.1"]));
    }
}

#[tokio::test]
async fn a_listing_survives_throttled_failed_and_lost_pages() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        account.fill(7);
        let whole = provider.list().await.unwrap();
        account.fake.state().page_size = 2;
        let faults = [Fault::Throttle, Fault::Unavailable, Fault::LoseReply].map(|fault| [Fault::None, fault]);
        account.fake.state().faults.extend(faults.concat());
        assert_eq!(provider.list().await.unwrap(), whole);
        assert!(account.fake.state().faults.is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_listing_that_cannot_be_finished_is_an_error() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        account.fill(5);
        account.fake.state().page_size = 2;
        account.fake.state().faults.extend([Fault::None].into_iter().chain([Fault::Unavailable; 10]));
        assert_eq!(provider.list().await.unwrap_err().kind, ErrorKind::Retryable);
    })
    .await;
}

#[tokio::test]
async fn an_ibm_listing_that_would_skip_a_record_is_an_error() {
    in_each(&IBM, async |account| {
        let provider = account.provider().await;
        account.fill(6);
        account.fake.state().page_size = 2;
        account.fake.state().faults.extend([Fault::None, Fault::Throttle]);
        let remove_from_first_page = async {
            while !account.fake.state().faults.is_empty() {
                tokio::task::yield_now().await;
            }
            account.fake.state().zone.remove(name("*.n0").as_str(), "A").unwrap();
        };
        let (listing, ()) = tokio::join!(provider.list(), remove_from_first_page);
        assert_eq!(listing.unwrap_err().kind, ErrorKind::Retryable);
    })
    .await;
}

#[tokio::test]
async fn ibm_is_not_written_to_on_one_reply_that_disguises_a_foreign_record() {
    in_each(&IBM, async |account| {
        let provider = account.provider().await;
        account.put("www", "A", &["198.51.100.1"]);
        let before = account.fake.state().zone.get(name("www").as_str(), "A").cloned();
        for mut disguise in [Some(("www.", "vww.")), Some((r#""A""#, r#""B""#))] {
            account.fake.state().after_each_call = Some(Box::new(move |_, reply| {
                if let Some((truth, lie)) = disguise.take() {
                    *reply = reply.replace(truth, lie);
                }
            }));
            let error = provider.apply(&[Change::Create(www("192.0.2.1"))]).await.unwrap_err();
            assert!(error.message.ends_with("disagree"), "{error}");
            assert_eq!(account.fake.state().zone.get(name("www").as_str(), "A"), before.as_ref());
        }
    })
    .await;
}

#[tokio::test]
async fn a_throttled_write_says_so_and_changes_nothing() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        account.fail_creation(Fault::Throttle);
        let error = provider.apply(&[Change::Create(www("192.0.2.1"))]).await.unwrap_err();
        let is_azure = matches!(account.fake.cloud, Cloud::AzurePublic | Cloud::AzurePrivate);
        assert_eq!(error.kind, ErrorKind::Throttled { retry_after: is_azure.then_some(Duration::from_secs(1)) });
        assert!(account.stored("www", "A").is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_not_sent_again() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        account.fail_creation(Fault::LoseReply);
        let error = provider.apply(&[Change::Create(www("192.0.2.1"))]).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Retryable, "{error}");
        assert_eq!(account.stored("www", "A"), ["192.0.2.1"]);
        assert_eq!(account.fake.state().writes(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_reply_lost_at_any_call_leaves_no_record_stranded() {
    in_each(&Cloud::ALL, async |account| {
        let claims = [claim("www", "A", &["192.0.2.1", "192.0.2.2"])];
        let life = async |account: &Account, lost_call: Option<usize>| {
            let provider = account.provider().await;
            let faults = lost_call.map(|index| [vec![Fault::None; index], vec![Fault::LoseReply]].concat());
            account.fake.state().faults.extend(faults.into_iter().flatten());
            assert_eq!(settle(&mut installation(&provider, "one"), &claims).await, [ClaimState::Published]);
            assert_eq!(account.stored("www", "A"), claims[0].targets);
            assert_eq!(
                settle(&mut installation(&provider, "one"), &[released(&claims[0])]).await,
                [ClaimState::Absent]
            );
            assert_eq!(account.fake.state().zone.sets().count(), 2, "only the SOA and NS sets should be left");
        };
        life(&account, None).await;
        let (cloud, calls) = (account.fake.cloud, account.fake.state().calls.len());
        join_all((0..calls).map(async |index| life(&Account::open(cloud).await, Some(index)).await)).await;
    })
    .await;
}

#[tokio::test]
async fn a_creation_that_loses_a_race_leaves_the_winners_record_as_it_is() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        let rival = stored_set("www", "A", &["198.51.100.1"]);
        account.fake.state().before_next_write = Some(Box::new(|zone| zone.put(rival)));
        assert_eq!(provider.apply(&[Change::Create(www("192.0.2.1"))]).await.unwrap_err().kind, ErrorKind::Conflict);
        assert_eq!(account.stored("www", "A"), ["198.51.100.1"]);
    })
    .await;
}

#[tokio::test]
async fn a_set_that_is_replaced_after_the_last_read_is_neither_overwritten_nor_deleted() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        for change in
            [Change::Replace { old: www("192.0.2.1"), new: www("192.0.2.2") }, Change::Delete(www("192.0.2.1"))]
        {
            account.put("www", "A", &["192.0.2.1"]);
            let rival = stored_set("www", "A", &["198.51.100.1"]);
            account.fake.state().before_next_write = Some(Box::new(|zone| zone.put(rival)));
            // IBM deletes by id, and a record that is gone counts as deleted.
            let succeeds = IBM.contains(&account.fake.cloud) && matches!(change, Change::Delete(_));
            let failure = provider.apply(&[change]).await.err().map(|error| error.kind);
            assert_eq!(failure, (!succeeds).then_some(ErrorKind::Conflict));
            assert_eq!(account.stored("www", "A"), ["198.51.100.1"]);
        }
    })
    .await;
}

#[tokio::test]
async fn one_refused_name_and_throttling_hold_up_no_other_name() {
    in_each(&Cloud::ALL, async |account| {
        let provider = account.provider().await;
        let count = if matches!(account.fake.cloud, Cloud::Route53 | Cloud::Google) { 200 } else { 20 };
        let claims: Vec<_> = (0..count).map(|index| claim(&format!("n{index}"), "A", &["192.0.2.1"])).collect();
        account.fake.state().zone.refused_name = Some(name("n13").to_string());
        account.fake.state().faults.extend([Fault::None, Fault::Throttle, Fault::None, Fault::Throttle]);
        let mut sync = installation(&provider, "one");
        let mut outcomes = settle(&mut sync, &claims).await;

        let ClaimState::Failed(error) = outcomes.remove(13) else { panic!("n13 did not fail") };
        assert!(error.kind == ErrorKind::Permanent && error.message.contains("n13.example.com"), "{error:?}");
        assert_eq!(outcomes, vec![ClaimState::Published; count - 1]);
        assert_eq!(account.fake.state().zone.sets().filter(|set| set.kind == "A").count(), count - 1);
        let writes = account.fake.state().writes();
        sync.sync(&claims).await;
        assert_eq!(account.fake.state().writes(), writes);
    })
    .await;
}

#[tokio::test]
async fn route53_zones_together_keep_to_five_requests_a_second() {
    let account = Account::open(Cloud::Route53).await;
    let zones = [account.provider().await, account.provider().await];
    for listing in join_all(zones.iter().cycle().take(12).map(|zone| zone.list())).await {
        listing.unwrap();
    }
    assert!(!account.fake.state().calls.iter().any(|call| call.was_throttled));
}

#[tokio::test]
async fn a_name_is_published_only_once_its_change_has_spread() {
    in_each(&[Cloud::Route53, Cloud::Google], async |account| {
        account.fake.state().propagation = Duration::MAX;
        let (mut sync, claims) = (installation(&account.provider().await, "one"), [claim("www", "A", &["192.0.2.1"])]);
        let report = sync.sync(&claims).await;
        assert_eq!((report.outcomes, report.calls.confirmations), (vec![ClaimState::Pending], 1));
        account.fake.state().propagation = Duration::ZERO;
        assert_eq!(settle(&mut sync, &claims).await, [ClaimState::Published]);
    })
    .await;
}

#[tokio::test]
async fn calls_and_sign_ins_go_through_the_proxy() {
    in_each(&Cloud::ALL, async |mut account| {
        let proxy = Proxy::start(account.fake.address).await.unwrap();
        account.http.proxy = Some(proxy.url.replace("proxy-password", "hunter2"));
        let message = account.refusal(ErrorKind::Retryable).await;
        assert!(message.contains("proxy") && !message.contains("hunter2"), "{message}");
        assert!(account.fake.state().account.sessions.is_empty());

        account.http.proxy = Some(proxy.url.clone());
        publish(&account.provider().await, "one", &[claim("www", "A", &["192.0.2.1"])]).await;
        assert!(proxy.tunnels() > 0);
    })
    .await;
}

#[tokio::test]
async fn a_server_with_an_untrusted_certificate_is_sent_nothing() {
    in_each(&Cloud::ALL, async |mut account| {
        account.http.extra_ca = None;
        let message = account.refusal(ErrorKind::Retryable).await;
        assert!(message.contains("certificate"), "{message}");
        assert!(account.fake.state().calls.is_empty());

        let other = Account::open(Cloud::Route53).await;
        account.http.extra_ca = Some(format!("# Ours\n{}\n{}", other.fake.ca, account.fake.ca).replace('\n', "\r\n"));
        account.assert_works().await;
    })
    .await;
}
