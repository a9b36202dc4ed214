//! Decides which Gateways move to another revision next. Nothing here does I/O.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use portico_runtime::Key;

use crate::objects::placement::Move;

/// The clocks of two leaders may differ by this much.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(60);
/// A Gateway that is still on its old revision this long after its move was put back, or could not be changed.
const TIME_TO_LEAVE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pods {
    /// All belong to the Gateway's revision.
    Current,
    /// Some belong to another.
    Mixed,
    NoneReady,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub key: Key,
    pub revision: String,
    pub pin: Option<String>,
    pub last_move: Option<Move>,
    pub programmed: bool,
    pub pods: Pods,
    /// When this leader first moved it or found it moving. Unlike [`Move`], the Gateway's owner cannot change that.
    pub moving_since: Option<Timestamp>,
}

pub struct Update<'a> {
    pub target: &'a str,
    /// The revisions that can take Gateways.
    pub ready: BTreeSet<String>,
    pub max_concurrent: usize,
    pub deadline: SignedDuration,
    pub now: Timestamp,
}

#[derive(Debug, Default, PartialEq)]
pub struct Steps {
    /// Each with its new revision.
    pub start: Vec<(Key, String, Move)>,
    /// The Gateways whose [`Move`] is no longer needed.
    pub finish: Vec<Key>,
    /// The Gateways that have been moved, and do not work yet.
    pub under_way: Vec<Key>,
    /// How many have yet to be on the target and healthy there.
    pub remaining: usize,
    /// A Gateway that worked before its move and does not now, and how that shows.
    pub halted_by: Option<(Key, &'static str)>,
}

impl Member {
    fn is_healthy(&self) -> bool {
        self.programmed && self.pods == Pods::Current
    }

    /// Its last move, if it worked before that one and does not work yet. No operator wrote one that lies ahead.
    fn unfinished_move(&self, now: Timestamp) -> Option<&Move> {
        let last = self.last_move.as_ref().filter(|last| last.at.duration_since(now) <= CLOCK_SKEW)?;
        (last.programmed && !self.is_healthy()).then_some(last)
    }

    fn has_moved_for(&self, time: SignedDuration, now: Timestamp) -> bool {
        self.moving_since.is_some_and(|since| now.duration_since(since) > time)
    }
}

impl Update<'_> {
    pub fn steps(&self, members: &[Member]) -> Steps {
        let mut steps = Steps::default();
        let (mut waiting, mut arrived) = (Vec::new(), Vec::new());
        for member in members {
            match &member.pin {
                Some(pin) if *pin != member.revision && self.ready.contains(pin) => {
                    steps.start.push(self.start(member, pin));
                }
                Some(_) => arrived.push(member),
                None if member.revision != self.target => waiting.push(member),
                None => {
                    arrived.push(member);
                    let Some(unfinished) = member.unfinished_move(self.now) else { continue };
                    steps.under_way.push(member.key.clone());
                    let is_late = self.now.duration_since(unfinished.at) > self.deadline
                        || member.has_moved_for(self.deadline, self.now);
                    let fault = match member.pods {
                        Pods::Current => Some("is not Programmed"),
                        _ => is_late.then_some("has not got its new Pods ready in time"),
                    };
                    steps.halted_by = steps.halted_by.take().or(fault.map(|fault| (member.key.clone(), fault)));
                }
            }
        }
        let under_way = steps.under_way.len();
        steps.remaining = waiting.len() + under_way;
        if steps.halted_by.is_none() && self.ready.contains(self.target) {
            // A rollback first helps those that the failed revision has harmed. Those that never worked go after the
            // others, and those that do not stay where they are sent go last.
            let is_stuck = |member: &Member| member.has_moved_for(TIME_TO_LEAVE, self.now);
            waiting.sort_by_key(|member| {
                (is_stuck(member), member.unfinished_move(self.now).is_none(), !member.programmed)
            });
            let next_is_late =
                waiting.first().filter(|next| is_stuck(next) && next.has_moved_for(self.deadline, self.now));
            steps.halted_by = next_is_late.map(|next| (next.key.clone(), "cannot be changed, or does not stay"));
            let next = waiting.iter().take(self.max_concurrent.saturating_sub(under_way));
            steps.start.extend(next.map(|member| self.start(member, self.target)));
        }
        arrived.retain(|member| member.last_move.is_some() && member.pods != Pods::Mixed);
        arrived.retain(|member| member.pin.is_some() || steps.remaining == 0);
        steps.finish = arrived.iter().map(|member| member.key.clone()).collect();
        steps
    }

    fn start(&self, member: &Member, revision: &str) -> (Key, String, Move) {
        let mut from = BTreeSet::from([member.revision.clone()]);
        if member.pods == Pods::Mixed
            && let Some(last) = &member.last_move
        {
            from.extend(last.from.iter().cloned());
        }
        from.remove(revision);
        let programmed = member.programmed || member.unfinished_move(self.now).is_some();
        (member.key.clone(), revision.to_owned(), Move { from, at: self.now, programmed })
    }
}
