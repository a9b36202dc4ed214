//! What a zone does about names that have moved on to a zone below it.
//!
//! Until the child zone is delegated, resolvers still get the parent's record. So that record stays until its DNSRecord
//! is deleted, unless the parent got it only because the child was away for a moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use portico_dns::{Claim, Intent, Name, Report};
use tokio::time::Instant;

use crate::dns::objects::{Record, Zone, Zones};

/// After this long without its child zone, a name may have come to depend on the parent.
const LONGEST_ABSENCE: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(super) struct ChildNames {
    /// The names that a child had and this zone had not, each with the time at which it left the child.
    never_here: BTreeMap<Name, Option<Instant>>,
    /// The children's names that the last pass had no claim for.
    unclaimed: BTreeSet<Name>,
}

impl ChildNames {
    /// What `zone` is to do for the records of its children, given the claims that they would make in it.
    pub fn claims(
        &mut self,
        zone: &Zone,
        zones: &Zones,
        below: Vec<(Arc<Record>, Claim)>,
    ) -> Vec<(Arc<Record>, Claim)> {
        self.unclaimed = below.iter().map(|(_, claim)| claim.name.clone()).collect();
        self.never_here.retain(|name, left| {
            let is_recent = left.is_none_or(|left| left.elapsed() < LONGEST_ABSENCE);
            *left = if self.unclaimed.contains(name) { None } else { left.or(Some(Instant::now())) };
            is_recent
        });
        let deleted = below.iter().filter(|(record, _)| record.is_deleting());
        let deleted: BTreeSet<Name> = deleted.map(|(_, claim)| claim.name.clone()).collect();

        let mut claims = Vec::new();
        for (record, claim) in below {
            let is_back_in_child = self.never_here.contains_key(&claim.name)
                && record.fault.is_none()
                && zones.of(&record).iter().any(|child| !child.spec.dry_run && child.fault.is_none());
            let intent = if record.is_deleting() {
                claim.intent
            } else if is_back_in_child && zone.cleans_up(&record) {
                Intent::Release
            } else if deleted.contains(&claim.name) {
                // What this record published must not go with its neighbour.
                Intent::Unmanaged
            } else {
                continue;
            };
            self.unclaimed.remove(&claim.name);
            claims.push((record, Claim { intent, ..claim }));
        }
        claims
    }

    /// An unclaimed name that the zone has is among its orphans.
    pub fn learn_from(&mut self, report: &Report) {
        if !report.is_read {
            return;
        }
        for orphan in &report.orphans {
            self.unclaimed.remove(&orphan.name);
        }
        self.never_here.extend(std::mem::take(&mut self.unclaimed).into_iter().map(|name| (name, None)));
    }
}
