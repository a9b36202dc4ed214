//! How a zone is kept in line when calls fail, drift or take time.

use std::time::Duration;

use portico_dns::{ClaimState::*, Intent::*, *};

use crate::memory::*;

const THROTTLED: ErrorKind = ErrorKind::Throttled { retry_after: None };

fn many(count: usize) -> Vec<Claim> {
    (0..count).map(|index| claim("a/g", 1, &format!("n{index:04}.example.com A 192.0.2.1"))).collect()
}

fn published(report: &Report) -> usize {
    report.outcomes.iter().filter(|outcome| **outcome == Published).count()
}

#[tokio::test]
async fn many_names_take_few_calls_and_one_change_takes_one() {
    let zone = Memory::new(ATOMIC, &[]);
    let mut portico = Installation::new(zone.clone(), options("one"));
    let mut claims = many(1000);
    let report = portico.pass_after(0.0, &claims).await;
    assert_eq!((published(&report), report.calls.lists), (1000, 1));
    assert!(report.calls.writes <= 8, "{:?}", report.calls);

    claims[500].targets = vec!["192.0.2.2".into()];
    assert_eq!(portico.pass_after(30.0, &claims).await.calls, Calls { writes: 1, ..Calls::default() });
    assert_eq!(portico.pass_after(1.0, &claims).await.calls, Calls::default());
    assert_eq!(portico.pass_after(60.0, &claims).await.calls, Calls { lists: 1, ..Calls::default() });
}

#[tokio::test]
async fn one_rejected_name_fails_alone_under_throttling_and_is_not_retried_at_rest() {
    for (batching, kind) in [ATOMIC, SINGLE].into_iter().flat_map(|batching| {
        [ErrorKind::Permanent, ErrorKind::Conflict, ErrorKind::Retryable].map(|kind| (batching, kind))
    }) {
        let zone = Memory::new(batching, &[]);
        zone.state().poison = Some((name("n0077.example.com"), kind));
        zone.state().script = (0..30).map(|call| (call % 3 == 0).then_some(THROTTLED)).collect();
        let (mut portico, claims) = (Installation::new(zone.clone(), options("one")), many(200));
        let mut passes = 0;
        while published(&portico.pass_after(31.0, &claims).await) < 199 {
            passes += 1;
            assert!(passes < 50, "{batching:?} {kind:?} makes no headway");
        }
        // Each further failure doubles the wait, until it is a minute at least.
        for _ in 0..8 {
            portico.pass_after(1000.0, &claims).await;
        }
        let report = portico.pass_after(30.0, &claims).await;
        assert_eq!((published(&report), &report.error, report.calls.writes), (199, &None, 0), "{batching:?} {kind:?}");
        assert!(matches!(&report.outcomes[77], Failed(error) if error.kind == kind));

        zone.state().poison = None;
        assert_eq!(published(&portico.pass_after(1000.0, &claims).await), 200);
    }
}

#[tokio::test]
async fn waits_grow_differ_and_honour_the_services_wish() {
    let zone = Memory::new(ATOMIC, &[]);
    let (mut portico, claims) = (Installation::new(zone.clone(), options("one")), many(1));
    zone.state().script = [Some(THROTTLED); 10].into();
    let mut waits = vec![Duration::ZERO];
    for _ in 0..10 {
        waits.push(portico.pass_after(waits.last().unwrap().as_secs_f64() + 0.1, &claims).await.retry_after);
        assert_eq!(portico.pass_after(0.0, &claims).await.calls, Calls::default());
    }
    assert!(waits[1] <= Duration::from_millis(400) && waits[8..].iter().all(|it| (14..=30).contains(&it.as_secs())));
    assert!(waits[8..].windows(2).any(|pair| pair[0].abs_diff(pair[1]) > Duration::from_micros(500)), "{waits:?}");

    zone.state().script = [Some(ErrorKind::Throttled { retry_after: Some(Duration::from_secs(90)) })].into();
    assert!(portico.pass_after(31.0, &claims).await.retry_after >= Duration::from_secs(90));
}

#[tokio::test]
async fn a_failed_list_deletes_nothing_and_frees_no_finalizer() {
    let zone = Memory::new(ATOMIC, &[]);
    let (mut portico, claims) = (Installation::new(zone.clone(), options("one")), many(2));
    portico.pass(&claims).await;
    zone.state().list_error = Some(ErrorKind::Retryable);
    let claims = [claims[0].clone(), with(Release, &claims[1])];
    let report = portico.pass_after(61.0, &claims).await;
    assert!(matches!(report.outcomes[..], [Published, Failed(_)]) && report.error.is_some(), "{report:?}");
    let outcomes = Installation::new(zone.clone(), options("one")).pass(&claims).await;
    assert!(matches!(outcomes[..], [Unread(_), Unread(_)]), "{outcomes:?}");
    assert_eq!(zone.state().writes, 1);

    zone.state().list_error = None;
    assert_eq!(portico.pass(&claims).await, [Published, Absent]);
}

