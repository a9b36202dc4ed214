//! Descriptors, and the counters in memory, on a clock that the tests move.

use std::time::{Duration, Instant};

use portico_ratelimit::{Charge, Memory, Usage};
use portico_routing::Key;

use crate::descriptor;

fn charge(budget: &str, limit: &str) -> Charge {
    Charge::read(&descriptor(&[("budget", budget), ("limit", limit)])).unwrap()
}

#[test]
fn a_descriptor_names_its_limit_and_window() {
    for (text, limit, seconds) in [("0/second", 0, 1), ("5/minute", 5, 60), ("7/hour", 7, 3600), ("9/day", 9, 86_400)] {
        let charge = charge("rule", text);
        assert_eq!((charge.limit, charge.window.as_secs()), (limit, seconds));
    }
    for text in ["", "5", "5/week", "-1/day", "4294967296/day"] {
        assert!(Charge::read(&descriptor(&[("budget", "rule"), ("limit", text)])).is_err(), "{text}");
    }
    assert!(Charge::read(&descriptor(&[("limit", "5/day"), ("budget", "rule")])).is_err());
}

#[test]
fn values_that_join_to_the_same_text_have_counters_of_their_own() {
    let [first, second] = [("user", "name"), ("username", "")]
        .map(|entry| Charge::read(&descriptor(&[("budget", "rule"), ("limit", "1/day"), entry])).unwrap());

    assert_eq!(first.budget, second.budget);
    assert_ne!(first.counter, second.counter);
}

#[test]
fn a_window_opens_with_its_first_request_and_refusals_do_not_prolong_it() {
    let (mut memory, gateway, start) = (Memory::default(), Key::new("shop", "web"), Instant::now());
    let charges = [charge("rule", "2/minute")];

    for (second, spent, left) in [(0, 0, 60), (10, 1, 50), (20, 2, 40), (59, 2, 1), (60, 0, 60)] {
        let usages = memory.spend(&gateway, &charges, start + Duration::from_secs(second));
        assert_eq!(usages, [Usage { spent, until_reset: Duration::from_secs(left) }], "after {second} s");
    }
}

#[test]
fn a_request_that_one_counter_refuses_spends_from_none() {
    let (mut memory, gateway, now) = (Memory::default(), Key::new("shop", "web"), Instant::now());
    let charges = [charge("wide", "10/minute"), charge("narrow", "1/minute")];
    for _ in 0..5 {
        memory.spend(&gateway, &charges, now);
    }

    assert_eq!(memory.spend(&gateway, &charges[..1], now)[0].spent, 1);
}

#[test]
fn gateways_count_apart_and_an_idle_gateway_is_forgotten() {
    let (mut memory, now) = (Memory::default(), Instant::now());
    let charges = [charge("rule", "1/minute")];
    for namespace in ["shop", "blog"] {
        assert_eq!(memory.spend(&Key::new(namespace, "web"), &charges, now)[0].spent, 0);
    }
    assert_eq!(memory.counters(), 2);

    memory.spend(&Key::new("shop", "web"), &charges, now + Duration::from_secs(61));
    assert_eq!(memory.counters(), 1);
}
