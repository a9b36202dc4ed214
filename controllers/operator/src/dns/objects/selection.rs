//! Which records go to which zones.

use std::sync::Arc;

use portico_crds::Visibility;
use portico_dns::Name;
use portico_runtime::Key;

use super::{Record, Zone};

/// All of an installation's zones.
pub struct Zones(pub Vec<Arc<Zone>>);

impl Zones {
    /// The zones that fit `name` best. Of two that would write the same hosted zone, only the older counts.
    pub fn select(&self, name: &Name, visibility: Visibility) -> Vec<&Arc<Zone>> {
        let best = self.0.iter().filter_map(|zone| zone.specificity(name, visibility)).max();
        let fitting: Vec<_> =
            self.0.iter().filter(|zone| best.is_some() && zone.specificity(name, visibility) == best).collect();
        let duplicates = |zone: &Zone, other: &Zone| {
            zone.provider().is_external()
                && zone.spec.provider == other.spec.provider
                && (other.created, &other.key) < (zone.created, &zone.key)
        };
        fitting.iter().copied().filter(|zone| !fitting.iter().any(|other| duplicates(zone, other))).collect()
    }

    /// An older DNSZone that writes the same real zone with the other visibility.
    pub fn conflicting(&self, zone: &Zone) -> Option<&Key> {
        let view = zone.provider().view()?;
        let conflicts = |other: &&Arc<Zone>| {
            other.spec.visibility != zone.spec.visibility
                && (other.created, &other.key) < (zone.created, &zone.key)
                && other.domain == zone.domain
                && other.provider().view().as_ref() == Some(&view)
        };
        self.0.iter().find(conflicts).map(|older| &older.key)
    }

    pub fn of(&self, record: &Record) -> Vec<&Arc<Zone>> {
        record.name.as_ref().map(|name| self.select(name, record.api.spec.visibility)).unwrap_or_default()
    }

    pub fn is_selected(&self, record: &Record, zone: &Zone) -> bool {
        self.of(record).iter().any(|selected| selected.key == zone.key)
    }

    /// Whether `zone` would get the record, were it not for a zone below it.
    pub fn is_above(&self, record: &Record, zone: &Zone) -> bool {
        let covers =
            record.name.as_ref().is_ok_and(|name| zone.specificity(name, record.api.spec.visibility).is_some());
        if !covers || self.of(record).iter().any(|selected| selected.domain == zone.domain) {
            return false;
        }
        Self(self.0.iter().filter(|other| other.domain == zone.domain).cloned().collect()).is_selected(record, zone)
    }

    /// Whether `name`, though found in `zone`, is looked after by another DNSZone for the same domain.
    pub fn leaves_to_sibling(&self, name: &Name, zone: &Zone) -> bool {
        let selected = self.select(name, zone.spec.visibility);
        selected.iter().all(|other| other.key != zone.key) && selected.iter().any(|other| other.domain == zone.domain)
    }
}
