//! What a DNSRecord says about itself.

use portico_crds::{DNSRecord, DNSRecordType, ManagementPolicy};

use super::{Finding, conditions};

pub fn zone_names(record: &DNSRecord) -> Vec<&str> {
    record.status.iter().flat_map(|status| &status.zones).map(|zone| zone.dns_zone.id.as_str()).collect()
}

/// The record's failures in each of its zones, or else its own.
pub fn failures(record: &DNSRecord) -> Vec<Finding> {
    let Some(status) = &record.status else { return Vec::new() };
    let mut findings = Vec::new();
    for zone in &status.zones {
        for finding in conditions::failures(&zone.conditions) {
            findings.push(finding.about(format!("DNSZone {}", zone.dns_zone.id)));
        }
    }
    if findings.is_empty() { conditions::failures(&status.conditions) } else { findings }
}

pub fn describe(record: &DNSRecord) -> String {
    let zones = zone_names(record);
    let place = if zones.is_empty() { "no DNSZone".to_owned() } else { format!("DNSZone {}", zones.join(", ")) };
    let record_type = match record.spec.record_type {
        DNSRecordType::A => "A",
        DNSRecordType::Aaaa => "AAAA",
        DNSRecordType::Cname => "CNAME",
    };
    format!("{} {record_type} {}, in {place}", record.spec.dns_name, record.spec.targets.join(", "))
}

pub fn is_unmanaged(record: &DNSRecord) -> bool {
    record.spec.dns_management_policy == ManagementPolicy::Unmanaged || zone_names(record).is_empty()
}
