//! Policies and parameters that stay in force although they are deleted, because nobody asked to lift them.

use std::collections::{BTreeMap, HashSet};

use portico_routing::api::{Object, PolicySpec};
use portico_routing::model::Feature;
use portico_routing::{Engine, ObjectId};

use super::needs::{namespace_id, targets_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    DefinitionDeleted,
    /// Kubernetes empties a namespace in no particular order, so a policy may go before its route.
    NamespaceDeleted,
}

#[derive(Default)]
pub struct Kept(BTreeMap<ObjectId, Cause>);

impl Kept {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, id: ObjectId, cause: Cause) {
        if cause == Cause::DefinitionDeleted {
            tracing::warn!(object = %id, "it went with its CRD, and stays in force until it is replaced");
        }
        self.0.insert(id, cause);
    }

    /// An object of that name exists again.
    pub fn remove(&mut self, id: &ObjectId) {
        self.0.remove(id);
    }

    /// Those whose targets are all gone, or all have other policies of the kind that make the same checks.
    pub fn take_obsolete(&mut self, engine: &Engine) -> Vec<ObjectId> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let live = engine.ids().filter(|id| id.kind.is_policy() && !self.0.contains_key(id));
        let mut taken_over = HashSet::new();
        for id in live {
            for target in targets(engine, id) {
                taken_over.extend(checks(engine, id).into_iter().map(|check| (id.kind, target.clone(), check)));
            }
        }
        let is_obsolete = |id: &ObjectId, cause: &mut Cause| {
            // While the namespace lasts, a route that is made again needs its policy again.
            let is_final = *cause == Cause::NamespaceDeleted || engine.get(&namespace_id(id.key.namespace())).is_none();
            let needs_it = |target: (ObjectId, Option<&str>)| {
                let is_gone = is_final && engine.get(&target.0).is_none();
                let is_taken_over = |check| taken_over.contains(&(id.kind, target.clone(), check));
                !is_gone && !checks(engine, id).into_iter().all(is_taken_over)
            };
            id.kind.is_policy() && !targets(engine, id).into_iter().any(needs_it)
        };
        self.0.extract_if(.., is_obsolete).map(|(id, _)| id).collect()
    }
}

fn targets<'a>(engine: &'a Engine, policy: &ObjectId) -> Vec<(ObjectId, Option<&'a str>)> {
    engine.get(policy).map(targets_of).unwrap_or_default()
}

/// `None` stands for the policy as a whole. Several SecurityPolicies on one target add up, and may come back one by one.
fn checks(engine: &Engine, policy: &ObjectId) -> Vec<Option<Feature>> {
    let mut checks = vec![None];
    if let Some(Object::Policy(policy)) = engine.get(policy)
        && matches!(policy.spec, PolicySpec::Security(_))
    {
        checks.extend(policy.features().map(Some));
    }
    checks
}
