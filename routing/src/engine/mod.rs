//! Keeps the model and the statuses in step with the objects, redoing only what an edit touches.

mod credential_limits;
mod gateway;
mod health;
mod hidden;
mod inheritance;
mod limits;
mod ownership;
mod patches;
mod policies;
mod readers;
mod refresh;
mod shadows;
mod status;
mod tables;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;

pub use health::{Health, Rejection};

use self::gateway::GatewayState;

use crate::api::{Age, Object};

use crate::compile::attachment::{Attachment, RouteBinding};

use crate::compile::backend_tls::CompiledPolicy;
use crate::compile::gateway::Parent;
use crate::compile::policy::Attached;
use crate::compile::policy::precedence::PolicyResult;
use crate::compile::route::CompiledRoute;
use crate::compile::route_policies::{AppliedPolicies, Variant};
use crate::index::Index;
use crate::key::{Key, Kind, ObjectId};
use crate::kind::Role;
use crate::model::{Change, ClusterId};
use crate::store::{Dependency, Store};

/// Feed it with [`apply`](Self::apply) and [`remove`](Self::remove), call [`settle`](Self::settle), then collect what
/// changed. The result depends only on the objects that it holds, never on the order in which they came.
#[derive(Default)]
pub struct Engine {
    controller_names: Vec<Arc<str>>,
    extensions_enabled: bool,
    remembers_rules: bool,
    store: Store,

    gateways: BTreeMap<Key, GatewayState>,
    parents: HashMap<ObjectId, Arc<Parent>>,
    routes: HashMap<ObjectId, RouteState>,
    policies: HashMap<Key, CompiledPolicy>,
    attached: Attached,
    policy_results: policies::PolicyResults,
    health: HashMap<Key, Health>,
    patch_results: patches::PatchResults,
    budgets: limits::Budgets,
    credential_budgets: credential_limits::CredentialBudgets,

    read_by: Index<Dependency, ObjectId>,
    reads: HashMap<ObjectId, Box<[Dependency]>>,
    /// The clusters that each Service or ServiceImport feeds.
    backend_users: BackendUsers,

    stale: BTreeSet<ObjectId>,
    stale_holders: BTreeSet<Key>,
    changed_gateways: BTreeSet<Key>,
    removed_gateways: BTreeSet<Key>,
    changed_statuses: BTreeSet<ObjectId>,
    changed_references: BTreeSet<ObjectId>,
}

type BackendUsers = Index<ObjectId, (Key, ClusterId)>;

/// A route with at least one parent of ours.
#[derive(PartialEq)]
struct RouteState {
    age: Age,
    binding: RouteBinding,
    /// As it would be without policies.
    compiled: CompiledRoute,
    applied: Option<Box<AppliedPolicies>>,
    /// What it asks of its namespace's budget.
    demand: limits::RouteDemand,
    /// It is past a limit, and fails the traffic that it would have served.
    is_closed: bool,
}

impl Engine {
    /// Serves the Gateways whose class names one of these controllers.
    pub fn new(controller_names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let controller_names = controller_names.into_iter().map(|name| name.as_ref().into()).collect();
        Self { controller_names, ..Self::default() }
    }

    /// An engine with the same objects that has yet to work anything out, and so will hand over the whole model.
    pub fn unsettled_copy(&self) -> Self {
        let mut copy = Self::new(&self.controller_names);
        copy.enable_extensions(self.extensions_enabled);
        for object in self.ids().filter_map(|id| self.get(id)) {
            copy.apply(object.clone());
        }
        copy
    }

    pub fn apply(&mut self, object: Object) {
        let id = self.store.own_id(object.id());
        if self.store.get(&id) != Some(&object) {
            self.set(id, Some(object));
        }
    }

    pub fn remove(&mut self, id: &ObjectId) {
        if self.store.get(id).is_some() {
            self.set(id.clone(), None);
        }
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.store.get(id)
    }

