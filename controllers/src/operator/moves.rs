//! Decides which Gateways move to another revision next. Nothing here does I/O.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::runtime::Key;

/// Kept on a Gateway from its move until the whole update is over, so that a new leader carries on from there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The revisions that some of its Pods may still be connected to.
    pub from: BTreeSet<String>,
    pub at: Timestamp,
    /// Whether it worked before. One that did not says nothing about the new revision.
    pub programmed: bool,
}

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
    /// How many have yet to be on the target and healthy there.
    pub remaining: usize,
    /// A Gateway that worked before its move and does not now, and how that shows.
    pub halted_by: Option<(Key, &'static str)>,
}

impl Member {
    fn is_healthy(&self) -> bool {
        self.programmed && self.pods == Pods::Current
    }

    /// Its last move, if it worked before that one and does not work yet.
    fn unfinished_move(&self) -> Option<&Move> {
        self.last_move.as_ref().filter(|last| last.programmed && !self.is_healthy())
    }
}

impl Update<'_> {
    pub fn steps(&self, members: &[Member]) -> Steps {
        let mut steps = Steps::default();
        let (mut waiting, mut arrived, mut under_way) = (Vec::new(), Vec::new(), 0);
        for member in members {
            match &member.pin {
                Some(pin) if *pin != member.revision && self.ready.contains(pin) => {
                    steps.start.push(self.start(member, pin));
                }
                Some(_) => arrived.push(member),
                None if member.revision != self.target => waiting.push(member),
                None => {
                    arrived.push(member);
                    let Some(unfinished) = member.unfinished_move() else { continue };
                    under_way += 1;
                    let is_late = self.now.duration_since(unfinished.at) > self.deadline;
                    let fault = match member.pods {
                        Pods::Current => Some("is not Programmed"),
                        _ => is_late.then_some("has not got its new Pods ready in time"),
                    };
                    steps.halted_by = steps.halted_by.take().or(fault.map(|fault| (member.key.clone(), fault)));
                }
            }
        }
        steps.remaining = waiting.len() + under_way;
        if steps.halted_by.is_none() && self.ready.contains(self.target) {
            // A rollback first helps those that the failed revision has harmed. Those that never worked go last.
            waiting.sort_by_key(|member| (member.unfinished_move().is_none(), !member.programmed));
            let next = waiting.iter().take(self.max_concurrent.saturating_sub(under_way));
            steps.start.extend(next.map(|member| self.start(member, self.target)));
        }
        arrived.retain(|member| member.last_move.is_some() && member.pods != Pods::Mixed);
        arrived.retain(|member| member.pin.is_some() || steps.remaining == 0);
        steps.finish = arrived.iter().map(|member| member.key.clone()).collect();
        steps
    }

    fn start(&self, member: &Member, revision: &str) -> (Key, String, Move) {
        let earlier = member.last_move.iter().filter(|_| member.pods == Pods::Mixed).flat_map(|last| &last.from);
        let from = earlier.chain([&member.revision]).filter(|name| *name != revision).cloned().collect();
        let programmed = member.programmed || member.unfinished_move().is_some();
        (member.key.clone(), revision.to_owned(), Move { from, at: self.now, programmed })
    }
}
