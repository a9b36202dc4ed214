//! Whether some watch is behind, although the API server answers. Another replica may then know more.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use portico_routing::Kind;
use portico_runtime::lock;
use tokio::time::Instant;

use super::catch_up::PATIENCE;
use super::watch::LAST_RETRY;

/// A watch that resumes says nothing, so it counts as resumed once it has had time to fail again.
const RESUMED_AFTER: Duration = LAST_RETRY.saturating_add(Duration::from_secs(2));

#[derive(Clone, Default)]
pub struct Lag(Arc<Mutex<HashMap<Kind, Spell>>>);

struct Spell {
    since: Instant,
    /// `None` until a list ends.
    until: Option<Instant>,
}

impl Spell {
    fn lasts(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() < until)
    }
}

impl Lag {
    pub fn interrupted(&self, kind: Kind) {
        self.extend(kind, Some(Instant::now() + RESUMED_AFTER));
    }

    pub fn listing(&self, kind: Kind) {
        self.extend(kind, None);
    }

    pub fn listed(&self, kind: Kind) {
        lock(&self.0).remove(&kind);
    }

    pub fn exists(&self) -> bool {
        lock(&self.0).values().any(|spell| spell.lasts() && spell.since.elapsed() < PATIENCE)
    }

    fn extend(&self, kind: Kind, until: Option<Instant>) {
        let mut spells = lock(&self.0);
        let since = spells.get(&kind).filter(|spell| spell.lasts()).map_or_else(Instant::now, |spell| spell.since);
        spells.insert(kind, Spell { since, until });
    }
}