    /// All objects that it holds, in no particular order.
    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.store.ids()
    }

    /// The Gateways that it serves.
    pub fn gateways(&self) -> impl Iterator<Item = &Key> {
        self.gateways.keys()
    }

    /// The served Gateway that `id` is, or that the ListenerSet `id` names.
    pub fn gateway_of(&self, id: &ObjectId) -> Option<&Key> {
        self.parents.get(id).map(|parent| &parent.gateway)
    }

    /// A served Gateway and the ListenerSets that name it.
    pub fn members<'a>(&'a self, gateway: &Key) -> impl Iterator<Item = &'a ObjectId> + use<'a> {
        self.gateways.get(gateway).into_iter().flat_map(|state| state.compiled.members.keys())
    }

    /// Whether a Gateway or policy refers to this Secret or ConfigMap, and may.
    pub fn is_referenced(&self, id: &ObjectId) -> bool {
        self.read_by.contains(&Dependency::Object(id.clone()))
    }

    /// The Secrets and ConfigMaps for which [`is_referenced`](Self::is_referenced) may have changed.
    pub fn take_reference_changes(&mut self) -> BTreeSet<ObjectId> {
        take(&mut self.changed_references)
    }

    /// The objects whose [`status`](Self::status) may have changed.
    pub fn take_status_changes(&mut self) -> BTreeSet<ObjectId> {
        self.pass_on_status_changes();
        take(&mut self.changed_statuses)
    }

    /// Hands over each Gateway's model changes one by one, so that a large model is never held whole.
    pub fn drain_changes(&mut self, mut sink: impl FnMut(&Key, Change)) {
        for key in take(&mut self.removed_gateways) {
            sink(&key, Change::Removed);
        }
        for key in take(&mut self.changed_gateways) {
            if let Some(state) = self.gateways.get_mut(&key) {
                sink(&key, Change::Present);
                state.drain(&key, &self.store, &self.routes, |change| sink(&key, change));
            }
        }
    }

    /// Brings everything up to date. Policies and Gateways come first, since routes read what they yield.
    pub fn settle(&mut self) {
        for id in self.take_stale(|kind| kind == Kind::BackendTlsPolicy) {
            self.refresh_policy(id);
        }
        let attached = self.take_stale(Kind::is_attached_policy);
        for id in self.review_credentials(attached) {
            self.refresh_attached_policy(id);
        }
        while !self.stale.is_empty() || !self.stale_holders.is_empty() {
            for id in self.take_stale(|kind| kind == Kind::Gateway) {
                self.refresh_gateway(id);
            }
            for id in take(&mut self.stale) {
                self.refresh_route(id);
            }
            self.review_holders();
        }
        self.review_budgets();
    }

    fn take_stale(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<ObjectId> {
        self.stale.extract_if(.., |id| wanted(id.kind)).collect()
    }

    fn set(&mut self, id: ObjectId, object: Option<Object>) {
        let mut subjects: Vec<_> = object.iter().flat_map(Object::subjects).collect();
        subjects.extend(self.store.set(&id, object).iter().flat_map(Object::subjects));
        match id.kind.role() {
            Role::Endpoints => subjects.iter().for_each(|backend| self.endpoints_changed(backend)),
            Role::BackendPolicy => subjects.iter().for_each(|backend| self.tls_policies_changed(backend)),
            Role::Grant => {
                subjects.into_iter().for_each(|namespace| self.invalidate(&Dependency::Grants(namespace.key)))
            }
            Role::Parent => self.stale.extend(subjects),
            Role::Claim => self.stale_holders.extend(subjects.into_iter().map(|gateway| gateway.key)),
            Role::Backend => self.endpoints_changed(&id),
            Role::Settings
            | Role::Route(_)
            | Role::AttachedPolicy
            | Role::Namespace
            | Role::Credential
            | Role::Extension => {}
        }
        self.invalidate(&Dependency::Object(id.clone()));
        self.target_changed(&id);
        if id.kind.is_route() || id.kind.is_policy() || id.kind == Kind::Gateway {
            self.stale.insert(id);
        }
    }

    fn invalidate(&mut self, dependency: &Dependency) {
        self.stale.extend(self.read_by.get(dependency).cloned());
    }

    fn endpoints_changed(&mut self, backend: &ObjectId) {
        self.recount_endpoints(backend);
        for (gateway, cluster) in self.backend_users.get(backend) {
            if let Some(state) = self.gateways.get_mut(gateway) {
                state.endpoints_changed(cluster);
                self.changed_gateways.insert(gateway.clone());
            }
        }
    }

    fn tls_policies_changed(&mut self, backend: &ObjectId) {
        self.invalidate(&Dependency::Object(backend.clone()));
        self.policy_statuses_changed(backend);
    }

    fn policy_statuses_changed(&mut self, backend: &ObjectId) {
        let policies = self.store.tls_policies(backend);
        self.changed_statuses
            .extend(policies.map(|policy| ObjectId::new(Kind::BackendTlsPolicy, policy.metadata.key())));
    }

    /// Replaces what `id` is known to have read.
    fn record_reads(&mut self, id: &ObjectId, reads: Box<[Dependency]>) {
        let previous = self.reads.remove(id).unwrap_or_default();
        for dependency in &previous {
            let was_last = reads.binary_search(dependency).is_err() && self.read_by.remove(dependency, id);
            self.note_read(dependency, was_last);
        }
        for dependency in &reads {
            let is_first = self.read_by.insert(dependency.clone(), id.clone());
            self.note_read(dependency, is_first);
        }
        if !reads.is_empty() {
            self.reads.insert(id.clone(), reads);
        }
    }

    fn note_read(&mut self, dependency: &Dependency, first_or_last: bool) {
        let Dependency::Object(object) = dependency else { return };
        if object.kind.is_credential() && first_or_last {
            self.changed_references.insert(object.clone());
        }
        // A policy's ancestors are the Gateways of the routes that use its target.
        if object.kind.is_backend() {
            self.policy_statuses_changed(object);
        }
    }
}

impl RouteState {
    /// The route with its policies applied, on each attachment. Empty where no policy concerns the route.
    fn variants(&self) -> impl Iterator<Item = (&Attachment, &Variant)> {
        let variants = self.applied.iter().flat_map(|applied| &applied.variants);
        self.binding.attachments.iter().zip(variants.map(Arc::as_ref))
    }

    fn policy_results(&self) -> &[PolicyResult] {
        self.applied.as_ref().map_or(&[], |applied| &applied.policy_results)
    }

    fn gateways(&self) -> impl Iterator<Item = &Key> {
        self.binding.attachments.iter().map(|attachment| &attachment.gateway)
    }
}
