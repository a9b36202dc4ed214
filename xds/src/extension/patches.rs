//! The EnvoyPatchPolicies of one Gateway.
//!
//! A proxy rejects a resource, not a policy. So what is remembered is the fingerprint of each rejected result, and a
//! policy is left out when applying it would give such a result. Rejections thus peel policies off from the last to the
//! one at fault, after which the later ones give new results and return. Fingerprints are the same on every replica.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use portico_crds::Reason;
use portico_routing::api::EnvoyPatchPolicy;
use portico_routing::status::Problem;
use portico_routing::{Key, Rejection};

use super::body;
use super::operation::{Draft, resource_type};
use crate::server::ProxyState;
use crate::snapshot::{ResourceType, Snapshot};

const FINGERPRINT_PREFIX: &str = "patched/";

type Bodies = BTreeMap<(ResourceType, String), Vec<u8>>;

#[derive(Default)]
pub struct Patched {
    /// In the order of application.
    policies: Vec<EnvoyPatchPolicy>,
    /// The versions of the resources that the policies name, when `results` were worked out; `None` if out of date.
    inputs: Option<Vec<Option<String>>>,
    results: Bodies,
    outcomes: BTreeMap<Key, Option<Problem>>,
    rejected_here: Vec<Rejection>,
    rejected_elsewhere: Vec<Rejection>,
}

/// Whether it is one of [`Patched::rejections`], and so about a policy that is left out already.
pub fn is_patch_rejection(rejection: &Rejection) -> bool {
    rejection.part.starts_with(FINGERPRINT_PREFIX)
}

fn fingerprint(body: &[u8]) -> String {
    format!("{FINGERPRINT_PREFIX}{:032x}", xxhash_rust::xxh3::xxh3_128(body))
}

impl Patched {
    /// This and the next two say whether [`apply`](Self::apply) may give something new.
    pub fn set_policies(&mut self, mut policies: Vec<EnvoyPatchPolicy>) -> bool {
        policies.sort_by_key(|policy| (policy.spec.priority, policy.metadata.age(), policy.metadata.key()));
        let differs = self.policies != policies;
        self.policies = policies;
        self.outdate(differs)
    }

    /// What other replicas have learnt.
    pub fn set_rejected_elsewhere(&mut self, rejections: Vec<Rejection>) -> bool {
        let differs = self.rejected_elsewhere != rejections;
        self.rejected_elsewhere = rejections;
        self.outdate(differs)
    }

    pub fn learn_from(&mut self, proxy: &ProxyState) -> bool {
        let known = self.rejected_here.len();
        for Rejection { part, message } in &proxy.rejections {
            for ((kind, name), result) in self.results.iter().filter(|((_, name), _)| name == part) {
                let was_sent =
                    proxy.acknowledged.as_ref().and_then(|sent| body(sent, *kind, name)).as_ref() == Some(result);
                let part = fingerprint(result);
                if was_sent && self.rejected_here.iter().all(|other| other.part != part) {
                    self.rejected_here.push(Rejection { part, message: format!("a proxy rejected {name}: {message}") });
                }
            }
        }
        self.outdate(self.rejected_here.len() > known)
    }

    fn outdate(&mut self, differs: bool) -> bool {
        if differs {
            self.inputs = None;
        }
        differs
    }

    /// What this replica has learnt, for the others.
    pub fn rejections(&self) -> &[Rejection] {
        &self.rejected_here
    }

    /// For each policy, why it is left out, if it is.
    pub fn outcomes(&self) -> &BTreeMap<Key, Option<Problem>> {
        &self.outcomes
    }

    pub fn apply(&mut self, mut snapshot: Snapshot) -> Snapshot {
        let patches = self.policies.iter().flat_map(|policy| &policy.spec.patches);
        let versions = patches.map(|patch| Some(snapshot.of(resource_type(patch).ok()?).get(&*patch.name)?.version()));
        let inputs = Some(versions.collect());
        if self.inputs != inputs {
            self.inputs = inputs;
            self.apply_policies(&snapshot);
        }
        for ((kind, name), result) in &self.results {
            snapshot.set(*kind, &name.as_str().into(), Some(result.clone()));
        }
        snapshot
    }

    fn apply_policies(&mut self, snapshot: &Snapshot) {
        self.results.clear();
        self.outcomes.clear();
        let mut met = Vec::new();
        for policy in &self.policies {
            let outcome = patch(policy, &self.results, snapshot).map_err(|cause| Problem::new(Reason::Invalid, cause));
            let outcome = outcome.and_then(|results| {
                let fingerprints: Vec<String> = results.values().map(|result| fingerprint(result)).collect();
                let mut rejected = self.rejected_here.iter().chain(&self.rejected_elsewhere);
                let Some(rejection) = rejected.find(|it| fingerprints.contains(&it.part)) else { return Ok(results) };
                met.push(rejection.part.clone());
                Err(Problem::new(Reason::ProxyRejected, &rejection.message))
            });
            self.outcomes.insert(policy.metadata.key(), outcome.map(|results| self.results.extend(results)).err());
        }
        self.rejected_here.retain(|rejection| met.contains(&rejection.part));
    }
}

/// The resources that `policy` changes, on top of `earlier` policies' results.
fn patch(policy: &EnvoyPatchPolicy, earlier: &Bodies, snapshot: &Snapshot) -> Result<Bodies, String> {
    let mut drafts = BTreeMap::new();
    for (index, patch) in policy.spec.patches.iter().enumerate() {
        let at = |cause: String| format!("spec.patches[{index}]: {cause}");
        let kind = resource_type(patch).map_err(at)?;
        let draft = match drafts.entry((kind, patch.name.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let current = earlier.get(entry.key()).cloned().or_else(|| body(snapshot, kind, &patch.name));
                entry.insert(Draft::open(kind, current.as_deref(), patch).map_err(at)?)
            }
        };
        draft.apply(patch).map_err(at)?;
    }
    let finish = |(id, draft): ((ResourceType, String), Draft)| match draft.finish() {
        Ok(result) => Ok((id, result)),
        Err(cause) => Err(format!("spec.patches: they leave {} invalid: {cause}", id.1)),
    };
    drafts.into_iter().map(finish).collect()
}
