//! DNSRecords that were deleted just as they got their finalizer.
//!
//! The API server decides whether a deletion has to wait when it first reads the object. A finalizer that arrives
//! after that holds nothing, yet the record is published on the strength of it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jiff::Timestamp;
use portico_dns::{Claim, ClaimState, Intent};
use portico_runtime::{Key, lock};

use crate::dns::objects::{Record, Zones};

/// An older record that disappears was more likely lost, as in a restore of etcd, and its name must stay.
const MAX_AGE_SECONDS: i64 = 600;

/// For each zone, the claims that remove what such records published.
#[derive(Default)]
pub struct Vanished(Mutex<BTreeMap<Key, Vec<Claim>>>);

impl Vanished {
    /// Call it with the last version of every record that is gone.
    pub fn note(&self, record: &Record, zones: &Zones) {
        // A generated record is created with its finalizer.
        let is_new = Timestamp::now().as_second().saturating_sub(record.created) < MAX_AGE_SECONDS;
        if record.is_deleting() || record.labelled_for.is_some() || record.fault.is_some() || !is_new {
            return;
        }
        for zone in zones.of(record) {
            if let Some(claim) = zone.claim(record, None)
                && zone.cleans_up(record)
            {
                lock(&self.0).entry(zone.key.clone()).or_default().push(Claim { intent: Intent::Release, ..claim });
            }
        }
    }

    pub fn claims(&self, zone: &Key) -> Vec<Claim> {
        lock(&self.0).get(zone).cloned().unwrap_or_default()
    }

    /// Forgets those that a pass has dealt with. `outcomes` are for what [`claims`](Self::claims) gave that pass.
    pub fn settle(&self, zone: &Key, outcomes: &[ClaimState]) {
        let mut outcomes = outcomes.iter();
        if let Some(claims) = lock(&self.0).get_mut(zone) {
            claims.retain(|_| !matches!(outcomes.next(), Some(ClaimState::Absent | ClaimState::Planned(_))));
        }
    }

    pub fn forget(&self, zone: &Key) {
        lock(&self.0).remove(zone);
    }
}
