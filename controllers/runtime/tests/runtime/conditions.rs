//! Merging conditions with stored ones.

use portico_crds::Condition;
use portico_runtime::conditions::{is_news, stamp};
use serde_json::json;

fn stored() -> [Condition; 1] {
    let time = "2020-01-01T00:00:00Z";
    let ready =
        json!({"type": "Ready", "status": "False", "reason": "A", "observedGeneration": 1, "lastTransitionTime": time});
    [serde_json::from_value(ready).unwrap()]
}

#[test]
fn the_transition_time_moves_only_with_the_status() {
    let stored = stored();
    assert_eq!(stamp(&stored, Condition::new("Ready", false, "A", ""), Some(1)), stored[0]);

    let reworded = stamp(&stored, Condition::new("Ready", false, "B", "other"), Some(2));
    assert_eq!(
        (&reworded.last_transition_time, reworded.observed_generation),
        (&stored[0].last_transition_time, Some(2))
    );
    assert!(is_news(&stored, &reworded));

    let flipped = stamp(&stored, Condition::new("Ready", true, "A", ""), Some(1));
    assert!(flipped.last_transition_time > stored[0].last_transition_time);
    // Otherwise what comes back from the API server would differ, and be written again.
    assert_eq!(serde_json::from_value::<Condition>(json!(flipped)).unwrap(), flipped);
}

#[test]
fn a_new_generation_alone_is_no_news() {
    assert!(!is_news(&stored(), &stamp(&stored(), Condition::new("Ready", false, "A", ""), Some(2))));
}

#[test]
fn a_long_message_is_cut_between_characters() {
    assert_eq!(stamp(&[], Condition::new("Ready", false, "A", "€".repeat(20_000)), None).message.len(), 32766);
}
