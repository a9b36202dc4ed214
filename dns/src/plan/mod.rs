//! Decides who gets each name and what has to change, for every provider alike. It does no I/O.

mod claim;
mod contest;
mod site;
mod steps;
pub(crate) mod wildcard;

use std::{collections::BTreeMap, time::Duration};

pub use claim::{Claim, Intent, Refusal};
use contest::Contest;

use crate::{Change, Listing, Marker, Name, OwnerId, Provider, RecordSet, RecordType, marker::MARKER_LABEL};

/// The administrator's rules for one zone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ZoneOptions {
    pub domain: Name,
    pub owner: OwnerId,
    /// Whether a tenant may publish a name for which somebody else's wildcard answers.
    pub share_wildcards: bool,
    /// Names whose present records may be replaced, each with the one namespace that may do so.
    pub take_over: BTreeMap<Name, String>,
    /// Whether the provider lists foreign records too. Otherwise nobody can tell whether a wildcard answers for a name.
    pub is_listed_whole: bool,
    /// Plan, but never write.
    pub dry_run: bool,
    /// How often the zone is read to find drift.
    pub drift_check: Duration,
}

impl ZoneOptions {
    pub fn new(domain: Name, owner: OwnerId) -> Self {
        Self {
            domain,
            owner,
            share_wildcards: false,
            take_over: BTreeMap::new(),
            is_listed_whole: true,
            dry_run: false,
            drift_check: Duration::from_secs(60),
        }
    }
}

/// What is decided about one claim.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The claim is published once the update for its name, if there is one, has been made.
    Publish,
    /// This wildcard of the same claimant answers for the name, and a record of its own would cut a gap in it.
    Covered(Name),
    /// The claim has nothing in the zone once the update for its name, if there is one, has been made.
    Release,
    Refused(Refusal),
    /// The claim asks for nothing, or gives up a name that it never had.
    Ignore,
}

/// The changes to one name, in an order that is safe to stop at any point.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Update {
    /// The sets that will be ours afterwards.
    pub goal: Vec<RecordSet>,
    pub changes: Vec<Change>,
    /// The name is new to the tenant, so the decision rests on what else the zone holds.
    pub acquires: bool,
}

impl Update {
    /// The changes that people care about: all but those to the marker, unless there are no others.
    pub fn describe(&self, name: &Name) -> Vec<String> {
        let is_marker = |it: &Name| it.as_str().split('.').nth(1) == Some(MARKER_LABEL);
        let writes = self.changes.iter().filter(|change| !matches!(change, Change::Expect(_)));
        let records = writes.filter(|change| !is_marker(&change.subject().name));
        let lines: Vec<String> = records.map(Change::to_string).collect();
        if lines.is_empty() { vec![format!("update the ownership marker of {name}")] } else { lines }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// One for each claim, in the order given.
    pub verdicts: Vec<Verdict>,
    pub updates: BTreeMap<Name, Update>,
    /// Our markers of names that nobody claims. They are reported, never deleted: the claim may only be missing.
    pub orphans: Vec<Marker>,
}

/// Compares `claims` with the zone. Only what a claim names is ever changed.
pub fn plan(claims: &[Claim], listing: &Listing, options: &ZoneOptions, provider: &dyn Provider) -> Plan {
    let mut by_name: BTreeMap<&Name, Vec<(usize, &Claim)>> = BTreeMap::new();
    for (index, claim) in claims.iter().enumerate() {
        by_name.entry(&claim.name).or_default().push((index, claim));
    }
    let mut orphans: Vec<Marker> = our_markers(listing, options).filter(|it| !by_name.contains_key(&it.name)).collect();
    orphans.sort_by(|left, right| left.name.cmp(&right.name));

    // A wildcard is settled before any name that it could answer for.
    let mut names: Vec<_> = by_name.into_iter().collect();
    names.sort_by_cached_key(|(name, _)| (name.as_str().matches('.').count(), !name.is_wildcard()));
    let plan = Plan { verdicts: vec![Verdict::Ignore; claims.len()], updates: BTreeMap::new(), orphans };
    let mut contest = Contest::new(listing, options, provider, plan);
    for (name, mut claims) in names {
        claims.sort_by_key(|&(_, claim)| claim.rank());
        contest.settle(name, &claims);
    }
    contest.plan
}

fn our_markers(listing: &Listing, options: &ZoneOptions) -> impl Iterator<Item = Marker> {
    listing.sets().filter(|set| set.record_type == RecordType::Txt).filter_map(|set| {
        site::sole_marker(set).filter(|marker| {
            marker.owner == options.owner && Marker::location(&marker.name, &options.domain) == set.name
        })
    })
}
