//! What tenants ask of a zone, and the answers that they get.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::{Marker, Name, Provider, RecordSet, RecordType, marker::MARKER_LABEL};

/// The longest TTL that DNS can carry.
const MAX_TTL: u32 = i32::MAX.unsigned_abs();

/// One wish for one name and record type.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Claim {
    /// The tenant.
    pub namespace: String,
    /// The namespace that makes the claim on the tenant's behalf, if that is another.
    pub via: Option<String>,
    /// Who in the [`publisher`](Self::publisher)'s namespace wants the name. One claimant's A and AAAA claims are published together.
    pub claimant: String,
    /// The claim's own name, unique in that namespace.
    pub id: String,
    /// Seconds since the epoch.
    pub created: i64,
    pub name: Name,
    pub record_type: RecordType,
    pub targets: Vec<String>,
    pub ttl: u32,
    pub intent: Intent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Intent {
    Publish,
    /// The claim is really gone, so what was published for it is to be deleted.
    Release,
    /// The zone does not admit the tenant. What it published stays, until an admitted claim wants the name.
    Denied,
    /// People look after the name. What was published stays, and no other tenant gets it.
    Unmanaged,
}

/// Why a claim is not published.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    InUse(String),
    #[error("{0}")]
    UnderWildcard(String),
    #[error("{0}")]
    Invalid(String),
}

impl Claim {
    /// The namespace that the claim is in.
    pub fn publisher(&self) -> &str {
        self.via.as_deref().unwrap_or(&self.namespace)
    }

    pub(super) fn has_claimant_of(&self, other: &Self) -> bool {
        (self.publisher(), &self.claimant) == (other.publisher(), &other.claimant)
    }

    /// Whether what the marker stands for is the claim's to change. A publisher keeps its names when they pass from
    /// one of its tenants to another, or to itself.
    pub(super) fn answers_to(&self, marker: &Marker) -> bool {
        self.namespace == marker.namespace || self.publisher() == marker.publisher()
    }

    /// Of two claims the one with the lower rank wins.
    pub(super) fn rank(&self) -> (i64, &str, &str, &str) {
        (self.created, self.publisher(), &self.claimant, &self.id)
    }

    /// The sets that would publish the claim, exactly as `provider` stores them.
    pub(super) fn render(&self, zone: &Name, provider: &dyn Provider) -> Result<Vec<RecordSet>, Refusal> {
        let invalid = |cause: String| Err(Refusal::Invalid(cause));
        let name = &self.name;
        if !name.is_within(zone) {
            return invalid(format!("dnsName: {name} is outside the zone {zone}"));
        }
        if name.is_within(&zone.child(MARKER_LABEL)) {
            return invalid(format!("dnsName: names under {MARKER_LABEL}.{zone} are reserved for ownership markers"));
        }
        if self.ttl > MAX_TTL {
            return invalid(format!("recordTTL: {} is more than {MAX_TTL}", self.ttl));
        }
        let misfit = match (&self.record_type, self.targets.as_slice()) {
            (_, []) => return invalid("targets: there is none".into()),
            (RecordType::A, targets) => targets.iter().find(|target| target.parse::<Ipv4Addr>().is_err()),
            (RecordType::Aaaa, targets) => targets.iter().find(|target| target.parse::<Ipv6Addr>().is_err()),
            (RecordType::Cname, [target]) => {
                let target = Name::parse(target).map_err(|error| Refusal::Invalid(format!("targets: {error}")))?;
                if target.is_wildcard() || target == *name || target.as_str().parse::<Ipv4Addr>().is_ok() {
                    return invalid(format!("targets: a CNAME at {name} cannot point at {target}"));
                }
                if let Some(aliases) = provider.alias(name, &target) {
                    return Ok(aliases);
                }
                if name == zone {
                    return invalid(format!(
                        "{name} is the zone's apex, where DNS allows no CNAME, and the provider has no alias record \
                         for {target}; use a load balancer with an IP address, or a name below the apex"
                    ));
                }
                None
            }
            (RecordType::Cname, _) => return invalid("targets: a CNAME has exactly one".into()),
            (other, _) => return invalid(format!("recordType: {other} is not A, AAAA or CNAME")),
        };
        if let Some(target) = misfit {
            return invalid(format!("targets: {target:?} is not an address for an {} record", self.record_type));
        }
        Ok(vec![RecordSet::new(name.clone(), self.record_type.clone(), provider.ttl(self.ttl), &self.targets)])
    }
}
