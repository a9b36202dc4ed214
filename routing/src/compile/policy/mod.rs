//! SecurityPolicy, TrafficPolicy and ClientPolicy: what each asks for, and which one decides where.

mod backend;
mod client;
mod extension;
mod jwks;
mod jwt;
pub(crate) mod precedence;
mod rate_limit;
mod references;
mod security;
mod traffic;
mod values;

use std::collections::HashMap;
use std::sync::Arc;

use portico_crds::Reason;
use portico_crds::policy::TARGET_REFS;

use self::references::References;
use super::backend::{Backends, Upstream};
use super::text;
use crate::api::{Age, Policy, PolicySpec};
use crate::index::Index;
use crate::key::{Kind, ObjectId};
use crate::model::{ClusterId, Feature, IfInvalid, Policies, Secret, SecretId};
use crate::status::Problem;

#[derive(Debug, PartialEq)]
pub struct Compiled {
    pub id: ObjectId,
    pub age: Age,
    pub locked: bool,
    /// Each with the listener or rule that it is narrowed to.
    pub targets: Vec<(ObjectId, Option<String>)>,
    /// Those that it sets or disables. An invalid policy has none.
    pub features: Vec<Feature>,
    pub settings: Policies,
    pub clusters: Vec<(ClusterId, Arc<Upstream>)>,
    pub secrets: Vec<(SecretId, Secret)>,
    pub invalid: Option<Problem>,
    pub unresolved: Option<Problem>,
    /// Whether its targets must fail while it is invalid.
    pub fails_closed: bool,
    /// Whether it says how to tell a request's address or path.
    pub interprets_requests: bool,
    /// About a field that is not known, and harmless.
    pub ignored: Option<Problem>,
}

/// About how many bytes compiling the policy would copy from Secrets and ConfigMaps.
pub fn credential_bytes(policy: &Policy, backends: Backends<'_>) -> u64 {
    match &policy.spec {
        PolicySpec::Security(spec) => security::credential_bytes(spec, &References::new(backends)),
        PolicySpec::Traffic(_) | PolicySpec::Client(_) | PolicySpec::Unreadable { .. } => 0,
    }
}

/// `over_limit` says that its credentials are past a limit.
pub fn compile(
    policy: &Policy,
    backends: Backends<'_>,
    extensions_enabled: bool,
    over_limit: Option<Problem>,
) -> Compiled {
    let id = backends.route.clone();
    let mut references = References::new(backends);
    let (locked, disabled) = match &policy.spec {
        PolicySpec::Security(spec) => (spec.locked, &*spec.disable),
        PolicySpec::Traffic(spec) => (spec.locked, &*spec.disable),
        PolicySpec::Client(spec) => (spec.locked, &*spec.disable),
        PolicySpec::Unreadable { .. } => (false, &[][..]),
    };
    let declares = |if_invalid| policy.features().any(|feature| feature.declaration().if_invalid == if_invalid);
    // A SecurityPolicy that sets nothing may have lost a misspelt restriction, and an unreadable policy may hold one.
    let fails_closed = matches!(policy.spec, PolicySpec::Security(_) | PolicySpec::Unreadable { .. })
        || declares(IfInvalid::FailClosed);
    let mut compiled = Compiled {
        age: policy.metadata.age(),
        locked,
        targets: policy.targets().map(|(target, section)| (target, section.map(str::to_owned))).collect(),
        features: Vec::new(),
        settings: Policies::default(),
        clusters: Vec::new(),
        secrets: Vec::new(),
        invalid: None,
        unresolved: None,
        fails_closed,
        interprets_requests: declares(IfInvalid::FailClosedIfSecured),
        ignored: policy.ignored.as_ref().map(Problem::unsupported),
        id,
    };
    if let (PolicySpec::Security(spec), Some(_)) = (&policy.spec, &over_limit) {
        // Reading them has it looked at again when they shrink.
        security::credential_bytes(spec, &references);
        return Compiled { invalid: over_limit, ..compiled };
    }
    let result = check_targets(&compiled).and_then(|()| match &policy.spec {
        PolicySpec::Security(spec) => security::compile(spec, &mut references).map(Policies::from),
        PolicySpec::Traffic(spec) => traffic::compile(spec, &mut references, extensions_enabled).map(Policies::from),
        PolicySpec::Client(spec) => client::compile(spec).map(Policies::from),
        PolicySpec::Unreadable { cause, .. } => Err(Problem::unsupported(cause).at("spec")),
    });
    match result.and_then(|settings| Ok((features(policy.kind, &settings, disabled)?, settings))) {
        Ok((features, settings)) => {
            let (clusters, secrets) = references.finish();
            compiled = Compiled { features, settings, clusters, secrets, ..compiled };
        }
        Err(problem) if problem.reason == Reason::Disabled => compiled.invalid = Some(problem),
        Err(problem) => {
            compiled.invalid = Some(problem.clone().with_reason(Reason::Invalid));
            compiled.unresolved = Some(problem).filter(|problem| problem.reason != Reason::UnsupportedValue);
        }
    }
    compiled
}

