//! Whether what a replica's watches have delivered is as new as the cluster.
//!
//! This is a pure state machine: the caller reports what happened, and says what time it is.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::Reach;

/// A kind that cannot be listed must not hold back the other kinds for ever.
const PATIENCE: Duration = Duration::from_secs(60);
/// A watch that resumes says nothing, so it counts as resumed once it has had time to fail again.
const RESUMED_AFTER: Duration = Duration::from_secs(7);

/// `K` tells the watches apart.
pub struct Freshness<K> {
    watches: BTreeMap<K, WatchState>,
    /// The count in the last [`Reach`].
    returns: u64,
}

#[derive(Default)]
struct WatchState {
    list: LastList,
    lag: Option<Lag>,
}

#[derive(Clone, Copy, Default)]
enum LastList {
    /// A kind that could never be listed is not waited for.
    #[default]
    Never,
    Current,
    /// The list is from before contact was lost. The next one is waited for until this time.
    Outdated(Instant),
}

/// A period in which a watch delivers nothing, although the API server answers.
#[derive(Clone, Copy)]
struct Lag {
    since: Instant,
    /// `None` while a list is under way.
    until: Option<Instant>,
}

impl Lag {
    fn lasts_at(self, now: Instant) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

impl<K: Copy + Ord> Freshness<K> {
    pub fn new(reach: Reach) -> Self {
        Self { watches: BTreeMap::new(), returns: reach.returns }
    }

    /// Each time that contact comes back, every watch has to list again.
    pub fn observe_contact(&mut self, reach: Reach, now: Instant) {
        if reach.returns == self.returns {
            return;
        }
        self.returns = reach.returns;
        for watch in self.watches.values_mut() {
            watch.list = match watch.list {
                LastList::Never => LastList::Never,
                LastList::Current | LastList::Outdated(_) => LastList::Outdated(now + PATIENCE),
            };
        }
    }

    /// A request has failed, and will be tried again.
    pub fn interrupted(&mut self, kind: K, now: Instant) {
        self.extend_lag(kind, now, Some(now + RESUMED_AFTER));
    }

    pub fn listing(&mut self, kind: K, now: Instant) {
        self.extend_lag(kind, now, None);
    }

    /// All that a list brought has taken effect.
    pub fn listed(&mut self, kind: K) {
        self.watches.insert(kind, WatchState { list: LastList::Current, lag: None });
    }

    /// Stops waiting for the lists that are overdue, and returns their kinds.
    pub fn give_up_overdue(&mut self, now: Instant) -> Vec<K> {
        let mut overdue = Vec::new();
        for (kind, watch) in &mut self.watches {
            if let LastList::Outdated(deadline) = watch.list
                && deadline <= now
            {
                watch.list = LastList::Current;
                overdue.push(*kind);
            }
        }
        overdue
    }

    /// When a list will be overdue.
    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = self.watches.values().filter_map(|watch| match watch.list {
            LastList::Outdated(deadline) => Some(deadline),
            LastList::Never | LastList::Current => None,
        });
        deadlines.min()
    }

    /// While this is false, some kinds are from before a loss of contact and others from after it.
    pub fn is_consistent(&self) -> bool {
        self.deadline().is_none()
    }

    /// Whether the API server answers, and every kind has been listed since it last came back.
    pub fn is_current(&self, reach: Reach) -> bool {
        reach.reachable && reach.returns == self.returns && self.is_consistent()
    }

    /// Whether some watch is behind, so that another replica may know more.
    pub fn is_lagging(&self, now: Instant) -> bool {
        self.watches.values().filter_map(|watch| watch.lag).any(|lag| lag.lasts_at(now) && now < lag.since + PATIENCE)
    }

    fn extend_lag(&mut self, kind: K, now: Instant, until: Option<Instant>) {
        let watch = self.watches.entry(kind).or_default();
        let since = match watch.lag {
            Some(lag) if lag.lasts_at(now) => lag.since,
            Some(_) | None => now,
        };
        watch.lag = Some(Lag { since, until });
    }
}
