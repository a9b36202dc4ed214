//! The findings in a list of conditions.

use portico_crds::{Condition, ConditionStatus, ConditionType, Reason};

use super::Finding;

fn is_failure(condition: &Condition) -> bool {
    use ConditionType::*;
    match ConditionType::parse(&condition.type_) {
        Some(Accepted | ResolvedRefs | Programmed | LoadBalancerReady | Ready | Published | Updated)
        | Some(SupportedVersion) => condition.status == ConditionStatus::False,
        Some(PartiallyInvalid | Conflicted) => condition.is_true(),
        _ => false,
    }
}

/// Whether traffic is served in spite of this failure.
fn is_harmless(failure: &Condition) -> bool {
    failure.type_ == ConditionType::Updated
        || failure.type_ == ConditionType::SupportedVersion
        || failure.reason == Reason::DryRun
}

/// The failures, and then the warnings.
pub fn failures(conditions: &[Condition]) -> Vec<Finding> {
    let mut failed: Vec<&Condition> = conditions.iter().filter(|condition| is_failure(condition)).collect();
    // Where the cause is already told, `Programmed=False` only repeats it.
    if failed.iter().any(|condition| condition.type_ != ConditionType::Programmed) {
        failed.retain(|condition| condition.type_ != ConditionType::Programmed);
    }
    let mut findings: Vec<Finding> = Vec::new();
    for condition in failed {
        let finding = Finding::of_condition(condition);
        if !findings.iter().any(|earlier| finding.message.ends_with(&earlier.message)) {
            findings.push(if is_harmless(condition) { finding.softened() } else { finding });
        }
    }
    findings.extend(warnings(conditions));
    findings
}

pub fn warnings(conditions: &[Condition]) -> impl Iterator<Item = Finding> {
    let is_warning = |it: &&Condition| {
        it.is_true() && (it.type_ == ConditionType::Shadowed || it.type_ == ConditionType::ClientAddressHidden)
    };
    conditions.iter().filter(is_warning).map(|condition| Finding::of_condition(condition).softened())
}
