//! What one pass over a zone found and did.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{Marker, Name, ProviderError, Refusal};

/// Where one claim stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClaimState {
    /// The zone holds the claim's records, and the provider has confirmed them.
    Published,
    /// The change is submitted, or waits its turn.
    Pending,
    /// The zone holds nothing for the claim, or the claim asks for nothing.
    Absent,
    Refused(Refusal),
    /// What a dry run would have done.
    Planned(Vec<String>),
    Failed(ProviderError),
    /// The zone has never been read, so nothing is known.
    Unread(ProviderError),
}

/// A change that was made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Written {
    pub name: Name,
    pub description: Vec<String>,
    /// It undid what somebody else had done to our records.
    pub repaired_drift: bool,
}

/// Calls to the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Calls {
    pub lists: u64,
    pub writes: u64,
    pub confirmations: u64,
    pub failures: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    /// One for each claim, in the order given.
    pub outcomes: Vec<ClaimState>,
    pub written: Vec<Written>,
    /// The changes that are still to be made.
    pub planned: Vec<String>,
    /// The names that have records once those changes are made, but for names that the provider has rejected.
    pub wanted_names: BTreeSet<Name>,
    pub orphans: Vec<Marker>,
    /// For a wildcard, the names that it does not answer for, only because there are records below them.
    pub wildcard_gaps: BTreeMap<Name, Vec<Name>>,
    /// The last change that the provider has not confirmed, for [`ZoneSync::resume`](crate::ZoneSync::resume).
    pub unconfirmed: Option<String>,
    /// Whether the zone has ever been read. Until then there is nothing to say of changes and orphans.
    pub is_read: bool,
    /// What keeps the whole zone from working.
    pub error: Option<ProviderError>,
    pub calls: Calls,
    /// When the next pass is due, unless the claims change sooner.
    pub retry_after: Duration,
}

impl Report {
    /// Whether nothing is left to write or to confirm.
    pub fn is_settled(&self) -> bool {
        self.error.is_none() && self.planned.is_empty() && !self.outcomes.contains(&ClaimState::Pending)
    }
}
