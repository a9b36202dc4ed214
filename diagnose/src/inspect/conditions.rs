//! The findings in a status.

use portico_routing::{Engine, ObjectId};
use serde_json::Value;

use super::Finding;
use crate::cluster::Json;

/// Of a status, or of one of its entries.
pub fn failures(holder: &Value) -> Vec<Finding> {
    let is_failure = |condition: &&Value| match condition.text("/type") {
        "Accepted" | "ResolvedRefs" | "Programmed" | "LoadBalancerReady" | "Ready" | "Published" | "Updated"
        | "SupportedVersion" => condition["status"] == "False",
        "PartiallyInvalid" | "Conflicted" => condition["status"] == "True",
        _ => false,
    };
    let failed: Vec<&Value> = holder.items("/conditions").iter().filter(is_failure).collect();
    // Where the cause is already told, `Programmed=False` only repeats it.
    let has_cause = failed.iter().any(|condition| condition["type"] != "Programmed");
    let mut findings: Vec<Finding> = Vec::new();
    for condition in failed.into_iter().filter(|condition| !has_cause || condition["type"] != "Programmed") {
        let finding = Finding::broken(condition.text("/reason"), condition.text("/message"));
        let is_passing =
            matches!(condition.text("/type"), "Updated" | "SupportedVersion") || finding.reason == "DryRun";
        if !findings.iter().any(|earlier| finding.message.ends_with(&earlier.message)) {
            findings.push(if is_passing { finding.softened() } else { finding });
        }
    }
    findings.extend(warnings(holder));
    findings
}

pub fn warnings(holder: &Value) -> impl Iterator<Item = Finding> {
    let is_warning =
        |it: &&Value| matches!(it.text("/type"), "Shadowed" | "ClientAddressHidden") && it["status"] == "True";
    let warnings = holder.items("/conditions").iter().filter(is_warning);
    warnings.map(|condition| Finding::warning(condition.text("/reason"), condition.text("/message")))
}

/// The status that the engine gives an object, in the API's form.
pub fn computed(engine: &Engine, id: &ObjectId) -> Value {
    engine.status(id).and_then(|status| serde_json::to_value(status).ok()).unwrap_or_default()
}

pub fn of_listener<'a>(status: &'a Value, name: &str) -> &'a Value {
    status.items("/listeners").iter().find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

/// A record's failures in each of its zones.
pub fn of_record(record: &Value) -> Vec<Finding> {
    let in_zone = |zone: &Value| {
        let name = format!("DNSZone {}", zone.text("/dnsZone/id"));
        failures(zone).into_iter().map(move |it| it.about(&name))
    };
    let findings: Vec<_> = record.items("/status/zones").iter().flat_map(in_zone).collect();
    if findings.is_empty() { failures(&record["status"]) } else { findings }
}

pub fn describe_record(record: &Value) -> String {
    let zones: Vec<_> = record.items("/status/zones").iter().map(|zone| zone.text("/dnsZone/id")).collect();
    let place = if zones.is_empty() { "no DNSZone".to_owned() } else { format!("DNSZone {}", zones.join(", ")) };
    let (name, record_type) = (record.text("/spec/dnsName"), record.text("/spec/recordType"));
    format!("{name} {record_type} {}, in {place}", record.texts("/spec/targets").join(", "))
}

pub fn is_unmanaged(record: &Value) -> bool {
    record["spec"]["dnsManagementPolicy"] == "Unmanaged" || record.items("/status/zones").is_empty()
}
