//! `DNSReady`, for a listener, a route and a Gateway.

use portico_crds::{Condition, ConditionStatus, ConditionType, DNSRecord, Reason};
use portico_domain::Name;

const NAMES_IN_A_MESSAGE: usize = 5;

/// The parts of a `DNSReady` condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    pub status: ConditionStatus,
    pub reason: &'static str,
    pub message: String,
}

impl Readiness {
    pub fn is_because(&self, reason: Reason) -> bool {
        self.reason == reason.as_str()
    }
}

/// Sums up those of a Gateway's `records` that are for `hostname`, with OpenShift's reasons.
pub fn listener_dns_ready(hostname: &str, records: &[&DNSRecord]) -> Readiness {
    let readiness = |status, reason: Reason, message: &str| Readiness {
        status,
        reason: reason.as_str(),
        message: message.to_owned(),
    };
    let is_relevant = |record: &&&DNSRecord| {
        record.metadata.deletion_timestamp.is_none()
            && record.spec.dns_name.trim_end_matches('.').eq_ignore_ascii_case(hostname)
    };
    let mut records: Vec<&DNSRecord> = records.iter().filter(is_relevant).copied().collect();
    records.sort_by_key(|record| &record.metadata.name);
    let conditions: Vec<Option<&Condition>> = records.into_iter().map(published).collect();
    let with_status = |status| conditions.iter().flatten().find(|condition| condition.status == status);
    if let Err(error) = Name::parse(hostname) {
        readiness(ConditionStatus::False, Reason::RecordNotFound, &error.to_string())
    } else if conditions.is_empty() {
        let message = format!(
            "{hostname} has no DNSRecord. One is made once the Gateway has an address; for a ListenerSet, only if \
             the Gateway's parameters set dns.listenerSetHostnames."
        );
        readiness(ConditionStatus::False, Reason::RecordNotFound, &message)
    } else if let Some(failed) = with_status(ConditionStatus::False) {
        readiness(ConditionStatus::False, Reason::FailedZones, &format!("{}: {}", failed.reason, failed.message))
    } else if conditions.contains(&None) {
        readiness(ConditionStatus::Unknown, Reason::UnknownZones, &format!("{hostname} is being published."))
    } else if let Some(unknown) = with_status(ConditionStatus::Unknown) {
        readiness(
            ConditionStatus::Unknown,
            if unknown.reason == Reason::UnmanagedDNS { Reason::UnmanagedDNS } else { Reason::UnknownZones },
            &unknown.message,
        )
    } else {
        readiness(ConditionStatus::True, Reason::NoFailedZones, &format!("{hostname} is published."))
    }
}

/// The record's `Published` condition, if it describes the present spec.
fn published(record: &DNSRecord) -> Option<&Condition> {
    let condition = Condition::find(&record.status.as_ref()?.conditions, ConditionType::Published)?;
    (condition.observed_generation == record.metadata.generation).then_some(condition)
}

pub fn is_published(record: &DNSRecord) -> bool {
    published(record).is_some_and(Condition::is_true)
}

/// A route's condition, from that of each hostname which has one.
pub fn route_dns_ready(hostnames: &[(&str, Readiness)]) -> Option<Readiness> {
    let (_, worst) = hostnames
        .iter()
        .min_by_key(|(_, it)| (it.status != ConditionStatus::False, it.status == ConditionStatus::True))?;
    let alike = hostnames.iter().filter(|(_, it)| it.status == worst.status);
    let lines: Vec<String> = alike.map(|(hostname, it)| format!("{hostname}: {}", it.message)).collect();
    Some(Readiness { status: worst.status, reason: worst.reason, message: lines.join("\n") })
}

/// The Gateway's condition, from that of each hostname. Those of other namespaces are reported on their own objects.
pub fn gateway_dns_ready(hostnames: &[(&str, Readiness)], of_tenants: &[(&str, Readiness)]) -> Condition {
    for status in [ConditionStatus::False, ConditionStatus::Unknown] {
        let unready: Vec<_> = hostnames.iter().filter(|(_, readiness)| readiness.status == status).collect();
        if unready.is_empty() {
            continue;
        }
        let shown = unready.iter().take(NAMES_IN_A_MESSAGE);
        let mut lines: Vec<String> = shown.map(|(hostname, it)| format!("{hostname}: {}", it.message)).collect();
        if unready.len() > NAMES_IN_A_MESSAGE {
            lines.push(format!("And {} more; see the Gateway's DNSRecords.", unready.len() - NAMES_IN_A_MESSAGE));
        }
        let is_unmanaged = unready.iter().all(|(_, readiness)| readiness.is_because(Reason::UnmanagedDNS));
        let reason = if is_unmanaged { Reason::UnmanagedDNS } else { Reason::SomeListenersNotReady };
        return Condition::new(ConditionType::DNSReady, status, reason, lines.join("\n"));
    }
    let message = if !of_tenants.is_empty() {
        let failed = of_tenants.iter().filter(|(_, readiness)| readiness.status == ConditionStatus::False).count();
        format!(
            "Every hostname of this namespace is published. Hostnames of other namespaces that failed: {failed}; \
             their ListenerSets and routes have a DNSReady of their own."
        )
    } else if hostnames.is_empty() {
        "There is no hostname to publish.".to_owned()
    } else {
        "Every hostname is published.".to_owned()
    };
    Condition::new(ConditionType::DNSReady, true, Reason::AllListenersReady, message)
}
