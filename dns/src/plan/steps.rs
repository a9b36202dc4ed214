//! The writes that take one name from what it holds to what it should hold.

use std::collections::BTreeSet;

use super::site::{Site, filtered, is_external_dns};
use crate::{Batching, Change, MARKER_TTL, Marker, Provider, RecordSet, ZoneOptions, marker::fingerprint};

/// What a name should hold, and for whom.
pub(super) struct Goal {
    pub namespace: String,
    pub via: Option<String>,
    pub sets: Vec<RecordSet>,
    pub granted: bool,
    /// Replace other owners' records and markers.
    pub seize: bool,
}

pub(super) fn steps(site: &Site<'_>, goal: &Goal, options: &ZoneOptions, provider: &dyn Provider) -> Vec<Change> {
    let mut current = site.owned.clone();
    let mut records = Vec::new();
    if goal.seize {
        current.extend(site.foreign_traffic());
        // With its markers left in place, external-dns would delete our records as its own.
        records.extend(site.external_dns.iter().filter_map(|set| disown(set)));
    }
    let wanted = |old: &RecordSet| goal.sets.iter().any(|new| new.record_type == old.record_type);
    records.extend(current.iter().filter(|old| !wanted(old)).map(|&old| Change::Delete(old.clone())));
    for new in &goal.sets {
        match current.iter().find(|old| old.record_type == new.record_type) {
            None => records.push(Change::Create(new.clone())),
            Some(old) if old.data == new.data => {}
            Some(&old) => records.push(Change::Replace { old: old.clone(), new: new.clone() }),
        }
    }

    let settled = Marker {
        owner: options.owner.clone(),
        namespace: goal.namespace.clone(),
        via: goal.via.clone(),
        name: site.name.clone(),
        types: goal.sets.iter().map(|set| set.record_type.clone()).collect(),
        pending: BTreeSet::new(),
        granted: goal.granted,
    };
    let mut marker = MarkerWriter {
        stored: site.marker_set.cloned(),
        content: site.marker.clone(),
        options,
        ttl: provider.ttl(MARKER_TTL),
    };
    let last = (!goal.sets.is_empty()).then(|| settled.clone());
    // A set known only by its fingerprint is checked once more before the marker vouches for it outright.
    let is_held = |set: &RecordSet| site.marker.as_ref().is_some_and(|it| it.types.contains(&set.record_type));
    let is_untouched = |set: &RecordSet| !records.iter().any(|it| it.subject().record_type == set.record_type);
    let is_single = matches!(provider.batching(), Batching::Single { .. });
    let promoted = site.owned.iter().filter(|set| !is_held(set) && wanted(set) && (is_single || is_untouched(set)));
    let checks: Vec<Change> = promoted.map(|&set| Change::Expect(set.clone())).collect();
    if records.is_empty() {
        return checks.into_iter().chain(marker.write(last)).collect();
    }
    // The marker is checked or written before any record, so that nothing is written to a name that has just changed hands.
    let guard = site.marker_set.cloned().map(Change::Expect);
    if !is_single {
        return checks.into_iter().chain(marker.write(last).or(guard)).chain(records).collect();
    }

    // Some providers write a set one value at a time, and half a set would not match its fingerprint. So a set has a
    // single value whenever the marker knows it by fingerprint.
    let (mut shrink, mut grow) = (Vec::new(), Vec::new());
    for change in &mut records {
        let Some(one) = first_of_several(change.subject()) else { continue };
        match change {
            Change::Delete(set) if site.owned.contains(&&*set) => {
                shrink.push(Change::Replace { old: std::mem::replace(set, one.clone()), new: one });
            }
            Change::Create(set) => grow.push(Change::Replace { new: std::mem::replace(set, one.clone()), old: one }),
            _ => {}
        }
    }
    let announcement = marker.write(Some(in_flight(settled, &records)));
    let guard = if announcement.is_none() || !shrink.is_empty() { guard } else { None };
    let preparation = checks.into_iter().chain(guard).chain(shrink).chain(announcement);
    preparation.chain(records).chain(marker.write(last)).chain(grow).collect()
}

fn first_of_several(set: &RecordSet) -> Option<RecordSet> {
    if set.values().count() < 2 {
        return None;
    }
    let first = set.values().next()?;
    filtered(set, |value| value == first)
}

/// The marker that is true at every point between the separate calls that make `changes`.
fn in_flight(mut marker: Marker, changes: &[Change]) -> Marker {
    for change in changes {
        if let Change::Create(set) | Change::Delete(set) = change
            && set.record_type.directs_traffic()
        {
            marker.types.remove(&set.record_type);
            marker.pending.insert(fingerprint(set));
        }
    }
    marker
}

fn disown(set: &RecordSet) -> Option<Change> {
    match filtered(set, |value| !is_external_dns(value)) {
        Some(new) => Some(Change::Replace { old: set.clone(), new }),
        None => set.ttl().map(|_| Change::Delete(set.clone())),
    }
}

/// Where writes are not conditional, two installations can both add a marker. This takes back ours, provided that it
/// does not stand for any record yet.
pub(super) fn withdraw_from_tie(site: &Site<'_>, options: &ZoneOptions) -> Option<Change> {
    if site.marker.is_some() {
        return None;
    }
    let old = site.marker_set?;
    let is_ours = |value: &str| Marker::parse(value).is_some_and(|it| it.owner == options.owner && it.types.is_empty());
    let new = filtered(old, |value| !is_ours(value)).filter(|new| new.data != old.data)?;
    Some(Change::Replace { old: old.clone(), new })
}

struct MarkerWriter<'a> {
    stored: Option<RecordSet>,
    content: Option<Marker>,
    options: &'a ZoneOptions,
    ttl: u32,
}

impl MarkerWriter<'_> {
    fn write(&mut self, content: Option<Marker>) -> Option<Change> {
        if content == self.content {
            return None;
        }
        let new = content.as_ref().map(|marker| marker.to_record_set(&self.options.domain, self.ttl));
        self.content = content;
        match (std::mem::replace(&mut self.stored, new.clone()), new) {
            (None, new) => new.map(Change::Create),
            (Some(old), None) => Some(Change::Delete(old)),
            (Some(old), Some(new)) => Some(Change::Replace { old, new }),
        }
    }
}
