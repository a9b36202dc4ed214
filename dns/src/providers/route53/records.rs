//! Record sets to and from the SDK's types.

use aws_sdk_route53::{
    error::BuildError,
    types::{self, AliasTarget, ChangeAction, ChangeBatch, ResourceRecord, ResourceRecordSet},
};

use crate::{
    Change, ErrorKind, Name, ProviderError, RecordData, RecordSet, RecordType,
    providers::cloud::{from_zone_file, stored_values, zone_file_values},
};

pub fn read(listed: ResourceRecordSet) -> RecordSet {
    let name = Name::listed(&listed.name.replace("\\052", "*"));
    let record_type = RecordType::parse(listed.r#type.as_str());
    // Every routing policy needs a set identifier.
    if listed.set_identifier.or(listed.health_check_id).or(listed.traffic_policy_instance_id).is_some() {
        return RecordSet::opaque(name, record_type);
    }
    if let Some(alias) = listed.alias_target {
        let data = RecordData::Alias {
            target: Name::listed(&alias.dns_name),
            zone: alias.hosted_zone_id,
            evaluate_health: alias.evaluate_target_health,
        };
        return RecordSet { name, record_type, data, version: None };
    }
    let values = listed.resource_records.into_iter().flatten().map(|record| record.value).collect();
    match listed.ttl.and_then(|ttl| u32::try_from(ttl).ok()) {
        Some(ttl) => from_zone_file(name, record_type, ttl, values),
        None => RecordSet::opaque(name, record_type),
    }
}

/// All deletions, then all creations.
pub fn batch(changes: &[Change]) -> Result<ChangeBatch, ProviderError> {
    let deletions =
        changes.iter().filter_map(Change::before).map(|set| (ChangeAction::Delete, set, stored_values(set)));
    let creations =
        changes.iter().filter_map(Change::after).map(|set| (ChangeAction::Create, set, zone_file_values(set)));
    let change = |(action, set, values): (ChangeAction, &RecordSet, Vec<String>)| {
        types::Change::builder().action(action).resource_record_set(write(set, values)?).build()
    };
    let changes: Result<Vec<_>, BuildError> = deletions.chain(creations).map(change).collect();
    changes
        .and_then(|changes| ChangeBatch::builder().set_changes(Some(changes)).build())
        .map_err(|error| ProviderError::new(ErrorKind::Permanent, error.to_string()))
}

fn write(set: &RecordSet, values: Vec<String>) -> Result<ResourceRecordSet, BuildError> {
    let builder = ResourceRecordSet::builder().name(set.name.fqdn()).r#type(set.record_type.as_str().into());
    match &set.data {
        RecordData::Values { ttl, .. } => {
            let records = values.into_iter().map(|value| ResourceRecord::builder().value(value).build());
            builder.ttl(i64::from(*ttl)).set_resource_records(Some(records.collect::<Result<_, _>>()?)).build()
        }
        RecordData::Alias { target, zone, evaluate_health } => {
            let alias = AliasTarget::builder().dns_name(target.fqdn()).hosted_zone_id(zone);
            builder.alias_target(alias.evaluate_target_health(*evaluate_health).build()?).build()
        }
        RecordData::Opaque => Err(BuildError::other(format!("{set} cannot be written"))),
    }
}
