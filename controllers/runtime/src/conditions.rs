//! Merging of status conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use portico_crds::Condition;

/// Gateway API's limit.
const MAX_MESSAGE_BYTES: usize = 32768;

/// Stamps `wanted` with `generation` and a transition time, which is the stored one while the status is the same.
/// The result equals the stored condition when nothing has changed, so comparing the two says whether to write.
pub fn stamp(stored: &[Condition], mut wanted: Condition, generation: Option<i64>) -> Condition {
    let unchanged = Condition::find(stored, &wanted.type_).filter(|stored| stored.status == wanted.status);
    wanted.last_transition_time = unchanged.and_then(|stored| stored.last_transition_time.clone()).or_else(now);
    wanted.observed_generation = generation;
    wanted.message.truncate(wanted.message.floor_char_boundary(MAX_MESSAGE_BYTES));
    wanted
}

/// [`stamp`] for several conditions. Stored conditions of other types are not part of the result.
pub fn merge(
    stored: &[Condition],
    wanted: impl IntoIterator<Item = Condition>,
    generation: Option<i64>,
) -> Vec<Condition> {
    wanted.into_iter().map(|condition| stamp(stored, condition, generation)).collect()
}

/// Whether `wanted` says something new, and so deserves an Event.
pub fn is_news(stored: &[Condition], wanted: &Condition) -> bool {
    Condition::find(stored, &wanted.type_).is_none_or(|stored| {
        (stored.status, &stored.reason, &stored.message) != (wanted.status, &wanted.reason, &wanted.message)
    })
}

/// In whole seconds, as the API server stores it.
fn now() -> Option<Time> {
    Timestamp::from_second(Timestamp::now().as_second()).ok().map(Time)
}
