//! The order in which Gateways move between revisions.

use jiff::{SignedDuration, Timestamp};
use portico_operator::controllers::control_plane::moves::{Member, Pods, Steps, Update};
use portico_operator::objects::placement::Move;
use portico_runtime::Key;

fn on(revision: &str, name: &str) -> Member {
    let (key, revision) = (Key::cluster(name), revision.to_owned());
    Member { key, revision, pin: None, last_move: None, programmed: true, pods: Pods::Current, moving_since: None }
}

/// Moved from `old` to `new` at second 0, when it worked.
fn moved(name: &str, pods: Pods) -> Member {
    let last_move = Some(Move { from: ["old".to_owned()].into(), at: Timestamp::UNIX_EPOCH, programmed: true });
    Member { last_move, pods, ..on("new", name) }
}

fn steps(target: &str, second: i64, members: &[Member]) -> Steps {
    let (ready, now) = (["old", "new"].map(str::to_owned).into(), Timestamp::from_second(second).unwrap());
    Update { target, ready, max_concurrent: 2, deadline: SignedDuration::from_secs(60), now }.steps(members)
}

fn started(steps: &Steps) -> Vec<&str> {
    steps.start.iter().map(|(key, ..)| key.name.as_str()).collect()
}

#[test]
fn a_few_move_at_a_time_and_only_to_a_ready_revision() {
    let waiting = [on("old", "a"), on("old", "b"), on("old", "c")];
    assert_eq!(started(&steps("new", 0, &waiting)), ["a", "b"]);
    assert_eq!(started(&steps("unready", 0, &waiting)), [""; 0]);
    let later = steps("new", 1, &[moved("a", Pods::Current), moved("b", Pods::Mixed), on("old", "c"), on("old", "d")]);
    assert_eq!((started(&later), later.remaining, later.finish.len()), (vec!["c"], 3, 0));
    let last = steps("new", 2, &[moved("a", Pods::Current), moved("b", Pods::Current)]);
    assert_eq!((last.remaining, last.finish.len()), (0, 2));
}

#[test]
fn a_gateway_that_worked_and_no_longer_does_halts_the_others() {
    let rejected = Member { programmed: false, ..moved("a", Pods::Current) };
    for (harmed, second) in [(rejected, 1), (moved("a", Pods::Mixed), 61), (moved("a", Pods::NoneReady), 61)] {
        let halted = steps("new", second, &[harmed.clone(), on("old", "b")]);
        assert_eq!((halted.start, halted.halted_by.unwrap().0), (vec![], harmed.key.clone()));
        let pinned = Member { pin: Some("new".to_owned()), ..harmed };
        assert_eq!(started(&steps("new", second, &[pinned, on("old", "b")])), ["b"]);
    }
}

#[test]
fn a_gateway_that_never_worked_goes_last_and_halts_nothing() {
    let broken = Member { programmed: false, ..on("old", "a") };
    let first = steps("new", 0, &[broken.clone(), on("old", "b")]);
    assert_eq!(started(&first), ["b", "a"]);
    // Its Pods were left as they are, so it goes on holding the old revision.
    let last_move = Some(first.start[1].2.clone());
    let stuck = Member { revision: "new".to_owned(), last_move, pods: Pods::Mixed, ..broken };
    assert_eq!(steps("new", 1000, &[stuck]), Steps::default());
}

#[test]
fn a_rollback_begins_with_the_harmed() {
    let harmed = Member { programmed: false, ..moved("c", Pods::Mixed) };
    let back = steps("old", 100, &[moved("a", Pods::Current), moved("b", Pods::Current), harmed.clone()]);
    assert_eq!(started(&back), ["c", "a"]);
    assert!(back.start[0].2.programmed);
    let pinned = Member { pin: Some("old".to_owned()), ..harmed };
    assert_eq!(steps("new", 100, &[pinned]).start[0].1, "old");
}

#[test]
fn a_pin_to_no_revision_keeps_a_gateway_where_it_is() {
    let pinned = Member { pin: Some("typo".to_owned()), ..on("old", "a") };
    assert_eq!(steps("new", 0, &[pinned]), Steps::default());
}

/// Its owner has written a move at this second, and keeps its Pods from becoming ready.
fn forged(name: &str, second: i64) -> Member {
    let mut member = Member { programmed: false, ..moved(name, Pods::NoneReady) };
    member.last_move.as_mut().unwrap().at = Timestamp::from_second(second).unwrap();
    member
}

#[test]
fn a_move_that_lies_in_the_future_takes_no_turn_from_the_others() {
    let steps = steps("new", 0, &[forged("a", 1 << 32), forged("b", 1 << 32), on("old", "c")]);
    assert_eq!((started(&steps), steps.remaining, &steps.halted_by), (vec!["c"], 1, &None));
}

#[test]
fn renewing_a_move_does_not_put_off_its_deadline() {
    let renewed = Member { moving_since: Some(Timestamp::UNIX_EPOCH), ..forged("a", 61) };
    assert_eq!(steps("new", 61, &[renewed, on("old", "b")]).halted_by.unwrap().0.name, "a");
}

#[test]
fn gateways_that_are_put_back_go_last_and_are_then_reported() {
    let put_back =
        |name| Member { revision: "old".to_owned(), moving_since: Some(Timestamp::UNIX_EPOCH), ..forged(name, 0) };
    let with_others = steps("new", 61, &[put_back("a"), put_back("b"), on("old", "c"), on("old", "d")]);
    assert_eq!((started(&with_others), &with_others.halted_by), (vec!["c", "d"], &None));
    assert_eq!(steps("new", 30, &[put_back("a")]).halted_by, None);
    assert_eq!(steps("new", 61, &[put_back("a")]).halted_by.unwrap().0.name, "a");
}