#[tokio::test]
async fn deletion_needs_neither_memory_nor_the_record_itself() {
    for removed_by_hand in [0, 1, 2] {
        let zone = Memory::new(ATOMIC, &[]);
        let wanted = claim("a/g", 1, "*.apps.example.com CNAME gone.elb.test");
        Installation::new(zone.clone(), options("one")).pass(std::slice::from_ref(&wanted)).await;
        for record_type in [RecordType::A, RecordType::Aaaa].iter().take(removed_by_hand) {
            zone.state().listing.remove(&wanted.name, record_type);
        }
        assert_eq!(Installation::new(zone.clone(), options("one")).pass(&[with(Release, &wanted)]).await, [Absent]);
        assert_eq!(zone.state().listing, Listing::default());
    }
}

#[tokio::test]
async fn drift_is_repaired_and_told_from_a_change() {
    for batching in [ATOMIC, SINGLE] {
        let zone = Memory::new(batching, &[]);
        let (mut portico, mut claims) = (Installation::new(zone.clone(), options("one")), many(3));
        portico.pass(&claims).await;
        zone.state().listing.insert(set("n0000.example.com A 198.51.100.1"));
        zone.state().listing.remove(&name("n0001.example.com"), &RecordType::A);
        claims[2].ttl = 60;
        let mut report = portico.pass_after(61.0, &claims).await;
        report.written.sort_by(|left, right| left.name.cmp(&right.name));
        assert_eq!(report.written.iter().map(|it| it.repaired_drift).collect::<Vec<_>>(), [true, true, false]);
        assert!(zone.records().len() == 3 && zone.records().iter().all(|record| record.ends_with("192.0.2.1")));
    }
}

#[tokio::test]
async fn a_new_claim_is_judged_by_a_fresh_listing() {
    let zone = Memory::new(ATOMIC, &[]);
    let mut portico = Installation::new(zone.clone(), options("one"));
    portico.pass(&[]).await;
    zone.state().listing.insert(set("*.example.com A 198.51.100.1"));
    assert_refused(&portico.pass_after(30.0, &many(1)).await.outcomes[0], "wildcard");
}

#[tokio::test]
async fn a_record_is_published_only_once_confirmed() {
    let zone = Memory::new(ATOMIC, &[]);
    let (mut portico, claims) = (Installation::new(zone.clone(), options("one")), many(1));
    zone.state().propagating = true;
    for _ in 0..3 {
        let report = portico.pass_after(40.0, &claims).await;
        assert!(report.outcomes == [Pending] && report.retry_after <= Duration::from_secs(5) && !report.is_settled());
    }
    zone.state().propagating = false;
    assert!(portico.pass_after(5.1, &claims).await.is_settled());
    assert_eq!(zone.state().writes, 1);
}

#[tokio::test]
async fn a_restart_does_not_pass_for_confirmation() {
    let (zone, claims) = (Memory::new(ATOMIC, &[]), many(1));
    zone.state().propagating = true;
    let change = ZoneSync::new(zone.clone(), options("one")).sync(&claims).await.unconfirmed.unwrap();
    for (propagating, outcome) in [(true, Pending), (false, Published)] {
        zone.state().propagating = propagating;
        let mut restarted = ZoneSync::new(zone.clone(), options("one"));
        restarted.resume(change.clone(), vec![claims[0].name.clone()]);
        let report = restarted.sync(&claims).await;
        assert_eq!((report.outcomes, report.unconfirmed.is_some()), (vec![outcome], propagating));
    }
}

#[tokio::test]
async fn a_dry_run_tells_and_writes_nothing() {
    let zone = Memory::new(SINGLE, &[]);
    let mut portico = Installation::new(zone.clone(), ZoneOptions { dry_run: true, ..options("one") });
    let report = portico.pass_after(0.0, &many(1)).await;
    assert_eq!(report.planned, ["create n0000.example.com A 192.0.2.1 (TTL 30)"]);
    assert_eq!(report.outcomes, [Planned(report.planned.clone())]);
    assert_eq!(zone.state().writes, 0);
}
