//! The planner and the sync, on top of the provider.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use portico_dns::{
    Change, Claim, ClaimState, ErrorKind, Intent, OwnerId, Provider, RecordType, Refusal, ZoneOptions, ZoneSync,
};

use super::subject::{Subject, name, set};

pub fn claim(label: &str, record_type: &str, targets: &[&str]) -> Claim {
    Claim {
        namespace: "shop".into(),
        via: None,
        claimant: "gateway".into(),
        id: format!("{label}-{record_type}"),
        created: 0,
        name: name(label),
        record_type: RecordType::parse(record_type),
        targets: targets.iter().map(ToString::to_string).collect(),
        ttl: 30,
        intent: Intent::Publish,
    }
}

pub fn released(claim: &Claim) -> Claim {
    Claim { intent: Intent::Release, ..claim.clone() }
}

pub fn installation(provider: &Arc<dyn Provider>, owner: &str) -> ZoneSync {
    ZoneSync::new(provider.clone(), ZoneOptions::new(name("@"), OwnerId::parse(owner).unwrap()))
}

/// Makes passes until the zone works and every claim is dealt with, if only by a lasting rejection.
pub async fn settle(sync: &mut ZoneSync, claims: &[Claim]) -> Vec<ClaimState> {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        let report = sync.sync(claims).await;
        let is_rejected =
            |it: &&ClaimState| matches!(it, ClaimState::Failed(error) if error.kind == ErrorKind::Permanent);
        let waits =
            |it: &&ClaimState| matches!(it, ClaimState::Pending | ClaimState::Failed(_) | ClaimState::Unread(_));
        let (rejected, waiting) = (report.outcomes.iter().filter(is_rejected), report.outcomes.iter().filter(waits));
        if report.error.is_none() && waiting.count() == rejected.count() {
            return report.outcomes;
        }
        assert!(Instant::now() < deadline, "{:?}, with {:?} to do", report.error, report.planned.first());
        tokio::time::sleep(report.retry_after.min(Duration::from_secs(1))).await;
    }
}

/// Publishes `claims`, and shows that an installation that starts afresh then finds nothing to write.
pub async fn publish(provider: &Arc<dyn Provider>, owner: &str, claims: &[Claim]) {
    let wanted =
        |claim: &Claim| if claim.intent == Intent::Publish { ClaimState::Published } else { ClaimState::Absent };
    let wanted: Vec<_> = claims.iter().map(wanted).collect();
    assert_eq!(settle(&mut installation(provider, owner), claims).await, wanted);
    let restarted = installation(provider, owner).sync(claims).await;
    assert_eq!((restarted.outcomes, restarted.calls.writes), (wanted, 0));
}

pub async fn a_name_follows_its_load_balancer_and_leaves_nothing_behind(zone: &Subject) {
    let stages = [
        vec![claim("*.apps", "A", &["192.0.2.1", "192.0.2.2"]), claim("*.apps", "AAAA", &["2001:db8::1"])],
        vec![claim("*.apps", "A", &["192.0.2.3"]), claim("*.apps", "AAAA", &["2001:db8::2"])],
        vec![claim("*.apps", "CNAME", &["lb.example.net"])],
        vec![claim("*.apps", "A", &["192.0.2.4"])],
        vec![],
    ];
    let mut earlier: Vec<Claim> = Vec::new();
    for stage in stages {
        let of_type = |kind: &str| stage.iter().find(|claim| claim.record_type.as_str() == kind);
        let dropped = earlier.iter().filter(|old| of_type(old.record_type.as_str()).is_none()).map(released);
        publish(&zone.provider, "one", &dropped.chain(stage.clone()).collect::<Vec<_>>()).await;
        for kind in ["A", "AAAA", "CNAME"] {
            let targets = of_type(kind).map(|claim| claim.targets.clone()).unwrap_or_default();
            assert_eq!(zone.served("*.apps", kind).await, targets);
        }
        earlier = stage;
    }
    assert_eq!(zone.listing().await, []);
}

pub async fn foreign_records_are_left_alone(zone: &Subject) {
    let foreign = [set("@", "TXT", &["v=spf1 -all"]), set("www", "A", &["198.51.100.1"])];
    for set in &foreign {
        zone.create(set).await;
    }
    let claims = [claim("@", "A", &["192.0.2.1"]), claim("www", "A", &["192.0.2.1"])];
    let outcomes = settle(&mut installation(&zone.provider, "one"), &claims).await;
    assert!(matches!(outcomes[..], [ClaimState::Published, ClaimState::Refused(Refusal::InUse(_))]), "{outcomes:?}");
    assert_eq!(zone.served("@", "A").await, ["192.0.2.1"]);

    publish(&zone.provider, "one", &claims.each_ref().map(released)).await;
    assert_eq!(zone.listing().await, foreign);
}

pub async fn drift_is_repaired(zone: &Subject) {
    let claims = [claim("www", "A", &["192.0.2.1"])];
    let mut sync = installation(&zone.provider, "one");
    assert_eq!(settle(&mut sync, &claims).await, [ClaimState::Published]);
    let old = zone.listing().await.into_iter().find(|set| set.name == name("www")).unwrap();
    zone.apply(Change::Replace { old, new: set("www", "A", &["198.51.100.1"]) }).await.unwrap();

    let report = sync.sync_at(&claims, Instant::now() + Duration::from_secs(3600)).await;
    assert!(report.written[0].repaired_drift, "{report:?}");
    assert_eq!(zone.served("www", "A").await, ["192.0.2.1"]);
}

pub async fn two_installations_share_a_zone(zone: &Subject) {
    publish(&zone.provider, "prod", &[claim("prod", "A", &["192.0.2.1"])]).await;
    let claims = [claim("dev", "A", &["192.0.2.2"]), claim("prod", "A", &["192.0.2.2"])];
    let outcomes = settle(&mut installation(&zone.provider, "dev"), &claims).await;
    assert!(matches!(outcomes[..], [ClaimState::Published, ClaimState::Refused(Refusal::InUse(_))]), "{outcomes:?}");

    publish(&zone.provider, "dev", &claims.each_ref().map(released)).await;
    assert_eq!(zone.served("prod", "A").await, ["192.0.2.1"]);
    assert!(zone.served("dev", "A").await.is_empty());
}

pub async fn more_names_than_fit_in_a_page_or_batch_are_published_once(zone: &Subject) {
    // With its marker a name is two sets. Those who write singly have the shorter pages.
    let count = if zone.is_atomic() { 520 } else { 110 };
    let claims: Vec<_> = (0..count).map(|index| claim(&format!("n{index}"), "A", &["192.0.2.1"])).collect();
    publish(&zone.provider, "one", &claims).await;
    assert_eq!(zone.listing().await.len(), 2 * count);
    assert_eq!(zone.served(&format!("n{}", count - 1), "A").await, ["192.0.2.1"]);
}
