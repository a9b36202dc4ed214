//! Puts names that are only held back into a built-in zone whose ConfigMap was lost.
//!
//! A held name is kept but never written, so the rebuilt zone would lack it. Waiting for the hold to end would keep
//! every other change from the servers. Instead, such names are published for as long as the zone is incomplete.

use std::collections::BTreeSet;

use portico_dns::{Claim, Intent, Name, Report};

#[derive(Default)]
pub struct Rebuild {
    /// Whether the last pass left the zone incomplete.
    is_under_way: bool,
    /// Whether this pass has claims that would be published in a rebuild, and are only held.
    has_held_claims: bool,
}

impl Rebuild {
    pub fn begin_pass(&mut self) {
        self.has_held_claims = false;
    }

    /// Call it with each claim that only holds a name which the zone should have.
    pub fn restore(&mut self, claim: &mut Claim) {
        if self.is_under_way {
            claim.intent = Intent::Publish;
        } else {
            self.has_held_claims = true;
        }
    }

    /// The names that make the zone complete, if this pass can tell.
    pub fn wanted_names<'a>(&self, report: &'a Report) -> Option<&'a BTreeSet<Name>> {
        (report.is_read && !self.has_held_claims).then_some(&report.wanted_names)
    }

    /// Returns whether the next pass is due at once, to publish the held names.
    pub fn end_pass(&mut self, is_zone_complete: bool) -> bool {
        self.is_under_way = !is_zone_complete;
        self.is_under_way && self.has_held_claims
    }
}