fn check_targets(policy: &Compiled) -> Result<(), Problem> {
    values::count(&policy.targets, TARGET_REFS, "spec.targetRefs")?;
    match policy.targets.iter().position(|(target, _)| target.kind.is_route()) {
        Some(index) if policy.id.kind == Kind::ClientPolicy => {
            Err(Problem::unsupported("a ClientPolicy attaches to a Gateway or ListenerSet, not to a route")
                .at(format_args!("spec.targetRefs[{index}]")))
        }
        _ => Ok(()),
    }
}

/// The features that a policy sets or disables.
fn features(kind: Kind, settings: &Policies, disabled: &[String]) -> Result<Vec<Feature>, Problem> {
    let known = || Feature::all().filter(move |feature| feature.kind() == kind);
    let disabled = text::each(disabled, "spec.disable", |name| match known().find(|feature| feature.name() == name) {
        None => Err(text::unknown(name, &known().map(Feature::name).collect::<Vec<_>>().join(", "))),
        Some(feature) if settings.has(feature) => Err(Problem::unsupported(format!("{name} is also set"))),
        Some(feature) => Ok(feature),
    })?;
    let decided: Vec<_> = known().filter(|feature| settings.has(*feature) || disabled.contains(feature)).collect();
    // An API server drops a misspelt field unless the client asks it to be strict.
    if decided.is_empty() && kind == Kind::SecurityPolicy {
        return Err(Problem::unsupported("sets no feature and disables none").at("spec"));
    }
    Ok(decided)
}

/// Compiles a feature that is set, and names it in a problem.
fn feature<S, T>(
    spec: &Option<S>,
    feature: impl Into<Feature>,
    compile: impl FnOnce(&S) -> Result<T, Problem>,
) -> Result<Option<Arc<T>>, Problem> {
    Ok(values::optional(spec, &format!("spec.{}", feature.into().name()), compile)?.map(Arc::new))
}

/// All compiled policies, by their own identity and by target.
#[derive(Default)]
pub struct Attached {
    compiled: HashMap<ObjectId, Arc<Compiled>>,
    by_target: Index<ObjectId, ObjectId>,
}

impl Attached {
    pub fn is_empty(&self) -> bool {
        self.compiled.is_empty()
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Compiled> {
        self.compiled.get(id).map(Arc::as_ref)
    }

    pub fn on<'a>(&'a self, target: &ObjectId) -> impl Iterator<Item = &'a Arc<Compiled>> + use<'a> {
        self.by_target.get(target).filter_map(|id| self.compiled.get(id))
    }

    /// Returns the targets for which something has changed.
    pub fn replace(&mut self, id: &ObjectId, policy: Option<Compiled>) -> Vec<ObjectId> {
        if self.get(id) == policy.as_ref() {
            return Vec::new();
        }
        let mut concerned = Vec::new();
        for (target, _) in self.compiled.remove(id).iter().flat_map(|old| &old.targets) {
            self.by_target.remove(target, id);
            concerned.push(target.clone());
        }
        for (target, _) in policy.iter().flat_map(|new| &new.targets) {
            self.by_target.insert(target.clone(), id.clone());
            concerned.push(target.clone());
        }
        self.compiled.extend(policy.map(|policy| (id.clone(), Arc::new(policy))));
        concerned
    }
}
