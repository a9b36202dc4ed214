//! Where a wildcard stops answering. A record at `api.v1.example.com` makes `v1.example.com` exist, and then
//! `*.example.com` answers neither for that name nor for any below it (RFC 4592).

use std::collections::{BTreeMap, BTreeSet};

use crate::{Listing, Name};

/// Every name that has a record, or has one below it.
pub(super) fn existing_names(listing: &Listing) -> BTreeSet<Name> {
    let mut names = BTreeSet::new();
    for set in listing.sets() {
        for name in std::iter::once(set.name.clone()).chain(set.name.ancestors()) {
            if !names.insert(name) {
                break;
            }
        }
    }
    names
}

/// For each wildcard, the names beside it that have no record of their own and still keep it from answering.
pub(crate) fn gaps(listing: &Listing) -> BTreeMap<Name, Vec<Name>> {
    let mut gaps: BTreeMap<Name, Vec<Name>> = BTreeMap::new();
    // No host's name starts with an underscore.
    let is_gap = |name: &Name| !name.as_str().starts_with('_') && listing.at(name).is_empty();
    for name in existing_names(listing).into_iter().filter(is_gap) {
        let wildcard = name.parent().map(|parent| parent.child("*"));
        if let Some(wildcard) = wildcard.filter(|wildcard| !listing.at(wildcard).is_empty()) {
            gaps.entry(wildcard).or_default().push(name);
        }
    }
    gaps
}
