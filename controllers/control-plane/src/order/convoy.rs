//! Ends a wait that would otherwise last for as long as edits keep coming.
//!
//! A change that a slow watch delivers late joins a newer round, and what depends on it waits for that round. That
//! round in turn waits for the slow watch, which by then has delivered more late changes. So once a change waits for
//! nothing but newer rounds, the rounds stay at one version. Only so many changes precede that version, and when they
//! have all arrived, they take effect together.

use std::time::Duration;

use portico_runtime::watch::Version;
use tokio::time::Instant;

use super::change::Change;

/// How long a change waits for newer rounds before the version stops. Also the least time between two stops.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// Newer changes wait during a stop, whichever Gateway they concern.
const LONGEST_STOP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub enum Convoy {
    #[default]
    Moving,
    Stopped {
        version: Version,
        until: Instant,
    },
    /// The changes that a stop has kept waiting get their turn.
    Resumed {
        until: Instant,
    },
}

impl Convoy {
    /// The version that rounds must stay at, if any.
    pub fn stop(self) -> Option<Version> {
        if let Self::Stopped { version, .. } = self { Some(version) } else { None }
    }

    /// Whether the change may join a round now.
    pub fn admits(self, change: &Change) -> bool {
        self.stop().is_none_or(|stop| change.version.is_some_and(|version| version <= stop))
    }

    /// Whether two changes of one object can become one. The merged change must not reach across a stop.
    pub fn can_merge(self, earlier: &Change, later: &Change) -> bool {
        earlier.is_unplanned() && self.admits(earlier) == self.admits(later)
    }

    /// `version` is the highest known. `is_gathering` says that a stop still has changes to confirm, and `is_overtaken`
    /// that a change has waited too long for late ones.
    pub fn next(self, version: Version, is_gathering: bool, is_overtaken: bool) -> Self {
        let now = Instant::now();
        match self {
            Self::Moving if is_overtaken => Self::Stopped { version, until: now + LONGEST_STOP },
            Self::Stopped { until, .. } if !is_gathering || until <= now => Self::Resumed { until: now + PATIENCE },
            Self::Resumed { until } if until <= now => Self::Moving,
            _ => self,
        }
    }
}
