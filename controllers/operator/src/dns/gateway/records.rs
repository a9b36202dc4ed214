//! The DNSRecords that a Gateway should have.

use std::collections::BTreeMap;
use std::net::IpAddr;

use portico_common::names;
use portico_crds::{DEFAULT_RECORD_TTL, DNSRecordSpec, DNSRecordType, DnsParameters, ManagementPolicy, Visibility};
use portico_dns::Name;

use super::hostnames::Hostname;
use crate::dns::objects::{Record, Zones};
use crate::dns::state::release::is_interim;
use crate::objects::Address;

/// The record types and targets for a Gateway's addresses: every IP, or else a CNAME to its first hostname.
fn targets(addresses: &[Address]) -> Vec<(DNSRecordType, Vec<String>)> {
    let mut ips: Vec<IpAddr> = addresses.iter().filter_map(|address| address.value.parse().ok()).collect();
    ips.sort();
    ips.dedup();
    if ips.is_empty() {
        let hostname = addresses.iter().filter(|address| address.r#type == "Hostname").map(|it| &it.value).min();
        return hostname.map(|hostname| (DNSRecordType::Cname, vec![hostname.clone()])).into_iter().collect();
    }
    let family = |is_v4: bool| ips.iter().filter(|ip| ip.is_ipv4() == is_v4).map(IpAddr::to_string).collect::<Vec<_>>();
    let both = [(DNSRecordType::A, family(true)), (DNSRecordType::Aaaa, family(false))];
    both.into_iter().filter(|(_, targets)| !targets.is_empty()).collect()
}

/// Whether to write `spec` only once the parameters behind it are known to be current. A name or an internal address
/// that outdated parameters sent to a public zone could not be made secret again.
pub fn needs_current_parameters(
    name: &str,
    spec: &DNSRecordSpec,
    existing: Option<&DNSRecordSpec>,
    is_internal: bool,
) -> bool {
    let is_new = existing.is_none_or(|it| it.dns_management_policy != spec.dns_management_policy);
    let has_new_targets = existing.is_none_or(|it| it.targets != spec.targets);
    (is_new && !is_interim(name)) || (has_new_targets && is_internal && spec.visibility == Visibility::Public)
}

/// Everything that decides a Gateway's records.
pub struct RecordInputs<'a> {
    pub controller_name: &'a str,
    pub gateway_name: &'a str,
    pub addresses: &'a [Address],
    pub zones: &'a Zones,
    /// The Gateway's records by name, but for those that are being deleted.
    pub existing: &'a BTreeMap<&'a str, &'a Record>,
}

impl RecordInputs<'_> {
    /// The records by name, in the order in which to write them.
    pub fn desired_records(
        &self,
        hostnames: &BTreeMap<String, Hostname>,
        parameters: &DnsParameters,
        visibilities: &[Visibility],
    ) -> Vec<(String, DNSRecordSpec)> {
        let mut records = Vec::new();
        for (hostname, &Hostname { is_served, .. }) in hostnames {
            // Gateway API admits labels that are too long for DNS. The listener's status says so.
            let Ok(name) = Name::parse(hostname) else { continue };
            let is_shadowed = parameters.visibility.is_none()
                && visibilities == [Visibility::Public]
                && self.zones.select(&name, Visibility::Private).iter().any(|zone| zone.spec.shadows_public);
            let visibilities: &[Visibility] = if !is_shadowed {
                visibilities
            } else if self.zones.select(&name, Visibility::Public).is_empty() {
                &[Visibility::Private]
            } else {
                &[Visibility::Public, Visibility::Private]
            };
            for &visibility in visibilities {
                let is_covered = !self.zones.select(&name, visibility).is_empty();
                let policy = parameters.management_policy.unwrap_or_default();
                let template = DNSRecordSpec {
                    controller_name: self.controller_name.to_owned(),
                    dns_name: format!("{hostname}."),
                    targets: Vec::new(),
                    record_type: DNSRecordType::A,
                    record_ttl: parameters.ttl.map_or(DEFAULT_RECORD_TTL, i64::from),
                    dns_management_policy: if is_covered { policy } else { ManagementPolicy::Unmanaged },
                    visibility,
                    deletion_policy: Some(parameters.deletion_policy.unwrap_or_default()),
                    published_for: None,
                };
                if is_served || self.existing.contains_key(record_names(self.gateway_name, &template)[0].as_str()) {
                    records.extend(self.with_targets(&template));
                }
            }
        }
        records
    }

    /// While a Gateway's parameters are invalid, its records stay as they are and only follow its address.
    pub fn records_without_parameters(&self) -> Vec<(String, DNSRecordSpec)> {
        let main = self
            .existing
            .iter()
            .filter(|(name, record)| record_names(self.gateway_name, &record.api.spec)[0] == **name);
        let follow = |record: &Record| {
            // A second record would be made without the field that could not be read.
            let addresses = if record.fault.is_some() { &[] } else { self.addresses };
            Self { addresses, ..*self }.with_targets(&record.api.spec)
        };
        main.flat_map(|(_, record)| follow(record)).collect()
    }

    /// Points `template` at the Gateway's addresses. A Gateway that has lost them keeps the targets that it had.
    fn with_targets(&self, template: &DNSRecordSpec) -> Vec<(String, DNSRecordSpec)> {
        let names = record_names(self.gateway_name, template);
        let existing = names.each_ref().map(|name| self.existing.get(name.as_str()).map(|record| &record.api.spec));
        let mut targets: Vec<_> = targets(self.addresses).into_iter().map(Some).collect();
        if targets.is_empty() {
            targets.extend(existing.map(|spec| spec.map(|spec| (spec.record_type, spec.targets.clone()))));
        }
        let named = names.into_iter().zip(targets).filter_map(|(name, target)| {
            let (record_type, targets) = target?;
            Some((name, DNSRecordSpec { record_type, targets, ..template.clone() }))
        });
        let mut records: Vec<_> = named.collect();
        // The second record must stand ready before the main one stops being the AAAA record.
        if existing[0].is_some_and(|main| main.record_type == DNSRecordType::Aaaa) {
            records.reverse();
        }
        records
    }
}

/// The main record changes its type in place, and so keeps its age, by which it holds the name. The second is for
/// the AAAA record beside an A record.
pub(super) fn record_names(gateway_name: &str, spec: &DNSRecordSpec) -> [String; 2] {
    let hostname = spec.dns_name.trim_end_matches('.').replacen('*', "wildcard", 1);
    let visibility = if spec.visibility == Visibility::Private { "private" } else { "public" };
    let readable = names::hashed(&[gateway_name, &hostname]);
    let stem = readable.rsplit_once('-').map_or("", |(stem, _)| stem);
    let main = format!("{stem}-{}", names::hash(&[gateway_name, &spec.dns_name, visibility]));
    [main.clone(), format!("{main}-aaaa")]
}
