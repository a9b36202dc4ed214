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
mod shadows;
mod status;
mod tables;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;

pub use health::{Health, Rejection};

use self::gateway::GatewayState;
use crate::admission::Holders;
use crate::api::{Age, Object};
use crate::compile;
use crate::compile::attachment::{self, Attachment, Binding};
use crate::compile::backend::Backends;
use crate::compile::backend_tls::{self, CompiledPolicy};
use crate::compile::gateway::{CompiledGateway, Parent, Surroundings};
use crate::compile::policy::precedence::Standing;
use crate::compile::policy::routes::{Governed, Variant};
use crate::compile::policy::{self, Attached};
use crate::compile::route::CompiledRoute;
use crate::index::Index;
use crate::key::{Key, Kind, ObjectId};
use crate::kind::Role;
use crate::model::{Change, ClusterId};
use crate::store::{Dependency, Reader, Store};

/// Feed it with [`apply`](Self::apply) and [`remove`](Self::remove), call [`settle`](Self::settle), then collect what
/// changed. The outcome depends only on the objects that it holds, never on the order in which they came.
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
    standings: policies::Standings,
    health: HashMap<Key, Health>,
    patch_outcomes: patches::Outcomes,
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
    binding: Binding,
    /// As it would be without policies.
    compiled: CompiledRoute,
    governed: Option<Box<Governed>>,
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
        self.ids().filter_map(|id| self.get(id)).for_each(|object| copy.apply(object.clone()));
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

    fn refresh_policy(&mut self, id: ObjectId) {
        let reader = Reader::new(&self.store);
        let (mut targets, mut changed) = (Vec::new(), false);
        if let Some(object @ Object::BackendTlsPolicy(policy)) = self.store.get(&id) {
            let compiled = backend_tls::compile(&reader, &id, policy);
            changed = self.policies.get(&id.key) != Some(&compiled);
            targets = object.subjects();
            self.policies.insert(id.key.clone(), compiled);
        } else {
            self.policies.remove(&id.key);
        }
        self.record_reads(&id, reader.finish());
        for backend in targets.iter().filter(|_| changed) {
            self.tls_policies_changed(backend);
        }
        self.changed_statuses.insert(id);
    }

    fn controller_of(&self, class: Option<&Object>) -> Option<&Arc<str>> {
        let Object::GatewayClass(class) = class? else { return None };
        self.controller_names.iter().find(|name| ***name == *class.spec.controller_name)
    }

    fn refresh_gateway(&mut self, id: ObjectId) {
        let reader = Reader::new(&self.store);
        let mut compiled = None;
        if let Some(Object::Gateway(gateway)) = self.store.get(&id) {
            let class = reader.get(&ObjectId::new(Kind::GatewayClass, Key::global(&gateway.spec.gateway_class_name)));
            if let (Some(controller), Some(Object::GatewayClass(class))) = (self.controller_of(class), class) {
                let (state, nobody) = (self.gateways.get(&id.key), Holders::default());
                let around = Surroundings {
                    class,
                    controller: controller.clone(),
                    attached: &self.attached,
                    tls_policies: &self.policies,
                    holders: state.map_or(&nobody, |state| &state.holders),
                    last_rules: state.map(|state| &state.compiled.rules),
                    remembers_rules: self.remembers_rules,
                };
                compiled = Some(compile::gateway::compile(&reader, &id, gateway, &around));
            }
        }
        self.record_reads(&id, reader.finish());

        let mut state = self.gateways.remove(&id.key);
        let nothing = CompiledGateway::default();
        self.replace_members(
            state.as_ref().map_or(&nothing, |state| &state.compiled),
            compiled.as_ref().unwrap_or(&nothing),
        );
        match (compiled, state.take()) {
            (Some(compiled), state) => {
                let mut state = state.unwrap_or_default();
                if state.compiled.rules != compiled.rules || state.compiled.listener_uses != compiled.listener_uses {
                    self.stale_holders.insert(id.key.clone());
                }
                self.changed_statuses.extend(state.replace(compiled));
                self.gateways.insert(id.key.clone(), state);
                self.changed_gateways.insert(id.key.clone());
            }
            (None, Some(state)) => {
                state.release_backends(&id.key, &mut self.backend_users);
                self.removed_gateways.insert(id.key.clone());
            }
            (None, None) => {}
        }
        self.changed_statuses.insert(id);
    }

    fn replace_members(&mut self, old: &CompiledGateway, new: &CompiledGateway) {
        self.standings.replace(&old.standings, &new.standings, &mut self.changed_statuses);
        let gone = old.members.keys().filter(|id| !new.members.contains_key(id));
        for id in gone.chain(new.members.keys()) {
            let (before, after) = (old.members.get(id), new.members.get(id));
            if before != after || old.invalid != new.invalid {
                self.changed_statuses.insert(id.clone());
            }
            let (before, after) = (before.map(|member| &member.parent), after.map(|member| &member.parent));
            if before == after {
                continue;
            }
            match after {
                Some(parent) => drop(self.parents.insert(id.clone(), parent.clone())),
                // A ListenerSet that moved may already belong to its new Gateway.
                None if self.parents.get(id) == before => drop(self.parents.remove(id)),
                None => {}
            }
            self.invalidate(&Dependency::Parent(id.clone()));
            if before.zip(after).is_some_and(|(before, after)| before.controller != after.controller) {
                self.changed_statuses.extend(self.standings.policies().cloned());
            }
            if before.into_iter().chain(after).any(|parent| parent.takes_default_routes) {
                self.invalidate(&Dependency::DefaultGateways);
            }
        }
    }

    fn refresh_route(&mut self, id: ObjectId) {
        let reader = Reader::new(&self.store);
        let mut state = None;
        if let Some(Object::Route(_, route)) = self.store.get(&id) {
            let holders = |gateway: &Key| self.gateways.get(gateway).map(|state| &state.holders);
            let binding = attachment::bind(&reader, &self.parents, holders, (&id, route));
            if !binding.outcomes.is_empty() {
                let backends = || Backends::new(&id, &reader, &self.policies);
                let compiled = compile::route::compile(route, &binding.attachments, &[], backends());
                let governed = policy::routes::govern(&self.attached, &self.parents, (&id, route), &binding, backends);
                let (age, demand) = (route.metadata.age(), limits::RouteDemand::default());
                let fresh = RouteState { age, binding, compiled, governed, demand, is_closed: false };
                self.budgets.admit(&reader, &id, state.insert(fresh));
            }
        }
        self.record_reads(&id, reader.finish());

        if self.routes.get(&id) != state.as_ref() {
            let previous = self.routes.remove(&id);
            self.replace_uses(&id, previous.as_ref(), state.as_ref());
            let [old, new] = [&previous, &state].map(|route| route.as_ref().map(|route| &route.demand));
            self.budgets.replace(&id, old, new);
            let [old, new] = [&previous, &state].map(|route| route.as_ref().map_or(&[][..], RouteState::standings));
            self.standings.replace(old, new, &mut self.changed_statuses);
            let gateways: BTreeSet<_> = previous.iter().chain(&state).flat_map(RouteState::gateways).collect();
            for key in gateways {
                let Some(gateway) = self.gateways.get_mut(key) else { continue };
                let recounted =
                    gateway.replace_route(key, &id, previous.as_ref(), state.as_ref(), &mut self.backend_users);
                self.changed_statuses.extend(recounted);
                self.changed_gateways.insert(key.clone());
            }
            self.routes.extend(state.map(|state| (id.clone(), state)));
        }
        self.changed_statuses.insert(id);
    }
}

impl RouteState {
    /// What policies make of it on each attachment, if any concerns it.
    fn variants(&self) -> impl Iterator<Item = (&Attachment, &Variant)> {
        let variants = self.governed.iter().flat_map(|governed| &governed.variants);
        self.binding.attachments.iter().zip(variants.map(Arc::as_ref))
    }

    fn standings(&self) -> &[Standing] {
        self.governed.as_ref().map_or(&[], |governed| &governed.standings)
    }

    fn gateways(&self) -> impl Iterator<Item = &Key> {
        self.binding.attachments.iter().map(|attachment| &attachment.gateway)
    }
}
