//! What a zone holds at one name, and whose it is.

use crate::{Claim, Listing, Marker, Name, RecordData, RecordSet, RecordType, ZoneOptions};

const EXTERNAL_DNS_HERITAGE: &str = "heritage=external-dns";

pub(super) struct Site<'a> {
    pub name: &'a Name,
    /// The set at the marker's location, whoever wrote it.
    pub marker_set: Option<&'a RecordSet>,
    /// The marker, if it is this installation's.
    pub marker: Option<Marker>,
    pub owned: Vec<&'a RecordSet>,
    /// Every other set at the name, of any type.
    pub foreign: Vec<&'a RecordSet>,
    /// The TXT sets with which external-dns claims the name.
    pub external_dns: Vec<&'a RecordSet>,
}

impl<'a> Site<'a> {
    pub fn survey(name: &'a Name, listing: &'a Listing, options: &ZoneOptions) -> Self {
        let marker_set = listing.get(&Marker::location(name, &options.domain), &RecordType::Txt);
        let marker = marker_set.and_then(sole_marker).filter(|it| it.owner == options.owner && it.name == *name);
        let (owned, foreign) =
            listing.at(name).iter().partition(|set| marker.as_ref().is_some_and(|it| it.covers(set)));
        Self { name, marker_set, marker, owned, foreign, external_dns: external_dns_markers(name, listing) }
    }

    /// The namespace for which this installation has records here.
    pub fn holder(&self) -> Option<&str> {
        let marker = self.marker.as_ref().filter(|marker| !marker.types.is_empty() || !self.owned.is_empty());
        marker.map(|marker| marker.namespace.as_str())
    }

    /// Whether this installation has records here that are the claim's to change.
    pub fn is_held_for(&self, claim: &Claim) -> bool {
        self.holder().is_some() && self.marker.as_ref().is_some_and(|marker| claim.answers_to(marker))
    }

    pub fn foreign_traffic(&self) -> impl Iterator<Item = &'a RecordSet> {
        self.foreign.iter().copied().filter(|set| set.record_type.directs_traffic())
    }

    /// Says who else has the name, if anyone does.
    pub fn foreign_owner(&self) -> Option<String> {
        let name = self.name;
        if self.holder().is_some() {
            None
        } else if let (Some(set), None) = (self.marker_set, &self.marker) {
            Some(match sole_marker(set) {
                Some(marker) => format!("{name} belongs to another Portico installation (owner ID {})", marker.owner),
                None => format!("{name} has an ownership marker, {}, that is not this installation's", set.name),
            })
        } else if let Some(set) = self.external_dns.first() {
            Some(format!("{name} belongs to external-dns, according to the TXT record {}", set.name))
        } else {
            let set = self.foreign_traffic().next()?;
            Some(format!("{name} already has a record of type {} that Portico does not own", set.record_type))
        }
    }
}

pub(super) fn sole_marker(set: &RecordSet) -> Option<Marker> {
    let mut values = set.values();
    let first = values.next()?;
    values.next().is_none().then(|| Marker::parse(first))?
}

/// Looks where external-dns puts its markers by default: at the name, and with the type in front of it.
fn external_dns_markers<'a>(name: &Name, listing: &'a Listing) -> Vec<&'a RecordSet> {
    let prefixed = ["a", "aaaa", "cname"].map(|prefix| Name::listed(&format!("{prefix}-{name}")));
    // Beside records of its own, a TXT at `a-www` is the marker of `a-www`, not of `www`.
    let unambiguous = prefixed.iter().filter(|it| !listing.at(it).iter().any(|set| set.record_type.directs_traffic()));
    std::iter::once(name)
        .chain(unambiguous)
        .filter_map(|location| listing.get(location, &RecordType::Txt))
        .filter(|set| set.values().any(is_external_dns))
        .collect()
}

pub(super) fn is_external_dns(value: &str) -> bool {
    value.trim_start_matches('"').starts_with(EXTERNAL_DNS_HERITAGE)
}

/// `set` with only the values that `keep` accepts, unless none is left.
pub(super) fn filtered(set: &RecordSet, keep: impl Fn(&str) -> bool) -> Option<RecordSet> {
    let RecordData::Values { ttl, .. } = set.data else { return None };
    let values: Vec<&str> = set.values().filter(|value| keep(value)).collect();
    (!values.is_empty()).then(|| RecordSet::new(set.name.clone(), set.record_type.clone(), ttl, values))
}

/// Says why nothing published at `name` in this zone would ever be served, if that is so.
pub(super) fn occlusion(name: &Name, listing: &Listing, zone: &Name) -> Option<String> {
    let mut path = std::iter::once(name.clone()).chain(name.ancestors()).take_while(|it| it.is_within(zone));
    path.find_map(|step| {
        let cut = listing.at(&step).iter().find(|set| match set.record_type.as_str() {
            "NS" => step != *zone,
            "DNAME" => step != *name,
            _ => false,
        })?;
        Some(format!("the {} record at {step} hands {name} to another zone; add a DNSZone for that", cut.record_type))
    })
}
