//! Each object's status in words, and the mistakes that in a cluster would leave an object with no status at all.

use std::fmt;

use portico_crds::ConditionType;
use portico_routing::api::{Object, ParentReference, Target};
use portico_routing::status::{Condition, Status};
use portico_routing::trace::Shadowed;
use portico_routing::{Key, Kind, ObjectId};
use serde::Serialize;

use super::Workspace;
use crate::input::{Manifest, printable};

#[derive(Clone, Copy, PartialEq)]
pub enum CheckResult {
    Fine,
    Failed,
    /// It is another controller's, or nothing of Portico's uses it.
    Skipped,
}

/// What became of an object that has a status, or that its CRD refuses.
pub struct Finding<'a> {
    manifest: &'a Manifest,
    status: Option<Status>,
    pub result: CheckResult,
    id: &'a ObjectId,
    details: Vec<String>,
}

impl Workspace {
    pub fn findings(&self) -> Vec<Finding<'_>> {
        let mut findings: Vec<_> =
            self.manifests.iter().filter_map(|(id, manifest)| self.finding(id, manifest)).collect();
        for Shadowed { route, rule, cause } in self.engine.shadowed_rules() {
            if let Ok(index) = findings.binary_search_by(|finding| finding.id.cmp(&route)) {
                findings[index].details.push(format!("warning: spec.rules[{rule}] can never match: {cause}"));
            }
        }
        findings
    }

    fn finding<'a>(&self, id: &'a ObjectId, manifest: &'a Manifest) -> Option<Finding<'a>> {
        let mut details = match self.missing_parents(&manifest.object) {
            Some(details) => details,
            None if manifest.violations.is_empty() => return None,
            None => Vec::new(),
        };
        details.extend(manifest.violations.iter().map(|cause| format!("an API server would refuse {cause}")));
        let status = self.status(id);
        let conditions = status.as_ref().map(Status::conditions).unwrap_or_default();
        let result = if !details.is_empty() || conditions.iter().any(|condition| condition.is_failure()) {
            CheckResult::Failed
        } else if conditions.is_empty() {
            CheckResult::Skipped
        } else {
            CheckResult::Fine
        };
        details.extend(status.iter().flat_map(describe));
        Some(Finding { manifest, status, result, id, details })
    }

    /// `None` for kinds without a status.
    fn missing_parents(&self, object: &Object) -> Option<Vec<String>> {
        let missing = |field: &str, id: ObjectId| {
            self.engine.get(&id).is_none().then(|| format!("{field}: {id} is not in the files"))
        };
        let parent = |field: &str, target: Target<'_>, home: &str| {
            let kind = target.known_kind().filter(|kind| kind.is_parent())?;
            missing(field, ObjectId::new(kind, target.key(home)))
        };
        Some(match object {
            Object::GatewayClass(_) | Object::BackendTlsPolicy(_) | Object::Policy(_) => Vec::new(),
            Object::EnvoyPatchPolicy(policy) => policy
                .gateways()
                .filter_map(|key| missing("spec.targetRefs", ObjectId::new(Kind::Gateway, key)))
                .collect(),
            Object::Gateway(gateway) => {
                let class = ObjectId::new(Kind::GatewayClass, Key::global(&gateway.spec.gateway_class_name));
                missing("spec.gatewayClassName", class).into_iter().collect()
            }
            Object::ListenerSet(set) => {
                parent("spec.parentRef", set.spec.parent_ref.target(), &set.metadata.namespace).into_iter().collect()
            }
            Object::Route(_, route)
                if route.spec.parent_refs.is_empty() && route.spec.use_default_gateways.is_none() =>
            {
                vec!["spec.parentRefs: the route names no parent".to_owned()]
            }
            Object::Route(_, route) => (route.spec.parent_refs.iter().enumerate())
                .filter_map(|(index, reference)| {
                    parent(&format!("spec.parentRefs[{index}]"), reference.target(), &route.metadata.namespace)
                })
                .collect(),
            _ => return None,
        })
    }
}

/// The failures and warnings, each with the part of the object that it is about.
fn describe(status: &Status) -> Vec<String> {
    let of_parent = |parent: &ParentReference| {
        let namespace = parent.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let section = parent.section_name.as_ref().map(|name| format!(" listener {name}")).unwrap_or_default();
        format!("on {} {namespace}{}{section}: ", parent.kind, parent.name)
    };
    let parts: Vec<(String, &[Condition])> = match status {
        Status::Class { conditions } => vec![(String::new(), conditions)],
        Status::Listeners(status) => {
            let listeners =
                status.listeners.iter().map(|entry| (format!("listener {}: ", entry.name), &*entry.conditions));
            [(String::new(), &*status.conditions)].into_iter().chain(listeners).collect()
        }
        Status::Route { parents } => {
            parents.iter().map(|entry| (of_parent(&entry.parent_ref), &*entry.conditions)).collect()
        }
        Status::Policy { ancestors } => {
            ancestors.iter().map(|entry| (of_parent(&entry.ancestor_ref), &*entry.conditions)).collect()
        }
    };
    let mut lines = Vec::new();
    for (part, conditions) in parts {
        // Where the cause is already told, `Programmed=False` only repeats it.
        let has_cause =
            conditions.iter().any(|condition| condition.is_failure() && condition.r#type != ConditionType::Programmed);
        for condition @ Condition { r#type, status, reason, message, .. } in conditions {
            let is_worth_telling = match *r#type {
                ConditionType::Programmed => !status && !has_cause,
                ConditionType::Accepted | ConditionType::ResolvedRefs | ConditionType::Conflicted => {
                    condition.is_failure()
                }
                _ => *status,
            };
            if is_worth_telling {
                lines.push(format!("{part}{type}={} ({reason}): {message}", if *status { "True" } else { "False" }));
            }
        }
    }
    lines
}

impl Finding<'_> {
    /// The object as it was written, with its status.
    pub fn to_json(&self) -> serde_json::Result<serde_json::Value> {
        #[derive(Serialize)]
        struct WithStatus<'a> {
            #[serde(flatten)]
            written: &'a serde_json::Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<&'a Status>,
        }
        serde_json::to_value(WithStatus { written: &self.manifest.json, status: self.status.as_ref() })
    }
}

impl fmt::Display for Finding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.result {
            CheckResult::Fine => writeln!(f, "ok       {}", self.id)?,
            CheckResult::Skipped => writeln!(f, "skipped  {}: it concerns no Gateway of Portico's", self.id)?,
            CheckResult::Failed => writeln!(f, "FAILED   {} ({})", self.id, printable(&self.manifest.place))?,
        }
        self.details.iter().try_for_each(|detail| writeln!(f, "           {}", printable(detail)))
    }
}

/// The failed ones alone, for commands whose output is something else.
pub fn failures(findings: &[Finding<'_>]) -> String {
    findings.iter().filter(|finding| finding.result == CheckResult::Failed).map(Finding::to_string).collect()
}
