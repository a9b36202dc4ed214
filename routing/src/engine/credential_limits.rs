//! Bounds the users and keys that the SecurityPolicies of one namespace have the control plane hold.
//!
//! Each policy holds its own copy of what it reads, so many small policies could multiply one large Secret.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use portico_crds::Reason;

use super::Engine;
use crate::api::{Age, Object};
use crate::compile::backend::Backends;
use crate::compile::policy;
use crate::key::ObjectId;
use crate::status::Problem;
use crate::store::Reader;

const NAMESPACE_MIB: u64 = 256;

#[derive(Default)]
pub(super) struct CredentialBudgets(HashMap<Box<str>, Budget>);

#[derive(Default)]
struct Budget {
    /// Only the policies that read something.
    demands: BTreeMap<ObjectId, (Age, u64)>,
    refused: BTreeSet<ObjectId>,
}

impl Budget {
    /// Gives the room to the oldest policies, and returns those whose fate has changed.
    fn review(&mut self) -> Vec<ObjectId> {
        let mut oldest_first: Vec<_> = self.demands.iter().collect();
        oldest_first.sort_by_key(|(_, (age, _))| age);
        let (mut room, mut refused) = (NAMESPACE_MIB << 20, BTreeSet::new());
        for (id, (_, bytes)) in oldest_first {
            if *bytes <= room {
                room -= bytes;
            } else {
                refused.insert(id.clone());
            }
        }
        let changed = refused.symmetric_difference(&self.refused).cloned().collect();
        self.refused = refused;
        changed
    }
}

impl CredentialBudgets {
    pub fn refusal(&self, id: &ObjectId) -> Option<Problem> {
        let namespace = id.key.namespace();
        self.0.get(namespace)?.refused.contains(id).then(|| {
            let message = format!(
                "older policies of namespace {namespace} use up its limit of {NAMESPACE_MIB} MiB of users and \
                 keys, in which a Secret counts once for each policy"
            );
            Problem::new(Reason::LimitExceeded, message).at("spec")
        })
    }
}

impl Engine {
    /// Weighs the `stale` policies before any is compiled, and adds to them those that gain or lose their room.
    pub(super) fn review_credentials(&mut self, stale: Vec<ObjectId>) -> BTreeSet<ObjectId> {
        let mut to_review = BTreeSet::new();
        for id in &stale {
            let mut demand = None;
            if let Some(Object::Policy(policy)) = self.store.get(id) {
                let reader = Reader::new(&self.store);
                let bytes = policy::credential_bytes(policy, Backends::new(id, &reader, &self.policies));
                demand = (bytes > 0).then(|| (policy.metadata.age(), bytes));
            }
            let namespace = id.key.namespace();
            let budgets = &mut self.credential_budgets.0;
            if budgets.get(namespace).and_then(|budget| budget.demands.get(id)) != demand.as_ref() {
                let demands = &mut budgets.entry(namespace.into()).or_default().demands;
                demands.remove(id);
                demands.extend(demand.map(|demand| (id.clone(), demand)));
                to_review.insert(Box::<str>::from(namespace));
            }
        }
        let mut stale = BTreeSet::from_iter(stale);
        for namespace in to_review {
            let Some(mut budget) = self.credential_budgets.0.remove(&namespace) else { continue };
            stale.extend(budget.review());
            if !budget.demands.is_empty() {
                self.credential_budgets.0.insert(namespace, budget);
            }
        }
        stale
    }
}
