//! When a replica counts as up to date, on a clock that the tests set.

use std::sync::LazyLock;
use std::time::Duration;

use portico_runtime::{Freshness, Reach};
use tokio::time::Instant;

const IN_CONTACT: Reach = Reach { reachable: true, returns: 0 };
const CUT_OFF: Reach = Reach { reachable: false, returns: 0 };
const BACK: Reach = Reach { reachable: true, returns: 1 };

fn at(second: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(second)
}

fn listed() -> Freshness<&'static str> {
    let mut freshness = Freshness::new(IN_CONTACT);
    freshness.listed("routes");
    freshness.listed("policies");
    freshness
}

#[test]
fn a_replica_that_is_cut_off_is_consistent_but_not_current() {
    let mut freshness = listed();
    assert!(freshness.is_current(IN_CONTACT));
    freshness.observe_contact(CUT_OFF, at(0));
    assert!(freshness.is_consistent());
    assert!(!freshness.is_current(CUT_OFF));
}

#[test]
fn after_an_outage_every_kind_must_be_listed_again() {
    let mut freshness = listed();
    assert!(!freshness.is_current(BACK), "also before the return has been observed");
    freshness.observe_contact(BACK, at(0));
    freshness.listed("routes");
    assert!(!freshness.is_consistent());
    assert!(!freshness.is_current(BACK));
    freshness.listed("policies");
    freshness.observe_contact(BACK, at(1));
    assert!(freshness.is_current(BACK));
}

#[test]
fn a_kind_that_was_never_listed_is_not_waited_for() {
    let mut freshness = Freshness::new(IN_CONTACT);
    freshness.listing("imports", at(0));
    freshness.observe_contact(BACK, at(1));
    assert!(freshness.is_current(BACK));
}

#[test]
fn a_list_is_waited_for_a_minute_after_the_last_return() {
    let mut freshness = listed();
    freshness.observe_contact(BACK, at(0));
    freshness.observe_contact(Reach { returns: 2, ..BACK }, at(30));
    freshness.listed("routes");
    assert_eq!(freshness.deadline(), Some(at(90)));
    assert_eq!(freshness.give_up_overdue(at(89)), [""; 0]);
    assert_eq!(freshness.give_up_overdue(at(90)), ["policies"]);
    assert!(freshness.is_consistent());

    freshness.observe_contact(Reach { returns: 3, ..BACK }, at(100));
    freshness.listed("routes");
    assert!(!freshness.is_consistent(), "the next outage waits for that kind again");
}

#[test]
fn a_watch_lags_until_its_list_has_taken_effect() {
    let mut freshness = listed();
    freshness.listing("routes", at(0));
    assert!(freshness.is_lagging(at(30)));
    assert!(freshness.is_consistent());
    freshness.listed("routes");
    assert!(!freshness.is_lagging(at(30)));
}

#[test]
fn an_interrupted_watch_has_resumed_once_it_stops_failing() {
    let mut freshness = listed();
    freshness.interrupted("routes", at(0));
    freshness.interrupted("routes", at(5));
    assert!(freshness.is_lagging(at(11)));
    assert!(!freshness.is_lagging(at(12)));
}

#[test]
fn a_watch_that_keeps_failing_lags_for_a_minute_only() {
    let mut freshness = listed();
    for second in (0..=60).step_by(5) {
        freshness.interrupted("routes", at(second));
        assert_eq!(freshness.is_lagging(at(second)), second < 60);
    }
    freshness.interrupted("routes", at(100));
    assert!(freshness.is_lagging(at(100)), "a failure after a recovery starts a new minute");
}
