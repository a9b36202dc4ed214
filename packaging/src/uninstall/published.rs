//! The published names that outlive an installation.
//!
//! Another release may have written the objects, so only the fields that decide the answer are read. Where even those
//! cannot be read, the name is reported as well: a name that is left behind unnoticed can be taken over.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::DynamicObject;
use portico_crds::{DeletionPolicy, ManagementPolicy, ZoneProvider, ZoneReference};
use portico_runtime::Key;
use serde::Deserialize;

#[derive(Deserialize)]
struct Zone {
    spec: ZoneSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ZoneSpec {
    provider: ZoneProvider,
    #[serde(default)]
    deletion_policy: DeletionPolicy,
}

#[derive(Deserialize)]
struct Record {
    spec: RecordSpec,
    #[serde(default)]
    status: RecordStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordSpec {
    dns_name: String,
    #[serde(default)]
    dns_management_policy: ManagementPolicy,
    deletion_policy: Option<DeletionPolicy>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RecordStatus {
    zones: Vec<RecordZone>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecordZone {
    dns_zone: ZoneReference,
}

#[derive(Debug, Default, PartialEq)]
pub struct StayingNames {
    pub certain: BTreeSet<String>,
    /// Each with the object that cannot be read.
    pub possible: BTreeSet<String>,
}

/// `removes_dns` says that an operator will delete the records that are not retained.
pub fn names_that_stay(zones: &[DynamicObject], records: &[DynamicObject], removes_dns: bool) -> StayingNames {
    let zones: BTreeMap<String, Option<Zone>> =
        zones.iter().map(|zone| (Key::of(&zone.metadata).name, Zone::deserialize(&zone.data).ok())).collect();
    let mut names = StayingNames::default();
    for record in records {
        let Ok(Record { spec, status }) = Record::deserialize(&record.data) else {
            names.possible.insert(format!("the name of DNSRecord {}", Key::of(&record.metadata)));
            continue;
        };
        if spec.dns_management_policy != ManagementPolicy::Managed {
            continue;
        }
        let name = spec.dns_name.trim_end_matches('.');
        let record_stays = !removes_dns || spec.deletion_policy == Some(DeletionPolicy::Retain);
        for (zone_name, zone) in status.zones.iter().filter_map(|entry| zones.get_key_value(&entry.dns_zone.id)) {
            let Some(Zone { spec: zone }) = zone else {
                names.possible.insert(format!("{name} in DNSZone {zone_name}"));
                continue;
            };
            if zone.provider.outlives_portico() && (record_stays || zone.deletion_policy == DeletionPolicy::Retain) {
                names.certain.insert(name.to_owned());
            }
        }
    }
    names
}
